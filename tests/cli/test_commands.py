"""The command, end to end."""

import json
import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hgnn_jax import DomainAdapter, load
from hgnn_jax.core.limits import MAX_PIXELS
from tests.helpers import ROOT, assert_trees_close, blobs, python, steps_trained, table, write_images

ROLES = ["--label", "outcome", "--task", "site"]
QUICK = ["--steps", 100, "--seeds", 2]


def text_frame(path):
    return pd.read_csv(path, dtype=str)


@pytest.mark.slow
def test_multitask_predict_and_export(cli, brief_table_model):
    frame, new = table(), table(seed=1)
    for part in (frame, new):
        part["site"] = part.site.replace({"north": "<script>alert(1)</script>", "south": "=SUM($A$1)"})
    frame.to_csv("data.csv", index=False)
    new.drop(columns="outcome").iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    printed = cli("multitask", "data.csv", *ROLES, *QUICK, "--out", "run")
    assert "as classification" in printed and "Did it help?" in printed and "\r" not in printed
    page, results = Path("run/report.html").read_text(), text_frame("run/results.csv")
    assert (
        "<script" not in page
        and "&lt;script&gt;" in page
        and "Which tasks are alike?" in page
        and "http" not in re.sub('"data:.*?"', "", page)
    )
    assert list(results) == ["method", "task", "seed", "metric", "value"] and "'=SUM($A$1)" in set(
        results.task
    )

    python(
        "-m", "hgnn_jax", "predict", "run", "new.csv", "--out", "new_process.csv", "--probabilities", cwd="."
    )
    model, written = load("run"), text_frame("new_process.csv")
    probabilities = model.predict_proba(new, new.site)
    np.testing.assert_array_equal(written.iloc[:, -3:].astype(np.float32), probabilities)
    assert (written.prediction == new.outcome).mean() > 0.9

    cli("export", "run", "--out", "model.jax")
    artefact, about = (
        jax.export.deserialize(bytearray(Path("model.jax").read_bytes())),
        json.loads(Path("model.jax.json").read_text()),
    )
    x = np.array(
        [new[c["column"]] == c["equals"] if "equals" in c else new[c["column"]] for c in about["x"]],
        np.float32,
    ).T
    task = np.array([about["tasks"].index(name) for name in new.site], np.int32)
    assert artefact.platforms == ("cpu", "cuda", "tpu")
    for rows in (1, 120):
        np.testing.assert_allclose(artefact.call(x[:rows], task[:rows]), probabilities[:rows], atol=1e-5)

    cli("predict", "run", "new.csv", "--out", "model.jax", fails="already exists")
    cli("predict", "run", "new.csv", "--task", "east", fails="unknown task 'east'")
    new.drop(columns="a").to_csv("narrow.csv", index=False)
    cli("predict", "run", "narrow.csv", fails="narrow.csv lacks the columns 'a'")
    new.assign(site="east").to_csv("east.csv", index=False)
    cli("predict", "run", "east.csv", fails="unknown task 'east' in east.csv, row 1")
    cli(
        "multitask",
        "data.csv",
        *ROLES,
        "--steps",
        5,
        "--seeds",
        2,
        "--out",
        "run",
        fails="steps was 100, now 5",
    )
    assert Path("run/report.html").read_text() == page


@pytest.mark.slow
def test_regression_is_inferred_and_exported(cli, brief_table_model):
    frame = table().drop(columns="colour")
    frame.assign(outcome=2 * frame.a + 0.37).to_csv("data.csv", index=False)
    assert "as regression" in cli("multitask", "data.csv", *ROLES, *QUICK, "--out", "run")
    cli("predict", "run", "data.csv", "--out", "out.csv")
    cli("export", "run", "--out", "model.jax")
    predicted, artefact = (
        pd.read_csv("out.csv").prediction,
        jax.export.deserialize(bytearray(Path("model.jax").read_bytes())),
    )
    np.testing.assert_allclose(predicted, 2 * frame.a + 0.37, atol=0.1)
    exported = artefact.call(frame.iloc[:, :3].to_numpy(np.float32), np.arange(120, dtype=np.int32) % 2)
    np.testing.assert_allclose(exported, predicted, atol=1e-5)
    assert f'"jax_version": "{jax.__version__}"' in Path("model.jax.json").read_text()


