"""The models for tables that the default search is held against. Each has one thread."""

import contextlib
import io
import time

import numpy as np

TRIALS, MOST_ROUNDS, PATIENCE = 20, 1000, 30
SECONDS, SECONDS_ON_MANY_ROWS, MANY_ROWS = 60, 300, 5000


def tuned_lightgbm(X, y, X_test, n_classes):
    """Predictions or probabilities, after a search by Optuna on the five-fold loss."""
    import lightgbm
    import optuna

    fixed = {"verbose": -1, "num_threads": 1, "seed": 0, "bagging_freq": 1} | (
        {"objective": "multiclass", "num_class": n_classes}
        if n_classes > 2
        else {"objective": "binary" if n_classes else "regression"}
    )

    def objective(trial):
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.2, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 64, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 50, log=True),
            "lambda_l2": trial.suggest_float("lambda_l2", 1e-3, 10, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
            "bagging_fraction": trial.suggest_float("bagging_fraction", 0.6, 1),
            "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
        }
        losses, _ = lightgbm.cv(
            fixed | params,
            lightgbm.Dataset(X, y),
            MOST_ROUNDS,
            nfold=5,
            stratified=bool(n_classes),
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        ).values()
        trial.set_user_attr("rounds", len(losses))
        return losses[-1]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    deadline = time.process_time() + (SECONDS if len(y) < MANY_ROWS else SECONDS_ON_MANY_ROWS)
    while len(study.trials) < TRIALS and time.process_time() < deadline:
        study.optimize(objective, n_trials=1)
    rounds = study.best_trial.user_attrs["rounds"]
    found = lightgbm.train(fixed | study.best_params, lightgbm.Dataset(X, y), rounds).predict(
        X_test
    )
    return np.column_stack([1 - found, found]) if n_classes == 2 else found


def default_catboost(X, y, X_test, n_classes):
    import catboost

    text = list(X.select_dtypes("category"))
    X, X_test = (
        rows.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
        for rows in (X, X_test)
    )
    kind = catboost.CatBoostClassifier if n_classes else catboost.CatBoostRegressor
    model = kind(thread_count=1, verbose=0, allow_writing_files=False).fit(X, y, cat_features=text)
    return model.predict_proba(X_test) if n_classes else model.predict(X_test)


def tuned_xrfm(X, y, X_test, n_classes):
    """It holds a fifth of the rows out, as it must, and they also choose its ridge."""
    import torch
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from xrfm import xRFM

    torch.set_num_threads(1)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        sparse_threshold=0,
    ).fit(X)
    X, X_test = (encoder.transform(rows).astype(np.float32) for rows in (X, X_test))
    mean, spread = y.mean(), y.std()
    y = y if n_classes else ((y - mean) / spread).astype(np.float32)
    X, X_held, y, y_held = train_test_split(
        X, y, test_size=0.2, random_state=0, stratify=y if n_classes else None
    )
    truth = np.eye(n_classes)[y_held] if n_classes else y_held

    def fitted(ridge):
        model = xRFM(device="cpu", random_state=0, verbose=False)
        model.rfm_params["fit"]["reg"] = ridge
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            model.fit(X, y, X_held, y_held)
        return model.predict_proba if n_classes else lambda rows: model.predict(rows).ravel()

    best = min(map(fitted, (1e-3, 3e-2, 1)), key=lambda f: ((f(X_held) - truth) ** 2).mean())
    return best(X_test) if n_classes else mean + spread * best(X_test)
