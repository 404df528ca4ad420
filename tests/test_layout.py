"""Imports point down the list of layers and change nothing, and the manual names real things."""

import ast
import graphlib
import importlib
import re

import pytest

from tests.helpers import ROOT, python, table

# From the top. The two papers' packages are side by side, and neither uses the other.
LAYERS = ["cli", "commands", "report", "runs", "evaluation", "estimators", "methods", "encoders"]
LAYERS += ["pretrained", "training", "multitask", "adaptation", "data", "schema", "core"]
BELOW = {layer: LAYERS[i + 1 :] for i, layer in enumerate(LAYERS)}
BELOW |= {"multitask": ["core"], "adaptation": ["core"], "training": ["core"]}
SOURCES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "hgnn_jax").rglob("*.py")
}


def imports(module, typing_too=True):
    """All that it imports, inside functions too."""
    tree, found = ast.parse(SOURCES[module].read_text()), set()
    if not typing_too:
        tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in SOURCES else node.module for name in names}
    return found


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    modules = [module for module in SOURCES if module.split(".")[1:2] == [layer]]
    banned = ["torch", "tensorflow", "experiments", *(["jax", "flax"] if layer in ("data", "schema") else [])]
    assert modules
    for module in modules:
        for top, _, rest in (name.partition(".") for name in imports(module)):
            assert top != "hgnn_jax" or rest.partition(".")[0] in (layer, *BELOW[layer]), (module, rest)
            assert top not in banned, module


def test_every_package_is_a_layer_and_no_imports_go_in_a_circle():
    assert {module.split(".")[1] for module in SOURCES if "." in module} == {*LAYERS, "__main__"}
    graph = {module: imports(module, typing_too=False) & set(SOURCES) for module in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_the_papers_equations_load_nothing_but_the_core():
    script = "import sys, hgnn_jax.adaptation, hgnn_jax.multitask; print(*sys.modules)"
    loaded = {name.split(".")[1] for name in python("-c", script).split() if name.startswith("hgnn_jax.")}
    assert loaded == {"adaptation", "multitask", "core", "report"}  # the last is an empty package


def test_opening_a_model_leaves_out_what_only_fitting_needs_and_restores_the_collector():
    script = """import gc, sys, hgnn_jax
hgnn_jax.load("tests/fixtures/v10/visits")
print(gc.isenabled(), gc.get_freeze_count(), *sys.modules)"""
    is_enabled, frozen, *loaded = python("-c", script).split()
    assert (is_enabled, frozen) == ("True", "0") and "tensorstore" in loaded
    assert not {"orbax", "sklearn.ensemble", "sklearn.linear_model", "matplotlib"} & set(loaded)


@pytest.mark.slow
def test_importing_fitting_and_saving_change_nothing_global(tmp_path):
    ours = sorted(set(SOURCES) - {"hgnn_jax.__main__", "hgnn_jax.data.tfds_builders"})
    theirs = sorted({name for module in ours for name in imports(module)} - set(SOURCES))
    theirs = [name for name in theirs if not name.startswith(("tensorflow_datasets", "array_record"))]
    table().to_csv(tmp_path / "t.csv", index=False)
    script = f"""import csv, importlib, logging, os, warnings, jax
from orbax.checkpoint import v1
def state():
    loggers = {{k: v for k, v in logging.root.manager.loggerDict.items() if hasattr(v, "level")}}
    named = {{k: (v.level, v.filters[:]) for k, v in loggers.items()}}
    named = {{k: v for k, v in named.items() if v != (0, [])}}
    return warnings.filters[:], named, csv.field_size_limit(), dict(os.environ), dict(jax.config.values)
list(map(importlib.import_module, {theirs}))
before = state()
list(map(importlib.import_module, {ours}))
from hgnn_jax import MultiTaskClassifier, data, load
read = data.reading.read({str(tmp_path / "t.csv")!r}, data.options.Options(label="outcome", task="site"))
MultiTaskClassifier(steps=20).fit(read.x, read.y, read.domain).save({str(tmp_path / "model")!r})
load({str(tmp_path / "model")!r}).predict(read.x, read.domain)
print(state() == before)"""
    assert python("-c", script).split()[-1] == "True"


def test_images_are_a_special_case_only_where_data_are_read_or_prepared():
    asking = {module for module, file in SOURCES.items() if "is_images" in file.read_text()}
    assert {module for module in asking if ".data." not in module} == {"hgnn_jax.runs.inputs"}


def test_the_source_stays_typed():
    files = [*SOURCES.values(), *(ROOT / "experiments").rglob("*.py")]
    assert sum(len(re.findall(r"\bAny\b", file.read_text())) for file in files) <= 100


def test_the_docs_name_functions_experiments_and_pages_that_exist():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        text = page.read_text()
        for module, name in re.findall(r"`((?:multitask|adaptation)(?:\.\w+)*)\.(\w+)`", text):
            assert hasattr(importlib.import_module(f"hgnn_jax.{module}"), name), (page, name)
        for name in re.findall(r"experiments\.([a-z]\w+)", text):
            assert importlib.util.find_spec(f"experiments.{name}"), (page, name)
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), (page, link)
        for file in re.findall(rf"`((?:{'|'.join(LAYERS)})/[\w/]+\.py)`", text):
            assert (ROOT / "hgnn_jax" / file).exists(), (page, file)
