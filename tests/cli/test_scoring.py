"""`predict` and `drift` as a nightly job runs them: long files, copied columns, and the exit status."""

import gzip
import io
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from hgnn_jax import MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.cli.main import main
from hgnn_jax.commands.scoring import read_for
from hgnn_jax.data import streaming
from hgnn_jax.data.options import Options
from hgnn_jax.estimators.export import export
from tests.helpers import SMALL, table

PLAIN = {"sharing": "dmtl", "augment": "none", "task": "site", "time": None, **SMALL}


def rows(count, seed=1):
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(count) * 60 // count, "D")
    return table(count, seed).drop(columns="outcome").assign(when=when.strftime("%d/%m/%Y"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("models"), rows(300, 0)
    MultiTaskRegressor(**PLAIN).fit(x, x.a + np.arange(300) / 30).save(folder / "numbers")
    MultiTaskClassifier(**PLAIN).fit(x, np.where(np.arange(300) % 5 < 2, "007", "b")).save(folder / "classes")
    return folder


@pytest.fixture
def predict(cli, models):
    def run(name, *flags, model="numbers"):
        cli("predict", models / model, name, "--out", "out.csv", "--overwrite", *flags)
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False, skip_blank_lines=False)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(streaming, "BLOCK_BYTES", 3000)


def test_kept_columns_bounds_and_contributions(predict, models):
    ids = ["007", "1.50", "-x7Q", "+44 20 7946", "NA", " padded", "", "12345678901234567890", "a,b", "=1+1"]
    x = rows(10).assign(id=ids)
    x.to_csv("new.csv", index=False)
    found, model = (
        predict("new.csv", "--keep", "id,when", "--interval", 0.8, "--explain", 2),
        load(models / "numbers"),
    )
    assert list(found) == [
        "id",
        "when",
        "task",
        "prediction",
        "lower",
        "upper",
        *(f"{w}_{i}" for i in (1, 2) for w in ("column", "contribution")),
    ]
    assert list(found.id) == [*ids[:-1], "'=1+1"] and list(found.when) == list(x.when)
    np.testing.assert_allclose(found[["lower", "upper"]].astype(float), model.predict_interval(x, 0.8))
    contributions = model.explain(x).drop(columns="base")
    assert list(found.column_1) == list(contributions.abs().idxmax(axis=1))
    np.testing.assert_allclose(
        found.contribution_1.astype(float).abs(), contributions.abs().max(axis=1), rtol=1e-5
    )
    sets, expected = (
        predict("new.csv", "--interval", 0.9, model="classes").set,
        load(models / "classes").predict_set(x),
    )
    assert list(sets) == ["|".join(np.array(["007", "b"])[own]) for own in expected] and "007|b" in set(sets)


def test_typed_cells_are_kept_as_they_would_be_written(predict):
    moments = pd.to_datetime(["2024-01-31 00:00:00", "2024-01-31 08:30:00"])
    rows(2).assign(id=pd.array([2**60 + 1, None], "Int64"), at=moments).to_parquet("new.parquet")
    found = predict("new.parquet", "--keep", "id,at")
    assert list(found.id) == [str(2**60 + 1), ""] and list(found["at"]) == [
        "2024-01-31",
        "2024-01-31 08:30:00",
    ]


def test_what_cannot_be_kept_or_promised_is_refused(cli, models):
    rows(10).assign(prediction=1).to_csv("new.csv", index=False)
    start = "predict", models / "numbers", "new.csv", "--out", "out.csv"
    cli(*start, "--keep", "nope", fails="has no column 'nope' (--keep)")
    cli(*start, "--keep", "prediction", fails="the output has one of that name")
    cli(*start, "--interval", 0.999, fails="needs 999 held-out rows")
    assert not Path("out.csv").exists()


def with_totals(frame):
    total = pd.DataFrame([{"id": "Total", **frame[["a", "größe", "c"]].sum().round(2)}])
    return pd.concat([frame, total]).to_csv(index=False)


def with_month_first(frame):
    """Only the later rows prove it."""
    return frame.assign(when=pd.to_datetime(frame.when, dayfirst=True).dt.strftime("%m/%d/%Y")).to_csv(
        index=False
    )


def as_shards(frame, path):
    for site, own in frame.groupby("site"):
        (path / f"site={site}").mkdir(parents=True)
        own.drop(columns="site").to_parquet(path / f"site={site}" / "part-0.parquet", index=False)


def as_records(frame):
    frame = frame.assign(c=frame.c.where(frame.index > 100))
    return "".join(row.dropna().to_json() + "\n" for _, row in frame.iterrows())


LONG_FILES = {
    "plain.csv": lambda frame: frame.to_csv(index=False),
    "packed.csv.gz": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "german.csv": lambda frame: frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode(
        "cp1252"
    ),
    "wide.tsv": lambda frame: ("Report\n\n" + frame.to_csv(index=False, sep="\t")).encode("utf-16"),
    "lines.csv": lambda frame: frame.assign(id=frame.id + '\n"said"\n\n,x').to_csv(index=False),
    "unnamed.csv": lambda frame: frame.reset_index().rename_axis(None).rename(columns={"index": ""}).to_csv(),
    "chinese.csv": lambda frame: frame.assign(id=frame.id + "病人" * 5).to_csv(index=False),
    "totals.csv": with_totals,
    "joined.csv": lambda frame: (
        frame[:200].to_csv(index=False)
        + ",,,,,,\n" * 1500
        + frame[200:].to_csv(index=False)
        + ",,,,,,\n" * 1500
    ),
    "american.csv": with_month_first,
    "records.jsonl": as_records,
    "indexed.parquet": lambda frame: frame.drop(columns="id").rename_axis("id").to_parquet(),
    "shards": None,
}


@pytest.mark.parametrize("name", LONG_FILES)
def test_a_file_in_parts_gives_what_it_gives_whole(name, predict, models, small_blocks):
    frame = rows(400)
    frame.insert(0, "id", [f"{i:04}" for i in range(400)])
    if LONG_FILES[name] is None:
        as_shards(frame, Path(name))
    else:
        content = LONG_FILES[name](frame)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_files", lambda *_: [])
        whole = predict(name, "--keep", "id")
    small_blocks()
    sizes = [len(part) for part in read_for(load(models / "numbers"), name, Options())]
    assert sum(sizes) == 400 and max(sizes) < 150
    pd.testing.assert_frame_equal(predict(name, "--keep", "id"), whole)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",north,", ",west,", "unknown task 'west' in new.csv, row 399"),
        (",north,", ",,north,", "line 400: 7 cells"),
        (",north,", ',"north,', "line 400: 4 cells"),
    ],
)
def test_a_fault_late_in_a_long_file_is_placed_and_nothing_is_written(
    old, new, message, cli, models, small_blocks
):
    lines = rows(400).drop(columns="colour").assign(colour="red").to_csv(index=False).splitlines()
    lines[399] = lines[399].replace(old, new)
    Path("new.csv").write_text("\n".join(lines))
    small_blocks()
    assert "prediction" not in cli("predict", models / "numbers", "new.csv", fails=message)


