"""Exact solutions of sparse linear systems, by numeric lifting (Wan 2006).

One floating-point factorisation gives some 40 bits of the solution at a time, and the residual is
kept in integers. Once there are bits enough, lattice reduction reveals the denominator. That is
only a guess: it counts when multiplying out gives the right-hand side exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import scipy.sparse as sp
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from irl_opt.core.memory import require_memory
from irl_opt.core.processes import isolated
from irl_opt.core.run import Run
from irl_opt.numerics.arithmetic import Array, IntArray, Scalar
from irl_opt.numerics.lu import factorise
from irl_opt.numerics.sparse import Sparse

_DENSE_SIZE = 24  # up to here, FLINT's dense solver is quicker
_QUICK_SIZE = 300  # and up to here it ends within a second or so
_RATIONAL_BYTES = 32  # at the least, for an entry and its working copies
_DIGIT_BITS = 50
_SPARE_BITS = 64  # by which a fraction must fit better than chance before it is tried


class Stopped(Exception):
    """The time limit or Ctrl-C came during exact work, which has no partial answer."""


_watched: ContextVar[Run | None] = ContextVar("watched", default=None)


@contextmanager
def watching(run: Run | None) -> Iterator[None]:
    """Let a run stop exact work that is not handed one, such as reading an expert."""
    token = _watched.set(run or _watched.get())
    try:
        yield
    finally:
        _watched.reset(token)


def stop_if_asked(run: Run | None) -> None:
    run = run or _watched.get()
    if run is not None and run.stopped:
        raise Stopped


def solve_rational(matrix: Sparse, rhs: Array, run: Run | None = None) -> Array:
    """The x with `matrix @ x == rhs`. Raises ZeroDivisionError if the matrix is singular."""
    numerators, denominator = solve_scaled(matrix, rhs, run)
    return numerators / denominator


def solve_scaled(
    matrix: Sparse, rhs: Array, run: Run | None = None, bits: int | None = None
) -> tuple[Array, Scalar]:
    """As `solve_rational`, but whole numbers and their denominator, which add with no gcd.

    With `bits`, an answer that is right to about that many binary places will do.
    """
    if not np.any(rhs != 0):
        return rhs, fmpq(1)
    if len(rhs) > _DENSE_SIZE and (found := _lift(matrix.merged(), rhs, run, bits)):
        return found
    # Dense elimination, also for systems too ill-conditioned for floats.
    require_memory(_RATIONAL_BYTES * len(rhs) ** 2, "exact elimination", "drop --exact")
    return (isolated(_eliminate) if len(rhs) > _QUICK_SIZE else _eliminate)(matrix, rhs)


def _eliminate(matrix: Sparse, rhs: Array) -> tuple[Array, Scalar]:
    dense = fmpq_mat(*matrix.shape)
    entries = matrix.rows.tolist(), matrix.columns.tolist(), matrix.values
    for row, column, value in zip(*entries, strict=True):
        dense[row, column] += value
    numerators, denominator = dense.solve(fmpq_mat(len(rhs), 1, list(rhs))).numer_denom()
    return np.array(numerators.entries(), dtype=object) * fmpq(1), fmpq(denominator)


class _Digits:
    """A system with whole-number rows, whose solution is the sum of digit / 2^(shifts so far)."""

    def __init__(self, matrix: Sparse, rhs: Array) -> None:
        starts, rows = matrix.offsets[:-1], matrix.rows
        (numerators, denominators), (rhs_numerators, rhs_denominators) = (
            _parts(matrix.values),
            _parts(rhs),
        )
        common = np.lcm(np.lcm.reduceat(denominators, starts), rhs_denominators)
        entries = numerators * (common[rows] // denominators)
        self.rhs = rhs_numerators * (common // rhs_denominators)
        self.norms = np.add.reduceat(np.abs(entries), starts)
        self.matrix = Sparse(matrix.offsets, matrix.columns, entries, matrix.width)
        scaled = (entries / self.norms[rows]).astype(float), matrix.columns, matrix.offsets
        self._solve = factorise(sp.csr_array(scaled, shape=matrix.shape).tocsc()).solve

    def __iter__(self) -> Iterator[tuple[int, IntArray, int]]:
        """(shift, digit, a bound on what is left in units of that digit), while floats can tell."""
        # A residual is no larger than its row, so for short rows arithmetic modulo 2^64 is exact.
        short = (self.norms < 2**56) & (np.abs(self.rhs) < 2**62)
        wide = self.matrix.take_rows(np.flatnonzero(~short))
        entries = np.where(short[self.matrix.rows], self.matrix.values, 0).astype(np.int64)
        narrow = sp.csr_array(
            (entries, self.matrix.columns, self.matrix.offsets), (len(short),) * 2
        )
        residual, norms = np.where(short, self.rhs, 0).astype(np.int64), np.ones(len(short))
        norms[short] = self.norms[short]
        wide_rows, wide_residual = np.flatnonzero(~short), self.rhs[~short]
        wide_norms, shift, digit = self.norms[~short], 0, None
        while True:
            scaled = residual / norms
            scaled[wide_rows] = wide_residual / wide_norms
            rest = self._solve(scaled)
            size = float(np.abs(rest).max())
            if not size < 2.0 ** (_DIGIT_BITS - 4):
                return
            if digit is not None:
                yield shift, digit, 4 * math.ceil(size) + 4
            shift = _DIGIT_BITS - max(math.frexp(size)[1], 0)
            digit = np.rint(rest * 2.0**shift).astype(np.int64)
            residual = (residual << shift) - narrow @ digit
            if len(wide_rows):
                wide_residual = (wide_residual << shift) - _times(wide, digit.astype(object))


def _lift(
    matrix: Sparse, rhs: Array, run: Run | None, bits: int | None
) -> tuple[Array, Scalar] | None:
    """None if floating point cannot factorise the matrix well enough."""
    if np.diff(matrix.offsets).min() == 0:
        raise ZeroDivisionError
    largest = np.maximum.reduceat(np.abs(matrix.values), matrix.offsets[:-1])
    size = (np.abs(rhs) / largest).max()
    unit = fmpq(2) ** (size.p.bit_length() - size.q.bit_length())
    try:
        system = _Digits(matrix, rhs / unit)
    except RuntimeError:
        return None
    hadamard = sum(map(int.bit_length, system.norms))  # no denominator has more bits
    mix = np.random.default_rng(0).integers(1, 2**12, len(rhs))
    digits: list[tuple[int, Array]] = []
    probe, total, next_try = 0, 0, 4 * _SPARE_BITS
    for shift, digit, error in system:
        stop_if_asked(run)
        digits.append((shift, digit))
        total += shift
        if bits is not None and total >= bits:
            return _joined(digits)[1] * fmpq(unit.p), fmpq(2) ** total * unit.q
        # A random combination of the unknowns has nearly all of their common denominator.
        probe = (probe << shift) + (int(mix @ (digit >> 25)) << 25) + int(mix @ (digit % 2**25))
        if bits is not None or total < next_try:
            continue
        next_try = int(1.15 * total)
        guess = _denominator(fmpz(probe), total, error * int(mix.sum()))
        if guess and (found := _numerators(digits, guess)):
            numerators, denominator = found
            if np.all(_times(system.matrix, numerators) == system.rhs * denominator):
                return numerators * fmpq(unit.p), fmpq(denominator * unit.q)
        if total > 2 * hadamard + 16 * _SPARE_BITS:
            break
    return None


def _denominator(scaled: fmpz, bits: int, error: fmpz | int) -> fmpz | None:
    """Of the fraction within error / 2^bits of scaled / 2^bits, if a small one fits."""
    # The short vectors of this lattice are (q * error, q * scaled - p * 2^bits) for good p / q.
    shortest = fmpz_mat([[error, scaled], [0, fmpz(1) << bits]]).lll(gram="exact")
    denominator = abs(shortest[0, 0]) // error
    simple = 2 * denominator.bit_length() + error.bit_length() + _SPARE_BITS <= bits
    return denominator if simple else None


def _numerators(digits: list[tuple[int, Array]], denominator: fmpz) -> tuple[Array, fmpz] | None:
    """Round the solution to this denominator, which may still lack a small factor."""
    shifts = np.cumsum([shift for shift, _ in digits])
    needed = np.searchsorted(shifts, denominator.bit_length() + 6 * _SPARE_BITS) + 1
    bits, scaled = _joined(digits[:needed])
    half = fmpz(1) << (bits - 1)
    while True:
        products = scaled * denominator + half
        numerators = products >> bits
        errors = np.abs(products - (numerators << bits) - half)
        worst, error = int(errors.argmax()), denominator << _DIGIT_BITS
        if errors[worst] <= error:
            return numerators, denominator
        factor = _denominator(scaled[worst] * denominator, bits, error)
        if not factor or factor == 1:
            return None
        denominator *= factor


def _joined(digits: list[tuple[int, Array]]) -> tuple[int, Array]:
    """The total shift, and the numbers that the digits spell."""
    if len(digits) == 1:
        return digits[0][0], digits[0][1].astype(object)
    middle = len(digits) // 2
    (high_bits, high), (low_bits, low) = _joined(digits[:middle]), _joined(digits[middle:])
    return high_bits + low_bits, (high << low_bits) + low


def _times(matrix: Sparse, vector: Array) -> Array:
    """A product in whole numbers, for a matrix with no empty row."""
    return np.add.reduceat(matrix.values * vector[matrix.columns], matrix.offsets[:-1])


def _parts(rationals: Array) -> tuple[Array, Array]:
    numerators = np.array([int(number.p) for number in rationals], dtype=object)
    return numerators, np.array([int(number.q) for number in rationals], dtype=object)