@pytest.mark.slow
def test_target_labels_only_score(cli, brief_table_model):
    table().to_csv("source.csv", index=False)
    target, printed = table(seed=1), {}
    for name, frame in {
        "true": target,
        "wrong": target.assign(outcome="007"),
        "none": target.drop(columns="outcome"),
    }.items():
        frame.to_csv(f"{name}.csv", index=False)
        printed[name] = cli(
            "adapt", "source.csv", f"{name}.csv", "--label", "outcome", "--steps", 100, "--out", name
        )
        assert_trees_close(
            (load(name).params_, load(name).learnt_.model),
            (load("true").params_, load("true").learnt_.model),
            0,
        )
    assert "proxies" in printed["none"] and "Chose " in printed["none"]
    assert "Accuracy on" in printed["true"] and "Accuracy on" not in printed["none"]


@pytest.mark.parametrize(
    ("method", "networks"), [("auto", 2), ("centred", 1), ("rada", 2), ("source_only", 1)]
)
@pytest.mark.slow
def test_adapt_trains_the_source_only_model_once(cli, method, networks, brief_table_model):
    source, target = table().drop(columns="site"), table(seed=1).drop(columns="site")
    source.to_csv("source.csv", index=False)
    target.to_csv("target.csv", index=False)
    with steps_trained() as steps:
        cli(
            "adapt",
            "source.csv",
            "target.csv",
            "--label",
            "outcome",
            "--steps",
            100,
            "--method",
            method,
            "--out",
            "run",
        )
    assert len(steps) == 100 * networks
    saved = load("run/model" if method == "source_only" else "run/source_only")
    alone = DomainAdapter("unadapted" if method == "auto" else "source_only", steps=100).fit(
        source.drop(columns="outcome"), source.outcome, target
    )
    np.testing.assert_array_equal(saved.predict_proba(target), alone.predict_proba(target))
    assert (saved.get_params(), saved.recipe_) == (alone.get_params(), alone.recipe_)


def test_the_report_passes_each_side_through_its_own_layers(cli):
    """The target is the source plus a constant, so `centred` leaves nothing to tell them apart by."""
    for name, seed, offset in (("source", 0, 0), ("target", 1, 20)):
        x, y, _ = blobs(400, groups=1, seed=seed)
        np.savez(name, x=x + offset, y=y)
    cli("adapt", "source.npz", "target.npz", "--method", "centred", "--steps", 100, "--out", "run")
    results = pd.read_csv("run/results.csv").set_index(["metric", "method"]).value["proxy_separability"]
    assert results["source_only"] > 95 and results["centred"] < 60


