"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("HGNN_JAX_REQUIRE_ALL") else pytest.skip)(reason)
