"""How much each feature matters to the target, and the feature weights that follow from that.

Importances come from extremely randomised trees (Geurts et al. 2006). A node draws some features,
cuts each at a random value, and keeps the cut that removes most of the targets' variance. Classes
are one-hot targets, for which that is the Gini impurity.

With more features than rows, trees mostly split on noise, so each feature is tested on its own.
"""

import math

import numpy as np

from svmtune.model.transforms import column_moments, column_variances, dense_columns, filled_cells
from svmtune.model.transforms.scaling import Weights
from svmtune.runtime.arrays import Features, Floats, Indices
from svmtune.runtime.compiled import compiled, inner
from svmtune.training.data import TrainingRows

_FEWEST_TO_SCREEN = 100
_EM_STEPS = 50
_TREES = 32
_MOST_ROWS, _MOST_CELLS = 4000, 2**24
_MOST_FEATURES_PER_SPLIT = 200
_FEWEST_IN_A_LEAF = 3


def fit_weights(X: Features, sharpness: float, examples: TrainingRows) -> Weights:
    """`importance ** sharpness`, sized to keep the total variance, and so gamma's meaning."""
    found = importances(examples)
    weights = (found / (found.max() or 1.0)) ** sharpness
    variances = column_variances(X)
    if not (weighted := float(variances @ weights**2)) > 0:
        return Weights(np.ones_like(weights))
    return Weights(weights * math.sqrt(variances.sum() / weighted))


def importances(examples: TrainingRows) -> Floats:
    """They are found only once for these rows."""
    if "importances" not in examples.memo:
        n_rows, width = examples.X.shape
        find = (
            _screened_importances if width > max(n_rows, _FEWEST_TO_SCREEN) else _forest_importances
        )
        examples.memo["importances"] = find(examples)
    return examples.memo["importances"]


def _screened_importances(examples: TrainingRows) -> Floats:
    """The root of each feature's chance to matter, since a kernel squares its weights.

    A statistic is chi-squared for an idle feature, and is taken as a multiple of that for any
    other. EM finds the multiple and the share of such features (Efron's two-groups model).
    """
    statistics, freedom = _chi_squares(examples)
    share, multiple = 0.05, 1 + statistics.max() / freedom / 2
    for _ in range(_EM_STEPS):
        evidence = (statistics * (1 - 1 / multiple) - freedom * math.log(multiple)) / 2
        chances = 1 / (1 + (1 - share) / share * np.exp(-evidence.clip(-50)))
        share = float(np.clip(chances.mean(), 1 / len(chances), 0.5))
        multiple = max(float(chances @ statistics / chances.sum()) / freedom, 1.0)
    return np.asarray(np.sqrt(chances) * (statistics > 0))


def _chi_squares(examples: TrainingRows) -> tuple[Floats, int]:
    """The rows times each feature's R2 on the targets, and the degrees of freedom."""
    X, task = examples.X, examples.task
    columns = [
        output.y / output.unit if output.classes is None else np.eye(output.n_groups)[output.y]
        for output in task.outputs
    ]
    shares, targets = task.weights / task.weights.sum(), np.column_stack(columns)
    centred = np.sqrt(shares)[:, None] * (targets - shares @ targets)
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    basis = basis[:, sizes > 1e-9 * sizes[0]] * np.sqrt(shares)[:, None]
    mean, variances = column_moments(X, shares)
    varies = variances > 1e-20 * mean**2
    explained = (np.asarray(X.T @ basis) ** 2).sum(axis=1)
    r2 = np.divide(explained, variances, out=np.zeros_like(explained), where=varies)
    return r2.clip(max=1) / (shares @ shares), max(basis.shape[1], 1)