@pytest.mark.slow
def test_a_huge_image_gets_one_message_and_no_warning(cli, random_weights, tmp_path, recwarn):
    write_images(tmp_path, ["photos"], each=1)
    Image.new("1", (12_000, MAX_PIXELS // 12_000 + 1)).save("photos/huge.png")
    images = ["--backbone", "resnet18", "--weights", random_weights, "--image-size", 32]
    cli("features", "photos", *images, "--out", "never", fails="huge.png exceeds the limit")
    assert not [warning for warning in recwarn if warning.category is Image.DecompressionBombWarning]


@pytest.mark.slow
def test_images_with_a_flat_target_and_feature_files(cli, random_weights, tmp_path):
    write_images(tmp_path, ["source/cat", "source/dog"], 8)
    Path("flat").mkdir()
    for i, path in enumerate(write_images(tmp_path, ["sorted/cat", "sorted/dog"], 6, seed=1)):
        Path(f"flat/{99 - i}-{path.parent.name}.png").write_bytes(path.read_bytes())
    images = ["--backbone", "resnet18", "--weights", random_weights, "--image-size", 32]
    for target in ("flat", "sorted"):
        cli("adapt", "source", target, *images, "--method", "rada", "--steps", 100, "--out", f"run-{target}")
    assert_trees_close(load("run-flat").params_, load("run-sorted").params_, 0)
    pages = [Path("run-flat", name).read_text() for name in ("report.html", "examples.html")]
    assert [page.count("data:image/jpeg") for page in pages] == [0, 16] and ".png" not in pages[0]
    cli("predict", "run-flat", "flat", "--out", "out.csv")
    written = pd.read_csv("out.csv")
    assert list(written.path) == sorted(written.path) and list(written.prediction) == list(
        written.path.str[3:6]
    )
    cli("features", "sorted", *images, "--out", "features")
    stored = np.load("features/sorted.npz")
    assert stored["x"].shape == (12, 512) and [p[:3] for p in stored["path"]] == list(stored["y"])
    Path("flat/broken.jpg").write_bytes(b"not a picture")
    cli("adapt", "source", "flat", *images, "--out", "never", fails="broken.jpg is not a readable image")
    assert not Path("never").exists()


def test_bad_input_leaves_nothing_behind(cli):
    table().to_csv("good.csv", index=False)
    table().assign(outcome="same").to_csv("one.csv", index=False)
    table().drop(columns="a").to_csv("narrow.csv", index=False)
    Path("empty.csv").touch()
    cli("multitask", "empty.csv", *ROLES, "--out", "run", fails="empty.csv is empty")
    cli("multitask", "one.csv", *ROLES, "--out", "run", fails="one.csv: there is only one class")
    cli("multitask", "absent.csv", *ROLES, "--out", "run", fails="no such file")
    cli("adapt", "good.csv", "narrow.csv", *ROLES, "--out", "run", fails="to go on without, add --ignore a")
    numbers = ["adapt", "good.csv", "good.csv", "--label", "a", "--out", "run"]
    cli(*numbers, "--method", "rada", fails="method='rada' is not for regression")
    cli(*numbers, "--unknown", "other", fails="unknown is for classes")
    cli(*numbers[:4], "colour", "--kind", "regression", "--out", "run", fails="good.csv: the target in row 1")
    cli(
        "adapt",
        "good.csv",
        "narrow.csv",
        "--label",
        "a",
        "--use-target-labels",
        "--out",
        "run",
        fails="has none",
    )
    cli("multitask", "good.csv", *ROLES, "--out", ".", fails="already holds something else")
    cli("predict", ".", "good.csv", fails="not a saved model")
    assert sorted(path.name for path in Path().iterdir()) == [
        "empty.csv",
        "good.csv",
        "narrow.csv",
        "one.csv",
    ]


@pytest.mark.parametrize("page", ["tables.md", "images.md", "text.md"])
@pytest.mark.slow
def test_the_walk_throughs_run_as_written(cli, page, request, brief_table_model):
    if page != "tables.md":  # the others download weights
        request.getfixturevalue("real_data")
    if page == "images.md":
        request.getfixturevalue("pretrained")("resnet18")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "hgnn-jax"
            cli(*arguments)
    assert pd.read_csv("predictions.csv").prediction.nunique() > 1


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ("multitask school.mat --seeds 1", "Regression"),
        (
            "multitask parkinsons_updrs.data --label total_UPDRS --task 0 --ignore motor_UPDRS --seeds 1",
            "Regression",
        ),
        ("multitask office_caltech_surf --seeds 1", "Classification"),
        ("adapt MNIST_vs_USPS.mat/src MNIST_vs_USPS.mat/tar --method rada", "10 classes"),
    ],
)
@pytest.mark.slow
def test_real_files(cli, real_data, arguments, kind, brief_table_model):
    for path in (real_data / "other").iterdir():
        Path(path.name).symlink_to(path)
    assert kind in cli(*arguments.split(), "--steps", 100, "--out", "run")
    cli("predict", "run", arguments.split()[1], "--out", "out.csv")
    assert len(pd.read_csv("out.csv")) >= 2000


@pytest.mark.slow
def test_a_second_run_compiles_nothing(tmp_path):
    table().to_csv(tmp_path / "data.csv", index=False)
    command = ["-m", "hgnn_jax", "multitask", "data.csv", *ROLES, "--steps", 5, "--seeds", 1, "--out"]
    logging = {"JAX_LOG_COMPILES": 1, "JAX_COMPILATION_CACHE_DIR": "", "HGNN_JAX_CACHE": tmp_path / "cache"}
    first, second = (python(*command, out, cwd=tmp_path, **logging) for out in ("first", "second"))
    asked, found = "Finished XLA compilation", "Persistent compilation cache hit"
    assert first.count(asked) > first.count(found)
    assert second.count(asked) == second.count(found) > 0


@pytest.mark.slow
def test_adapt_infers_numbers_and_exports_their_model(cli):
    source, target = (table(seed=seed)[["a", "c"]].assign(y=lambda f: 2 * f.a + 100.37) for seed in (0, 1))
    source.to_csv("source.csv", index=False)
    target.to_csv("target.csv", index=False)
    printed = cli("adapt", "source.csv", "target.csv", "--label", "y", "--steps", 100, "--out", "run")
    predicted = pd.read_csv("run/predictions.csv").prediction
    error = pd.read_csv("run/results.csv").set_index(["method", "metric"]).value["auto", "rmse"]
    assert "as regression" in printed and error == pytest.approx(
        np.sqrt(((predicted - target.y) ** 2).mean()), abs=1e-4
    )
    cli("export", "run", "--out", "model.jax")
    artefact = jax.export.deserialize(bytearray(Path("model.jax").read_bytes()))
    np.testing.assert_allclose(artefact.call(target[["a", "c"]].to_numpy(np.float32)), predicted, atol=1e-3)
    assert error < 0.3


