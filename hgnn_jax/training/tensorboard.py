"""Losses for TensorBoard, written without TensorFlow."""

import contextlib
from collections.abc import Iterator, Mapping

from etils import epath

from hgnn_jax.core.types import PyTree
from hgnn_jax.training import placement
from hgnn_jax.training.loop import Callback


def under(name: str) -> contextlib.AbstractContextManager[None]:
    """The jobs inside write to a folder of this name, which TensorBoard shows as part of theirs."""
    root = placement.current().tensorboard
    return placement.runtime(tensorboard=None if root is None else epath.Path(root) / name)


@contextlib.contextmanager
def writing(job: str) -> Iterator[Callback | None]:
    """A callback for `train`; None unless the runtime names a folder."""
    root = placement.current().tensorboard
    if root is None or not placement.is_first_host():
        yield None
        return
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(epath.Path(root) / job)) as writer:

        def write(step: int, metrics: Mapping[str, float], params: PyTree) -> None:
            for name, value in metrics.items():
                writer.add_scalar(name, value, step)

        yield write
