"""svmtune's own search as one more method. Alone among them, it never sees the test rows."""

from collections.abc import Callable

import numpy as np

from svmtune.diagnostics import quietly
from svmtune.estimators.tuned_svc import TunedSVC
from svmtune.solver.status import Status
from svmtune.study.answer import Answer
from svmtune.study.problem import HeldOutProblem
from svmtune.tuning.merit import Psi


def default_search(
    problem: HeldOutProblem,
    merit: Psi,
    seed: int,
    memory: int,
    n_jobs: int | None,
    guard: Callable[[], None],
) -> Answer:
    """`TunedSVC` with the experiment's merit. It scales the features and cross-validates."""
    tuner = TunedSVC(
        merit=merit,
        callback=lambda _: guard(),
        memory_limit=memory,
        n_jobs=n_jobs,
        random_state=seed,
    )
    with quietly():  # Its advice is about a model we discard.
        tuner.fit(problem.X, problem.y)
    return Answer(
        problem.name,
        "default",
        tuner.n_evals_,
        accuracy=float(np.mean(tuner.predict(problem.X_test) == problem.y_test)),
        sv_rate=tuner.n_support_vectors_ / len(problem.y),
        C=float(tuner.best_params_["C"]),
        gamma=float(tuner.best_params_["gamma"]),
        inexact=sum(status != Status.SOLVED for status in tuner.cv_results_["status"].tolist()),
    )
