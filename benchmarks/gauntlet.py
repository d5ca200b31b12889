"""Run ScoreMatchingICA, FastICA and extended Picard on random awkward mixtures."""

import argparse
import warnings
from functools import partial

import numpy as np

from benchmarks.harness import geometric_mean, table
from benchmarks.ica import OBJECTIVES, fastica, run_picard
from benchmarks.problems import draw_problem
from skscore import ScoreMatchingICA

PEERS = [fastica, partial(run_picard, ortho=False, extended=True)]
# Smaller errors are all as good, and would only inflate the mean gain.
LEAST_ERROR = 1e-5


def peer_error(peer, problem):
    with warnings.catch_warnings(action="ignore"):
        try:
            return problem.error(peer(problem.X.astype(float), problem.mixing.shape[1]))
        except (ValueError, np.linalg.LinAlgError):
            return 1.0


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gauntlet", description=__doc__
    )
    parser.add_argument("--seed", type=int, default=0, help="of the first problem")
    parser.add_argument("--count", type=int, default=100, help="of problems")
    parser.add_argument("--objective", choices=OBJECTIVES, default=OBJECTIVES[0])
    args = parser.parse_args()

    row = table(
        "Amari errors over 1.5 times the better peer's plus 0.002",
        *["seed", "problem", "skscore", "FastICA", "Picard"],
    )
    gains, n_losses = [], 0
    for seed in range(args.seed, args.seed + args.count):
        problem = draw_problem(seed)
        model = ScoreMatchingICA(
            problem.mixing.shape[1], objective=args.objective, random_state=0
        )
        own = problem.error(model.fit(problem.X).components_)
        others = [peer_error(peer, problem) for peer in PEERS]
        gains.append(max(min(others), LEAST_ERROR) / max(own, LEAST_ERROR))
        if own > 1.5 * min(others) + 0.002:
            n_losses += 1
            row(seed, problem, *(f"{error:.4f}" for error in [own, *others]))
    print(
        f"\n{n_losses} losses in {args.count} problems. The better peer's error is "
        f"{geometric_mean(gains):.2f} times ours in the geometric mean."
    )


if __name__ == "__main__":
    main()
