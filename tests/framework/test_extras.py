"""Without any extra, the main classes work and the rest name what they need."""

import subprocess
import sys

SCRIPT = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        extras = "array_api_compat dask jax matplotlib mne pandas polars rich torch"
        if name.partition(".")[0] in extras.split():
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())

import numpy as np
from skscore import *
from skscore import mne, plotting

X = np.random.default_rng(0).laplace(size=(500, 4))
make = DCRemover, Whitener, ScoreMatchingGaussian, OvercompleteICA, ScoreMatchingICA
for cls in make:
    model = cls().fit(X)
for call in (
    lambda: ScoreMatchingDensity().fit(X),
    lambda: mne.to_mne_ica(model, None),
    lambda: plotting.plot_sources(X),
):
    try:
        call()
    except ImportError as error:
        print(error)
"""


def test_each_optional_feature_names_its_extra():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    for line, extra in zip(
        result.stdout.splitlines(), ["jax", "mne", "plot"], strict=True
    ):
        assert f"skscore[{extra}]" in line
