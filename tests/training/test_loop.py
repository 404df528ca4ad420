"""The loop: batches, devices, failures and compilation."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from experiments import tpu
from experiments.own_encoder import SmallConvNet
from experiments.speed.measure import compilations
from hgnn_jax import DomainAdapter, MultiTaskClassifier
from hgnn_jax.core.collectives import AXIS, masked_mean
from hgnn_jax.core.numerics import row_dropout
from hgnn_jax.encoders import Values
from hgnn_jax.encoders.networks import Network
from hgnn_jax.encoders.tuning import continued
from hgnn_jax.methods import ADAPTATION_METHODS, AdaptationSettings, MultiTaskSettings
from hgnn_jax.methods.adaptation import adversarial
from hgnn_jax.methods.multitask import shared_network
from hgnn_jax.methods.multitask.auto import MultiTaskAuto
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.training import ArraySource, NonFiniteLoss, Sampler, StreamSource, optimisers, train
from tests.helpers import assert_trees_close, blobs, on_devices

X, Y, TASK = blobs()


@pytest.mark.parametrize("seed", range(10))
def test_sampler_draws_distinct_rows_of_the_right_group_and_reaches_them_all(seed):
    rng = np.random.default_rng(seed)
    groups, size = rng.permutation(np.repeat(np.arange(4), rng.integers(1, 40, 4))), int(rng.integers(3, 20))
    sampler = Sampler(groups, size, seed)
    draws = np.stack([sampler.rows(step) for step in range(300)])
    for g in range(4):
        real = draws[:, g, sampler.mask[g]]
        assert real.shape[1] == min(size, (groups == g).sum())
        assert all(len(set(rows)) == len(rows) for rows in real)
        assert set(real.ravel()) == set(np.flatnonzero(groups == g))
    np.testing.assert_array_equal(Sampler(groups, size, seed).rows(123), draws[123])


def test_paper_recipe_draws_per_class_and_decays_by_epoch():
    rows = tpu.random_problem(800, 4, 5, 2)
    method = MultiTaskAuto(MultiTaskSettings(recipe="paper"))._method(rows)
    recipe, job = method.recipe(rows), method.job(rows)
    assert (recipe.sharing, method.embeddings, recipe.steps, recipe.l2) == ("dmtl", "hgnn", 200 * 3, 0.1)
    assert [np.bincount(rows.y[task]).tolist() for task in job.sampler.rows(0)] == [[32] * 5] * 2
    assert [job.optimiser.schedule()(step) for step in (2, 3, 6)] == [0.02, 0.01, 0.02 / 3]


def test_dropout_depends_on_the_slot_alone():
    x, slot = jnp.ones((200, 300)), jnp.arange(200)
    whole, other = (np.asarray(row_dropout(x, 0.3, jax.random.key(k), slot)) for k in (0, 1))
    np.testing.assert_array_equal(row_dropout(x[50:], 0.3, jax.random.key(0), slot[50:]), whole[50:])
    assert abs((whole == 0).mean() - 0.3) < 0.01 and abs(whole.mean() - 1) < 0.02
    assert abs(((whole == 0) & (other == 0)).mean() - 0.09) < 0.01


@dataclasses.dataclass(frozen=True)
class Probe:
    """Fits a mean, reports which rows each device holds, and breaks at one step."""

    breaks_at: int = -1

    def __call__(self, params, state, batch, key, step):
        fit = masked_mean((batch.x[..., 0] - params) ** 2, batch.mask, AXIS)
        odd = jnp.where(step == self.breaks_at, jnp.inf, 0)
        held = jax.lax.all_gather(jnp.where(batch.mask, batch.x[..., 0], -1), AXIS)
        return fit + odd, (state + 1, {"fit": fit, "odd": odd, "held": held})


def probe(objective, stream=False):
    x, sampler = np.arange(120, dtype=np.float32)[:, None], Sampler(TASK, 13, 0)
    source = (
        StreamSource(lambda rows, step, slots: x[rows], Y, sampler) if stream else ArraySource(x, Y, sampler)
    )
    return train(objective, source, optax.sgd(0.1), np.float32(0), np.int32(0), steps=7), sampler


@pytest.mark.parametrize(("devices", "stream"), [(4, False), (8, False), (4, True)])
def test_each_device_gets_only_its_share(devices, stream):
    with on_devices(devices):
        trained, sampler = probe(Probe(), stream)
    held = trained.history["held"]
    assert held.shape == (7, devices, 2, -(-13 // devices)) and trained.state == 7
    mean = 0
    for step, shares in enumerate(held):
        assert sorted(shares[shares >= 0]) == sorted(sampler.rows(step).ravel())
        mean += 0.2 * (sampler.rows(step).mean() - mean)
    np.testing.assert_allclose(trained.params, mean, rtol=1e-5)


def test_stops_at_the_first_non_finite_loss_and_names_the_term():
    with pytest.raises(NonFiniteLoss, match="step 3: the odd term"):
        probe(Probe(breaks_at=3))


def across_devices(fit, counts=(1, 4, 8)):
    results = []
    for count in counts:
        with on_devices(count):
            results.append(fit())
    return results


SMALL = {"steps": 20, "batch_size": 13, "hidden": 8, "dropout": 0.2}


@pytest.mark.parametrize("augment", ["hgnn", "auto"])
@pytest.mark.slow
def test_multitask_parameters_agree_across_devices_under_sgd(augment):
    layers = 2 if augment == "hgnn" else None
    model = MultiTaskClassifier(
        augment=augment, optimizer="sgd", learning_rate=0.02, graph_layers=layers, **SMALL
    )
    one, *others = across_devices(
        lambda: model.fit(X, Y, TASK).params_, (1, 4, 8) if augment == "hgnn" else (1, 4)
    )
    assert all(np.abs(leaf).max() > 1e-4 for leaf in jax.tree.leaves(one))  # the biases have moved too
    for params in others:
        assert_trees_close(params, one, 1e-5)


@pytest.mark.slow
def test_hgnn_probabilities_agree_across_devices_under_adam():
    model = MultiTaskClassifier("dmtl", "hgnn", **SMALL)
    one, *others = across_devices(lambda: model.fit(X, Y, TASK).predict_proba(X, TASK))
    for probabilities in others:
        assert_trees_close(probabilities, one, 1e-3)


@pytest.mark.parametrize("method", ["rada", "rada_pseudo"])
@pytest.mark.slow
def test_adapter_parameters_agree_across_devices(method):
    model = DomainAdapter(method, steps=20, batch_size=13, bottleneck=8, discriminator_width=8)
    one, *others = across_devices(
        lambda: model.fit(X, Y, X + 1).params_, (1, 4, 8) if method == "rada" else (1, 4)
    )
    for params in others:
        assert_trees_close(params, one, 1e-5)


@pytest.mark.slow
def test_five_seeds_compile_once():
    def fit(seed):
        x, y, task = blobs(100 + 3 * seed, seed=seed)
        MultiTaskClassifier("dmtl", "hgnn", steps=9, hidden=7, seed=seed).fit(x, y, task).predict(x, task)

    counts = [compilations(lambda seed=seed: fit(seed)) for seed in range(5)]
    assert counts[0] > 0 and counts[1:] == [0] * 4


def test_pretrained_layers_move_at_a_tenth_of_the_rate():
    optimiser = optimisers.build(optimisers.Optimiser("adam", 1.0, "cosine", 10), 0.1)
    ones = {"backbone": {"w": jnp.ones(1)}, "head": {"w": jnp.ones(1)}}
    updates = optimiser.update(ones, optimiser.init(ones), ones)[0]
    assert_trees_close(
        updates, {k: {"w": np.array([v])} for k, v in (("backbone", -0.1), ("head", -1.0))}, 1e-4
    )


def lowered(job, rows, tuned=None):
    """The step's program for four TPUs or GPUs, as text."""
    program, shapes = tpu.step_program(job, rows, jax.devices()[:4], tuned)
    exported = jax.export.export(jax.jit(program), platforms=["tpu", "cuda"])(*shapes)
    assert exported.platforms == ("tpu", "cuda") and "all_reduce" in exported.mlir_module()
    return exported.mlir_module()


