"""The classes' names as a prior, and the temperatures of `auto` on features."""

import chex
import numpy as np
import pytest
from scipy.special import softmax

from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, report
from hgnn_jax.cli import options
from hgnn_jax.cli.main import build_parser
from hgnn_jax.encoders import Classes
from hgnn_jax.encoders.labels.class_names import captions
from hgnn_jax.methods import AdaptationSettings, Problem
from hgnn_jax.methods.base import HeldOut
from hgnn_jax.methods.class_names import NamePrior, with_prior
from hgnn_jax.methods.multitask.temperature import fit_temperatures
from tests.helpers import SMALL, small_adapter
from tests.named import NAMES, ReadsNames, named_rows

RNG = np.random.default_rng(0)
FEW, MANY = (named_rows(rows, 0.3, seed, 64) for rows, seed in ((16, 0), (400, 1)))
WIDE = ReadsNames(64)


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_prior_moves_probability_only_among_the_trusted_classes(self):
        logits, prior, is_trusted = *RNG.standard_normal((2, 5, 4)), np.array([True, False, True, True])
        expected = softmax(logits, axis=1)
        for p, own in zip(expected, prior, strict=True):
            product = (p * np.exp(own))[is_trusted]
            p[is_trusted] = p[is_trusted].sum() * product / product.sum()
        found = self.variant(with_prior)(logits, prior, is_trusted)
        np.testing.assert_allclose(softmax(found, axis=1), expected, atol=1e-6)


def test_captions():
    classes = np.array(["back_pack", "DeskLamp", "c3", 7], object)
    expected = ["a photo of a back pack.", "a photo of a Desk Lamp.", "a red mug", "a seven"]
    assert captions(classes, {"c3": "a red mug", "7": "a seven"}) == expected


@pytest.mark.parametrize(
    ("columns", "trusted"),
    [([0, 1, 2, 3], [1, 1, 1, 1]), ([1, 0, 2, 3], [0, 0, 1, 1]), ([1, 2, 3, 0], None), ([9] * 4, None)],
)
def test_only_names_that_fit_their_rows_are_trusted(columns, trusted):
    x, y = named_rows()
    codes, embeddings = np.searchsorted(NAMES, y), np.eye(12, dtype=np.float32)[columns]
    problem = Problem(x, codes, 0 * codes, Classes(NAMES), class_embeddings=embeddings)
    prior = NamePrior.fit(problem, np.ones(len(x), bool))
    assert (prior and prior.is_trusted.tolist()) == trusted


@pytest.mark.parametrize("adapts", [False, True])
@pytest.mark.slow
def test_names_help_with_few_labels_and_wrong_ones_change_nothing(adapts):
    def fitted(class_names):
        if adapts:
            return DomainAdapter(encoder=WIDE, class_names=class_names, **small_adapter("auto")).fit(
                *FEW, MANY[0]
            )
        return MultiTaskClassifier(encoder=WIDE, class_names=class_names, **SMALL).fit(*FEW)

    without, named, wrong = map(fitted, (None, "auto", dict(zip(NAMES, np.roll(NAMES, 1), strict=True))))
    assert named.score(*MANY) > without.score(*MANY) + 0.03
    assert named.recipe_["trusted_names"] == list(NAMES) and wrong.recipe_["trusted_names"] == []
    np.testing.assert_array_equal(wrong.predict_proba(MANY[0]), without.predict_proba(MANY[0]))


def test_a_papers_method_takes_no_names():
    model = DomainAdapter("source_only", encoder=WIDE, **small_adapter("source_only")).fit(*FEW, MANY[0])
    assert "trusted_names" not in model.recipe_
    with pytest.raises(InputError, match="class_names would have no effect"):
        model.set_params(class_names={"mug": "a cup"}).fit(*FEW, MANY[0])
    with pytest.raises(InputError, match="class_names must be"):
        model.set_params(class_names=list(NAMES)).fit(*FEW, MANY[0])


@pytest.mark.parametrize("class_names", ["auto", None])
@pytest.mark.slow
def test_the_report_follows_the_setting(class_names):
    model = DomainAdapter(encoder=WIDE, class_names=class_names, **small_adapter("auto"))
    findings = report(model, *FEW, X_target=MANY[0][:30])
    assert ("names of 4 classes fit" in findings.html) == bool(class_names)


@pytest.mark.parametrize(
    ("flags", "setting"), [(["none"], None), (["c3=a mug, red", "c4=x=y"], {"c3": "a mug, red", "c4": "x=y"})]
)
def test_the_flag(flags, setting):
    args = build_parser().parse_args(["adapt", "a", "b", "--out=c", *(f"--class-names={f}" for f in flags)])
    assert options.estimator_settings(args, AdaptationSettings)["class_names"] == setting


def test_each_task_gets_the_temperature_of_its_held_out_rows():
    logits, group = 4 * RNG.standard_normal((6001, 4)), np.append(np.arange(6000) % 2, 2)
    y = (logits / np.array([2, 0.7, 1])[group, None] + RNG.gumbel(size=logits.shape)).argmax(1)
    found = fit_temperatures(Problem(logits, y, group, Classes(NAMES)), HeldOut(np.arange(6000), logits[:-1]))
    np.testing.assert_allclose(found[:2], [2, 0.7], rtol=0.07)
    assert 1 < found[2] < 1.3  # with no rows of its own, it has the common one


@pytest.mark.slow
def test_auto_on_features_is_as_sure_as_it_is_right_and_predicts_as_prototype():
    (x, y), (new, truth) = (named_rows(rows, 0.6, seed, 128) for rows, seed in ((320, 0), (2000, 1)))
    plain, auto = (MultiTaskClassifier(augment=name).fit(x, y) for name in ("prototype", "auto"))
    np.testing.assert_array_equal(auto.predict(new), plain.predict(new))
    before, after = (abs(m.predict_proba(new).max(1).mean() - m.score(new, truth)) for m in (plain, auto))
    assert after < 0.035 < before
    uncalibrated = MultiTaskClassifier(calibration="none").fit(x, y)
    np.testing.assert_allclose(uncalibrated.predict_proba(new), plain.predict_proba(new), atol=1e-6)
    copied = MultiTaskClassifier().fit(np.tile(x[:200], (3, 1)), np.tile(y[:200], 3))
    assert copied.predict_proba(new).max(1).mean() == pytest.approx(copied.score(new, truth), abs=0.06)
