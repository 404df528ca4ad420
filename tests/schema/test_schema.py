"""One schema: the same data give the same model however they arrive, and the user can overrule a guess."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.commands.scoring import read_for
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.runs import inputs
from hgnn_jax.runs.multitask import fit_multitask
from hgnn_jax.schema.types import TYPES
from tests.helpers import blobs, slow, table

QUICK = {"steps": 20, "hidden": 8}


def random_table(rng, rows=60):
    def with_gaps(values):
        return pd.Series(values).where(rng.random(rows) > 0.15)

    moments = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**6, rows), "min")
    numbers = rng.uniform(1, 90, rows).round(2)
    columns = {
        "x2": rng.normal(size=rows),
        "x10": with_gaps(rng.integers(0, 9, rows)),
        "count": rng.integers(0, 2000, rows),
        "flag": rng.random(rows) > 0.5,
        "maybe": with_gaps(pd.Series(rng.random(rows) > 0.5, dtype=object)),
        "answer": rng.choice(["yes", "no"], rows),
        "colour": with_gaps(rng.choice(["red", "Blue, dark", "None"], rows)),
        "region": rng.choice(["EU", "NA", "AS"], rows),
        "garage": rng.choice(["built in", "None"], rows),
        "postcode": rng.choice(["007", "012", "130"], rows),
        "marked": rng.choice(["1", "2", "3", "?"], rows),
        "price": rng.choice(["$5", "$7.50", "$1,200.25"], rows),
        "mass": [f"{n} kg" for n in numbers],
        "lead": np.where(numbers > 12, numbers.astype(str), "ND"),
        "when": moments,
        "local": moments.tz_localize("Asia/Tokyo"),
        "day": moments.date,
        "written": moments.strftime("%d.%m.%Y"),
        "wait": pd.to_timedelta(rng.integers(0, 9000, rows), "s"),
        "remark": [f"the parcel {n} came late" for n in numbers],
        "PatientID": rng.permutation(10**5)[:rows],
        "blank": np.nan,
    }
    return pd.DataFrame(columns).assign(task=np.arange(rows) % 12 + 1, label=rng.normal(size=rows).round(3))


def shuffled(frame, rng):
    return frame[list(rng.permutation(frame.columns))]


def as_polars(frame):
    return pl.from_arrow(pa.Table.from_pandas(frame, preserve_index=False))


WRITERS = {"t.csv": lambda frame, path: frame.to_csv(path, index=False), "t.parquet": pd.DataFrame.to_parquet}
IN_MEMORY = pd.DataFrame, pa.table, as_polars


@pytest.mark.parametrize("seed", [0, 1, slow(2), slow(3)])
def test_every_form_of_a_table_gives_one_schema_and_one_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame, new = random_table(rng), random_table(rng).drop(columns="label")
    settings = {"sharing": "dmtl", "augment": "none", **QUICK}
    models = [
        MultiTaskRegressor(**settings).fit(
            form(shuffled(frame.drop(columns="label"), rng)), frame.label, "task"
        )
        for form in IN_MEMORY
    ]
    expected = models[0].predict(new)
    found = [model.predict(form(shuffled(new, rng))) for model in models for form in IN_MEMORY]
    for name, write in WRITERS.items():
        write(shuffled(frame, rng), tmp_path / name)
        data = inputs.with_kind(read(tmp_path / name, Options(label="label", task="task")))
        models.append(fit_multitask(data, inputs.as_read(data, settings).given, None))
        found.append(models[-1].predict(new.drop(columns="task"), new.task))
        write(shuffled(new, rng), tmp_path / name)
        for model in models:
            (later,) = read_for(model, str(tmp_path / name), Options())
            found.append(model.predict(later.x, later.domain))
        pd.testing.assert_frame_equal(
            data.schema.to_frame().drop("label").sort_index(), models[0].schema_.sort_index()
        )
    for model in models[1:3]:
        pd.testing.assert_frame_equal(model.schema_.sort_index(), models[0].schema_.sort_index())
    assert expected.std() > 0.01 and set(models[0].schema_.type) == set(TYPES)
    for predicted in found:
        np.testing.assert_array_equal(predicted, expected)


@pytest.mark.slow
def test_the_command_and_python_fit_the_same_default_model(cli, brief_table_model):
    rng = np.random.default_rng(0)
    frame = random_table(rng, 120).assign(label=np.arange(120) // 7 % 11)
    shuffled(frame, rng).to_csv("t.csv", index=False)
    cli("multitask", "t.csv", "--seeds", 1, "--out", "run")
    x = frame.drop(columns="label")
    model = MultiTaskClassifier(task="task").fit(as_polars(x), frame.label)
    assert model.recipe_["method"] == "table"
    np.testing.assert_array_equal(load("run").predict_proba(x), model.predict_proba(x))


def types_in(path, **options):
    return read(path, Options(labelled=False, **options)).schema.to_frame().type.to_dict()


def test_a_type_that_the_format_declares_is_believed(tmp_path):
    i = np.arange(40)
    frame = pd.DataFrame({"ward": pd.Categorical(i % 15), "code": (10 * (i % 3)).astype(str), "n": i % 3})
    expected = {"ward": "category", "code": "category", "n": "number"}
    for form in IN_MEMORY[:2]:
        assert TableEncoder().fit(form(frame)).schema.to_frame().type.to_dict() == expected
    frame.to_parquet(tmp_path / "t.parquet")
    wards = ",".join(map(str, range(15)))
    header = f"@relation r\n@attribute ward {{{wards}}}\n@attribute code string\n@attribute n real\n@data\n"
    (tmp_path / "t.arff").write_text(header + frame.to_csv(index=False, header=False))
    assert types_in(tmp_path / "t.parquet") == types_in(tmp_path / "t.arff") == expected
    declared = pl.DataFrame({"a": pl.Series(["1.5", "2.5", "-", None] * 5, dtype=pl.Categorical)})
    assert TableEncoder().fit(declared).categories == {"a": ["-", "1.5", "2.5"]}
    assert len(TableEncoder().fit(pd.DataFrame({"a": pd.cut(i, 4)})).categories["a"]) == 4


def test_the_user_overrules_any_guess(tmp_path):
    i = np.arange(40)
    frame = pd.DataFrame(
        {"row": i, "ward": i % 4, "stamp": 20240101 + i % 20, "note": ["a b", "c d"] * 20, "leak": i % 2}
    )
    frame = frame.assign(padded=[f"{n % 9:03}" for n in i], level=[*map(str, i[1:] / 4), "oops"], site=i % 2)
    wanted = {"row": "number", "ward": "category", "stamp": "number", "note": "text", "leak": "id"}
    wanted |= {"padded": "number", "level": "mixed"}
    model = MultiTaskRegressor("dmtl", "none", task="site", column_types=wanted, **QUICK).fit(frame, i)
    assert model.schema_.type.to_dict() == wanted | {"site": "category"}
    assert (
        list(model.schema_.role) == ["feature"] * 7 + ["task"]
        and model.schema_.why["ward"] == "you gave its type"
    )
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").schema_, model.schema_)
    np.testing.assert_array_equal(model.predict(frame.drop(columns="leak")), model.predict(frame))
    frame.drop(columns="site").to_csv(tmp_path / "t.csv", index=False)
    assert types_in(tmp_path / "t.csv", column_types=wanted) == wanted


def test_columns_without_names_get_their_types_by_position():
    x, y, task = blobs(columns=2)
    joined = np.column_stack([task, x, y])
    model = MultiTaskRegressor("dmtl", "none", task=0, column_types={3: "category"}, **QUICK).fit(joined, y)
    assert list(model.schema_.type) == ["category", "number", "number", "category"]
    assert model.learnt_.encode(joined[:, 1:]).shape == (120, 5) and model.predict(joined).shape == (120,)
    assert list(MultiTaskRegressor("dmtl", "none", **QUICK).fit(x, y).schema_.type) == ["number"] * 2


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"wards": "category"}, "no column 'wards' to give a type"),
        ({"a": "float"}, "type of column 'a' must be one of 'number', 'category'"),
        ({"site": "number"}, "'site' has the role 'task'"),
        ({"colour": "number"}, "row 1, column 'colour': 'red' is not a number"),
        ({"colour": "date"}, "column 'colour' has no dates"),
        (["a"], "must be a dict"),
    ],
)
def test_a_type_that_cannot_hold_is_refused(column_types, message):
    frame = table()
    with pytest.raises(InputError, match=message):
        MultiTaskClassifier(task="site", column_types=column_types).fit(
            frame.drop(columns="outcome"), frame.outcome
        )


def test_inspect_prints_the_schema(cli):
    table().to_csv("t.csv", index=False)
    flags = "inspect", "t.csv", "--label", "outcome", "--column-type"
    lines = [" ".join(line.split()) for line in cli(*flags, "a=id", "--column-type", "C=text").splitlines()]
    assert "role type gaps example read as why" in lines
    assert "colour feature category 0 red 2 categories its values repeat" in lines
    assert [line.split()[2] for line in lines if line.endswith("you gave its type")] == ["id", "text"]
    cli(*flags, "outcome=number", fails="--kind says")


def test_the_files_of_a_folder_are_typed_together_each_by_its_own_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("x;note;label\n1.234,5;;p\n2,5;;q\n")
    (tmp_path / "b.csv").write_text("label,NOTE,x\np,wet,3.5\nq,wet,4\n")
    pd.DataFrame({"x": [5.25], "note": ["dry"], "label": ["p"]}).to_parquet(tmp_path / "c.parquet")
    data = read(tmp_path)
    assert list(data.x.x) == [1234.5, 2.5, 3.5, 4, 5.25] and data.schema["note"].type == "category"
    (tmp_path / "d.csv").write_text("x,note,label\n6,dry,p\n7O,dry,q\n")
    with pytest.raises(InputError, match="d.csv, line 3, column 'x': '7O' is not a number"):
        read(tmp_path)
