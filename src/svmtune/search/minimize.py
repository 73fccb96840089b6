"""`minimize`: a direct search of any function, with SciPy's arguments and result."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Set
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmtune.search.loop import Evaluation, Record, StopReason, require_count
from svmtune.search.methods import Grid, Method, resolve_method
from svmtune.search.space import Domain, Range, Space, Vector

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

_FINEST_STEP = 1e-8  # about the square root of the rounding unit: below it, minima look flat
_AS_GOOD_AS_OPEN = 1e20  # a bound like this stands for none, and says nothing of the scale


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
    search, variables = resolve_method(method), _Variables(x0, bounds)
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
        constraints=map(on_coordinates, _margin_functions(constraints)),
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


class _Variables:
    """Translates between search coordinates and the vectors that the user's functions take."""

    def __init__(self, x0: Any, bounds: Any) -> None:
        values = _as_entries(x0)
        spans = [_as_span(bound) for bound in _one_each(bounds, len(values))]
        names = [f"x[{i}]" for i in range(len(values))]
        self._space = Space(dict(zip(names, spans, strict=True)))
        inside = map(_nearest, names, values, spans)
        self.start = self._space.encode(dict(zip(names, inside, strict=True)))
        choices = [choice for span in spans if isinstance(span, list) for choice in span]
        self._dtype = np.float64 if all(map(_is_number, choices)) else object
        self._open = np.array([_is_open_and_linear(span) for span in spans])

    def decode(self, x: Vector) -> NDArray[Any]:
        return np.fromiter(self._space.decode(x).values(), dtype=self._dtype, count=len(x))

    def domain(self, step: ArrayLike | None) -> Domain:
        """With the user's first poll sizes, or else ones that suit the bounds and the start."""
        if step is None:
            default = self._space.domain()
            halves = np.where(default.real, self._magnitudes / 2, np.ceil(self._magnitudes / 2))
            steps = np.where(self._open, halves, default.step)
        else:
            steps = np.asarray(step, dtype=np.float64)
            if steps.shape not in ((), self.start.shape):
                raise ValueError(f"step must be one number, or {len(self.start)}; got {step!r}.")
        steps = np.broadcast_to(steps, self.start.shape)
        return self._space.domain(dict(zip(self._space.names, steps, strict=True)))

    def default_min_step(self, domain: Domain) -> float:
        """Fine beside the start as well as the first step, so that wide bounds cost no digits."""
        return _FINEST_STEP * min(1.0, float((self._magnitudes / domain.step).min()))

    @property
    def _magnitudes(self) -> Vector:
        return np.maximum(np.abs(self.start), 1.0)


class _Progress:
    """Tells a callback of the best point so far, in the form that SciPy's callbacks expect."""

    def __init__(self, callback: Callable[..., object], variables: _Variables) -> None:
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


def _result(record: Record, variables: _Variables, reason: StopReason) -> "OptimizeResult":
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


def _summary(best: Evaluation, variables: _Variables, count: int) -> "OptimizeResult":
    value = best.value if best.usable else np.inf
    return _optimize_result(x=variables.decode(best.x), fun=value, nfev=count)


def _optimize_result(**fields: Any) -> "OptimizeResult":
    from scipy.optimize import OptimizeResult  # slow to import, and the tuner has no need of it

    return OptimizeResult(fields)


def _as_entries(x0: Any) -> list[Any]:
    entries = list(x0) if isinstance(x0, list | tuple) else np.atleast_1d(x0).tolist()
    if not entries:
        raise ValueError("x0 must hold a value for at least one variable.")
    return entries


def _one_each(bounds: Any, n: int) -> list[Any]:
    if bounds is None:
        return [None] * n
    if hasattr(bounds, "lb"):  # SciPy's Bounds, in which one pair stands for all
        pairs = list(np.broadcast(bounds.lb, bounds.ub))
        each = pairs * n if len(pairs) == 1 else pairs
    elif isinstance(bounds, Iterable) and not isinstance(bounds, Mapping | str):
        each = list(bounds)
    else:
        raise TypeError(f"bounds must be a list with an entry for each variable, not {bounds!r}.")
    if len(each) != n:
        raise ValueError(f"x0 has {n} variables, but bounds has {len(each)} entries.")
    return each


def _as_span(bound: Any) -> Range | list[Any]:
    if bound is None:
        return Range(None, None)
    if isinstance(bound, Range):
        return bound
    if isinstance(bound, Set):
        return sorted(bound, key=repr)  # a set's own order may differ from run to run
    if isinstance(bound, range):
        return list(bound)
    if not isinstance(bound, list | tuple | np.ndarray):
        raise TypeError(
            f"Each bound is a pair (low, high), a Range or a list of choices, not {bound!r}."
        )
    items = bound.tolist() if isinstance(bound, np.ndarray) else list(bound)
    if len(items) == 2 and all(end is None or _is_number(end) for end in items):
        return Range(*items)
    return items


def _nearest(name: str, value: Any, span: Range | list[Any]) -> Any:
    """The start's entry, moved into its range."""
    if isinstance(span, list):
        return value
    if not (_is_number(value) and np.isfinite(float(value))):
        raise ValueError(
            f"x0 must be flat, with a finite number for each numeric variable; {name} is {value!r}."
        )
    if span.integer:
        value = round(value)
    if span.low is not None:
        value = max(value, span.low)
    return value if span.high is None else min(value, span.high)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_open_and_linear(span: Range | list[Any]) -> bool:
    if isinstance(span, list) or span.log:
        return False
    return any(end is None or abs(end) >= _AS_GOOD_AS_OPEN for end in (span.low, span.high))


def _margin_functions(constraints: Any) -> list[Margins]:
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
