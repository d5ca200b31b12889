"""Domains for :class:`~skscore.ScoreMatchingDensity`, beyond those that have a name.

Pass a :class:`Box`, or an instance of your own subclass of :class:`Domain`.
"""

from skscore._core.parametric.domains import Box, Domain
from skscore._framework.saving import public

__all__ = ["Box", "Domain"]

public(Box, __name__)
