"""A slice of the benchmarks' awkward mixtures, against their known answers."""

import numpy as np
import pytest

from benchmarks.problems import Problem, draw_problem
from tests.cases import COMPLETE, each

# Each problem's seed, the error allowed, and what the solver needs to reach it.
PROBLEMS = [
    (29, 0.01, "dropping silence"),
    (281, 0.04, "finding silence under noise"),
    (351, 0.005, "keeping the silence of sparse sources"),
    (516, 0.03, "no silence without a gap"),
    (598, 0.01, "dropping outliers"),
    (334, 0.02, "sparing rows in line"),
    (524, 0.012, "taking tails back"),
    (73, 0.002, "sampling long rows"),
    (580, 0.01, "turning again after that"),
    (233, 0.03, "trust in light tails"),
    (17, 0.03, "turning on more rows"),
    (234, 0.015, "simple shapes first"),
    (269, 0.01, "plain shapes for sparse sources"),
    (769, 0.025, "leaving J where it is unsound"),
    (582, 0.03, "learning stale shapes again"),
    (21593, 0.005, "favouring loud rows"),
    (22915, 0.015, "shapes from where the others are loud"),
    (22748, 0.001, "all events in a sparse shape"),
    (20990, 0.01, "sparing a lone far row"),
    (21265, 0.005, "a rare source beside a heavy tail"),
]


@each(COMPLETE)
@pytest.mark.parametrize(
    ("seed", "limit"), [pytest.param(*case, id=need) for *case, need in PROBLEMS]
)
def test_an_awkward_mixture_separates(model, seed, limit):
    problem = draw_problem(seed)
    model.set_params(n_components=problem.mixing.shape[1]).fit(problem.X)
    assert problem.error(model.components_) < limit


@each(COMPLETE)
def test_spatial_maps(model):
    problem = draw_problem(34)
    model.set_params(n_components=20).fit(problem.X)
    assert problem.traits == ["spatial maps"]
    assert problem.error(model.components_) < 0.016


@each(COMPLETE)
@pytest.mark.parametrize("seed", range(4))
def test_noise_between_rare_events_is_not_cancelled_by_mixing(model, seed):
    rng = np.random.default_rng(seed)
    sources = 20 * rng.normal(size=(8000, 8)) * (rng.random((8000, 8)) < 0.0025)
    left, right = (np.linalg.qr(rng.normal(size=(8, 8))).Q for _ in range(2))
    mixing = left * np.geomspace(1, 0.05, 8) @ right
    X = sources @ mixing.T + 0.02 * rng.normal(size=sources.shape)
    assert Problem(X, mixing, []).error(model.fit(X).components_) < 0.005


@pytest.mark.xfail(strict=True, reason="a mixture of the two sines looks more skewed")
@each(COMPLETE)
def test_two_dependent_sines_in_few_rows(model):
    problem = draw_problem(610)
    assert problem.error(model.fit(problem.X).components_) < 0.03
