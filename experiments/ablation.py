"""HGNN's ablation: no embeddings, task embeddings only, class embeddings only, and both."""

from experiments import common


def experiment(run: common.Run) -> None:
    name = run.args.sharing.upper()
    variants = {
        name: "none",
        f"{name} + HGNN(T)": "task",
        f"{name} + HGNN(C)": "class",
        f"{name} + HGNN": "hgnn",
    }
    if run.data.kind == "regression":  # it has task embeddings only
        variants = {row: augment for row, augment in variants.items() if augment in ("none", "hgnn")}
    common.compare_models(
        run, {row: {"augment": augment} for row, augment in variants.items()}, baselines=False
    )


if __name__ == "__main__":
    parser = common.parser("ablation", __doc__, any_data="office_caltech")
    common.add_multitask(parser, one_model="dmtl")
    raise SystemExit(common.main(parser, experiment))
