"""Direct search: minimise any function by comparing its values. Nothing here knows of SVMs."""

from svmtune.search.loop import StopReason
from svmtune.search.methods import GPS, MADS, Coordinate, Grid
from svmtune.search.minimize import minimize
from svmtune.search.space import Range

__all__ = ["GPS", "MADS", "Coordinate", "Grid", "Range", "StopReason", "minimize"]
