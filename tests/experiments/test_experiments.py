"""Every experiment runs, on tiny data in the real layouts."""

import argparse
import runpy
import shutil
import sys

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
import scipy.io

from experiments import batch_statistics, common, reading
from hgnn_jax.data.images import decode
from hgnn_jax.data.reading import read
from hgnn_jax.encoders import Encoder
from hgnn_jax.pretrained import backbones
from hgnn_jax.report import plots
from tests.helpers import blobs, coin_flips, office_home_tree, shops_by_week, table, write_images
from tests.needs import require_module
from tests.texts import sentences

pytestmark = pytest.mark.slow


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    def run(name, *arguments, steps=("--steps", 20)):
        arguments = [name, *steps, "--seeds", 1, "--out", tmp_path / "out", *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        with pytest.raises(SystemExit) as stopped:
            runpy.run_module(f"experiments.{name}", run_name="__main__")
        assert stopped.value.code == 0
        results = pd.read_csv(tmp_path / "out" / "results.csv")
        assert np.isfinite(results.value).all()
        assert "\\begin{tabular}" in (tmp_path / "out" / "table.tex").read_text()
        assert "|---|" in (tmp_path / "out" / "table.md").read_text()
        return results, (tmp_path / "out" / "report.html").read_text()

    return run


def test_batch_statistics_are_replaced_and_no_weight_moves(tmp_path, monkeypatch, random_weights):
    for domain in ("amazon", "webcam"):
        write_images(tmp_path / "photos" / domain, ["bike", "mug"], 8)
    backbone, seen = backbones.load_backbone("resnet18", random_weights, 32), []

    def extract(changed, paths, cache):
        seen.append(changed.variables)
        return blobs(len(paths))[0]

    monkeypatch.setattr("hgnn_jax.data.benchmarks.load", lambda name, path: read(tmp_path / "photos"))
    monkeypatch.setattr(batch_statistics, "load_backbone", lambda *_, **__: backbone)
    monkeypatch.setattr(batch_statistics, "extract", extract)
    monkeypatch.setattr(batch_statistics, "_BATCHES", 1)
    batch_statistics.command(batch_statistics.parser().parse_args(["--seeds=1", f"--out={tmp_path / 'out'}"]))
    assert len(pd.read_csv(tmp_path / "out" / "results.csv")) == 8
    assert all(each["params"] is backbone.variables["params"] for each in seen)
    stems, lasts = (
        [float(get(each["batch_stats"])["mean"][0]) for each in seen]
        for get in (lambda found: found["bn1"], lambda found: found["layer4.1"]["bn2"])
    )
    assert stems[0] == stems[3] != stems[1] and lasts[0] != lasts[3] == lasts[1] != lasts[2]


@pytest.fixture
def features(tmp_path):
    x, y, domain = blobs(180, groups=3)
    (tmp_path / "features").mkdir()
    for i, name in enumerate(["amazon", "dslr", "webcam"]):
        np.savez(
            tmp_path / "features" / name, x=x[domain == i], y=np.array(["bike", "mug", "pen"])[y[domain == i]]
        )
    return tmp_path / "features"


@pytest.mark.parametrize(
    ("name", "arguments", "methods", "shown"),
    [
        ("office_caltech", [], 9, "DMTL + HGNN against DMTL"),
        ("office31", ["--partial", "--pairs", "amazon:dslr"], 6, "partial correlations"),
        ("ablation", [], 4, "HGNN(T)"),
        ("pooling", [], 2, "max pooling against mean pooling"),
        ("sensitivity", ["--sizes", 8], 2, "class size 8"),
        ("embeddings", ["--sharing", "dmtl"], 1, "class_embedding_spread"),
        ("alignment", [], 2, "t-SNE"),
        ("multitask_default", [], 6, "no exchange"),
        (
            "adaptation_default",
            ["--imbalance", 3, "--target-labels", 2, "--pairs", "amazon:dslr"],
            5,
            "best candidate",
        ),
        ("sources", [], 4, "best single source"),
        ("office31", ["--methods", "coral", "mcc", "--pairs", "amazon:dslr"], 2, "coral"),
        ("suggestions", ["--count", 4, "--pairs", "amazon:dslr"], 3, "suggested against random"),
        ("unknown_classes", ["--shares", 0.3, "--pairs", "amazon:dslr"], 2, "30%, whole classes"),
    ],
)
def test_on_feature_files(experiment, features, name, arguments, methods, shown):
    results, page = experiment(name, "--data", features, *arguments)
    assert results.method.nunique() == methods and shown in page


class Colours(Encoder):
    """A researcher's own: each picture's mean colour, which it can also guess from a text."""

    auto_scaling = "rows"

    def transform(self, X, what="X"):
        return np.array([decode(path, 32).mean((0, 1)) for path in X])

    def embed_texts(self, texts):
        return np.array([np.random.default_rng(len(text)).random(3) for text in texts])


class Pixels(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Dense(8)(images.mean((1, 2)) / 255)


@pytest.mark.parametrize(
    ("name", "encoder", "arguments", "methods"),
    [
        ("class_names", "Colours", ["--train-fraction", 0.5], 7),
        ("office31", "Pixels", ["--unverified", "--image-size", 32, "--methods", "source_only"], 1),
    ],
)
def test_photos_under_a_researchers_own_encoder(experiment, tmp_path, name, encoder, arguments, methods):
    for i, domain in enumerate(("amazon", "dslr")):
        write_images(tmp_path / "photos" / domain, ["bike", "mug"], seed=i)
    own = ["--data", tmp_path / "photos", "--encoder", f"{__name__}:{encoder}", "--pairs", "amazon:dslr"]
    results, _ = experiment(name, *own, *arguments)
    assert results.method.nunique() == methods
    assert results[results.metric == "accuracy"].value.mean() > 90


def test_the_papers_experiments_keep_their_backbone(tmp_path):
    write_images(tmp_path, ["amazon/mug"])
    args = common.parser("office31", "").parse_args([])
    run = common.Run(args, read(tmp_path), None, None, [], args.usual_backbone)
    assert run.for_adaptation["backbone"] == run.for_multitask["backbone"] == "resnet50"


def test_the_t_sne_passes_each_side_through_its_own_layers(experiment, tmp_path, monkeypatch):
    (tmp_path / "features").mkdir()
    x, y, _ = blobs(groups=1)
    for name, offset in (("near", 0), ("remote", 20)):
        np.savez(tmp_path / "features" / name, x=x + offset, y=y)
    plotted = []
    monkeypatch.setattr(plots, "tsne", lambda features: plotted.append(features) or features[:, :2])
    experiment("alignment", "--data", tmp_path / "features", "--method", "centred")
    unadapted, centred = (np.abs(features[:120] - features[120:]).max() for features in plotted)
    assert unadapted > 1 and centred < 1e-3


def test_digits(experiment):
    pytest.importorskip("mlxtend")
    results, _ = experiment("digits", "--quick", "--models", "DMTL", "--methods", "source_only")
    assert set(results.task) == {"mnist", "uci", "mnist->uci", "uci->mnist"}
    assert results[results.method == "logistic, per task"].value.min() > 85


def test_sarcos(experiment, tmp_path):
    scipy.io.savemat(tmp_path / "arm.mat", {"arm": np.random.default_rng(0).standard_normal((50, 28))})
    results, _ = experiment("sarcos", "--data", tmp_path / "arm.mat", "--unverified", "--models", "DMTL")
    assert (results.task.nunique(), set(results.metric)) == (7, {"nmse"})


def imageclef_tree(root):
    (root / "list").mkdir(parents=True)
    for seed, domain in enumerate("bcip"):
        write_images(root, [domain], 8, seed)
        lines = [f"{domain}/{i % 2}.some-class/{i}.png {i % 2}\n" for i in range(8)]
        (root / "list" / f"{domain}List.txt").write_text("".join(lines))
    return root


@pytest.mark.parametrize(
    ("name", "tree", "tasks"),
    [
        ("imageclef", imageclef_tree, {*"bcip", "i->p", "p->i", "i->c", "c->i", "p->c", "c->p"}),
        ("office_home", office_home_tree, {"art", "clipart", "product", "real_world"}),
    ],
)
def test_benchmarks_without_a_link_on_small_trees(experiment, random_weights, tmp_path, name, tree, tasks):
    images = ["--backbone", "resnet18", "--weights", random_weights, "--image-size", 32]
    results, _ = experiment(
        name, "--data", tree(tmp_path / name), *images, "--models", "DMTL", "--methods", "rada"
    )
    assert set(results.task) == tasks


@pytest.fixture
def grouped(tmp_path, brief_table_model):
    frame = table().rename(columns={"site": "group"})
    (tmp_path / "tables").mkdir()
    frame.rename(columns={"outcome": "label"}).to_csv(tmp_path / "tables" / "classes.csv.gz", index=False)
    several = frame.assign(label_a=2 * frame.a, label_c=frame.c.where(frame.index % 5 > 0)).drop(
        columns="group"
    )
    several.to_csv(tmp_path / "tables" / "several.csv", index=False)
    frame.to_csv(tmp_path / "tables" / "unlabelled.csv", index=False)
    return tmp_path / "tables"


def test_tables_against_catboost(experiment, grouped, brief_table_model):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    results, report = experiment("tables", "--data", grouped, "--sizes", 60, "--new-task", steps=())
    errors = results[results.metric == "error"].pivot(index="task", columns="method", values="value")
    assert list(errors.index) == ["classes, 60 rows", "classes, new task", "several, several labels"]
    assert list(errors) == ["CatBoost", "auto", "linear"] and errors.max(axis=None) < 0.5
    assert f"{errors.auto.iloc[0] / errors.CatBoost.iloc[0]:.3f}" in report


def test_the_speed_benchmark_sets_fits_single_rows_and_start_up_beside_catboost(experiment, grouped):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    results, _ = experiment("speed", "--parts", "tables", "start", "--tables", grouped, steps=())
    found = results.pivot(index=["task", "metric"], columns="method", values="value")
    assert found.shape == (4, 2) and (found > 0).all(axis=None)
    assert (found.loc["start-up"].diff().iloc[1] > 0).all()  # the first answer comes after the load


def test_dependent_rows_are_tested_on_later_times_and_new_people(experiment, tmp_path, brief_table_model):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    from experiments import dependent_rows, table_cases

    (folder := tmp_path / "tables").mkdir()
    shops = shops_by_week().rename(columns={"shop": "group", "week": "time", "sales": "label"})
    shops.to_csv(folder / "shops.csv", index=False)
    coin_flips("person_id").rename(columns={"outcome": "label"}).to_csv(folder / "people.csv", index=False)
    people, later = (dependent_rows.case_of(own, 0) for own in table_cases.read_tables(folder, None))
    assert later.train.time.max() < later.test.time.min()
    assert not set(people.train.person_id) & set(people.test.person_id)
    results, report = experiment("dependent_rows", "--data", folder, "--tables", "shops", steps=())
    errors = results.set_index("method").value
    assert errors["auto"] < errors["latest mean"] / 3 and "best rival" in report


def test_the_studies_of_intervals_and_drift(experiment, grouped, tmp_path):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    frame = table().rename(columns={"site": "group", "a": "label"}).drop(columns=["colour", "outcome"])
    frame.to_csv(grouped / "numbers.csv", index=False)
    results, _ = experiment("intervals", "--data", grouped, "--sizes", 80, steps=())
    coverage = results[results.metric.str.endswith("coverage")]
    assert len(coverage) == 6 and coverage.value.min() > 70
    shutil.rmtree(tmp_path / "out")
    results, _ = experiment("drift", "--data", grouped, "--sizes", 1000, "--simulated", 3000, steps=())
    rates = results[results.task == "simulated"].groupby("metric").value.mean()
    assert rates["a shift: named alone"] > 70 and rates["false alarms in 1 rows"] == 0
    from experiments.intervals import winkler

    assert winkler(np.array([[0.0, 2], [0, 2]]), np.array([1, 3])) == pytest.approx(2 + 20 / 2)


def test_exact_shapley_values_of_a_product():
    from experiments.explanations import exact_values

    model = argparse.Namespace(predict=lambda x: (x.a * x.b + x.c).to_numpy())
    x, background = pd.DataFrame({"a": [2], "b": [3], "c": [5]}), pd.DataFrame({"a": [0], "b": [0], "c": [1]})
    np.testing.assert_allclose(exact_values(model, x, background), [[3, 3, 4]])


def test_the_table_ablation(experiment, grouped):
    results, report = experiment("table_ablation", "--data", grouped, "--sizes", 60, steps=())
    assert results.method.nunique() == 6 and results.value.max() < 0.5 and "without linear" in report


def test_table_adaptation_scores_only_rows_that_no_model_was_given(experiment, grouped, brief_table_model):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    from experiments import table_adaptation, table_cases

    [classes] = table_cases.read_tables(grouped, ["classes"])
    settings = argparse.Namespace(target_labels=5, least_rows=20, targets=1, paired=True)
    [case] = table_adaptation._cases(classes, settings, 0)
    place = classes.frame.groupby("group").cumcount()
    assert not set(place[case.train.index]) & set(place[case.test.index])
    assert case.train.group.isin(case.test.group).sum() == 5
    arguments = "--data", grouped, "--targets", 1, "--least-rows", 20, "--target-labels", 5
    results, _ = experiment("table_adaptation", *arguments, steps=())
    accuracy = results[results.metric == "accuracy"].set_index("method").value
    assert set(accuracy.index) == {"auto", "unadapted", "CatBoost", "linear"} and accuracy.min() > 80


def test_table_adaptation_with_no_table_of_classes(experiment, grouped):
    require_module("catboost", "CatBoost, from the bench extra, is not installed")
    frame = table().rename(columns={"site": "group"})
    frame.assign(label=2 * frame.a).to_csv(grouped / "values.csv", index=False)
    arguments = "--data", grouped, "--tables", "values", "--targets", 1
    results, page = experiment("table_adaptation", *arguments, steps=())
    assert set(results.metric) == {"error"} and results.set_index("method").value["auto"] < 0.5
    assert "At worst auto has" in page


@pytest.mark.parametrize(
    ("setting", "shown"),
    [("open", "2 classes in the source, 14"), ("universal", "12 classes in the source, 4")],
)
def test_office31_with_unknown_classes(experiment, tmp_path, setting, shown):
    (tmp_path / "features").mkdir()
    x, y, domain = blobs(560, 128, classes=14)
    names = np.array(["bike", "mug", *(f"thing {k:02}" for k in range(12))])[y]
    for i, name in enumerate(["amazon", "dslr"]):
        np.savez(tmp_path / "features" / name, x=x[domain == i], y=names[domain == i])
    arguments = (
        "--data",
        tmp_path / "features",
        f"--{setting}",
        "--methods",
        "source_only",
        "--pairs",
        "amazon:dslr",
    )
    results, page = experiment("office31", *arguments, steps=("--steps", 200))
    assert shown in page and "H-score" in page and results[results.metric == "h_score"].value.item() > 80


def test_text_by_site_and_between_sites(experiment, tmp_path, brief_table_model):
    text, y = sentences(120)
    pd.DataFrame({"group": ["a", "b"] * 60, "text": text, "label": y}).to_csv(tmp_path / "t.csv", index=False)
    results, report = experiment("text", "--data", tmp_path, "--rows", 60, "--text-encoders", steps=())
    assert set(results.task) == {"t, by site", "t, a to b", "t, b to a"} and results.value.min() > 90
    assert "mean of the pairs" in report


def test_the_reading_benchmarks_files_are_what_it_says(tmp_path):
    reading.write_svmlight(tmp_path / "wide.svm", 20, 50_000)
    assert read(tmp_path / "wide.svm").x.shape == (20, 50_000)
    for frame in reading.tables(50).values():
        frame.to_csv(tmp_path / "t.csv", index=False)
        assert read(tmp_path / "t.csv").x.shape == (50, 28) and "times" in reading.time_reading(
            tmp_path / "t.csv"
        )
