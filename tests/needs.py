"""What a test does when the machine lacks something that it needs."""

import importlib.util
import os

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("HGNN_JAX_REQUIRE_ALL") else pytest.skip)(reason)


def require_module(name, reason):
    if importlib.util.find_spec(name) is None:
        unavailable(reason)
