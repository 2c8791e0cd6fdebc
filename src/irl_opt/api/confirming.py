"""Where rounding errors could fake an answer, a status that claims proof waits for the checker."""

from __future__ import annotations

import math
from collections.abc import Callable

from irl_opt.core.errors import InputError, SolverError
from irl_opt.core.result import Result, Status
from irl_opt.core.run import DEFAULT_TOLERANCE, Run
from irl_opt.instance.instance import Instance

_ROUNDING = 1e-16
_PROVEN = Status.OPTIMAL, Status.INCONSISTENT, Status.UNBOUNDED
_REDONE = (
    "Episodes here are so long that rounding errors kept floating point from proving its answer, "
    "so it was found again in rationals, as with --exact."
)
_UNPROVEN = (
    "Episodes here are so long that rounding errors keep this answer from being proven: {}. "
    "Raise the tolerance, lower the discount, or use discount 1 with terminal states."
)


def confirmed(instance: Instance, run: Run, solver: Callable[[Instance, Run], Result]) -> Result:
    """The solver's result. One that the checker cannot prove is redone exactly, or marked."""
    tolerance = max(run.tolerance, DEFAULT_TOLERANCE)
    if run.exact or not _delicate(instance, tolerance):
        return solver(instance, run)
    from irl_opt.checker import verify

    try:
        result = solver(instance, run)
    except SolverError:
        if redone := _exactly(instance, run, solver):
            return redone
        raise
    result.problem = instance.problem.kind
    if result.status not in _PROVEN or (verdict := verify(instance, result, tolerance=tolerance)):
        return result
    if redone := _exactly(instance, run, solver):
        return redone
    result.status, result.lower_bound, result.upper_bound = Status.STALLED, None, None
    result.notes.insert(0, _UNPROVEN.format(verdict.failures[0].detail))
    return result


def _exactly(
    instance: Instance, run: Run, solver: Callable[[Instance, Run], Result]
) -> Result | None:
    """None if the instance is too large for rationals."""
    run.exact = True
    try:
        result = solver(instance, run)
    except InputError:
        run.exact = False
        return None
    if not run.stopped:
        result.notes.append(_REDONE)
    return result


def _delicate(instance: Instance, tolerance: float) -> bool:
    """An error counts at each step of an episode, in values that are sums over as many steps."""
    lengths = [mdp.longest_episode for mdp in instance.mdps.values()]
    longest = max(filter(math.isfinite, lengths), default=1)
    margin = 3 if instance.problem.kind == "plan" else 300  # where errors pass through an LP too
    return margin * _ROUNDING * longest * longest > tolerance
