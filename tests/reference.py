"""Writes docs/api.md from the docstrings: `python -m tests.reference`. A test holds the page to them."""

import importlib
import inspect
import re

from hgnn_jax.encoders import Classes, Target, Values
from tests.helpers import ROOT

PAGE = ROOT / "docs" / "api.md"
PACKAGES = ["", ".multitask", ".adaptation", ".training", ".methods", ".encoders"]
LINEN = ("parent", "name")
INTERNAL = (
    "baseline",
    "shares_with_unknown_tasks",
)  # the manual would make them public


def own_doc(item):
    """Not one that is inherited from another library, or that a dataclass or named tuple made up."""
    doc = inspect.cleandoc(item.__doc__ or "")
    return "" if doc.startswith(f"{getattr(item, '__name__', '')}(") else doc


def signature(item):
    shown = []
    for name, parameter in inspect.signature(item).parameters.items():
        if name == "self" or (name in LINEN and hasattr(item, "init_with_output")):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        default = parameter.default
        is_plain = default is None or isinstance(default, str | int | float | tuple)
        ending = "" if default is parameter.empty else f"={default!r}" if is_plain else "=..."
        shown.append(
            {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
            + name
            + ending
        )
    return f"({', '.join(shown)})"


def markdown(doc):
    """The docstring with its sections as lists. Examples stay in `help()`."""
    doc = re.sub(r"(?m)^>>> (.+\n?)+", "", doc)
    doc = re.sub(r"(?m)^(Args|Attributes):\n", "", doc)
    doc = re.sub(r"(?m)^(Returns|Raises):$", r"\1:\n", doc)
    doc = re.sub(r"(?m)^    (\w+(?:, \w+)*): ", r"- `\1`: ", doc)
    return re.sub(r"(?m)^ {4}(?=\S)", "", re.sub(r"\n {8}", " ", doc)).strip()


def without_repeats(text, name, seen):
    """The text, with one line for the items that an earlier entry explains in the same words."""
    kept, repeated = [], {}
    for line in text.splitlines():
        item = re.match(r"- `(\w+)", line)
        if item and (first := seen.setdefault(line, name)) != name:
            repeated.setdefault(first, []).append(f"`{item[1]}`")
        else:
            kept.append(line)
    return "\n".join(
        [*kept, *(f"- {', '.join(items)}: as in `{first}`." for first, items in repeated.items())]
    )


def members(cls):
    found = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("hgnn_jax")]):
        for name, member in vars(base).items():
            if (name == "__call__" or not name.startswith(("_", "set"))) and (
                isinstance(member, property) or inspect.isfunction(member)
            ):
                found[name] = member
    for name, member in found.items():
        is_ours = isinstance(member, property) or inspect.unwrap(member).__module__.startswith("hgnn_jax")
        is_listed_for_target = cls in (Classes, Values) and hasattr(Target, name)
        if is_ours and name not in INTERNAL and not is_listed_for_target:
            called = "" if isinstance(member, property) else signature(member)
            doc = " ".join(markdown(own_doc(member)).split())
            yield f"- `{name}{called}`" + f": {doc}" * bool(doc)


def entry(name, item, seen):
    heading = f"### `{name}`"
    is_callable = (
        inspect.isclass(item) or inspect.isfunction(inspect.unwrap(item))
    ) and item.__module__.startswith("hgnn_jax")
    if not is_callable:
        is_ours = type(item).__module__.startswith("hgnn_jax")
        return heading + f"\n\n{markdown(own_doc(type(item)))}" * is_ours
    doc = markdown(own_doc(item))
    if doc and seen.setdefault(doc, name) != name:
        like = ", for numbers, and without what concerns classes" * name.endswith("Regressor")
        return f"{heading}\n\nAs `{seen[doc]}`{like}."
    is_class = inspect.isclass(item)
    is_bare = is_class and (issubclass(item, BaseException) or getattr(item, "_is_protocol", False))
    parts = [
        heading,
        "" if is_bare else f"`{name}{signature(item)}`",
        doc,
        "\n".join(members(item) if is_class else ()),
    ]
    return "\n\n".join(without_repeats(part, name, seen) for part in parts if part)


def page():
    parts, seen = (
        ["# Reference\n\nMade from the docstrings by `python -m tests.reference`. `help()` adds examples."],
        {},
    )
    for package in (importlib.import_module(f"hgnn_jax{suffix}") for suffix in PACKAGES):
        parts.append(f"## `{package.__name__}`\n\n{own_doc(package)}")
        parts += [entry(name, getattr(package, name), seen) for name in package.__all__]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
