"""Back ends by name. Each turns a flat minimisation into one library's model and solves it."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np

from irl_opt.core.errors import InputError, listing, unknown
from irl_opt.core.numbers import FloatArray
from irl_opt.core.run import Run
from irl_opt.core.sparse import Sparse
from irl_opt.programs.program import Outcome

LIBRARIES = ("highs", "cvxpy", "pyomo", "clarabel")

# The floors that HiGHS allows. Its defaults of 1e-7 could not prove a gap of 1e-7.
HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


@dataclass(eq=False)
class Flat:
    """Minimise cost.x + square.x^2 with lower <= x <= upper and row_lower <= Ax <= row_upper.

    A is `chunks`, stacked. Each row is an equation or has one finite side. Between solves, chunks
    are only appended and vectors only replaced, so a back end can tell what changed by identity.
    """

    cost: FloatArray
    square: FloatArray | None
    lower: FloatArray
    upper: FloatArray
    chunks: list[Sparse] = field(default_factory=list)
    row_lower: FloatArray = field(default_factory=lambda: np.empty(0))
    row_upper: FloatArray = field(default_factory=lambda: np.empty(0))

    def moved_rows(self, old: Flat) -> list[int]:
        """Those of an earlier state's rows whose sides have changed since."""
        count = len(old.row_lower)
        moved = self.row_lower[:count] != old.row_lower
        moved |= self.row_upper[:count] != old.row_upper
        return np.flatnonzero(moved).tolist()


class Answer(NamedTuple):
    outcome: Outcome | None  # None: infeasible or unbounded, and the solver cannot say which
    values: FloatArray | None = None
    duals: FloatArray | None = None  # d(optimum) / d(rhs)


class Backend(Protocol):
    def solve(self, flat: Flat, run: Run) -> Answer:
        """Solve `flat`, which is the same record at every call, perhaps changed since the last."""
        ...


def open_backend(name: str, *, quadratic: bool = False) -> Backend:
    """The back end called `library` or `library:solver`, if it can solve such a program."""
    library, _, solver = name.partition(":")
    if library not in LIBRARIES:
        raise InputError(f"{unknown('back end', library, LIBRARIES)} {_offer(quadratic)}")
    module = import_module(f"{__name__}.{library}_backend")
    if not module.can_solve(solver, quadratic):
        reason = (
            "cannot solve quadratic programs"
            if quadratic and module.can_solve(solver, False)
            else "is not installed, or not a solver that gives duals"
        )
        raise InputError(f"back end {name!r} {reason}. {_offer(quadratic)}")
    return module.Connection(solver)


def available_backends(*, quadratic: bool = False) -> list[str]:
    """The back ends that work on this machine."""
    names = list(LIBRARIES)
    for library in LIBRARIES:
        module = import_module(f"{__name__}.{library}_backend")
        names += [
            f"{library}:{solver}"
            for solver in module.other_solvers()
            if module.can_solve(solver, quadratic)
        ]
    return names


def _offer(quadratic: bool) -> str:
    return f"These would work: {listing(available_backends(quadratic=quadratic), 30)}."
