"""Limits on the threads of BLAS and OpenMP."""

import contextlib
import functools
from typing import Literal

from threadpoolctl import ThreadpoolController


@functools.cache
def _controller() -> ThreadpoolController:
    """The one controller. Making one scans the process's memory map, which grows with each compilation."""
    import sklearn.ensemble  # noqa: F401  (loads NumPy's and SciPy's BLAS, and OpenMP)

    return ThreadpoolController()


def limited_threads(
    most: int | None, library: Literal["blas", "openmp"] | None = None
) -> contextlib.AbstractContextManager[object]:
    """A context in which the `library`, by default each, has at most so many threads. None sets no limit."""
    return _controller().limit(limits=most, user_api=library)
