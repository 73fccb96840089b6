"""scikit-learn's interface. `fitting` and `tuner_fitting` also serve the commands, without it."""
