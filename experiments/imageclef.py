"""ImageCLEF-DA: HGNN's comparison on the four domains, and RADA's on the six pairs among I, P and C."""

from experiments import common


def experiment(run: common.Run) -> None:
    common.two_studies(run, domains="ipc")


if __name__ == "__main__":
    raise SystemExit(common.main(common.two_study_parser("imageclef", __doc__, "both"), experiment))
