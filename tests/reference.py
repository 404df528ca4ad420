"""Writes docs/api.md from the docstrings: `python -m tests.reference`. A test holds the page to them."""

import importlib
import inspect
import re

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
    """Sections become lists, and examples code."""
    doc = re.sub(r"(?m)^>>> (.+\n?)+", lambda found: f"```text\n{found[0].strip()}\n```\n", doc)
    doc = re.sub(r"(?m)^(Args|Attributes|Returns|Raises):$", r"\1:\n", doc)
    doc = re.sub(r"(?m)^    (\w+(?:, \w+)*): ", r"- `\1`: ", doc)
    return re.sub(r"(?m)^ {4}(?=\S)", "", re.sub(r"(?m)^ {8}", "  ", doc)).strip()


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
        if is_ours and name not in INTERNAL:
            called = "" if isinstance(member, property) else signature(member)
            doc = markdown(own_doc(member)).replace("\n", "\n  ")
            yield re.sub(r" +\n", "\n", f"- `{name}{called}`" + f": {doc}" * bool(doc))


def entry(name, item, seen):
    is_callable = (
        inspect.isclass(item) or inspect.isfunction(inspect.unwrap(item))
    ) and item.__module__.startswith("hgnn_jax")
    if not is_callable:
        return f"### `{name}`" + (
            f"\n\n{markdown(own_doc(type(item)))}" if type(item).__module__.startswith("hgnn_jax") else ""
        )
    doc = markdown(own_doc(item))
    parts = [f"### `{name}`"]
    if doc and seen.setdefault(doc, name) != name:
        return f"{parts[0]}\n\nAs `{seen[doc]}`, for numbers, and without what concerns classes."
    if inspect.isclass(item) and (issubclass(item, BaseException) or getattr(item, "_is_protocol", False)):
        parts.append(doc)
    else:
        parts += [f"`{name}{signature(item)}`", doc]
    return "\n\n".join(filter(None, [*parts, "\n".join(members(item)) if inspect.isclass(item) else ""]))


def page():
    parts, seen = (
        ["# Reference\n\nMade from the docstrings by `python -m tests.reference`; edit those instead."],
        {},
    )
    for package in (importlib.import_module(f"hgnn_jax{suffix}") for suffix in PACKAGES):
        parts.append(f"## `{package.__name__}`\n\n{own_doc(package)}")
        parts += [entry(name, getattr(package, name), seen) for name in package.__all__]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
