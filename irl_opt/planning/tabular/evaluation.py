"""Policy evaluation: the systems (I - gP) V = r and (I - gP)' x = d of one Markov chain."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from irl_opt.core.errors import SolverError
from irl_opt.core.tolerances import BEST_REDUCTION, RAREST_VISITS, SOLVE_ROUNDING
from irl_opt.mdp.model import Model
from irl_opt.numerics.arithmetic import FloatArray, IntArray
from irl_opt.numerics.lu import LU, factorise
from irl_opt.numerics.sparse import Sparse, owners_of, positions_in

COMPILED_ENTRIES = 12_000  # below this, loading numba takes longer than the whole job
_DENSE_STATES = 100
_MOST_RESTARTS = 40  # of BiCGSTAB; each gains up to 15 digits
_MOST_STEPS = 400  # of BiCGSTAB, before a complete factorisation takes over


def unsigned(indices: IntArray) -> Any:
    """Indices as the kernels take them."""
    return np.ascontiguousarray(indices, dtype=np.int32).view(np.uint32)


class Chain:
    """The chain whose state s moves by row `rows[s]` of `transitions` (by default, row s).

    Small chains are factorised. Large ones go to BiCGSTAB, preconditioned by an incomplete
    factorisation in the order in which the chain flows; that is exact if it never flows back.
    """

    def __init__(
        self,
        transitions: Sparse,
        discount: float,
        rows: IntArray | None = None,
        compiled: bool | None = None,
    ) -> None:
        self._transitions, self._discount = transitions, discount
        self._size = transitions.width
        self.rows = np.arange(self._size, dtype=np.int32) if rows is None else rows
        large = len(transitions.values) > COMPILED_ENTRIES
        self._iterative = large if compiled is None else compiled
        self.factor_entries = 0  # of its sparse LU factors, once it has any

    def values(
        self, rewards: FloatArray, guess: FloatArray | None = None, residual: float = 0.0
    ) -> FloatArray:
        """The return from each state, given a reward per state, or a column of them per feature.

        `residual` is the error that each equation may keep besides its own rounding error. The
        default is the largest equation's rounding error.
        """
        return self._solve(rewards, guess, residual, transposed=False)

    def visits(
        self, start: FloatArray, guess: FloatArray | None = None, residual: float = 0.0
    ) -> FloatArray:
        """The discounted number of visits to each state."""
        return self._solve(start, guess, residual, transposed=True)

    @property
    def flow(self) -> Any:
        """The states, each after the one to which it is likeliest to move."""
        return self._split.order

    def _solve(
        self, rhs: FloatArray, guess: FloatArray | None, residual: float, transposed: bool
    ) -> FloatArray:
        if self._iterative and rhs.ndim == 2:
            guesses = [None] * rhs.shape[1] if guess is None else guess.T
            columns = zip(rhs.T, guesses, strict=True)
            return np.column_stack([self._solve(b, x, residual, transposed) for b, x in columns])
        if self._iterative:
            solution = self._split.solve(rhs, guess, residual, transposed)
            if solution is not None:
                return solution
            self._iterative = False
        try:
            # The transpose is column diagonally dominant, so no row is swapped, and a huge value
            # cannot leak into the states that do not lead to it.
            if self._size <= _DENSE_STATES:
                return lapack.dgetrs(*self._dense_factors, rhs, trans=int(not transposed))[0]
            return self._factors.solve(rhs, "N" if transposed else "T")
        except (RuntimeError, np.linalg.LinAlgError):
            raise SolverError(
                "a policy's episodes last too long to evaluate in floating point; "
                "lower the discount or set a horizon"
            ) from None

    def _moves(self) -> tuple[IntArray, IntArray, FloatArray]:
        entries, offsets = positions_in(self._transitions.offsets, self.rows)
        weights = self._transitions.values[entries] * -self._discount
        return offsets, self._transitions.columns[entries], weights

    @cached_property
    def _dense_factors(self) -> tuple[FloatArray, IntArray]:
        offsets, columns, weights = self._moves()
        size = self._size
        moves = np.bincount(owners_of(offsets) * size + columns, weights, size * size)
        factors, swaps, singular = lapack.dgetrf(np.eye(size) + moves.reshape(size, size).T)
        if singular:
            raise np.linalg.LinAlgError
        return factors, swaps

    @cached_property
    def _factors(self) -> LU:
        offsets, columns, weights = self._moves()
        states = np.arange(self._size + 1, dtype=np.int32)
        entries = np.insert(weights, offsets[:-1], 1), np.insert(columns, offsets[:-1], states[:-1])
        matrix = sp.csc_array((*entries, offsets + states), shape=(self._size, self._size))
        # The matrix is diagonally dominant, so it needs no pivoting.
        factors = factorise(matrix, diag_pivot_thresh=0, relax=1, panel_size=1)
        self.factor_entries = factors.entry_count
        return factors

    @cached_property
    def _split(self) -> _Split:
        return _Split(self._transitions, self._discount, self.rows)


class _Split:
    """A chain's matrix in flow order, split into triangles for the compiled solver."""

    def __init__(self, transitions: Sparse, discount: float, rows: IntArray) -> None:
        from irl_opt.planning.kernels import bicgstab

        size = len(rows)
        offsets, columns = unsigned(transitions.offsets), unsigned(transitions.columns)
        chain = offsets, columns, transitions.values, unsigned(rows)
        self.order, self._rank = np.empty(size, np.uint32), np.empty(size, np.uint32)
        depths, basins = np.zeros((2, size), np.uint32)
        entries = bicgstab.flow_depths(*chain, self.order, self._rank, depths, basins)
        self.order = np.arange(size, dtype=np.uint32)
        # States that flow to nearby places stay together, so that the cache holds them.
        for keys in depths, basins >> 13:
            states, counts = self.order.copy(), np.zeros(int(keys.max()) + 1, np.uint32)
            bicgstab.sort_by(keys, counts, states, self.order, self._rank)

        kinds = np.uint32, np.uint32, np.float64
        lower, upper = (tuple(np.empty(entries, kind) for kind in kinds) for _ in range(2))
        self._pivots, self._diagonal = np.empty(size), np.empty(size)
        first_upper = np.zeros(size + 1, np.uint32)
        outputs = lower, upper, first_upper, self._pivots, self._diagonal
        lows, ups = bicgstab.split(*chain, discount, self.order, self._rank, *outputs)
        self._lower = tuple(part[:lows] for part in lower)
        self._upper = tuple(part[:ups] for part in upper)

    def solve(
        self, rhs: FloatArray, guess: FloatArray | None, allowed: float, transposed: bool
    ) -> FloatArray | None:
        """The solution, or None if BiCGSTAB does not find it."""
        from irl_opt.planning.kernels import bicgstab

        size, pivots, lower, upper = len(rhs), self._pivots, self._lower, self._upper
        rhs = rhs.take(self.order)
        x = np.zeros(size) if guess is None else guess.take(self.order)
        if transposed:
            lower, upper = (upper[1], upper[0], upper[2]), (lower[1], lower[0], lower[2])
            x *= pivots
        else:
            rhs /= pivots
        system = lower, upper, self._diagonal
        residual, correction, *work = np.empty((6, size))
        steps, previous = 0, np.inf
        for attempt in range(_MOST_RESTARTS):
            bicgstab.find_residual(*system, rhs, x, residual)
            error, rounding = (
                largest_magnitude(residual),
                SOLVE_ROUNDING * (largest_magnitude(x) or largest_magnitude(rhs)),
            )
            if 0 < allowed < min(error, rounding) and error <= 100 * rounding:
                # Iterative refinement of the small unknowns, whose errors the large ones hide.
                terms = lower, upper, -self._diagonal, np.abs(rhs), np.abs(x)
                bicgstab.find_residual(*terms, correction)
                residual[np.abs(residual) <= SOLVE_ROUNDING * correction] = 0
                error, rounding = largest_magnitude(residual), 0.0
                if error > 0.1 * previous and np.all(
                    np.abs(residual) <= allowed + 100 * SOLVE_ROUNDING * correction
                ):
                    error = 0.0
                steps = 0 if error < 0.1 * previous else steps
            # Near the rounding error, a restart that gains little is the last.
            floor = rounding * (1 if error < 0.1 * previous else 100)
            if error <= max(allowed, floor):
                return (x / pivots if transposed else x).take(self._rank)
            if steps >= _MOST_STEPS or not np.isfinite(error):
                break
            previous, reduction = error, max(0.2 * max(allowed, rounding) / error, BEST_REDUCTION)
            residual /= error  # squares of the user's units might overflow
            correction.fill(0)
            shadow = _shadow(size)[attempt : attempt + size]
            steps += bicgstab.bicgstab(
                *system, residual, reduction, _MOST_STEPS - steps, shadow, tuple(work), correction
            )
            correction *= error
            x += correction
        return None


