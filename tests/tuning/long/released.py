"""The searches that wrote the checkpoints in formats/. Neither they nor the files may change."""

from sklearn.model_selection import KFold

from svmtune import SVC, DirectSearchCV, Parsimony, Psi, Range, TunedSVC, TunedSVR
from svmtune.search import GPS, MADS, Coordinate, Grid

SEARCHES = {
    "v1-grid": TunedSVC(method="grid", space={"C": [1.0, 8.0], "gamma": 0.5}, cv=KFold(3)),
    # A checkpoint names its method and merit by their fields, so a new field must not show there.
    "v1-mads-parsimony": TunedSVC(
        method=MADS(expand=False), merit=Parsimony(0.3), cv=KFold(3), max_evals=10
    ),
    "v1-gps-psi": TunedSVC(method=GPS(), merit=Psi(1, theta1=0.1), cv=KFold(3), max_evals=9),
    "v1-thorough": TunedSVR(
        method=Coordinate(),
        space={"C": 1.0, "gamma": Range(0.5, 2, log=True), "epsilon": 0.1},
        effort="thorough",
        cv=KFold(2),
    ),
    "v1-any-estimator": DirectSearchCV(
        SVC(), {"C": Range(1, 8, log=True)}, method=Grid(points=2), cv=KFold(3)
    ),
}
