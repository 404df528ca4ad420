"""A single row takes a shorter way through the schema and the model, to the same answer."""

import datetime
import decimal
import gc

import numpy as np
import pandas as pd
import pytest

from experiments.speed.measure import compilations
from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.schema import single_row
from hgnn_jax.training import blocks
from tests.helpers import table

ROWS = 60
TRAINING = {
    "number": np.linspace(0, 500, ROWS),
    "whole": np.arange(ROWS) * 37 % 900,
    "flag": np.arange(ROWS) % 2 == 0,
    "percent": [f"{i + 20}%" for i in range(ROWS)],
    "word": ["red", "Red", "blue ", "None", "ünï"] * 12,
    "gappy": ["a", "b", None] * 20,
    "code": pd.Categorical([3, 7, 1200] * 20),
    "day": pd.date_range("2020-01-01", periods=ROWS, freq="9D"),
}
CELLS = [0, 3, 3.0, -0.0, 7.5, 0.25, 1200, 2**62, 10**30, True, np.float32(0.1), np.int8(7), np.inf]
CELLS += [None, np.nan, pd.NA, pd.NaT, "", " ", "n/a", "NONE", "None", "red", " Red\t", "blue", "ÜNÏ", "new"]
CELLS += ["3", "1.250", "1,5", "12%", decimal.Decimal("7"), datetime.date(2020, 3, 1), pd.Timedelta(3, "s")]


def outcome(encoder, rows):
    try:
        return encoder.transform(rows)[0].tolist()
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", TRAINING)
@pytest.mark.parametrize("neighbours", [["number", "whole"], ["word", "day"]])
def test_any_cell_in_any_column_is_read_as_among_other_rows(name, neighbours):
    frame = pd.DataFrame({each: TRAINING[each] for each in (*neighbours, name)})
    encoder = TableEncoder().fit(frame)
    for cell in CELLS:
        for dtype in (None, object):
            row = frame[:1].assign(**{name: pd.Series([cell], dtype=dtype)})
            assert outcome(encoder, row) == outcome(encoder, pd.concat([row, row])), (cell, dtype)


def test_a_plain_row_is_read_without_arrow_and_a_wrong_one_is_still_refused(monkeypatch):
    frame = pd.DataFrame(TRAINING).drop(columns=["percent", "day"])
    encoder = TableEncoder().fit(frame)
    expected = encoder.transform(frame)
    with pytest.raises(InputError, match="lacks the columns 'word'"):
        encoder.transform(frame[:1].drop(columns="word"))
    with pytest.raises(InputError, match="two columns of the same name"):
        encoder.transform(frame[:1][[*frame, "word"]])
    np.testing.assert_array_equal(encoder.transform(frame[:1].rename(columns=str.upper)), expected[:1])
    monkeypatch.delattr(single_row, "Table")
    for i in range(ROWS):
        np.testing.assert_array_equal(encoder.transform(frame.iloc[[i], ::-1]), expected[[i]])


@pytest.mark.parametrize("estimator", [MultiTaskClassifier, MultiTaskRegressor])
def test_the_members_one_by_one_answer_as_the_whole_model_does(estimator, brief_table_model):
    rows = table(200).assign(site=np.arange(200) % 4)
    X, y = rows.drop(columns=["outcome", "a"]), rows.a > 0 if estimator is MultiTaskClassifier else rows.a
    model = estimator(task="site", unknown_task="shared").fit(X, y)
    answer, new = getattr(model, "predict_proba", model.predict), X[:6].assign(site=[0, 1, 2, 3, 9, 9])
    singly = np.concatenate([answer(new.iloc[[i]]) for i in range(6)])
    np.testing.assert_allclose(singly, answer(new), atol=2e-6)
    assert np.abs(answer(new.assign(site=9))[:4] - singly[:4]).max() > 1e-3

    other = estimator(task="site", seed=1).fit(X[:150].drop(columns="colour"), y[:150])
    assert len(other.learnt_.model.usual.members) > 1
    assert compilations(lambda: other.predict(X)) <= 1  # its extra trees may be of another depth


def test_a_models_arrays_leave_the_device_with_it(brief_table_model):
    rows = table()
    gc.collect()
    before = len(blocks._placed_parts)
    model = MultiTaskRegressor(task="site").fit(rows.drop(columns="a"), rows.a)
    model.predict(rows[:1]), model.predict(rows)
    assert len(blocks._placed_parts) > before
    del model
    gc.collect(), gc.collect()
    assert len(blocks._placed_parts) <= before
