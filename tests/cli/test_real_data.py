"""The commands on untidy data: answers line up with the rows, and a report quotes none of them."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import MultiTaskClassifier, load
from hgnn_jax.core.notes import collected
from hgnn_jax.schema import labels
from tests.helpers import SMALL, blobs

X, Y, _ = blobs(columns=2)
FRAME = pd.DataFrame(X.astype(float).round(2), columns=["a", "b"])
QUICK = "--steps", 100, "--out", "run"


def answers(cli, *arguments):
    cli("predict", "model", *arguments, "--out", "p.csv", "--overwrite")
    text = Path("p.csv").read_text()
    return pd.read_csv(io.StringIO(text), dtype=str, skip_blank_lines=False).prediction.fillna("").tolist()


def test_answers_line_up_with_the_rows(cli):
    model = MultiTaskClassifier("dmtl", "none", **SMALL).fit(FRAME, Y)
    model.save("model")
    rows = FRAME.reindex([0, -1, 2, 4, -1])
    expected = list(map(str, model.predict(rows)))
    rows.to_csv("t.csv", index=False)
    rows.to_csv("bare.csv", index=False, header=False, sep="\t")
    rows[:-1].to_excel("t.xlsx", index=False)
    rows.to_parquet("t.parquet", index=False)
    assert answers(cli, "t.csv") == answers(cli, "bare.csv") == answers(cli, "t.parquet") == expected
    assert answers(cli, "t.xlsx") == expected[:-1]
    Path("twice.csv").write_text(Path("t.csv").read_text() + "\n" + Path("t.csv").read_text())
    assert answers(cli, "twice.csv") == [*expected, "", *expected]
    Path("both").mkdir()
    for name in ("both/1.csv", "both/2.csv"):
        rows.assign(task=[0, None, 0, 0, None]).to_csv(name, index=False)
    assert answers(cli, "both", "--task", "task") == [expected[0], "", *expected[2:4], ""] * 2


def test_an_empty_line_of_a_single_column_is_a_row(cli):
    MultiTaskClassifier("dmtl", "none", **SMALL).fit(FRAME[["a"]], Y).save("model")
    Path("t.csv").write_text('a\n1\n\n""\n2\n')
    assert answers(cli, "t.csv") == list(
        map(str, load("model").predict(pd.DataFrame({"a": [1, None, None, 2]})))
    )


def test_notes_on_tasks_spelt_alike_keep_their_names_out_of_a_report(caplog):
    with collected() as notes:
        labels.encode_groups(["ann@private.example", "Ann@private.example", "7001", "7001.0"], 4, "task")
    assert len(notes) == 2 and not re.search("private|7001", " ".join(notes)) and "Ann@" in caplog.text


def test_marks_given_to_predict_apply_to_a_matrix(cli):
    model = MultiTaskClassifier("dmtl", "none", **SMALL).fit(X, Y)
    model.save("model")
    np.savez("t.npz", x=np.full((3, 2), -200.0))
    cli("predict", "model", "t.npz", "--missing", -200, "--out", "p.csv")
    expected = model.predict_proba(np.full((3, 2), np.nan)).max(1)
    np.testing.assert_allclose(pd.read_csv("p.csv").confidence, expected, atol=1e-6)


def private_table(seed):
    i, rng = np.arange(120), np.random.default_rng(seed)
    return FRAME.assign(
        email=[f"secret{seed}{n}@private.example" for n in i],
        remark=[f"secret words number {n} of many" for n in rng.permutation(120)],
        doctor=[f"Dr Secret {seed}{n % 4}" for n in i],
        seen=np.where(i == 5, "secret date", pd.date_range("2020", periods=120).astype(str)),
        patient=[f"secret-{n % 3}" for n in i],
        label=(1000 * FRAME.a + 0.4321).round(4),
    )


@pytest.mark.slow
@pytest.mark.parametrize("command", ["multitask", "adapt"])
def test_a_report_holds_no_cell_and_the_examples_say_that_they_do(cli, command, brief_table_model):
    source, target = private_table(0), private_table(1)
    source.assign(label=source.label.where(source.index % 10 > 0, -999_999)).to_csv("s.csv", index=False)
    target.assign(label=target.label.where(target.index % 2 > 0, -999_999)).to_csv("t.csv", index=False)
    given = (
        ("t.csv", "--method", "source_only") if command == "adapt" else ("--seeds", 1, "--augment", "none")
    )
    said = cli(command, "s.csv", *given, "--task", "patient", *QUICK)
    report, examples = (Path("run", name).read_text() for name in ("report.html", "examples.html"))
    words = re.sub(r'src="[^"]*"', "", report).lower()
    assert "secret" not in words and f"{source.label.max():.6g}" not in words and "task 1" in words
    assert "secret date" in said and "no dates" in words
    assert all(part in examples for part in ("holds cells of your rows", "secret words", "secret-0"))
    assert "108 " in words and (command == "multitask" or "60 labelled target rows" in words)


@pytest.mark.slow
def test_dates_as_labels_are_predicted_as_dates(cli):
    due = pd.Timestamp("2024-06-01") + pd.to_timedelta((10 * FRAME.a).round(), "D")
    FRAME.assign(label=due).to_csv("t.csv", index=False)
    cli("multitask", "t.csv", "--seeds", 1, "--augment", "none", "--steps", 300, "--out", "model")
    assert (pd.to_datetime(answers(cli, "t.csv")) - due).abs().mean() < pd.Timedelta(days=4)
