"""The gradient boosting that the default search is held against. Each has one thread."""

import numpy as np

TRIALS, SECONDS, MOST_ROUNDS, PATIENCE = 20, 60, 1000, 30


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
    study.optimize(objective, n_trials=TRIALS, timeout=SECONDS)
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
