"""The search that wrote formats/v1-troubled.checkpoint. Neither it nor the file may change."""

import numpy as np

from svmtune import TunedSVR


def search(checkpoint):
    """On copied rows of uneven weights, with a wild cell and a wild target."""
    rows = np.arange(60) % 30
    X = np.c_[rows % 7 + rows / 32, rows % 5 - rows / 64, np.ones(60)]
    y = X[:, 0] - X[:, 1]
    X[4, 1], y[9] = 9999, -9999
    return TunedSVR(max_evals=8, checkpoint=checkpoint).fit(X, y, 1 + rows % 3)