def _forest_importances(examples: TrainingRows) -> Floats:
    """Each feature's share of the impurity that the trees remove."""
    rows = np.sort(np.random.default_rng(0).permutation(examples.X.shape[0])[:_MOST_ROWS])
    X, task, workers = examples.X[rows], examples.task.take(rows), examples.workers
    columns = np.sort(np.argsort(-filled_cells(X), kind="stable")[: _MOST_CELLS // len(rows)])
    by_feature = np.ascontiguousarray(dense_columns(X, columns).T)
    # A row adds one value to one sum for each output: its target, or 1 for its class.
    first_sums = np.cumsum([0, *(output.n_groups for output in task.outputs)])
    sums = np.column_stack([output.groups for output in task.outputs]) + first_sums[:-1]
    values = task.weights[:, None] * np.column_stack(
        [
            (output.y - output.y.mean()) / output.unit
            if output.classes is None
            else np.ones(len(rows))
            for output in task.outputs
        ]
    )
    # Among many irrelevant features, a split must see many to find one that is not.
    per_split = min(math.ceil(len(columns) / 3), _MOST_FEATURES_PER_SPLIT)

    def grow(seed: int) -> Floats:
        workers.check()
        state = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        gains = _grow(by_feature, sums, values, task.weights, first_sums[-1], per_split, state)
        return np.asarray(gains / (gains.sum() or 1.0))

    importances = np.zeros(X.shape[1])
    importances[columns] = np.mean(workers.map(grow, range(_TREES)), axis=0)
    return importances


@compiled
def _grow(
    by_feature: Floats,
    sums: Indices,
    values: Floats,
    weights: Floats,
    n_sums: int,
    per_split: int,
    state: Indices,
) -> Floats:
    """The impurity that each feature removes in one tree. A node is a run of `rows`."""
    gains, features = np.zeros(len(by_feature)), np.arange(len(by_feature))
    rows, below = np.arange(len(weights)), np.arange(len(weights))
    totals, part = np.zeros(n_sums), np.zeros(n_sums)
    nodes = [(0, len(rows))]
    while nodes:
        start, stop = nodes.pop()
        node = rows[start:stop]
        weight = _add_up(node, sums, values, weights, totals)
        if len(node) < 2 * _FEWEST_IN_A_LEAF or _is_pure(node, values, weights, totals, weight):
            continue
        best, best_gain, best_cut = -1, -1.0, 0.0
        for drawn in range(len(features)):
            if drawn >= per_split and best >= 0:
                break
            other = drawn + int(_uniform(state) * (len(features) - drawn))
            features[drawn], features[other] = features[other], features[drawn]
            column = by_feature[features[drawn]]
            cut, count = _random_cut(column, node, state), 0
            for row in node:
                below[count] = row
                count += column[row] <= cut
            if min(count, len(node) - count) >= _FEWEST_IN_A_LEAF:
                share = _add_up(below[:count], sums, values, weights, part) / weight
                gain = _gain(part, totals, share) / weight
                if gain > best_gain:
                    best, best_gain, best_cut = features[drawn], gain, cut
        if best >= 0:
            gains[best] += best_gain
            middle = start + _partition(node, by_feature[best], best_cut)
            nodes.append((start, middle))
            nodes.append((middle, stop))
    return gains


@inner
@compiled
def _add_up(rows: Indices, sums: Indices, values: Floats, weights: Floats, totals: Floats) -> float:
    """Fills `totals`, and returns the rows' weight."""
    totals.fill(0.0)
    weight = 0.0
    for row in rows:
        weight += weights[row]
        for output in range(sums.shape[1]):
            totals[sums[row, output]] += values[row, output]
    return weight


@inner
@compiled
def _is_pure(rows: Indices, values: Floats, weights: Floats, totals: Floats, weight: float) -> bool:
    squares = of_the_mean = 0.0
    for row in rows:
        for output in range(values.shape[1]):
            squares += values[row, output] * (values[row, output] / weights[row])
    for total in totals:
        of_the_mean += total * (total / weight)
    return of_the_mean >= (1 - 1e-9) * squares


@inner
@compiled
def _gain(part: Floats, totals: Floats, share: float) -> float:
    """The weight of a node, times the variance that parting it removes."""
    squares = 0.0
    for k in range(len(totals)):
        squares += (part[k] - share * totals[k]) ** 2
    return squares / max(share * (1 - share), 1e-12)


@inner
@compiled
def _random_cut(column: Floats, rows: Indices, state: Indices) -> float:
    low = high = column[rows[0]]
    for row in rows:
        low, high = min(low, column[row]), max(high, column[row])
    share = _uniform(state)
    return float((1 - share) * low + share * high)


@inner
@compiled
def _partition(rows: Indices, column: Floats, cut: float) -> int:
    """Moves the rows that are at most the cut to the front, and counts them."""
    count = 0
    for place in range(len(rows)):
        if column[rows[place]] <= cut:
            rows[place], rows[count] = rows[count], rows[place]
            count += 1
    return count


@inner
@compiled
def _uniform(state: Indices) -> float:
    """From Knuth's linear congruential generator, since Numba's own belongs to the user."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(11)) / 2.0**53
