"""Every setting is checked by its declaration, and no name with a typo is taken for another."""

import argparse
import inspect

import jax.numpy as jnp
import pytest

from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, MultiTaskRegressor, adaptation, multitask
from hgnn_jax.cli.main import build_parser
from hgnn_jax.core.settings import checked, declared
from hgnn_jax.training import Optimiser
from tests.helpers import assert_trees_close, blobs, small_adapter

X, Y, TASK = blobs()
ESTIMATORS = (DomainAdapter, MultiTaskClassifier, MultiTaskRegressor)
CHECKED = [
    pytest.param(estimator, about, id=f"{estimator.__name__}-{name}")
    for estimator in ESTIMATORS
    for name, about in declared(estimator).items()
    if about.choices or about.type in (int, float, bool)
]


@pytest.mark.parametrize(("estimator", "about"), CHECKED)
def test_a_wrong_value_is_refused_by_name(estimator, about):
    for value in ("RADA", -1, float("nan"), [3], *([2.5] if about.type is int else [])):
        with pytest.raises(InputError, match=f"^{about.name} must be"):
            estimator(**{about.name: value}).fit(X, Y, X if estimator is DomainAdapter else None)


@pytest.mark.parametrize(("estimator", "about"), CHECKED)
def test_none_is_a_numbers_default_and_never_a_type_error(estimator, about):
    given = estimator(**{about.name: None})
    if about.name == "seed" or (about.choices and about.default is not None):
        with pytest.raises(InputError, match=f"^{about.name} must be"):
            checked(estimator, given)
    else:
        assert getattr(checked(estimator, given), about.name) == about.default


def test_an_adapter_without_a_batch_size_takes_the_default():
    small = small_adapter("rada")
    usual, none = (
        DomainAdapter("rada", **small, **more).fit(X, Y, X + 1) for more in ({}, {"batch_size": None})
    )
    assert_trees_close(none.params_, usual.params_, 0)


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("method", lambda: adaptation.AdaptationNetwork(3, "RADA")),
        (
            "direction",
            lambda: adaptation.AdaptationObjective(adaptation.AdaptationNetwork(3), 1, direction="dy"),
        ),
        ("direction", lambda: adaptation.relationship_loss(jnp.eye(2), jnp.eye(2), "dy")),
        ("sharing", lambda: multitask.Head(2, 3, "DMTRL")),
        ("form", lambda: multitask.Head(2, 3, "dmtrl", "TT")),
        ("form", lambda: multitask.trace_norm(jnp.ones((1, 1, 1)), "TT")),
        ("pooling", lambda: multitask.pool(jnp.ones((2, 2)), jnp.zeros(2, int), jnp.ones(2, bool), 1, "Max")),
        ("pooling", lambda: multitask.HGNN(3, pooling="maximum")),
        ("kind", lambda: Optimiser("Adam", 0.1, "cosine", 1)),
        ("decay", lambda: Optimiser("adam", 0.1, "cos", 1)),
    ],
)
def test_the_parts_refuse_a_typo(name, build):
    with pytest.raises(InputError, match=f"^{name} must be one of"):
        build()


@pytest.mark.parametrize(
    ("command", "estimator"), [("adapt", DomainAdapter), ("multitask", MultiTaskClassifier)]
)
def test_flags_and_docstrings_follow_the_declarations(command, estimator):
    (commands,) = [
        action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)
    ]
    settings = declared(estimator)
    flags = [action for action in commands.choices[command]._actions if action.dest in settings]
    assert set(settings) - {flag.dest for flag in flags} == {"encoder", "checkpoint_dir"}  # code; and --out
    for flag in flags:
        assert list(flag.choices or ()) == list(settings[flag.dest].choices)
    assert list(settings) == list(inspect.signature(estimator).parameters)
    assert all(f"    {name}: " in estimator.__doc__ for name in settings)


def test_positional_arguments_keep_their_places():
    assert MultiTaskRegressor("dmtrl", "task").get_params()["augment"] == "task"
    assert DomainAdapter("dann").method == "dann"
    with pytest.raises(TypeError):
        DomainAdapter("dann", 100)
