"""The tuners that the benchmarks set side by side. Each has all cores and ends with a final fit."""

import numpy as np
from protocol import REGRESSION, cut, timed
from sklearn import svm
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler

from svmtune import TunedSVC, TunedSVR

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
REGRESSION_GRID = {
    "C": 2.0 ** np.arange(-1, 10, 2),
    "gamma": 2.0 ** np.arange(-9, 2, 2),
    "epsilon": [0.02, 0.05, 0.1, 0.3],
}


def grid(X, y):
    return GridSearchCV(svm.SVC(), GRID, cv=FOLDS, n_jobs=-1).fit(X, y).best_estimator_


def intelex_grid(X, y):
    from sklearnex.svm import SVC

    return GridSearchCV(SVC(), GRID, cv=FOLDS, n_jobs=-1).fit(X, y).best_estimator_


def optuna_search(X, y):
    import optuna

    def objective(trial):
        params = {
            name: trial.suggest_float(name, values[0], values[-1], log=True)
            for name, values in GRID.items()
        }
        return cross_val_score(svm.SVC(**params), X, y, cv=FOLDS, n_jobs=-1).mean()

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=40)
    return svm.SVC(**study.best_params).fit(X, y)


def regression_grid(X, y):
    folds = KFold(5, shuffle=True, random_state=0)
    return GridSearchCV(svm.SVR(), REGRESSION_GRID, cv=folds, n_jobs=-1).fit(X, y).best_estimator_


def default_lightgbm(X, y):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1).fit(X, y)


def our_grid(X, y):
    return TunedSVC(method="grid", merit="psi0", scale=None).fit(X, y).best_estimator_


ON_STANDARDISED = {
    "grid": grid,
    "intelex": intelex_grid,
    "optuna": optuna_search,
    "untuned": lambda X, y: svm.SVC().fit(X, y),
    "lightgbm": default_lightgbm,
    "regression grid": regression_grid,
    "our grid": our_grid,
}
ON_RAW = {
    "default": lambda X, y: TunedSVC().fit(X, y).best_estimator_,
    "standard": lambda X, y: TunedSVC(effort="standard").fit(X, y).best_estimator_,
    "thorough": lambda X, y: TunedSVC(effort="thorough").fit(X, y).best_estimator_,
    "standard regression": lambda X, y: TunedSVR(effort="standard").fit(X, y).best_estimator_,
}


def measure(results, folder, tuner, name, split=0):
    """Seconds, test score and distinct support vectors."""

    def run():
        X, X_test, y, y_test = cut(folder, name, split)
        if tuner in ON_STANDARDISED:
            scaler = StandardScaler().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
            if name in REGRESSION:  # R2 is the same in any units.
                y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
        _warm_up(tuner)
        # Only the first split's time is reported, so only it is worth repeating.
        tune = (ON_STANDARDISED | ON_RAW)[tuner]
        seconds, model = timed(lambda: tune(X, y), enough=1e-9 if split else 2.0)
        vectors = len(np.unique(getattr(model, "support_vectors_", []), axis=0))
        return {
            "seconds": seconds,
            "score": model.score(X_test, y_test),
            "vectors": vectors,
            "test_rows": len(y_test),
        }

    return results.get(f"{tuner}|{name}|{split}", run)


_warm = set()


def _warm_up(tuner):
    """Starts worker processes and loads compiled code, so that neither side is timed on that."""
    if tuner not in _warm:
        _warm.add(tuner)
        X = np.random.default_rng(0).normal(size=(60, 3))
        (ON_STANDARDISED | ON_RAW)[tuner](X, np.arange(60) % 2)
