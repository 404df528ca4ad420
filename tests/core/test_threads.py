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
