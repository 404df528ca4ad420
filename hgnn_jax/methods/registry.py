"""Every method by name. The estimators' checks, `--help` and the experiments all read this.

Importing it loads no JAX: a method's own file is imported when the method is first built.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from hgnn_jax.core.choices import Kind
from hgnn_jax.core.errors import InputError, check_choice, listing

if TYPE_CHECKING:
    from hgnn_jax.methods.base import Method

_EVERY_KIND: tuple[Kind, ...] = get_args(Kind)
_FOR_CLASSES: tuple[Kind, ...] = ("classification",)


class _BuiltIn(NamedTuple):
    """A class in this package, and any arguments that it takes after the settings."""

    module: str
    name: str
    arguments: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = _EVERY_KIND

    def load(self) -> Callable[..., "Method"]:
        return getattr(import_module(f"hgnn_jax.methods.{self.module}"), self.name)

    def build(self, settings: object) -> "Method":
        return self.load()(settings, *self.arguments)


class _Aligned(NamedTuple):
    """An `Alignment` in the package of the papers' equations."""

    module: str
    name: str
    kinds: tuple[Kind, ...] = _FOR_CLASSES

    def load(self) -> Callable[..., "Method"]:
        return _BuiltIn("adaptation.aligned", "Aligned").load()

    def build(self, settings: object) -> "Method":
        return self.load()(
            settings, getattr(import_module(f"hgnn_jax.adaptation.{self.module}"), self.name)()
        )


class _Registered(NamedTuple):
    build: Callable[[Any], "Method"]
    kinds: tuple[Kind, ...]


class Registry(Collection[str]):
    """The names of the methods that one `setting` of an estimator chooses among."""

    def __init__(self, setting: str, built_in: Mapping[str, _BuiltIn | _Aligned]):
        self._setting, self._built_in = setting, built_in
        self._entries: dict[str, _BuiltIn | _Aligned | _Registered] = dict(built_in)

    def register(
        self, name: str, build: Callable[[Any], "Method"], kinds: tuple[Kind, ...] = _EVERY_KIND
    ) -> None:
        """Adds a method. `build`, usually its class, is called with the estimator's checked settings."""
        if name in self._built_in:
            raise InputError(f"{name!r} is one of the library's own methods; choose another name")
        self._entries[name] = _Registered(build, kinds)

    def build(self, name: str, settings: object, kind: Kind) -> "Method":
        check_choice(self._setting, name, self)
        if kind not in self._entries[name].kinds:
            applicable = listing(
                [other for other, entry in self._entries.items() if kind in entry.kinds], len(self)
            )
            raise InputError(f"{self._setting}={name!r} is not for {kind}; these are: {applicable}")
        return self._entries[name].build(settings)

    def load_all(self) -> None:
        """Imports the library's methods, and so defines every model that they may have saved."""
        for entry in self._built_in.values():
            entry.load()

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


MULTITASK_METHODS = Registry(
    "augment",
    {
        "auto": _BuiltIn("multitask.auto", "MultiTaskAuto"),
        "hgnn": _BuiltIn("multitask.shared_network", "SharedNetwork", ("hgnn",)),
        "task": _BuiltIn("multitask.shared_network", "SharedNetwork", ("task",)),
        "class": _BuiltIn("multitask.shared_network", "SharedNetwork", ("class",), _FOR_CLASSES),
        "none": _BuiltIn("multitask.shared_network", "SharedNetwork", ("none",)),
        "prototype": _BuiltIn("multitask.prototypes", "WithPrototypes", kinds=_FOR_CLASSES),
        "ridge": _BuiltIn("multitask.ridge", "WithRidge", kinds=("regression",)),
        "table": _BuiltIn("multitask.table.method", "TableBlend"),
    },
)
ADAPTATION_METHODS = Registry(
    "method",
    {
        "auto": _BuiltIn("adaptation.auto", "AdaptationAuto"),
        "source_only": _BuiltIn("adaptation.adversarial", "Adversarial", ("source_only",)),
        "dann": _BuiltIn("adaptation.adversarial", "Adversarial", ("dann",)),
        "mada": _BuiltIn("adaptation.adversarial", "Adversarial", ("mada",), _FOR_CLASSES),
        "multiclass": _BuiltIn("adaptation.adversarial", "Adversarial", ("multiclass",), _FOR_CLASSES),
        "rada": _BuiltIn("adaptation.adversarial", "Adversarial", ("rada",), _FOR_CLASSES),
        "coral": _Aligned("coral", "Coral"),
        "dan": _Aligned("dan", "Dan"),
        "cdan": _Aligned("cdan", "Cdan"),
        "mcc": _Aligned("mcc", "Mcc"),
        "centred": _BuiltIn("adaptation.centred", "Centring"),
        "rada_pseudo": _BuiltIn("adaptation.rada_pseudo", "RadaPseudo", kinds=_FOR_CLASSES),
        "unadapted": _BuiltIn("adaptation.multitask_adapters", "Unadapted"),
        "standardised": _BuiltIn("adaptation.multitask_adapters", "Standardised"),
        "weighted": _BuiltIn("adaptation.multitask_adapters", "Reweighted"),
    },
)
