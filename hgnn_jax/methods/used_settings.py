"""Each setting takes effect or is refused.

A method says which it uses in `used_settings(problem, trainer)`. One that lacks that may use any.
"""

from hgnn_jax.core.errors import UnusedSettings
from hgnn_jax.core.settings import changed_settings, declared
from hgnn_jax.methods.base import Method
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import MethodSettings
from hgnn_jax.methods.trainer import Trainer

# Those that the estimators act on, whatever the method.
_ALWAYS_USED = {
    "method",
    "augment",
    "class_weight",
    "metric",
    "unknown_task",
    "unknown",
    *declared(MethodSettings),
}


def unused_settings(method: Method, settings: MethodSettings, problem: Problem, trainer: Trainer) -> set[str]:
    """The names of the settings that would change nothing, whether or not they were given."""
    if not hasattr(method, "used_settings"):
        return set()
    return set(declared(type(settings))) - _ALWAYS_USED - set(method.used_settings(problem, trainer))


def check_used(settings: MethodSettings, unused: set[str], setting: str) -> None:
    """Refuses any of the `unused` settings that was given. `setting` is the one that chose the method."""
    given = changed_settings(settings)
    if getattr(settings, "sources", None) == "pool":  # which every method does
        given.remove("sources")
    if names := sorted(given & unused):
        method, them = f"{setting}={getattr(settings, setting)!r}", "them" if names[1:] else "it"
        raise UnusedSettings(
            f"{' and '.join(names)} would have no effect on {method} with these data and settings; leave "
            f"{them} out, or name a method that uses {them}",
            names,
        )
