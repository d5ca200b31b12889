"""The models as densities of real tables, and as detectors of unusual rows."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels import datasets as surveys

from benchmarks.harness import table
from skscore import OvercompleteICA, ScoreMatchingGaussian, ScoreMatchingICA
from skscore.metrics import log_likelihood

SEEDS = range(100, 105)
MODELS = {
    "Gaussian": ScoreMatchingGaussian(),
    "ICA": ScoreMatchingICA(random_state=0),
    "overcomplete": OvercompleteICA(random_state=0),
}
DETECTORS = {
    "ICA": MODELS["ICA"],
    "Gaussian": MODELS["Gaussian"],
    "IsolationForest": IsolationForest(random_state=0),
    "LocalOutlierFactor": make_pipeline(
        StandardScaler(), LocalOutlierFactor(novelty=True)
    ),
    "GaussianMixture": make_pipeline(
        StandardScaler(), GaussianMixture(3, random_state=0)
    ),
}


def _survey(name):
    return getattr(surveys, name).load_pandas().data.select_dtypes("number")


def _tables(real):
    for name in ["iris", "wine", "diabetes", "breast_cancer", "digits"]:
        yield name, getattr(datasets, f"load_{name}")().data
    for name in ["fair", "anes96", "randhie", "star98", "modechoice", "grunfeld"]:
        yield name, _survey(name).to_numpy(float)
    if found := real.load("sachs"):
        yield "sachs", found["X"].astype(float)
    if found := real.load("stocks_sp500"):
        yield "30 stocks", np.diff(np.log(found["prices"][:, :30], dtype=float), axis=0)


def _labelled():
    for name in ["iris", "wine", "breast_cancer", "digits"]:
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for name, label in [
        ("fair", "affairs"),
        ("anes96", "vote"),
        ("modechoice", "choice"),
    ]:
        frame = _survey(name)
        yield (
            name,
            frame.drop(columns=label).to_numpy(float),
            frame[label].to_numpy() > 0,
        )


def spread(X, whole, rng):
    """Spread rows over cells as wide as the least gaps in the `whole` table."""
    steps = [np.diff(np.unique(column)).min() for column in whole.T]
    return X + steps * rng.uniform(-0.5, 0.5, X.shape)


def densities(real):
    row = table(
        "Held-out log-likelihood, nats a row",
        *["table", "rows × features", *MODELS, "ICA's least gain, in standard errors"],
        "lost by trusting `score`, nats a feature",
    )
    for name, X in _tables(real):
        results = []
        for seed in SEEDS:
            train, test = train_test_split(X, test_size=0.3, random_state=seed)
            varies = train.std(axis=0) > 0
            train, test = train[:, varies], test[:, varies]
            blurred = spread(test, X[:, varies], np.random.default_rng(seed))
            with warnings.catch_warnings(action="ignore"):
                fits = [clone(model).fit(train) for model in MODELS.values()]
            means = [log_likelihood(model, blurred) for model in fits]
            gains = fits[1].score_samples(blurred) - fits[0].score_samples(blurred)
            picked = np.argmax([model.score(test) for model in fits])
            regret = (max(means) - means[picked]) / varies.sum()
            results.append(
                [*means, gains.mean() / gains.std() * len(test) ** 0.5, regret]
            )
        *means, gains, regrets = np.transpose(results)
        row(
            name,
            "{}×{}".format(*X.shape),
            *np.mean(means, axis=1),
            gains.min(),
            regrets.mean(),
        )


def _aucs(normal, unusual):
    results = []
    for seed in SEEDS:
        train, test = train_test_split(normal, test_size=0.3, random_state=seed)
        rows = np.vstack([test, unusual])
        labels = np.arange(len(rows)) < len(test)
        with warnings.catch_warnings(action="ignore"):
            fits = [clone(model).fit(train) for model in DETECTORS.values()]
        results.append([roc_auc_score(labels, fit.score_samples(rows)) for fit in fits])
    return np.mean(results, axis=0)


def outliers(real):
    row = table("AUC of `score_samples`, fitted to one class", "table", *DETECTORS)
    every, largest = [], []
    for name, X, y in _labelled():
        labels, counts = np.unique(y, return_counts=True)
        aucs = [_aucs(X[y == label], X[y != label]) for label in labels]
        every.append(np.mean(aucs, axis=0))
        largest.append(aucs[counts.argmax()])
        row(name, *(f"{auc:.3f}" for auc in every[-1]))
    for name, aucs in [("mean", every), ("mean, largest class only", largest)]:
        row(name, *(f"{auc:.3f}" for auc in np.mean(aucs, axis=0)))


PARTS = [densities, outliers]
