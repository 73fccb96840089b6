"""scikit-learn's interface. `fitting` and what it imports also serve the commands, without it."""
