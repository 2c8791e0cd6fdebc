"""Solve a program on any back end, change it, and solve again.

The session scales on the way in and undoes that on the way out: columns by their unit, and each
row and the objective by its largest coefficient. So back ends see the same numbers whatever
units the instance is written in.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.core.errors import SolverError
from irl_opt.core.run import Run
from irl_opt.numerics.arithmetic import Array, FloatArray, IntArray, as_floats, largest_by
from irl_opt.numerics.sparse import Sparse
from irl_opt.programs.backends import open_backend
from irl_opt.programs.backends.interface import Backend, ScaledProgram
from irl_opt.programs.program import Program, Rows, Sense, Solution, SolverStatus
from irl_opt.programs.standard_form import gather, slices_of


def solve_program(program: Program, run: Run) -> Solution:
    """Solve once, in floating point, on the run's back end and within its time limit."""
    return Session(program, run).solve()


class Session:
    def __init__(self, program: Program, run: Run, backend: Backend | None = None) -> None:
        self.run = run
        self._backend = backend or open_backend(run.backend, quadratic=program.quadratic)
        self._sign = -1.0 if program.maximise else 1.0
        self._constant = float(program.constant)

        blocks = program.variables
        self._columns = slices_of(blocks)
        self._unit = gather(blocks, "unit", 1.0)
        self._cost = gather(blocks, "cost", 0.0)
        self._square = gather(blocks, "square", 0.0) if program.quadratic else None
        lower, upper = gather(blocks, "lower", -np.inf), gather(blocks, "upper", np.inf)
        self.scaled = ScaledProgram(self._cost, None, lower / self._unit, upper / self._unit)
        self.scaled.integer = np.flatnonzero(gather(blocks, "integer", 0.0))
        self.scaled.patience = program.patience
        self.scaled.interior_start = program.interior_start
        self._scale_objective()

        self._rows: dict[str, IntArray] = {}
        self._senses: dict[str, Sense] = {}
        self._row_scale = np.empty(0)
        for rows in program.rows:
            self.add_rows(rows)

    def add_rows(self, rows: Rows) -> None:
        """Append rows. Those with the name of an earlier block extend it, in the same sense."""
        count, first = len(rows.rhs), len(self._row_scale)
        earlier = self._rows.get(rows.name, np.empty(0, dtype=np.int64))
        self._rows[rows.name] = np.concatenate([earlier, np.arange(first, first + count)])
        self._senses[rows.name] = rows.sense
        if count == 0:
            return
        terms = rows.terms.items()
        row = np.concatenate([matrix.rows for _, matrix in terms])
        column = np.concatenate([m.columns + self._columns[name].start for name, m in terms])
        values = np.concatenate([as_floats(matrix.values) for _, matrix in terms])
        row, column, values = _merge(row, column, values * self._unit[column], len(self._unit))
        rhs = as_floats(rows.rhs)
        if not (np.isfinite(values).all() and np.isfinite(rhs).all()):
            raise SolverError(f"the rows {rows.name!r} overflowed; rescale the features")

        scale = largest_by(row, values, count)
        scale = np.where(scale > 0, scale, np.where(rhs != 0, np.abs(rhs), 1.0))
        scaled = self.scaled
        shape = count, len(self._unit)
        scaled.chunks.append(Sparse.from_triplets(row, column, values / scale[row], shape))
        lower, upper = _sides(rows.sense, rhs / scale)
        scaled.row_lower = np.concatenate([scaled.row_lower, lower])
        scaled.row_upper = np.concatenate([scaled.row_upper, upper])
        self._row_scale = np.concatenate([self._row_scale, scale])

    def set_rhs(self, name: str, rhs: Array) -> None:
        scaled, rows = self.scaled, self._rows[name]
        scaled.row_lower, scaled.row_upper = scaled.row_lower.copy(), scaled.row_upper.copy()
        sides = _sides(self._senses[name], rhs / self._row_scale[rows])
        scaled.row_lower[rows], scaled.row_upper[rows] = sides

    def set_bounds(self, name: str, lower: Array | float, upper: Array | float) -> None:
        scaled, columns = self.scaled, self._columns[name]
        scaled.lower, scaled.upper = scaled.lower.copy(), scaled.upper.copy()
        scaled.lower[columns] = lower / self._unit[columns]
        scaled.upper[columns] = upper / self._unit[columns]

    def set_costs(self, **costs: Array | float) -> None:
        """Replace the linear objective: the blocks named get these costs, and all others 0."""
        cost = np.zeros(len(self._unit))
        for name, given in costs.items():
            cost[self._columns[name]] = given
        if not np.array_equal(cost, self._cost):
            self._cost = cost
            self._scale_objective()

    def solve(self) -> Solution:
        found = self._backend.solve(self.scaled, self.run)
        if found.values is None or found.duals is None:
            return Solution(found.status or self._infeasible_or_unbounded())
        x = np.clip(found.values, self.scaled.lower, self.scaled.upper) * self._unit
        duals = found.duals * (self._sign * self._objective_scale) / self._row_scale
        objective = self._constant + self._cost @ x
        if self._square is not None:
            with np.errstate(over="ignore"):  # HiGHS can call a diverged QP optimal
                objective += self._square @ x**2
        return Solution(
            SolverStatus.SOLVED,
            float(objective),
            {name: x[columns] for name, columns in self._columns.items()},
            {name: duals[rows] for name, rows in self._rows.items()},
        )

    def _scale_objective(self) -> None:
        cost = self._cost * self._unit
        square = np.zeros(0) if self._square is None else self._square * self._unit**2
        self._objective_scale = float(np.abs(np.concatenate([cost, square])).max(initial=0)) or 1.0
        factor = self._sign / self._objective_scale
        self.scaled.cost = cost * factor
        self.scaled.square = None if self._square is None else square * factor

    def _infeasible_or_unbounded(self) -> SolverStatus:
        """Without an objective, only the first is possible."""
        feasibility = replace(self.scaled, cost=np.zeros(len(self._unit)), square=None)
        found = open_backend(self.run.backend).solve(feasibility, self.run)
        if found.status is SolverStatus.SOLVED:
            return SolverStatus.UNBOUNDED
        return found.status or SolverStatus.INFEASIBLE


def _sides(sense: Sense, rhs: FloatArray) -> tuple[FloatArray, FloatArray]:
    infinite = np.full(len(rhs), np.inf)
    return (-infinite if sense == "<=" else rhs), (infinite if sense == ">=" else rhs)


def _merge(
    row: IntArray, column: IntArray, values: FloatArray, width: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Sort triplets and add up repeats. For a cut of one row, SciPy's set-up would cost more."""
    keys, position = np.unique(row.astype(np.int64) * width + column, return_inverse=True)
    return *np.divmod(keys, width), as_floats(np.bincount(position, values, len(keys)))
