"""What to label next: `suggest`, `to_label.csv`, and partly labelled folders."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import DomainAdapter, DomainRegressor, InputError, load, report
from hgnn_jax.methods.adaptation.suggestions import suggested_rows
from tests.helpers import blobs, small_adapter, table, write_images
from tests.named import named_rows

QUICK = small_adapter("source_only")
FLAGS = ["--method", "source_only", "--steps", 200, "--bottleneck", 16]


def test_suggestions_are_spread_over_the_clusters_in_doubt():
    cluster = np.arange(400) % 8
    x = 10 * np.eye(8)[cluster] + np.random.default_rng(0).standard_normal((400, 8))
    doubt = np.array([0, 0, 0, 0, 0, 0.5, 0.7, 0.6])[cluster]
    assert list(cluster[suggested_rows(x, doubt, np.zeros(400, bool), 3, False, 0)]) == [6, 7, 5]


@pytest.mark.parametrize("estimator", [DomainAdapter, DomainRegressor])
def test_no_copy_and_no_labelled_row_is_suggested(estimator, tmp_path):
    x, y, _ = blobs()
    target, given = np.tile(x[:20] + 1, (2, 1)), [*y[:5], *[None] * 35]
    model = estimator("source_only", **QUICK).fit(x, y, target, y_target=given, suggested=range(5))
    model.save(tmp_path)
    rows = load(tmp_path).suggest(target, 6)
    assert len(set(rows)) == 6 and set(rows) < set(range(5, 20)) == set(model.suggest(target, 99))
    assert list(model.suggest(target[:5], 2)) == []
    with pytest.raises(InputError, match="all of suggested rows"):
        (getattr(model, "predict_set", None) or model.predict_interval)(target)
    with pytest.raises(InputError, match="whole number above 0"):
        model.suggest(target, 0)
    with pytest.raises(InputError, match="positions among the 40 rows"):
        model.fit(x, y, target, y_target=given, suggested=[40])


@pytest.mark.slow
def test_the_most_doubtful_rows_neither_sink_the_estimate_nor_give_a_score():
    (x, y), (new, truth) = (named_rows(600, 0.35, seed, 128) for seed in (0, 1))
    model = DomainAdapter(calibration="none", **small_adapter("auto"))
    confidence = model.fit(x, y, new).predict_proba(new).max(1)
    is_given = confidence < np.quantile(confidence, 0.07)
    given = np.where(is_given, truth, None)
    findings = report(model, x, y, X_target=new, y_target=given)
    assert "far more doubtful" in findings.html and "accuracy" not in set(findings.scores.metric)
    assert model.score(new[is_given], truth[is_given]) < model.score(new, truth) - 0.25
    model.fit(x, y, new, y_target=given)
    assert model.estimates_.accuracy == pytest.approx(model.score(new, truth), abs=0.07)


@pytest.mark.slow
def test_a_tables_sheet_comes_back_sorted_and_resaved(cli):
    source, target = table(), table(60, seed=1).assign(id=[f"={i}+x" for i in range(60)], row=7)
    names = {"007": "back_pack", "+1": "mug", "-1": "pen"}
    source.assign(outcome=source.outcome.map(names)).to_csv("source.csv", index=False)
    target.drop(columns="outcome").to_csv("target.csv", index=False)
    command = ["adapt", "source.csv", "target.csv", "--label", "outcome", "--ignore", "site", *FLAGS]
    cli(*command, "--out", "first")
    cli(*command, "--out", "first", "--suggest", 6)
    sheet = pd.read_csv("first/to_label.csv")
    shown = target.iloc[sheet.row - 1]
    assert sheet.label.isna().all() and list(sheet.id) == ["'" + each for each in shown.id]
    assert list(sheet["größe"]) == list(shown["größe"]) and set(sheet["row (data)"]) == {7}
    cli(*command, "--target-labels", "first/to_label.csv", "--out", "no", fails="has no labels")
    cli(*command, "--target-labels", "source.csv", "--out", "no", fails="lacks the columns")
    sheet.assign(label="mug", key="k0").to_csv("other.csv", index=False)
    cli(*command, "--target-labels", "other.csv", "--out", "no", fails="has the key 'k0'")
    assert not Path("no").exists()

    typed = shown.outcome.map(names).str.replace("_", " ").str.title().to_numpy()
    sheet.assign(label=[*typed[:5], None]).rename(columns=str.upper)[::-1].to_csv(
        "filled.csv", sep=";", index=False, encoding="cp1252"
    )
    target.drop(columns="outcome")[::-1].to_csv("target.csv", index=False)
    printed = cli(*command, "--target-labels", "filled.csv", "--suggest", 99, "--out", "second")
    assert "5 of them with labels" in printed and "were suggested" in printed
    assert list(load("second").classes_) == ["back_pack", "mug", "pen"]
    assert set(sheet.key) - set(pd.read_csv("second/to_label.csv").key) == set(sheet.key[:5])

    target.assign(outcome=target.outcome.map(names)).to_csv("target.csv", index=False)
    printed = cli(*command, "--target-labels", "filled.csv", "--out", "third")
    assert "on the 55 labelled target rows" in printed and "used for this score and nothing else" in printed


@pytest.mark.parametrize("rest", ["", "unsorted"])
@pytest.mark.slow
def test_photos_are_labelled_by_sheet_or_by_folder(cli, tmp_path, random_weights, rest):
    write_images(tmp_path / "source", ["cat", "dog"])
    write_images(tmp_path / "target", ["cat", "dog"], 2, seed=1)
    write_images(tmp_path / "target", [rest], 9, seed=2)
    command = ["adapt", "source", "target", "--backbone", "resnet18", "--weights", random_weights, *FLAGS]
    command += ["--image-size", 32]
    assert "on the 4 labelled target rows" in cli(*command, "--suggest", 3, "--out", "first")
    sheet = pd.read_csv("first/to_label.csv")
    assert [Path(path).parent.name for path in sheet.path] == [rest] * 3
    sheet.assign(label="cat").to_csv("filled.csv", index=False)
    printed = cli(*command, "--target-labels", "filled.csv", "--use-target-labels", "--out", "second")
    assert "7 of them with labels" in printed and "on the 4 labelled target rows" in printed
    assert list(load("second").classes_) == ["cat", "dog"]


@pytest.mark.slow
def test_a_run_from_before_siglip_continues_with_its_backbone(cli, tmp_path, random_weights, monkeypatch):
    monkeypatch.setattr("hgnn_jax.commands.fitting.FORMER_BACKBONE", "resnet18")
    write_images(tmp_path / "photos", ["cat", "dog"])
    command = ["features", "photos", "--weights", random_weights, "--image-size", 32]
    cli(*command, "--out", "new", fails="does not hold the weights of siglip-base")
    cli(*command, "--backbone", "resnet18", "--out", "old")
    recorded = json.loads(Path("old/settings.json").read_text())
    recorded["settings"]["backbone"] = None
    Path("old/settings.json").write_text(json.dumps(recorded))
    assert "512 features" in cli(*command, "--out", "old")
