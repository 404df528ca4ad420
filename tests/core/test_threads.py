import threading

import pytest

from hgnn_jax.core.threads import side_thread
from tests.helpers import python


def test_a_first_use_before_any_fit_still_reaches_the_libraries_that_fits_load():
    script = """from hgnn_jax.core.threads import limited_threads
with limited_threads(1):
    pass
import scipy.linalg, sklearn.ensemble, threadpoolctl
def threads(library):
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == library}
with threadpoolctl.threadpool_limits(2):
    for library, other in (("blas", "openmp"), ("openmp", "blas")):
        with limited_threads(1, library):
            assert (threads(library), threads(other)) == ({1}, {2})
        assert threads(library) == {2}"""
    python("-c", script)


def test_side_work_overlaps_and_what_has_not_begun_falls_to_whoever_needs_it():
    has_begun, may_end = threading.Event(), threading.Event()
    with side_thread(True) as start:
        first = start(lambda: (has_begun.set(), may_end.wait(30), threading.get_ident())[-1])
        second, failing = start(threading.get_ident), start(lambda: 1 / 0)
        assert has_begun.wait(30) and second() == threading.get_ident()
        may_end.set()
        assert first() != threading.get_ident()
        with pytest.raises(ZeroDivisionError):
            failing()
