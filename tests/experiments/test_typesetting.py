"""`table.tex` and `table.md`."""

import pandas as pd
import pytest

from experiments.studies import tables
from experiments.studies.typesetting import as_latex, as_markdown, ranked

ODD = r"[a_b] 5% & \x | <i>*"


def scores(metric):
    values = {("mine", "a->b"): (90, 92), (ODD, "a->b"): (80, 80), ("mine", "c"): (7, 7), (ODD, "c"): (9, 9)}
    return pd.DataFrame(
        {"method": method, "task": task, "seed": seed, "metric": metric, "value": value}
        for (method, task), own in values.items()
        for seed, value in enumerate(own)
    )


def test_latex_has_the_best_in_bold_and_names_as_text():
    lines = as_latex("50% of {it}", tables.summary(scores("accuracy"), "accuracy")).splitlines()
    assert r"\caption{50\% of \{it\}}" in lines and r" & a$\rightarrow$b & c & mean \\" in lines
    assert r"mine & \textbf{91.0 $\pm$ 1.4} & 7.0 $\pm$ 0.0 & \textbf{49.0 $\pm$ 0.7} \\" in lines
    name = r"{[}a\_b] 5\% \& \textbackslash{}x \textbar{} \textless{}i\textgreater{}{*}"
    assert name + r" & 80.0 $\pm$ 0.0 & \textbf{9.0 $\pm$ 0.0} & 44.5 $\pm$ 0.0 \\" in lines


def test_markdown_follows_a_turned_table_and_a_metric_where_less_is_better():
    lines = as_markdown("", tables.summary(scores("nmse"), "nmse").T).splitlines()
    assert r"|  | mine | \[a\_b\] 5% \& \\x \| \<i\>\* |" in lines
    assert "| c | **7.0000 ± 0.0000** | 9.0000 ± 0.0000 |" in lines


@pytest.mark.parametrize(("cells", "bold"), [(["0.9", "0.9", ""], 2), (["1.1", "1.2", "1.3"], 0)])
def test_ties_are_bold_and_nothing_that_loses_to_the_reference(cells, bold):
    table = pd.DataFrame({"error": cells}, list("abc"))
    assert as_markdown("", table).count("**") == 0
    assert as_markdown("", ranked(table, "abc", False, reference=1)).count("**") == 2 * bold
