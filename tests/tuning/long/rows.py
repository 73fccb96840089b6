"""Data that is the same in every process and with every release of NumPy."""

import random

import numpy as np


def rings(count, blur=0.2):
    """Two classes, inside and outside a circle whose edge is blurred."""
    source = random.Random(0)
    x, y, noise = np.reshape([2 * source.random() - 1 for _ in range(3 * count)], (3, count))
    return np.column_stack([x, y]), (x * x + y * y + blur * noise > 0.6).astype(int)


def wavy(n_rows, seed=0):
    """Four features and a noisy value."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 0] / 2 + rng.normal(0, 0.4, n_rows)
