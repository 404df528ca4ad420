"""Imports point down the list of layers, and the manual names real things."""

import ast
import importlib
import re

import pytest

from tests.helpers import ROOT

LAYERS = {
    "cli": 0,
    "evaluation": 1,
    "estimators": 2,
    "vision": 3,
    "multitask": 4,
    "adaptation": 4,
    "training": 5,
    "data": 6,
}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    for file in (ROOT / "hgnn_jax" / layer).glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        for top, second in ([*module.split("."), layer][:2] for module in modules):
            assert top != "hgnn_jax" or second == layer or LAYERS[second] > LAYERS[layer], file
            assert top not in (
                "torch",
                "tensorflow",
                "experiments",
                *(["jax", "flax"] * (layer == "data")),
            ), file


def test_the_docs_name_functions_experiments_and_pages_that_exist():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = page.read_text()
        for module, name in re.findall(r"`((?:multitask|adaptation)(?:\.\w+)*)\.(\w+)`", text):
            assert hasattr(importlib.import_module(f"hgnn_jax.{module}"), name), (page, name)
        for name in re.findall(r"experiments\.([a-z]\w+)", text):
            assert importlib.util.find_spec(f"experiments.{name}"), (page, name)
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), (page, link)