def every_step():
    rows = tpu.random_problem(64, 512, 3, 2)
    for sharing, form in (("dmtl", "tucker"), ("dmtrl", "tt"), ("tnrmtl", "tucker")):
        yield pytest.param(
            SharedNetwork(MultiTaskSettings(sharing, form=form), "hgnn"), rows, None, id=sharing
        )
    yield pytest.param(SharedNetwork(MultiTaskSettings()), rows, None, id="auto")
    numbers = dataclasses.replace(rows, y=rows.y.astype(np.float32), target=Values(np.zeros(2), np.ones(2)))
    yield pytest.param(SharedNetwork(MultiTaskSettings(), "hgnn"), numbers, None, id="regression")
    for name in ("source_only", "dann", "mada", "multiclass", "rada", "rada_pseudo"):
        method = ADAPTATION_METHODS.build(name, AdaptationSettings(discriminator_width=8), "classification")
        yield pytest.param(method, rows, None, id=name)
    for name in ("coral", "dan", "cdan", "mcc"):
        yield pytest.param(
            ADAPTATION_METHODS.build(name, AdaptationSettings(), "classification"), rows, None, id=name
        )
    yield pytest.param(
        SharedNetwork(MultiTaskSettings(recipe="paper", batch_size=64), "hgnn"), rows, None, id="sparse"
    )
    dann = adversarial.Adversarial(AdaptationSettings(), "dann")
    yield pytest.param(dann, numbers, None, id="dann for numbers")
    rada = adversarial.Adversarial(AdaptationSettings(), "rada")
    yield pytest.param(rada, rows, lambda: tpu.backbone("resnet18"), id="fine-tuning")
    yield pytest.param(rada, rows, lambda: tpu.backbone("resnet18", True), id="batch statistics")
    yield pytest.param(
        rada, tpu.random_problem(64, 768, 3, 2), lambda: tpu.backbone("siglip-base"), id="a transformer"
    )
    example = jax.ShapeDtypeStruct((64,), np.float32)

    def own():
        return tpu.Tuned(Network(SmallConvNet()).fit(np.ones((1, 64), np.float32)).trainable(), example, True)

    yield pytest.param(rada, rows, own, id="own encoder")


@pytest.mark.parametrize(("method", "rows", "encoder"), list(every_step()))
@pytest.mark.slow
def test_every_training_step_lowers_for_tpu_and_cuda(method, rows, encoder, monkeypatch):
    def shapes_only(network, seed, *example):
        return jax.eval_shape(network.init, jax.random.key(0), *example)["params"]

    for module in (adversarial, shared_network):
        monkeypatch.setattr(module, "initial_params", shapes_only)
    job, tuned = method.job(rows), encoder and encoder()
    if tuned:
        job = continued(job, job.params, job.state, 10)
    assert ("bf16" in lowered(job, rows, tuned)) == bool(tuned and tuned.example.ndim == 3)


@pytest.mark.parametrize("numbers", [False, True])
@pytest.mark.slow
def test_the_table_models_step_lowers_for_tpu_and_cuda(numbers):
    rows = tpu.random_problem(64, 6, 3, 2)
    if numbers:
        rows = dataclasses.replace(rows, y=rows.x[:, 0], target=Values(np.zeros(2), np.ones(2)))
    assert "bf16" not in lowered(*tpu.table_job(rows))
