"""Log-densities G of single components, for the two ICA estimators.

Choose one by name, or subclass :class:`Density` and pass an instance.
"""

from skscore._core.experts.densities import (
    Adaptive,
    Density,
    LogCosh,
    Logistic,
    StudentT,
    WidthMixture,
)
from skscore._framework.saving import public

__all__ = ["Adaptive", "Density", "LogCosh", "Logistic", "StudentT", "WidthMixture"]

for _class in (Adaptive, LogCosh, Logistic, StudentT, WidthMixture):
    public(_class, __name__)
