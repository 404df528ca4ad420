"""`inspect`: how data are read, without training."""

import dataclasses
from collections.abc import Callable

import pandas as pd

from hgnn_jax.core.choices import Kind
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.report.page import Report
from hgnn_jax.report.sections import overview
from hgnn_jax.runs import inputs


def inspect_data(name: str, reading: Options, kind: Kind | None, say: Callable[[str], None]) -> None:
    """Reads the data as `multitask` would, but labels need not be named and may have gaps."""
    data = read(name, dataclasses.replace(reading, labelled=bool(reading.labels)))
    if data.y is not None and pd.notna(data.y).any():
        data = inputs.with_kind(data, kind)
    overview.describe(Report(name, say), data, printed=True)
    if data.y is None and data.schema.features:
        say("No column is the label yet; name one with --label.")