@pytest.mark.slow
def test_handed_labels_are_learnt_but_never_score_themselves_or_their_duplicates(cli, brief_table_model):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((120, 128)), rng.integers(0, 2, 120)
    np.savez("source", x=x[:60], y=y[:60])
    np.savez("target", x=np.tile(x[60:], (2, 1)), y=np.tile(y[60:], 2))
    command = ["adapt", "source.npz", "target.npz", "--method", "rada", "--steps", 200, "--out", "run"]
    assert "Cross-validated" in cli(*command, "--use-target-labels")
    scored = pd.read_csv("run/results.csv").query("metric == 'accuracy'").value
    assert len(scored) == 5 and scored.max() < 70 and load("run").score(x[60:], y[60:]) > 0.9
    assert not [path for path in Path("run/work").iterdir() if path.is_dir()]
    cli(*command, fails="use_target_labels was True")


@pytest.mark.slow
def test_adapt_warns_of_unknown_classes_and_then_names_them(cli, brief_table_model):
    x, y, side = blobs(600, 8, classes=5, shift=0)
    np.savez("source", x=x[(side == 0) & (y < 3)], y=y[(side == 0) & (y < 3)])
    np.savez("closed", x=x[(side == 1) & (y < 3)])
    np.savez("open", x=x[side == 1], y=y[side == 1])
    quick = ["--method", "rada_pseudo", "--steps", 100, "--out"]
    printed = cli("adapt", "source.npz", "closed.npz", *quick, "closed")
    assert "--unknown" not in printed and "Estimated accuracy" in printed
    assert "--unknown LABEL" in cli("adapt", "source.npz", "open.npz", *quick, "warned")
    printed = cli("adapt", "source.npz", "open.npz", "--unknown", "other", *quick, "run")
    predicted = text_frame("run/predictions.csv").prediction
    assert "H-score" in printed and "--unknown LABEL" not in printed
    assert np.mean(predicted == np.where(y < 3, y.astype(str), "other")[side == 1]) > 0.95
    cli("export", "run", "--out", "model.jax")
    exported = jax.export.deserialize(bytearray(Path("model.jax").read_bytes())).call(x[side == 1])
    classes = np.array(json.loads(Path("model.jax.json").read_text())["classes"], str)
    assert list(classes[exported.argmax(1)]) == list(predicted)


def rich_table():
    frame = table().replace({"007": "猫", "north": "<b>north</b>"}).rename(columns={"größe": "b"})
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index % 12, "D")
    return frame.assign(id=frame.index, seen=days.strftime("%m/%d/%Y"), c=frame.c.mask(frame.index < 12))


def test_inspect_shows_columns_tasks_and_labels(cli):
    rich_table().to_csv("t.csv", index=False, encoding="shift_jis")
    shown = cli("inspect", "t.csv", *ROLES, "--ignore", "a", "--encoding", "shift_jis", "--date-order", "mdy")
    for line in (
        r"a +ignored +left out +you named it",
        r"c +feature +number +12 \(10%\) +\S+ +numbers +its cells are numbers",
        r"colour +feature +category +0 +red +2 categories +its values repeat",
        r"site +task +category +0 +<b>north</b> +each row's task or domain +you named it",
        r"id +feature +id +0 +0 +left out +it seems only to number the rows",
        r"seen +time +date +0 +2024-01-01 00:00:00 +dates or times, month first, .* +its dates order .*",
        r"Column 'seen' is the time, since .* --time none.",
        r"south +60 +33.3% +33.3% +33.3%",
        r"猫 +40 +33.3%",
    ):
        assert re.search(f"^{line}$", shown, re.MULTILINE), (line, shown)
    assert "name one with --label" in cli("inspect", "t.csv", "--encoding", "shift_jis")
    cli("inspect", "t.csv", "--task", "site", "--ignore", "site", "--encoding", "sjis", fails="only one role")


@pytest.mark.slow
def test_the_report_holds_every_column_and_note_and_predictions_are_utf_8(cli, brief_table_model):
    rich_table().to_csv("t.csv", index=False)
    quick = "--sharing", "dmtl", "--augment", "none", "--steps", 100, "--seeds", 1, "--quiet"
    said = cli("multitask", "t.csv", *ROLES, *quick, "--out", "run")
    assert "column 'id': left out" in said and "nothing tells the day from the month" in said
    report = Path("run/report.html").read_text()
    for text in ("12 (10%)", "(a guess)", "treating this as classification", "&lt;b&gt;north"):
        assert text in report
    assert load("run").encoder is None
    rich_table().drop(columns="id").to_excel("new.xlsx", index=False)
    here = Path.cwd()
    shown = python("-m", "hgnn_jax", "predict", here / "run", here / "new.xlsx", PYTHONIOENCODING="cp1252")
    assert shown.count("猫") == 40 and "note" not in shown
