"""A quadratic model of the evaluated points, and the step that it suggests.

Rough solutions are enough, since the suggested point is evaluated before it is accepted.
"""

from dataclasses import dataclass

import numpy as np

from svmtune.search.space import Matrix, Vector

_MISFIT = 1e-2  # how loosely the farthest point is held
_JITTER = 1e-12  # keeps the fit solvable when the points lie on a line
_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True, eq=False)
class Quadratics:
    """k functions c + g's + s'Hs / 2 of a move s, each in units of its own."""

    constant: Vector  # (k,)
    gradient: Matrix  # (k, n)
    hessian: Matrix  # (k, n, n)

    def values(self, moves: Matrix) -> Matrix:
        """Shape (k, m), for m moves."""
        mean_slopes = self.gradient[:, None] + moves @ self.hessian / 2
        values: Matrix = self.constant[:, None] + (mean_slopes * moves).sum(axis=2)
        return values


def fit_quadratics(moves: Matrix, values: Matrix) -> Quadratics | None:
    """Fit each column of `values` (m, k) at the shortest `moves` (m, n) where all are finite.

    It takes half as many points again as a quadratic has coefficients, while that is cheap, and
    gives None with fewer than n + 1.
    """
    n = moves.shape[1]
    known = np.flatnonzero(np.isfinite(values).all(axis=1))
    if len(known) <= n:
        return None
    count = min(3 * (n + 1) * (n + 2) // 4, 6 * n + 60)
    rows = known[(moves * moves).sum(axis=1)[known].argsort(kind="stable")[:count]]
    return _least_curved_fit(moves[rows], values[rows])


def _least_curved_fit(moves: Matrix, values: Matrix) -> Quadratics:
    """Of the quadratics that fit, those whose Hessians have the least Frobenius norm.

    That settles the choice when points are few. When they are many, each may be missed by an amount
    that grows with the cube of its distance, as the error of a Taylor expansion does.
    """
    m, n = moves.shape
    products = moves @ moves.T
    reach_squared = products.diagonal().max()
    products /= reach_squared
    reach = np.sqrt(reach_squared)
    scaled = moves / reach

    # The optimality conditions. The unknowns are a weight for each point, then c, then g; the
    # Hessian is the weighted sum of the points' outer products.
    system = np.zeros((m + 1 + n, m + 1 + n))
    system[:m, :m] = products**2 / 2
    system[:m, m] = system[m, :m] = 1
    system[:m, m + 1 :], system[m + 1 :, :m] = scaled, scaled.T
    diagonal = system.ravel()[:: m + n + 2]
    diagonal[:m] += _MISFIT * products.diagonal() ** 3 + _JITTER
    diagonal[m:] = -_JITTER
    targets = np.zeros((m + 1 + n, values.shape[1]))
    targets[:m] = values / np.maximum(np.abs(values).max(axis=0), _TINY)
    solution = np.linalg.solve(system, targets).T

    weights, constant, gradient = solution[:, :m], solution[:, m], solution[:, m + 1 :]
    hessian = (weights[:, None] * scaled.T) @ scaled
    return Quadratics(constant, gradient / reach, hessian / reach_squared)


def minimise_in_ball(gradient: Vector, hessian: Matrix, radius: float) -> Vector:
    """The trust-region step -(H + shift I)^-1 g, with the least shift that keeps it in the ball."""
    curvatures, axes = np.linalg.eigh(hessian)
    slopes = gradient @ axes
    shift = max(0.0, (np.abs(slopes) / radius - curvatures).max())  # no less will do
    curvatures = np.maximum(curvatures + shift, 1e-30)
    for _ in range(10):  # Newton's method on 1 / length, which rises to its root from below
        move = slopes / curvatures
        length = (move @ move) ** 0.5
        if length <= 1.05 * radius:
            break
        curvatures += (length / radius - 1) * length**2 / (move @ (move / curvatures))
    step: Vector = axes @ -move
    return step


def minimise_in_box(
    gradient: Vector, hessian: Matrix, radius: float, lower: Vector, upper: Vector
) -> Vector:
    """Pin the coordinates that cross a bound, and minimise again over the others."""
    wanted = minimise_in_ball(gradient, hessian, radius)
    move = np.minimum(np.maximum(wanted, lower), upper)
    free = move == wanted
    if free.any() and not free.all():
        rows = hessian[free]
        slope = gradient[free] + rows[:, ~free] @ move[~free]
        move[free] = minimise_in_box(slope, rows[:, free], radius, lower[free], upper[free])
    return move


def minimise_under_constraints(
    objective: Quadratics, margins: Quadratics, radius: float, lower: Vector, upper: Vector
) -> Vector:
    """A primal-dual interior-point method for: the least objective with all margins >= 0."""
    constraints = _with_ball_and_box(margins, radius, lower, upper)
    gradient, hessian = objective.gradient[0], objective.hessian[0]
    scale = radius * np.abs(gradient).max() + radius**2 * np.abs(hessian).max() + 1e-30
    gradient, hessian = gradient / scale, hessian / scale

    move = np.zeros(len(gradient))
    slacks = np.maximum(constraints.constant, 0.1)
    multipliers = 0.1 / slacks
    for _ in range(25):
        jacobian = constraints.gradient + constraints.hessian @ move
        shortfall = slacks - constraints.values(move[None])[:, 0]
        gap = slacks @ multipliers / len(slacks)
        solved = gap < 1e-7 and shortfall.max() < 1e-7
        hopeless = slacks.min() < 1e-14 or multipliers.max() > 1e8  # the models allow no move
        if solved or hopeless:
            break
        pull, stiffness = 0.2 * gap / slacks, multipliers / slacks
        lagrangian = hessian - constraints.hessian.T @ multipliers
        force = (pull + stiffness * shortfall) @ jacobian - gradient - hessian @ move
        step = _convex_solve(lagrangian + (jacobian.T * stiffness) @ jacobian, force)
        slack_step = jacobian @ step - shortfall
        multiplier_step = pull - multipliers - stiffness * slack_step

        length = min(_room(slacks, slack_step), radius / max(np.abs(step).max(), radius))
        move = move + length * step
        slacks = slacks + length * slack_step
        multipliers = multipliers + _room(multipliers, multiplier_step) * multiplier_step
    return move


def _with_ball_and_box(
    margins: Quadratics, radius: float, lower: Vector, upper: Vector
) -> Quadratics:
    """All the constraints in one form, each scaled to change by about 1 across the ball."""
    n = len(lower)
    room = np.concatenate([-lower, upper])
    within_reach = room < radius
    faces = np.concatenate([np.eye(n), -np.eye(n)])[within_reach]
    constant = np.concatenate([margins.constant, room[within_reach], [radius**2]])
    gradient = np.concatenate([margins.gradient, faces, np.zeros((1, n))])
    hessian = np.concatenate([margins.hessian, np.zeros((len(faces), n, n)), [-2 * np.eye(n)]])
    change = radius * np.abs(gradient).max(axis=1) + radius**2 * np.abs(hessian).max(axis=(1, 2))
    change += 1e-12
    return Quadratics(
        constant / change, gradient / change[:, None], hessian / change[:, None, None]
    )


def _convex_solve(matrix: Matrix, right: Vector) -> Vector:
    """Solve with negative curvature turned positive, so that the step goes downhill."""
    curvatures, axes = np.linalg.eigh(matrix)
    step: Vector = axes @ (right @ axes / np.maximum(np.abs(curvatures), 1e-10))
    return step


def _room(positive: Vector, step: Vector) -> float:
    """The share of `step` that leaves `positive` safely so."""
    return 0.99 / max(0.99, float((-step / positive).max()))


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Quadratic models as functions of a move."""

    objective: Quadratics
    margins: Quadratics | None

    def forecast(self, moves: Matrix) -> Vector:
        """The objective's model, with the moves that look infeasible put last."""
        values: Vector = self.objective.values(moves)[0]
        if self.margins is not None:
            values[(self.margins.values(moves) < 0).any(axis=0)] += 2 * np.ptp(values) + 1
        return values

    def best_move(self, radius: float, lower: Vector, upper: Vector, clearance: float) -> Vector:
        """About the best move up to `radius` long that stays `clearance` inside the constraints."""
        gradient, hessian = self.objective.gradient[0], self.objective.hessian[0]
        move = minimise_in_box(gradient, hessian, radius, lower, upper)
        if self.margins is None or (self.margins.values(move[None]) > 0).all():
            return move
        slopes = np.abs(self.margins.gradient).sum(axis=1)
        tightened = Quadratics(
            self.margins.constant - clearance * slopes, self.margins.gradient, self.margins.hessian
        )
        return minimise_under_constraints(self.objective, tightened, radius, lower, upper)
