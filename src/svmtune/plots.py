"""Pictures of a search, a model and an experiment.

Each function draws on the Matplotlib axes `ax`, or on a new pyplot figure, and returns the axes.
"""

from svmtune.reports.plots.boundary import plot_decision_boundary
from svmtune.reports.plots.profile import plot_performance_profile
from svmtune.reports.plots.search import plot_pareto_front, plot_search_path

__all__ = [
    "plot_decision_boundary",
    "plot_pareto_front",
    "plot_performance_profile",
    "plot_search_path",
]
