"""What a fit keeps of its rows, so that the model can explain itself and test for drift."""

import dataclasses

import numpy as np

from hgnn_jax.core.notes import silenced
from hgnn_jax.encoders.images import Images
from hgnn_jax.encoders.table.encoder import TableEncoder
from hgnn_jax.estimators.dependence import folds_of
from hgnn_jax.estimators.drift.findings import findings, note_drift
from hgnn_jax.estimators.drift.observing import Observed, observe_features, observe_table
from hgnn_jax.estimators.drift.summaries import Summaries
from hgnn_jax.estimators.explanations import MOST_COLUMNS, Explainer
from hgnn_jax.estimators.preprocessing import GivenRows, Preprocessed
from hgnn_jax.estimators.state import Absent, EstimatorState
from hgnn_jax.methods.folds import Folds

UNCALIBRATED = Absent("it was fitted without a calibration; fit it again with calibration='auto'")
WITHOUT_TARGET_LABELS = Absent(
    "it was adapted without target labels, and the source's errors say too little of the target's; label "
    "some target rows (18 for a coverage of 90%), and give them as y_target or with --use-target-labels"
)
ONLY_SUGGESTED_LABELS = Absent(
    "its target labels are all of suggested rows, which are no sample of the target; label some rows that "
    "are picked at random too (18 for a coverage of 90%)"
)


def _explainer(state: EstimatorState, rows: GivenRows) -> Explainer | Absent:
    if type(encoder := state.encoder) is not TableEncoder:
        return Absent("its inputs are not the columns of a dense table")
    if encoder.layout().width > MOST_COLUMNS:
        return Absent(f"it has more than {MOST_COLUMNS:,} columns")
    explainer = Explainer.fit(encoder, rows.features, rows.group)
    return explainer if explainer.columns else Absent("it uses no column")


def _observed(preprocessed: Preprocessed, rows: GivenRows) -> tuple[Observed, Folds] | None:
    """The rows' columns and folds; None unless they are a table's, with some column that the model uses."""
    encoder = preprocessed.encoder
    if type(encoder) is not TableEncoder or not (preprocessed.is_table or encoder.schema.columns):
        return None
    with silenced():  # the fit has made these notes
        parsed = encoder.parse(rows.X)
    seen, folds = observe_table(encoder, parsed), folds_of(encoder.schema, parsed.frame)
    if not rows.is_kept.all():
        seen, folds = seen.take(rows.is_kept), folds.take(rows.is_kept)
    return (seen, folds) if seen.gaps else None


def _summaries(preprocessed: Preprocessed, rows: GivenRows) -> Summaries | Absent:
    encoder, group = preprocessed.encoder, rows.group - rows.group.min()  # a target is the only group
    if observed := _observed(preprocessed, rows):
        return Summaries.fit(observed[0], group, observed[1])
    if type(encoder) is TableEncoder or (isinstance(encoder, Images) and preprocessed.tuning is None):
        summaries = Summaries.fit(observe_features(rows.features), group, Folds())
        return dataclasses.replace(summaries, by_column=False)
    return Absent("its features were learnt from the training rows, so that any others differ from those")


def described(state: EstimatorState, preprocessed: Preprocessed) -> EstimatorState:
    """`state`, with a background and summaries of the rows that the model is for."""
    rows = preprocessed.given[-1]
    return dataclasses.replace(
        state, explainer=_explainer(state, rows), summaries=_summaries(preprocessed, rows)
    )


def note_unusable_target_cells(preprocessed: Preprocessed) -> None:
    """Notes the columns in which a target has gaps or unknown values that the source had not."""
    source, target = (_observed(preprocessed, rows) for rows in preprocessed.given)
    if source is None or target is None:
        return
    before, after = (own._replace(numbers=own.numbers[:, :0], measures=[]) for own, _ in (source, target))
    summaries = Summaries.fit(before, np.zeros(len(before.numbers), int), source[1])
    tally = summaries.tally(after, np.zeros(len(after.numbers), int))
    is_share = np.array([each.kind == "category" for each in tally.statistics])
    found = findings(summaries, tally._replace(counts=tally.counts * ~is_share), np.array([""]), {})
    note_drift(found, "the target differs from the source")