def test_the_exit_status_and_the_note_come_from_the_whole_file(cli, models, small_blocks, capsys):
    small_blocks()
    (x := rows(400)).to_csv("usual.csv", index=False)
    assert "None of 5 columns drifted, in 400 rows" in cli("drift", models / "numbers", "usual.csv")
    assert "differ" not in cli("predict", models / "numbers", "usual.csv")
    x.assign(c=x.c.mask(x.index < 100)).to_csv("new.csv", index=False)
    assert main(["drift", str(models / "numbers"), "new.csv"]) == 3
    _, first, *_, last = capsys.readouterr().out.splitlines()
    assert first.split(None, 3) == ["c", "0.25", "yes", "25% is now missing (0% in training)"]
    assert last == "1 of 5 columns drifted, in 400 rows"
    printed = cli("predict", models / "numbers", "new.csv")
    assert printed.count("differ") == 1 and "'c' (25% is now missing" in printed
    assert len(pd.read_csv(io.StringIO(printed.partition("note:")[0]))) == 400


@pytest.mark.parametrize(("unknown_task", "answered"), [("error", [0, 1]), ("shared", [0, 1, 2])])
def test_an_export_answers_nan_for_an_index_that_is_no_task(models, unknown_task, answered):
    model, index = (
        load(models / "classes").set_params(unknown_task=unknown_task),
        np.arange(-2, 5, dtype=np.int32),
    )
    x = model.learnt_.encoder.transform(rows(7)).astype(np.float32)
    found = jax.export.deserialize(export(model).serialize()).call(x, index)
    assert (
        list(index[np.isfinite(found).all(1)]) == answered
        and np.isnan(found[~np.isin(index, answered)]).all()
    )
