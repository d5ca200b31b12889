"""R's glassoFast and huge, each run by the Rscript that a variable names."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

PRELUDE = """
shape <- as.integer(commandArgs(TRUE)[1:2])
numbers <- as.numeric(commandArgs(TRUE)[-(1:2)])
X <- matrix(readBin("X", "double", prod(shape)), shape[1], shape[2])
"""
# crossprod calls BLAS, and is many times faster than R's cov or cor.
GLASSOFAST = """
library(glassoFast)
seconds <- function(work) {
  times <- c()
  while (sum(times) < 0.3) {
    start <- Sys.time()
    work()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  median(times)
}
covariance <- function() crossprod(X) / nrow(X)
edges <- function(fit) (sum(fit$wi != 0) - ncol(X)) / 2
"""
ONE_FIT = """
result <- c(seconds(function() fit <<- glassoFast(covariance(), numbers)), edges(fit))
"""
# `numbers` are edge counts; a first path finds the penalties that give them.
PATH = """
S <- covariance()
tried <- max(abs(S[upper.tri(S)]))
counts <- 0
while (max(counts) <= max(numbers)) {
  tried <- c(tried, 0.85 * min(tried))
  counts <- c(counts, edges(glassoFast(S, min(tried))))
}
penalties <- exp(approx(log1p(counts), log(tried), log1p(numbers), ties = max)$y)
path <- function(start) function() {
  S <- covariance()
  fit <- glassoFast(S, penalties[1])
  for (rho in penalties[-1]) {
    # A warm start must lie within the new penalty of S.
    inside <- if (start == "warm") S + (fit$w - S) * rho / (fit$w[1, 1] - S[1, 1])
    fit <- glassoFast(S, rho, start = start, w.init = inside, wi.init = fit$wi)
  }
}
result <- min(seconds(path("cold")), seconds(path("warm")))
"""
HUGE = """
library(huge)
set.seed(0)
lasso <- huge(X, method = "glasso", verbose = FALSE)
regressions <- huge(X, method = "mb", verbose = FALSE)
graph <- function(path, criterion) {
  as.matrix(huge.select(path, criterion = criterion, verbose = FALSE)$refit)
}
result <- c(graph(lasso, "ebic"), graph(lasso, "stars"), graph(regressions, "stars"))
"""
HUGE_METHODS = ["huge, eBIC", "huge, StARS", "huge's regressions, StARS"]


def rscript(package):
    """Return an Rscript that can load `package`, or None."""
    variable = f"RSCRIPT_{package.upper()}"
    program = shutil.which(os.environ.get(variable, "Rscript"))
    test = [program, "-e", f"library({package})"]
    if program and subprocess.run(test, capture_output=True).returncode == 0:
        return program
    print(f"(R's {package} not found; set {variable})")
    return None


def _run(program, script, X, numbers=()):
    with TemporaryDirectory() as name:
        folder = Path(name)
        X.T.astype(np.float64).tofile(folder / "X")
        ending = 'writeBin(as.numeric(result), "result")'
        (folder / "script.R").write_text(PRELUDE + script + ending, encoding="utf-8")
        command = [program, "script.R", *map(str, [*X.shape, *numbers])]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return np.fromfile(folder / "result")


def glassofast_fit(program, X, penalty):
    """Return the seconds from standardised rows to a fit, and its number of edges."""
    return _run(program, GLASSOFAST + ONE_FIT, X, [penalty])


def glassofast_path(program, X, edge_counts):
    """Return the seconds of fits with so many edges, started cold or warm."""
    return _run(program, GLASSOFAST + PATH, X, edge_counts)[0]


def huge_graphs(program, X):
    """Return the adjacency matrix that each of `HUGE_METHODS` chooses."""
    return _run(program, HUGE, X).reshape(-1, X.shape[1], X.shape[1])
