"""Methods and encoders from outside the package work as the library's own do."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from experiments.studies.adaptation import table_rows
from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.encoders import Encoder
from hgnn_jax.estimators.export import describe, export
from hgnn_jax.methods import ADAPTATION_METHODS, MULTITASK_METHODS, Fitted, Model
from hgnn_jax.methods.adaptation.adversarial import Adversarial
from tests.helpers import blobs, interrupted, python, steps_trained, table
from tests.outside import encoder, method

X, Y, TASK = blobs()
NEW = blobs(seed=1)[0]


def sentences(seed):
    rng, filler = np.random.default_rng(seed), ["the", "parcel", "came", "on", "a", "wet", "morning"]
    return [" ".join(rng.permutation([*rng.choice(filler, 5), ("good", "fair", "poor")[k]])) for k in Y]


@pytest.mark.parametrize("module", [encoder, method])
def test_each_example_is_short_and_uses_only_what_is_exported(module):
    lines = Path(module.__file__).read_text().splitlines()
    sources = {line.split()[1] for line in lines if line.startswith("from hgnn_jax")}
    assert len(lines) < 40 and sources <= {"hgnn_jax.encoders", "hgnn_jax.methods", "hgnn_jax.training"}


@pytest.mark.parametrize(
    ("model", "x", "new", "more"),
    [
        pytest.param(DomainAdapter("least_entropy"), X, NEW, {"X_target": NEW}, id="method"),
        pytest.param(
            MultiTaskClassifier(encoder=encoder.Words(most=20), hidden=16),
            sentences(0),
            sentences(1),
            {},
            id="encoder",
        ),
        pytest.param(
            DomainAdapter("least_entropy", encoder=encoder.Words()),
            sentences(0),
            sentences(1),
            {"X_target": sentences(1)},
            id="both",
        ),
    ],
)
def test_they_fit_predict_resume_save_and_export(model, x, new, more, tmp_path):
    whole = model.set_params(steps=300).fit(x, Y, **more).predict_proba(new)
    assert model.score(new, Y) > 0.95

    model.set_params(checkpoint_dir=tmp_path / "checkpoints")
    with interrupted(after_step=100):
        model.fit(x, Y, **more)
    with steps_trained() as steps:
        np.testing.assert_array_equal(model.fit(x, Y, **more).predict_proba(new), whole)
    assert steps == list(range(100, 300))

    model.save(tmp_path / "model")
    opened = load(tmp_path / "model")
    np.testing.assert_array_equal(opened.predict_proba(new), whole)
    assert repr(opened) == repr(model.set_params(checkpoint_dir=None))
    features = opened.learnt_.encoder.transform(new).astype(np.float32)
    task = () if more else (np.zeros(len(new), np.int32),)
    np.testing.assert_allclose(export(opened).call(features, *task), whole, atol=1e-5)
    assert len(describe(opened)["x"]) == features.shape[1]


@pytest.mark.slow
def test_a_registered_method_reaches_the_command_and_the_experiments(cli, capsys):
    with pytest.raises(SystemExit):
        cli("adapt", "--help")
    assert "least_entropy" in capsys.readouterr().out and "least_entropy" in table_rows()
    table().to_csv("data.csv", index=False)
    arguments = ["--label", "outcome", "--method", "least_entropy", "--steps", 100, "--out", "run"]
    assert "least_entropy" in cli("adapt", "data.csv", "data.csv", *arguments)
    # Opening a model imports nothing that its file names.
    assert "first import the module" in python(
        "-m", "hgnn_jax", "predict", "run", "data.csv", cwd=".", status=1
    )


class Constant(Model):
    value: np.ndarray

    def outputs(self, x, group):
        return 0 * x[:, :1] + self.value[None]


@dataclasses.dataclass(frozen=True)
class TaskMeans:
    settings: object

    def fit(self, problem, trainer):
        return Fitted(Constant(np.zeros(1)), None)


def test_a_multitask_method_needs_no_training_loop_and_says_which_labels_it_takes(cli):
    MULTITASK_METHODS.register("means", TaskMeans, kinds=("regression",))
    model = MultiTaskRegressor(augment="means").fit(X, 10.0 * TASK + X[:, 0], TASK)
    np.testing.assert_allclose(model.predict(NEW, 1), 10 + X[TASK == 1, 0].mean(), rtol=1e-5)
    with pytest.raises(InputError, match="augment='means' is not for classification"):
        MultiTaskClassifier(augment="means").fit(X, Y)
    table().to_csv("data.csv", index=False)
    printed = cli(
        "multitask", "data.csv", "--label", "a", "--task", "site", "--augment", "means", "--out", "run"
    )
    assert "worse" in printed and load("run").history_ == {}


def test_the_librarys_names_cannot_be_taken():
    with pytest.raises(InputError, match="'rada' is one of the library's own"):
        ADAPTATION_METHODS.register("rada", TaskMeans)
    with pytest.raises(InputError, match="already saved as 'blend'"):

        class Mine(Model, saved_as="blend"):
            pass


def test_two_jobs_of_one_name_are_refused():
    class Twice(Adversarial):
        def fit(self, problem, trainer):
            return [super().fit(problem, trainer), super().fit(problem, trainer)][-1]

    ADAPTATION_METHODS.register("twice", lambda settings: Twice(settings, "source_only"))
    with pytest.raises(InputError, match="two jobs of one fit are named 'source_only'"):
        DomainAdapter("twice", steps=200, bottleneck=16).fit(X, Y, NEW)


class Faulty(Encoder):
    result: object

    def transform(self, X, what="X"):
        return self.result


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": Faulty(np.ones(120))}, "as Faulty encodes it: expected rows of numbers"),
        ({"encoder": Faulty(np.where(X > 6, np.nan, X))}, "as Faulty encodes it: row .* has a gap"),
        ({"encoder": encoder.Words}, "or an instance of"),
        ({"encoder": encoder.Words(), "backbone": "resnet18"}, "not both"),
        ({"encoder": encoder.Words(), "finetune": True}, "fine-tuning needs"),
    ],
)
def test_mistakes_with_an_encoder_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        MultiTaskClassifier(**settings).fit(X, Y)
