"""`inspect`: how data are read, without training."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.labels.known import without_missing
from hgnn_jax.evaluation.baselines import target_type_of
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections import overview
from hgnn_jax.runs import inputs
from hgnn_jax.schema.missing_labels import MissingLabels


def inspect_data(
    name: str, reading: Options, kind: Kind | None, finds_sentinels: bool, say: Callable[[str], None]
) -> None:
    """Reads the data as `multitask` would, but labels need not be named and may have gaps."""
    data = read(name, dataclasses.replace(reading, labelled=bool(reading.labels)))
    if data.y is not None and pd.notna(data.y).any():
        data = inputs.with_kind(data, kind)
        missing, target_type = MissingLabels(finds_sentinels=finds_sentinels), target_type_of(data)
        y, _ = without_missing(data.named_labels(), target_type, missing, len(data), data.domain, gaps=True)
        data = dataclasses.replace(data, y=np.asarray(y))
    report = Report(name, say)
    overview.describe(report, data, printed=True)
    overview.note_roles(report, data.schema)
    if data.y is None and data.schema.features:
        say("No column is the label yet; name one with --label.")
