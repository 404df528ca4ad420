"""The manual's Python examples run as written, and its reference follows the docstrings."""

import re

import pandas as pd
import pytest

from hgnn_jax.methods import ADAPTATION_METHODS
from tests.helpers import ROOT, python


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": __name__}
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
            exec(code, names)
        return names

    return run


@pytest.mark.slow
def test_the_examples_for_researchers(run_page, monkeypatch):
    pytest.importorskip("mlxtend")
    monkeypatch.setattr(ADAPTATION_METHODS, "_entries", dict(ADAPTATION_METHODS._entries))
    found = run_page("research.md")
    assert found["accuracy"]["rada"] > found["accuracy"]["source_only"] + 0.05
    rows = found["images"][:50]
    assert (found["loaded"].predict_proba(rows) == found["adapter"].predict_proba(rows)).all()
    assert min(found[f"{name}_accuracy"] for name in ("hgnn", "rada", "method")) > 0.85
    losses = found["trained"].history["loss"].reshape(3, 100).mean(1)
    assert found["losses"] == pytest.approx(dict(zip((100, 200, 300), losses, strict=True)))


@pytest.mark.slow
def test_the_examples_with_scikit_learn(run_page, brief_table_model):
    found = run_page("scikit-learn.md")
    X, y = found["X"], found["y"]
    scores = [
        *found["scores"],
        found["search"].best_score_,
        found["target_accuracy"],
        (found["probabilities"].argmax(1) == y).mean(),
    ]
    assert all(
        score > 0.85 for score in (*scores, found["calibrated"].score(X, y), found["pipeline"].score(X, y))
    )
    assert list(found["pipeline"][-1].tasks_) == ["north", "south"]


@pytest.mark.slow
def test_the_example_of_a_report(run_page, tmp_path, brief_table_model):
    findings = run_page("report.md")["findings"]
    assert (
        "RMSE" in findings.verdict.answer and (tmp_path / "report.html").read_text("utf-8") == findings.html
    )


@pytest.mark.slow
def test_the_walk_through_of_time_and_subjects(run_page, cli, brief_table_model):
    found, page = run_page("panels.md"), (ROOT / "docs" / "panels.md").read_text()
    shops, _, patients = (cli(*line.split()) for line in re.findall(r"^hgnn-jax (.*)", page, re.MULTILINE))
    truth, expected = found["shops"].sales[-48:].to_numpy(), pd.read_csv("expected.csv").prediction
    assert (
        "on later weeks" in shops
        and "same season before" in shops
        and (expected / truth).between(0.7, 1.3).all()
    )
    assert 8 < float(re.search(r"on new patients, your model is typically off by (\S+)", patients)[1]) < 10


def test_the_reference_follows_the_docstrings():
    script = "from tests.reference import PAGE, page; print(PAGE.read_text('utf-8') == page())"
    assert python("-c", script).split()[-1] == "True", "run python -m tests.reference"
