"""`drift`: whether new rows are like those that a saved model was trained on."""

import functools
from collections.abc import Callable

import pandas as pd

from hgnn_jax.commands.arguments import SavedModel
from hgnn_jax.commands.scoring import query_for, read_for
from hgnn_jax.data.options import Options
from hgnn_jax.estimators.drift.summaries import Tally
from hgnn_jax.estimators.query import drift_of
from hgnn_jax.estimators.state import present
from hgnn_jax.report.page import Report


def check_drift(saved: SavedModel, name: str, reading: Options, say: Callable[[str], None]) -> bool:
    """Says how each column compares with training, those that drifted first. True if any did."""
    model = saved.load()
    present(model.learnt_.summaries, "test for drift")
    tally = functools.reduce(
        Tally.plus, (query_for(model, data).tally() for data in read_for(model, name, reading))
    )
    found = drift_of(model.learnt_, tally).sort_values(
        ["drifted", "distance"], ascending=False, kind="stable"
    )
    shown = {
        "distance": found.distance.map("{:.2f}".format),
        "drifted": found.drifted.map({True: "yes", False: "no"}),
        "change": found.change,
    }
    Report("Drift", say).table(pd.DataFrame(shown), left=True)
    rows, drifted = int(tally.rows.sum()), int(found.drifted.sum())
    say(f"{drifted or 'None'} of {len(found):,} columns drifted, in {rows:,} row{'s' * (rows > 1)}")
    return bool(drifted)
