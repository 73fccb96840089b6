"""Direct search: minimise any function by comparing its values. Nothing here knows of SVMs."""

from svmtune.search.grid import Grid
from svmtune.search.mads import MADS
from svmtune.search.minimize import minimize
from svmtune.search.pattern import GPS, Coordinate
from svmtune.search.record import StopReason
from svmtune.search.space import Range

__all__ = ["GPS", "MADS", "Coordinate", "Grid", "Range", "StopReason", "minimize"]
