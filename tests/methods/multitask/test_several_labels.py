"""Several label columns with gaps, and tasks that turn up after training."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, r2_score

from hgnn_jax import InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.evaluation import metrics, splits
from hgnn_jax.evaluation.outcomes import Answers, Outcomes, truths
from tests.helpers import SMALL, blobs, slow, table

X, Y, TASK = blobs()
NEW = blobs(seed=1)[0]


def with_gaps(y):
    """The first label lacks every fifth row, and the second every fourth."""
    return y.mask(np.c_[np.arange(120) % 5 == 0, np.arange(120) % 4 == 0])


@pytest.mark.parametrize("augment", [slow("auto"), "prototype", slow("hgnn")])
def test_classes_of_several_labels_follow_scikit_learn(augment, caplog):
    y = pd.DataFrame({"kind": np.array(["a", "b", "c"])[Y], "is_b": np.where(Y == 1, "yes", "no")})
    model = MultiTaskClassifier(augment=augment, **SMALL).fit(X, with_gaps(y), TASK)
    assert "no label (6)" in caplog.text and list(model.labels_) == ["kind", "is_b"]
    assert [list(names) for names in model.classes_] == [["a", "b", "c"], ["no", "yes"]]
    assert [p.shape for p in model.predict_proba(NEW, TASK)] == [(120, 3), (120, 2)]
    right = (model.predict(NEW, TASK) == y.to_numpy()).all(1)
    assert model.score(NEW, y[["is_b", "kind"]], TASK) == right.mean() > 0.9
    assert model.score(NEW, y.assign(kind=None, is_b="yes"), TASK) == pytest.approx(1 / 3, abs=0.05)
    if augment != "auto":
        assert model.task_pairs_ == [("kind", 0), ("kind", 1), ("is_b", 0), ("is_b", 1)]
        assert model.task_attention_.shape == (4, 4)


@pytest.mark.parametrize(
    ("sharing", "augment"), [slow("auto", "auto"), slow("dmtl", "hgnn"), slow("auto", "ridge")]
)
def test_numbers_in_different_units_without_a_task_column(sharing, augment):
    def labels(x):
        return np.c_[1e6 + 1e3 * x[:, 0].astype(float), 1e-3 * x[:, 1]]

    model = MultiTaskRegressor(sharing, augment, **SMALL).fit(
        X, with_gaps(pd.DataFrame(labels(X))).to_numpy()
    )
    assert model.score(NEW, labels(NEW)) == pytest.approx(r2_score(labels(NEW), model.predict(NEW)))
    assert model.score(NEW, labels(NEW)) > 0.85 and list(model.labels_) == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("augment", ["auto", "none"])
def test_a_task_without_one_label_borrows_it_and_a_label_may_be_nearly_empty(augment):
    y = np.c_[Y == 0, Y == 1, np.r_[0, 1, np.full(118, np.nan)]]
    hidden = np.where((TASK == 1)[:, None] & [False, True, False], np.nan, y)
    model = MultiTaskClassifier(augment=augment, metric="balanced_accuracy", **SMALL).fit(X, hidden, TASK)
    assert accuracy_score(y[:, :2], model.predict(NEW, TASK)[:, :2]) > 0.9
    assert np.isfinite(model.predict_proba(NEW, TASK)[2]).all()


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (MultiTaskClassifier, pd.DataFrame({"a": Y, "b": None}), "label 'b' is empty in every row"),
        (MultiTaskClassifier, np.c_[Y, np.ones(120)], "label 1: there is only one class"),
        (MultiTaskClassifier, np.c_[Y, Y][:7], "a row for each of the 120"),
        (
            MultiTaskClassifier,
            pd.DataFrame(np.c_[Y, Y], columns=["a", "a"]),
            "two label columns are named 'a'",
        ),
        (
            MultiTaskRegressor,
            [[1, None], [2, "many"], *[[3, 4]] * 118],
            "label 1: the target in row 2, 'many'",
        ),
    ],
)
def test_bad_labels_are_named(estimator, y, message):
    with pytest.raises(InputError, match=message):
        estimator().fit(X, y)


def test_each_label_is_read_split_and_measured_on_its_own_rows(tmp_path):
    (tmp_path / "d.csv").write_text("x,a,b,w\n1,007,,1\n2,1,yes,3\n3,,no,1\n4,1,no,1\n")
    data = read(tmp_path / "d.csv", Options(labels=("a", "2"), weight="w"))
    assert data.y.tolist() == [["007", None], ["1", "yes"], [None, "no"], ["1", "no"]] and list(data.x) == [
        "x"
    ]
    answers = [Answers(Classes(np.array([name], object)), np.ones((4, 1))) for name in ("1", "no")]
    outcomes = Outcomes.of_labels(answers, truths(data), np.arange(4), data.weight)
    assert metrics.by_task(data, truths(data), outcomes)["accuracy"] == {"a": 80, "b": 40}
    assert len(set(splits.strata_of(data)[1])) == 4


def test_labels_that_the_command_cannot_take(cli):
    table().to_csv("d.csv", index=False)
    for labels, message in {
        "outcome,a": "label 'outcome' looks like classes and 'a' like numbers",
        "outcome,absent": "no column 'absent' (--labels)",
        "outcome,outcome": "named twice",
    }.items():
        cli("multitask", "d.csv", "--labels", labels, "--out", "run", fails=message)
    cli("multitask", "d.csv", "--labels", "a,c", "--label", "a", "--out", "run", fails="not both")


@pytest.mark.slow
def test_the_command_on_several_labels_and_a_new_site(cli, brief_table_model):
    frame = table().assign(big=lambda rows: np.where(rows.a > rows.a.median(), "yes", "no"))
    frame.assign(**with_gaps(frame[["outcome", "big"]])).to_csv("d.csv", index=False)
    options = "--labels", "outcome,big", "--task", "site", "--steps", 100, "--seeds", 1
    assert "114 rows in 2 tasks, with 2 labels" in cli("multitask", "d.csv", *options, "--out", "run")
    tasks = {f"{label}: {site}" for label in ("outcome", "big") for site in ("north", "south", "all rows")}
    assert set(pd.read_csv("run/results.csv").task) == tasks and list(load("run").labels_) == [
        "outcome",
        "big",
    ]
    frame.drop(columns="big").assign(site="east").to_csv("new.csv", index=False)
    cli("predict", "run", "new.csv", fails="With --unknown-task shared")
    for i, more in enumerate([(), ("--task", "west")]):
        said = cli(
            "predict", "run", "new.csv", "--unknown-task", "shared", "--probabilities", "--out", i, *more
        )
        predicted = pd.read_csv(str(i), dtype=str)
        assert f"shared part for {['east', 'west'][i]!r}" in said and "p(big=yes)" in predicted
        assert (
            predicted[["prediction(outcome)", "prediction(big)"]].values == frame[["outcome", "big"]]
        ).mean(axis=None) > 0.9


def test_an_unknown_task_gets_the_mean_of_the_heads():
    model = MultiTaskClassifier("dmtl", "none", **SMALL).fit(X, Y, TASK)
    known = [model.predict_proba(NEW, task) for task in (0, 1)]
    with pytest.raises(InputError, match="unknown task '7' in row 1.*unknown_task=\"shared\""):
        model.predict(NEW, 7)
    found = model.set_params(unknown_task="shared").predict_proba(NEW, np.where(TASK, 1, 7))
    expected = np.where(TASK[:, None], known[1], softmax(np.log(known).mean(0), axis=1))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("augment", ["auto", "ridge"])
def test_an_unknown_tasks_values_lie_amid_the_known_ones(augment):
    task = np.arange(120) % 4
    model = MultiTaskRegressor(augment=augment, unknown_task="shared", **SMALL).fit(X, X[:, 0] + task, task)
    assert np.abs(model.predict(NEW, "new") - NEW[:, 0] - 1.5).mean() < 0.4
