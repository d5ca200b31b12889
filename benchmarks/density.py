"""ScoreMatchingDensity beside exact score matching in torchebm."""

import numpy as np
import torch
from torchebm.core import BaseModel
from torchebm.losses import ScoreMatching

from benchmarks.harness import duration, table, timed
from skscore import ScoreMatchingDensity
from skscore.metrics import score_matching_loss


def field(x, params):
    """A chain of double wells, with its own parameters at each site."""
    coupled = x[..., 1:] * x[..., :-1] * params["coupling"]
    return (params["square"] * x**2 - params["quartic"] * x**4).sum(-1) + coupled.sum(
        -1
    )


def initial(size):
    return {
        "quartic": np.ones(size),
        "square": np.zeros(size),
        "coupling": np.zeros(size - 1),
    }


def draw_field(n_samples, size, rng):
    """Sample `field` by sweeps of Metropolis moves over alternate sites."""
    x = rng.normal(size=(n_samples, size + 2)).astype(np.float32)
    x[:, [0, -1]] = 0
    for first in [1, 2] * 40:
        old, pull = (
            x[:, first:-1:2],
            0.4 * (x[:, first - 1 : -2 : 2] + x[:, first + 1 :: 2]),
        )
        new = old + 1.5 * rng.standard_normal(old.shape, dtype=np.float32)
        gain = [(s * s) * (1 - s * s / 2) + pull * s for s in (new, old)]
        np.copyto(old, new, where=rng.exponential(size=old.shape) > gain[1] - gain[0])
    return x[:, 1:-1].astype(np.float64)


class Energy(BaseModel):
    def __init__(self, size):
        super().__init__()
        values = {
            name: torch.tensor(value).float() for name, value in initial(size).items()
        }
        self.values = torch.nn.ParameterDict(values)

    def forward(self, x):
        return -field(x, self.values)


def adam(X, rate, n_steps):
    model = Energy(X.shape[1])
    loss, optimiser = (
        ScoreMatching(model),
        torch.optim.Adam(model.parameters(), lr=rate),
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_steps)
    batches = X[torch.randperm(len(X))].split(2000)
    for index in range(n_steps):
        optimiser.zero_grad()
        loss(batches[index % len(batches)]).backward()
        optimiser.step()
        schedule.step()
    return model


def quasi_newton(X, n_steps):
    model = Energy(X.shape[1])
    loss = ScoreMatching(model)
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=n_steps, line_search_fn="strong_wolfe"
    )

    def closure():
        optimiser.zero_grad()
        total = 0.0
        for part in X.split(10_000):
            value = loss(part) * len(part) / len(X)
            value.backward()
            total += value.item()
        return torch.tensor(total)

    optimiser.step(closure)
    return model


def speed(real):
    """The goal is our loss, to within a tenth of its own sampling noise."""
    row = table(
        "A Markov random field, 100000 samples, compilation included",
        *["dimensions", "skscore", "torchebm with", "time", "times its speed"],
    )
    # Start both libraries on another problem, so that their start-up is not timed.
    few = draw_field(2000, 3, np.random.default_rng(1))
    ScoreMatchingDensity().fit(few)
    adam(torch.from_numpy(few).float(), 0.1, 2)
    for size in [2, 20]:
        X = draw_field(10**5, size, np.random.default_rng(0))
        model = ScoreMatchingDensity(lambda x, params: field(x, params), initial(size))
        own, _ = timed(lambda model=model, X=X: model.fit(X))
        best = score_matching_loss(model, X)
        # The fit's own loss undercuts that of the true parameters by about this much.
        goal = best + 0.1 * 30 * (3 * size - 1) / len(X) / 2
        tensor = torch.from_numpy(X).float()
        for name, run, n_steps in [
            ("Adam", lambda n, tensor=tensor: adam(tensor, 0.1, n), 100),
            ("L-BFGS", lambda n, tensor=tensor: quasi_newton(tensor, n), 6),
        ]:
            while True:
                seconds, fitted = timed(lambda run=run, n=n_steps: run(n))
                model.params_ = {
                    k: v.detach().numpy() for k, v in fitted.values.items()
                }
                reached = score_matching_loss(model, X) <= goal
                if reached or seconds > 3 * own:
                    break
                n_steps = 3 * n_steps // 2
            bound = "over " * (not reached)
            row(
                size,
                duration(own),
                f"{name}, {n_steps} steps",
                bound + duration(seconds),
                f"{bound}{seconds / own:.1f}",
            )


PARTS = [speed]