def largest_magnitude(vector: FloatArray) -> float:
    return max(float(vector.max()), -float(vector.min()))


@lru_cache(maxsize=4)
def _shadow(size: int) -> FloatArray:
    """BiCGSTAB's usual shadow vector, the first residual, breaks down on a single start state."""
    return np.random.default_rng(0).random(size + _MOST_RESTARTS)


def occupancy_of(model: Model, policy: FloatArray, start: FloatArray | None = None) -> FloatArray:
    """The discounted number of times that a policy (a probability per pair) takes each pair.

    With discount 1, the policy must end from every state that it can reach.
    """
    start = model.start if start is None else start
    if model.may_loop:
        policy = policy * ~model.never_ending(policy)[model.pair_state]
    return np.maximum(visits_of(model, policy, start, RAREST_VISITS), 0)[model.pair_state] * policy


def visits_of(
    model: Model, policy: FloatArray, start: FloatArray, residual: float = 0.0
) -> FloatArray:
    if model.staged:
        return model.staged.visits(policy, start, model.discount)
    large = model.transitions.entry_count > COMPILED_ENTRIES  # though the policy's part may not be
    return Chain(model.chain(policy), model.discount, None, large).visits(start, residual=residual)


def feature_expectations_of(model: Model, policy: FloatArray) -> FloatArray:
    return model.features.rmatvec(occupancy_of(model, policy))
