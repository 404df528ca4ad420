"""Limits on the threads of BLAS and OpenMP, and a thread for work beside the main one."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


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


class Submit(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Callable[[], T]:
        """Starts the work, or puts it off. The function that this returns gives its result."""


@contextlib.contextmanager
def side_thread(is_wanted: bool) -> Iterator[Submit]:
    """Gives a way to start work in a second thread. Work that has not begun falls to whoever needs it."""
    if not is_wanted:
        yield lambda work: work
        return
    pool = ThreadPoolExecutor(1)

    def submit(work: Callable[[], T]) -> Callable[[], T]:
        future = pool.submit(work)
        return lambda: work() if future.cancel() else future.result()

    # The limit and the warning filters are the whole process's, and calls that overlap restore them wrongly.
    with limited_threads(1, "blas"), warnings.catch_warnings():
        try:
            yield submit
        finally:
            pool.shutdown(cancel_futures=True)
