"""The manual's Python examples run as written, and its reference follows the docstrings."""

import re
import subprocess

import pandas as pd
import pytest

from hgnn_jax.cli.main import main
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
    assert min(found[f"{name}_accuracy"] for name in ("hgnn", "rada", "method", "term")) > 0.85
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


@pytest.mark.slow
def test_the_walk_through_of_a_nightly_job(tmp_path, monkeypatch, brief_table_model, capsys):
    monkeypatch.chdir(tmp_path)
    page, found, statuses = (ROOT / "docs" / "nightly.md").read_text(), {}, []
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, found)
        statuses += [main(line.split()[1:]) for line in code.splitlines() if language == "sh"]
    printed, expected = capsys.readouterr().out, pd.read_csv("expected.csv", dtype={"order": str})
    assert statuses == [0, 0, 0, 3] and re.search(r"kg +\S+ +yes +mean 4 to [34],\d{3}", printed)
    assert 85 <= int(re.search(r"90% intervals held the true label in (\d+)%", printed)[1]) <= 95
    assert expected.order.equals(found["tonight"].order) and expected.column_1.mode()[0] == "km"
    assert (expected.upper - expected.lower).groupby(expected.task).mean().idxmax() == "hills"
    html = (tmp_path / "deliveries" / "report.html").read_text("utf-8")
    assert "<th>hills</th>" in html.partition("How far off")[2] and "share of the contributions" in html
    # The job, with a stand-in for the command that gives each status in turn.
    (job,) = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
    for status, scores in ((0, True), (3, False), (1, False)):
        stand_in = f'hgnn-jax() {{ echo "$1"; [ "$1" = predict ] || return {status}; }}\n'
        done = subprocess.run(["bash", "-c", stand_in + job], capture_output=True, text=True)
        assert (done.returncode, "predict" in done.stdout) == (status, scores)


def test_the_reference_follows_the_docstrings():
    script = "from tests.reference import PAGE, page; print(PAGE.read_text('utf-8') == page())"
    assert python("-c", script).split()[-1] == "True", "run python -m tests.reference"
