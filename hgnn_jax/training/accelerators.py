"""What differs on a TPU or a GPU: whether JAX has found it, and how it rounds."""

import contextlib
import functools
from pathlib import Path

import jax

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log

_ROOT = Path("/")
_GOOGLE = "0x1ae0"  # on the PCI bus, where it also sells network cards
_TPUS = ("0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076")  # from v2 to 7x


def _is_tpu(device: Path) -> bool:
    vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "device"))
    return vendor == _GOOGLE and kind in _TPUS


def _attached() -> tuple[str, str] | None:
    """The machine's accelerator, and the command that installs its support."""
    with contextlib.suppress(OSError):
        if any(_ROOT.glob("dev/nvidia[0-9]*")):
            return "an NVIDIA GPU", 'pip install "jax[cuda13]" (or cuda12, for a driver before 580)'
        if any(map(_is_tpu, _ROOT.glob("sys/bus/pci/devices/*"))):
            return "a TPU", 'pip install "jax[tpu]"'
    return None


@functools.cache
def check_devices() -> None:
    """Starts JAX's devices, and says once if they leave an accelerator idle."""
    try:
        platform = jax.default_backend()
    except RuntimeError as error:
        if jax.distributed.is_initialized():  # more likely another host's failure than this one's
            raise
        raise InputError(f"JAX could not start its devices: {' '.join(str(error).split())}") from error
    if platform == "cpu" and (attached := _attached()):
        kept_off = jax.config.values["jax_platforms"] == "cpu"
        advice = "JAX_PLATFORMS says so" if kept_off else f"to use it, {attached[1]}"
        log.warning("this machine has %s, but the work runs on the CPU; %s", attached[0], advice)


def answering_precision() -> str:
    """The precision of features and predictions: full float32, unless the user has set JAX's default.

    A TPU's own default, bfloat16, would move ResNet-50's features by 3%, and a saved model's answers too.
    """
    return str(jax.config.values["jax_default_matmul_precision"] or "highest")
