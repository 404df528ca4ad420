"""What differs on a TPU or a GPU: whether JAX has found it, and how it rounds."""

import atexit
import contextlib
import functools
import threading
from concurrent.futures import Future, wait
from pathlib import Path

import jax

from hgnn_jax.core.errors import InputError
from hgnn_jax.core.notes import log
from hgnn_jax.training import hosts
from hgnn_jax.training.slices import shared_slice

_DEVICES = Path("/dev")


def _attached() -> tuple[str, str] | None:
    """The machine's accelerator, and the command that installs its support."""
    from jax._src import hardware_utils  # knows the TPUs that this JAX can use

    with contextlib.suppress(OSError):
        if any(_DEVICES.glob("nvidia[0-9]*")):
            return "an NVIDIA GPU", 'pip install "jax[cuda13]" (or cuda12, for a driver before 580)'
        if hardware_utils.num_available_tpu_chips_and_device_id()[0]:
            return "a TPU", 'pip install "jax[tpu]"'
    return None


@functools.cache
def _starting() -> Future[str]:
    """JAX's platform, once its devices have started. That may never be, so they start in a daemon thread."""
    platform = Future[str]()

    def start() -> None:
        try:
            platform.set_result(jax.default_backend())
        except Exception as error:
            platform.set_exception(error)

    threading.Thread(target=start, daemon=True).start()
    return platform


def _started_with(others: str) -> str:
    if not wait([_starting()], hosts.SILENT_SECONDS).done:
        log.warning("%s", hosts.waiting_for(others))
        if not wait([_starting()], hosts.JOIN_SECONDS).done:
            from jax._src.api import clean_up

            atexit.unregister(clean_up)  # it would wait for the devices too, and Python would never end
            raise InputError(hosts.gave_up_on(others, is_slice=True))
    return _starting().result()


@functools.cache
def start_devices() -> str:
    """Starts JAX's devices, and returns their platform. On a slice, it says whom it waits for."""
    try:
        return _started_with(found.others) if (found := shared_slice()) else jax.default_backend()
    except RuntimeError as error:
        if jax.distributed.is_initialized():  # more likely another host's failure than this one's
            raise
        raise InputError(f"JAX could not start its devices: {' '.join(str(error).split())}") from error


@functools.cache
def check_devices() -> None:
    """Starts JAX's devices, and says once if they leave an accelerator idle."""
    if start_devices() == "cpu" and (attached := _attached()):
        kept_off = jax.config.values["jax_platforms"] == "cpu"
        advice = "JAX_PLATFORMS says so" if kept_off else f"to use it, {attached[1]}"
        log.warning("this machine has %s, but the work runs on the CPU; %s", attached[0], advice)


def answering_precision() -> str:
    """The precision of features and predictions: full float32, unless the user has set JAX's default.

    A TPU's own default, bfloat16, would move ResNet-50's features by 3%, and a saved model's answers too.
    """
    return str(jax.config.values["jax_default_matmul_precision"] or "highest")
