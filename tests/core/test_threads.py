"""Fits follow the BLAS limit, and leave it as they found it."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from skscore import OvercompleteICA, ScoreMatchingICA
from skscore._core.data.blocks import sum_blocks
from skscore._core.data.threads import cores
from skscore.densities import LogCosh
from tests.cases import COMPLETE, LINEAR, each


def limits():
    return [
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    ]


@pytest.fixture
def long(rng):
    return rng.laplace(size=(40_000, 8)) @ rng.normal(size=(8, 8))


@pytest.mark.parametrize("limit", [1, 2])
def test_blocks_use_the_threads_that_blas_had(limit, long):
    seen = set()

    def kernel(block):
        seen.add((threading.get_ident(), max(limits())))
        return [block.sum(axis=0)]

    with threadpool_limits(limit):
        assert_allclose(sum_blocks(kernel, long)[0], long.sum(axis=0))
        assert [blas for _, blas in seen] == [1] * min(limits())


@each(COMPLETE)
def test_one_thread_and_two_agree(model, long):
    with threadpool_limits(1):
        alone = clone(model).fit_transform(long)
    assert_allclose(model.fit_transform(long), alone, atol=1e-2)


@each(LINEAR)
def test_two_fits_at_once(model, long):
    before, expected = limits(), clone(model).fit_transform(long)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: clone(model).fit_transform(long), range(2)):
            assert_allclose(result, expected, atol=1e-2)
    assert limits() == before


def test_ctrl_c_stops_the_pass_and_keeps_the_old_model(long, request):
    # A shell's background job starts with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    calls = itertools.count(1)

    class Interrupting(LogCosh):
        def evaluate(self, s, *orders):
            if next(calls) == 20:
                signal.raise_signal(signal.SIGINT)
            return super().evaluate(s, *orders)

    before, model = limits(), OvercompleteICA(random_state=0).fit(long[:500])
    filters = model.components_
    with pytest.raises(KeyboardInterrupt):
        model.set_params(density=Interrupting()).fit(long)
    assert next(calls) <= 24
    assert model.components_ is filters
    assert limits() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_during_a_fit_gets_its_threads_back():
    with threadpool_limits(2):
        before = limits()
        with cores.borrow():
            if not (child := os.fork()):
                os._exit(int(limits() != before))
            assert os.waitpid(child, 0)[1] == 0


def test_parallel_grid_search(X):
    before = limits()
    search = GridSearchCV(ScoreMatchingICA(random_state=0), {"n_components": [2, 5]})
    serial = search.fit(X).cv_results_["mean_test_score"]
    parallel = search.set_params(n_jobs=2).fit(X).cv_results_["mean_test_score"]
    assert np.allclose(serial, parallel)
    assert limits() == before
