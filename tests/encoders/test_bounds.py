"""`scaling="auto"`: wild values, and columns that were constant or empty."""

import json

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import DomainAdapter, InputError
from hgnn_jax.encoders import Classes
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.preprocessing import preprocess_adaptation
from hgnn_jax.estimators.state import note_bounds
from tests.helpers import blobs, steps_trained


def columns(seed, rows=300):
    rng = np.random.default_rng(seed)
    mostly_zero = np.where(rng.random(rows) < 0.05, rng.integers(1, 50, rows), 0)
    return np.c_[rng.normal(size=rows), 1e9 + rng.random(rows), rng.integers(0, 5, rows), mostly_zero]


@pytest.mark.parametrize("seed", range(5))
def test_clean_columns_are_scaled_as_by_name(seed):
    x = np.c_[columns(seed), np.arange(300) == 7]
    np.testing.assert_array_equal(fit_scaling(x, "auto").transform(x), fit_scaling(x, "columns").transform(x))


@pytest.mark.parametrize("wild", [-9999, 1e30, 1e300])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_wild_values_leave_the_other_rows_as_they_were(seed, wild):
    clean = columns(seed)
    dirty = np.r_[clean, np.full((3, 4), wild)]
    scaled, expected = (
        fit_scaling(dirty, "auto").transform(dirty),
        fit_scaling(clean, "auto").transform(clean),
    )
    np.testing.assert_allclose(scaled[:300, :3], expected[:, :3], rtol=0.1, atol=0.1)
    assert scaled[:300].std(0).min() > 0.6
    assert not np.isin(scaled[300:], scaled[:300]).any()  # a model can still tell them
    if wild == -9999:
        assert fit_scaling(dirty, "columns").transform(dirty)[:300, 0].std() < 0.01


def test_a_wild_count_does_not_change_how_counts_are_scaled():
    y, rng = np.arange(200) % 2, np.random.default_rng(0)
    clean = rng.poisson(rng.uniform(1, 4, (2, 64))[y]).astype(float)
    dirty = np.r_[clean, np.where(np.arange(64) == 3, -9999, clean[:1])]
    found, expected = fit_scaling(dirty, "auto", y), fit_scaling(clean, "auto", y)
    assert found.by_row and found.root
    np.testing.assert_allclose(found.transform(clean), expected.transform(clean), atol=0.05)


def test_a_small_site_in_other_units_is_not_wild():
    x = np.random.default_rng(0).uniform(1, 2, (500, 1)) * np.where(np.arange(500) < 15, 1000, 1)[:, None]
    scaling = fit_scaling(x, "auto", members=[np.arange(15), np.arange(15, 500)])
    assert len(np.unique(scaling.transform(x[:15]))) == 15


def test_sentinels_that_gather_in_one_small_task_are_still_wild():
    x = np.random.default_rng(0).normal(size=(500, 1))
    x[:3] = -9999
    assert fit_scaling(x, "auto", members=np.split(np.arange(500), 50)).low[0] > -5


def test_later_values_are_bounded_or_ignored_with_a_note(caplog):
    frame = pd.DataFrame(
        {"clock": 1.7e9 + np.arange(100), "fixed": 0, "remark": np.nan, "fine": np.arange(100)[::-1]}
    )
    encoder = TableEncoder().fit(frame)
    scaling = fit_scaling(encoder.transform(frame), "auto")
    note_bounds(encoder, scaling, encoder.transform(frame))
    assert not caplog.text
    x = encoder.transform(frame[:2].assign(clock=1.8e9, fixed=500, remark=["checked", "7"], fine=150))
    note_bounds(encoder, scaling, x)
    deviation = np.arange(100).std()
    np.testing.assert_allclose(
        scaling.transform(x), [[148.5 / deviation, 0, 0, 100.5 / deviation, 0]] * 2, 1e-6
    )
    assert "range of column 'clock'\n" in caplog.text and "ignoring column 'fixed', 'remark'" in caplog.text
    assert "text in column 'remark'" in caplog.text
    with pytest.raises(InputError, match="column 'fine': 'checked' is not a number"):
        encoder.transform(frame.assign(fine="checked"))


def test_an_adapter_bounds_its_target_and_ignores_what_its_source_never_varied():
    x, y, _ = blobs(columns=3)
    source, target = np.c_[x[:, :2], np.zeros(120)], np.r_[x, [[-9999, -9999, 0]]]
    scaled = preprocess_adaptation(EncoderSettings(), Classes, source, target, AdaptationLabels(y))[
        0
    ].problem.x
    assert scaled[:120, :2].std(0).min() > 0.9 and not scaled[:, 2].any()


@pytest.mark.slow
def test_a_run_from_before_there_were_bounds_starts_over(tmp_path, monkeypatch):
    x, y, _ = blobs()
    x[0, 0] = -9999
    adapter = DomainAdapter("source_only", steps=100, checkpoint_dir=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(
            "hgnn_jax.estimators.preprocessing._shared_scaling",
            lambda rows, *_: fit_scaling(rows.x, "columns"),
        )
        adapter.fit(x, y, x)
    recorded = json.loads((tmp_path / "settings.json").read_text())
    del recorded["settings"]["column_types"]  # as earlier releases wrote it
    (tmp_path / "settings.json").write_text(json.dumps(recorded))
    with steps_trained() as steps:
        assert adapter.fit(x, y, x).score(x, y) > 0.95 and len(steps) == 100
