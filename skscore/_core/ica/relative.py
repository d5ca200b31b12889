"""The objectives of complete ICA, in relative steps W ← (I + E) W."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import Floats
from skscore._core.data.rows import Rows
from skscore._core.experts.objective import likelihood, score_matching
from skscore._core.experts.product import Experts
from skscore._core.ica.curvature import Blocks, likelihood_blocks, score_matching_blocks
from skscore._core.optimize.solvers import Evaluation


@dataclass(frozen=True)
class Likelihood:
    """Minus the log-likelihood, on rows of this `covariance`."""

    covariance: Floats

    def gradient(self, rows: Rows, experts: Experts) -> tuple[float, Floats]:
        return likelihood(rows, experts)

    def curvature(self, rows: Rows, experts: Experts, slack: float) -> Blocks:
        variances = np.vecdot(experts.filters @ self.covariance, experts.filters)
        return likelihood_blocks(rows, experts, variances, slack)


@dataclass(frozen=True)
class ScoreMatching:
    """J, in the coordinates where the filters are ``filters @ stretch``.

    Nothing in J keeps filters apart, as log det does in the likelihood. So
    `repulsion` weighs the correlation of sources on rows of this `covariance`.
    """

    covariance: Floats
    stretch: Floats
    repulsion: float = 0.0

    def gradient(self, rows: Rows, experts: Experts) -> tuple[float, Floats]:
        loss, by_filters = score_matching(rows, experts, self.stretch)[:2]
        if self.repulsion:
            filters = experts.filters
            spread = filters @ self.covariance
            variances = np.vecdot(spread, filters)
            volume = np.linalg.slogdet(filters).logabsdet
            loss += self.repulsion * (np.log(variances).sum() / 2 - volume)
            apart = spread / variances[:, None] - np.linalg.inv(filters).T
            by_filters += self.repulsion * apart
        return loss, by_filters

    def curvature(self, rows: Rows, experts: Experts, slack: float) -> Blocks:
        variances = np.vecdot(experts.filters @ self.covariance, experts.filters)
        norms = np.square(experts.filters @ self.stretch).sum(axis=1)
        blocks = score_matching_blocks(rows, experts, variances, slack, norms)
        own = blocks.own + self.repulsion * variances / variances[:, None]
        return blocks._replace(own=own, shared=blocks.shared + self.repulsion)


Objective = Likelihood | ScoreMatching


@dataclass(frozen=True)
class RelativeSteps:
    """The entries of E that are `free`, and the range that the scales keep to."""

    free: NDArray[np.bool_]
    lowest: Floats | float = 0.0
    highest: Floats | float = np.inf

    def evaluate(
        self, objective: Objective, rows: Rows, experts: Experts
    ) -> Evaluation:
        loss, by_filters = objective.gradient(rows, experts)
        filters, scales = experts.filters, experts.scales
        gradient = by_filters @ filters.T
        by_scales = np.diag(gradient)
        held = np.where(by_scales > 0, scales <= self.lowest, scales >= self.highest)
        if held.any():
            # Whatever a step adds to the length of these filters is taken away.
            gradient -= (held * by_scales / scales**2)[:, None] * (filters @ filters.T)
        return Evaluation(loss, gradient * self.free)

    def move(self, experts: Experts, step: Floats) -> Experts:
        filters = experts.filters + step @ experts.filters
        norms = np.sqrt(np.vecdot(filters, filters))
        scales = np.minimum(np.maximum(norms, self.lowest), self.highest)
        return replace(experts, directions=filters / norms[:, None], scales=scales)

    def move_safely(self, experts: Experts, step: Floats) -> Experts:
        return self.move(experts, step / max(self.longest(experts, step), 1))

    @staticmethod
    def longest(experts: Experts, step: Floats) -> float:
        return float(np.sqrt(np.vecdot(step, step).max()) / 0.5)
