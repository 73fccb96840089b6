"""`minimize`, and the methods by name."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from svmtune.search.domain import Domain, Vector
from svmtune.search.grid import Grid
from svmtune.search.mads import MADS
from svmtune.search.pattern import GPS, Coordinate
from svmtune.search.record import Evaluation, Record, StopReason, require_count
from svmtune.search.variables import Variables

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

Margins: TypeAlias = Callable[[Any], ArrayLike]

_NO_EQUALITIES = (
    "A direct search cannot keep to an equality constraint, since hardly any point meets it. "
    "Solve it for one of the variables, or allow a band with two inequalities."
)

_EVALS_PER_VARIABLE = 2000  # with no budget at all, a search down an endless slope must still end

_STATUS_AND_MESSAGE = {
    StopReason.MIN_STEP: (0, "The poll size fell below min_step."),
    StopReason.GRID_COMPLETE: (0, "Every point of the grid was evaluated."),
    StopReason.MAX_EVALS: (1, "The evaluations ran out. Raise max_evals, or start again from x."),
    StopReason.TIME_BUDGET: (2, "The time ran out. Raise time_budget, or start again from x."),
    StopReason.CALLBACK: (3, "The callback stopped the search."),
    StopReason.NO_FEASIBLE_POINT: (
        4,
        "No feasible point with a finite value was found. Check the constraints' signs (a point "
        "is feasible where they are >= 0), or give a feasible x0.",
    ),
    StopReason.UNBOUNDED: (5, "The function seems to fall without end. Add bounds."),
}


def as_margin_functions(constraints: Any) -> list[Margins]:
    """From one constraint or several: functions, SciPy's dictionaries or SciPy's objects."""
    if constraints is None:
        return []
    several = isinstance(constraints, Iterable) and not isinstance(constraints, Mapping | str)
    return [_margin_function(one) for one in (constraints if several else [constraints])]


def _margin_function(constraint: Any) -> Margins:
    if callable(constraint):
        function: Margins = constraint
        return function
    if isinstance(constraint, Mapping):
        return _from_dictionary(constraint)
    if hasattr(constraint, "lb") and hasattr(constraint, "fun"):  # NonlinearConstraint
        return _between(constraint.fun, constraint.lb, constraint.ub)
    if hasattr(constraint, "lb") and hasattr(constraint, "A"):  # LinearConstraint
        return _between(lambda x: constraint.A @ x, constraint.lb, constraint.ub)
    raise TypeError(
        "A constraint is a function that is >= 0 (or True) at feasible points, a dictionary of "
        f'type "ineq", a LinearConstraint or a NonlinearConstraint, not {constraint!r}.'
    )


def _from_dictionary(constraint: Mapping[str, Any]) -> Margins:
    kind, function = str(constraint.get("type")).lower(), constraint.get("fun")
    if kind == "eq":
        raise ValueError(_NO_EQUALITIES)
    if kind != "ineq" or not callable(function):
        raise ValueError(f'Expected {{"type": "ineq", "fun": function}}, not {constraint!r}.')
    return lambda x: function(x, *constraint.get("args", ()))


def _between(function: Margins, lb: ArrayLike, ub: ArrayLike) -> Margins:
    if np.any(np.equal(lb, ub)):
        raise ValueError(_NO_EQUALITIES)
    if np.any(np.greater(lb, ub)):
        raise ValueError(f"A constraint's lower limits {lb!r} exceed its upper limits {ub!r}.")

    def margins(x: Any) -> ArrayLike:
        values, low, high = np.broadcast_arrays(np.ravel(function(x)).astype(float), lb, ub)
        floored, capped = np.isfinite(low), np.isfinite(high)
        return np.concatenate([values[floored] - low[floored], high[capped] - values[capped]])

    return margins


@runtime_checkable
class Method(Protocol):
    def run(
        self, record: Record, domain: Domain, start: Vector, *, min_step: float, seed: int
    ) -> StopReason:
        """Add evaluations to `record`, which may hold some already, and say why it ended."""


_BY_NAME: dict[str, Method] = {
    "mads": MADS(),
    "coordinate": Coordinate(),
    "gps": GPS(),
    "grid": Grid(),
}


def resolve_method(method: str | Method) -> Method:
    """The method of that name, with its defaults, or the configured method itself."""
    if isinstance(method, str) and method.lower() in _BY_NAME:
        return _BY_NAME[method.lower()]
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    names = ", ".join(map(repr, _BY_NAME))
    raise ValueError(f"method must be one of {names} or an object such as MADS(), not {method!r}.")


def minimize(
    fun: Callable[..., float],
    x0: Any,
    method: str | Method = "mads",
    bounds: Any = None,
    constraints: Any = (),
    max_evals: int | None = None,
    seed: int = 0,
    *,
    args: tuple[Any, ...] = (),
    step: ArrayLike | None = None,
    min_step: float | None = None,
    time_budget: float | None = None,
    callback: Callable[..., object] | None = None,
    **scipy_options: Any,
) -> "OptimizeResult":
    """Minimise `fun(x, *args)` from `x0` by direct search, which needs no derivatives.

    Parameters
    ----------
    fun
        Takes a float array (an object array if some choice is not a number) and returns a number.
        NaN or an infinity marks a point as unusable. Exceptions reach the caller.
    x0
        The start. It is moved into the bounds, and need not be feasible.
    method
        "mads", "coordinate", "gps", "grid", or a configured object such as `MADS(expand=False)`.
    bounds
        SciPy's `Bounds`, or for each variable None, a pair `(low, high)`, a `Range` or a list of
        choices. Two numbers are always a pair; as choices, write them as a set.
    constraints
        One or several of: a function of `x` that is **at least 0, or True, where `x` is
        feasible**; SciPy's `{"type": "ineq", ...}`, `LinearConstraint` or `NonlinearConstraint`.
        `fun` is never called at an infeasible point.
    max_evals, time_budget
        The most points to try, infeasible ones included, and the most seconds to take. With
        neither, a direct search gets 2000 points a variable.
    seed
        The same seed gives the same history.
    step
        The first poll size, for all variables or for each (in log2 for a log range). By default a
        quarter of a closed range; for an open one, half of `max(abs(x0), 1)`, or 2 in log2.
    min_step
        Stop once the poll size is below this fraction of `step`. By default about 1e-8.
    callback
        Called after each evaluation with the best `x` so far or, if its parameter is named
        `intermediate_result`, with an `OptimizeResult`. It may raise `StopIteration`.
    **scipy_options
        What `scipy.optimize.minimize(..., method=minimize)` passes on: `tol` stands for
        `min_step` and `maxfev` for `max_evals`; `jac`, `hess` and `hessp` are not used.

    Returns
    -------
    OptimizeResult
        `x` and `fun` (the least infeasible point and infinity, if no point was usable), `nfev`,
        `success`, `status`, `message`, `stop_reason`, and `history` with the arrays `x`, `fun`
        and `violation`.
    """
    min_step = _either("min_step", min_step, "tol", scipy_options)
    max_evals = _either("max_evals", max_evals, "maxfev", scipy_options)
    _refuse_leftovers(scipy_options)
    require_count("seed", seed, least=0)
    search, variables = resolve_method(method), Variables(x0, bounds)
    domain = variables.domain(step)
    if max_evals is None and time_budget is None and not isinstance(search, Grid):
        max_evals = _EVALS_PER_VARIABLE * len(domain)
    if min_step is None:
        min_step = variables.default_min_step(domain)

    def on_coordinates(function: Callable[..., Any], *extra: Any) -> Callable[[Any], Any]:
        return lambda x: function(variables.decode(x), *extra)

    record = Record(
        on_coordinates(fun, *(args if isinstance(args, tuple) else (args,))),
        max_evals=max_evals,
        time_budget=time_budget,
        callback=None if callback is None else _Progress(callback, variables),
        constraints=map(on_coordinates, as_margin_functions(constraints)),
    )
    reason = search.run(record, domain, variables.start, min_step=min_step, seed=seed)
    return _result(record, variables, reason)


def _either(name: str, value: Any, scipy_name: str, scipy_options: dict[str, Any]) -> Any:
    scipy_value = scipy_options.pop(scipy_name, None)
    if value is not None and scipy_value is not None:
        raise TypeError(f"{name} and {scipy_name} mean the same; give only one.")
    return scipy_value if value is None else value


def _refuse_leftovers(scipy_options: dict[str, Any]) -> None:
    for name, value in scipy_options.items():
        if name not in ("jac", "hess", "hessp"):
            raise TypeError(f"minimize() got an unexpected keyword argument {name!r}")
        if value is not None:
            warnings.warn(f"A direct search does not use {name}.", RuntimeWarning, stacklevel=3)


class _Progress:
    """Tells a callback of the best point so far, in the form that SciPy's callbacks expect."""

    def __init__(self, callback: Callable[..., object], variables: Variables) -> None:
        self._callback = callback
        self._variables = variables
        self._wants_result = _parameter_names(callback) == ["intermediate_result"]
        self._best: Evaluation | None = None
        self._count = 0

    def __call__(self, latest: Evaluation) -> None:
        self._count += 1
        if self._best is None or latest.beats(self._best):
            self._best = latest
        summary = _summary(self._best, self._variables, self._count)
        if self._wants_result:
            self._callback(intermediate_result=summary)
        else:
            self._callback(summary.x)


def _parameter_names(function: Callable[..., object]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # some built-in functions do not say
        return []


def _result(record: Record, variables: Variables, reason: StopReason) -> "OptimizeResult":
    history = record.history
    best = record.best or min(history, key=lambda evaluation: evaluation.violation)
    result = _summary(best, variables, len(history))
    status, message = _STATUS_AND_MESSAGE[reason]
    if record.best is None and reason is not StopReason.NO_FEASIBLE_POINT:
        message += " No point so far was usable."
    result.update(
        success=status == 0,
        status=status,
        message=message,
        stop_reason=reason,
        history=_optimize_result(
            x=np.array([variables.decode(evaluation.x) for evaluation in history]),
            fun=record.values.copy(),
            violation=np.array([evaluation.violation for evaluation in history]),
        ),
    )
    return result


def _summary(best: Evaluation, variables: Variables, count: int) -> "OptimizeResult":
    value = best.value if best.usable else np.inf
    return _optimize_result(x=variables.decode(best.x), fun=value, nfev=count)


def _optimize_result(**fields: Any) -> "OptimizeResult":
    from scipy.optimize import OptimizeResult  # slow to import, and the tuner has no need of it

    return OptimizeResult(fields)
