"""A sparse matrix whose entries are floats or rationals, which SciPy's cannot hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from irl_opt.numerics.arithmetic import (
    EXACT,
    FLOAT,
    Arithmetic,
    Array,
    BoolArray,
    IntArray,
    Scalar,
    as_floats,
    nonzero,
    sum_by,
    times,
)


def offsets_of(counts: IntArray) -> IntArray:
    """Where each run starts, and where the last one ends, given the runs' lengths."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners_of(offsets: IntArray) -> IntArray:
    """The run that each position belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def positions_in(offsets: IntArray, runs: IntArray) -> tuple[IntArray, IntArray]:
    """The positions of the given runs, laid end to end, and the runs' new offsets."""
    counts = offsets[runs + 1] - offsets[runs]
    packed = offsets_of(counts)
    shifts = np.repeat(offsets[runs] - packed[:-1], counts)
    return shifts + np.arange(packed[-1], dtype=np.int32), packed


def find_sorted(keys: IntArray, wanted: IntArray) -> IntArray:
    """The first position of each wanted key among ascending keys, or -1."""
    if not len(keys):
        return np.full(np.shape(wanted), -1)
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed rows. A row's entries are in no set order, and repeated entries add up."""

    offsets: IntArray
    columns: IntArray
    values: Array
    width: int

    @classmethod
    def from_triplets(
        cls, rows: IntArray, columns: IntArray, values: Array, shape: tuple[int, int]
    ) -> Sparse:
        if np.any(rows[1:] < rows[:-1]):
            order = np.argsort(rows, kind="stable")
            columns, values = columns[order], values[order]
        offsets = offsets_of(np.bincount(rows, minlength=shape[0]))
        return cls(offsets, columns.astype(np.int32, copy=False), values, shape[1])

    @classmethod
    def from_dense(cls, table: Array) -> Sparse:
        table = np.atleast_2d(table)
        rows, columns = np.nonzero(table != 0)
        return cls.from_triplets(rows, columns, table[rows, columns], (len(table), table.shape[1]))

    @classmethod
    def from_scipy(cls, matrix: sp.sparray) -> Sparse:
        rows = sp.csr_array(matrix)
        return cls(rows.indptr, rows.indices, as_floats(rows.data), rows.shape[1])

    @classmethod
    def selection(cls, columns: IntArray, width: int, arithmetic: Arithmetic = FLOAT) -> Sparse:
        """The matrix whose row i picks entry `columns[i]` of a vector."""
        offsets = np.arange(len(columns) + 1, dtype=np.int32)
        return cls(offsets, columns.astype(np.int32), arithmetic.full(len(columns), 1), width)

    @classmethod
    def identity(cls, size: int, arithmetic: Arithmetic = FLOAT) -> Sparse:
        return cls.selection(np.arange(size), size, arithmetic)

    @classmethod
    def stack(cls, blocks: Sequence[Sparse]) -> Sparse:
        """The blocks one above the other."""
        return cls(
            offsets_of(np.concatenate([np.diff(block.offsets) for block in blocks])),
            np.concatenate([block.columns for block in blocks]),
            np.concatenate([block.values for block in blocks]),
            blocks[0].width,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.width

    @property
    def exact(self) -> bool:
        return bool(self.values.dtype == object)

    @property
    def entry_count(self) -> int:
        return len(self.values)

    @property
    def rows(self) -> IntArray:
        """The row of each entry."""
        return owners_of(self.offsets)

    @property
    def T(self) -> Sparse:
        if not self.exact:
            return Sparse.from_scipy(self._view.T)
        return Sparse.from_triplets(self.columns, self.rows, self.values, self.shape[::-1])

    def to_scipy(self) -> sp.csr_array:
        """A floating-point copy with sorted, merged entries."""
        matrix = self._view.copy()
        matrix.sum_duplicates()
        return matrix

    def dense(self) -> Array:
        cells = self.rows.astype(np.int64) * self.width + self.columns
        return sum_by(cells, self.values, self.shape[0] * self.width).reshape(self.shape)

    def merged(self) -> Sparse:
        """The same matrix with sorted entries, none repeated and none zero."""
        if not self.exact:
            matrix = self.to_scipy()
            matrix.eliminate_zeros()
            return Sparse.from_scipy(matrix)
        keys = self.rows.astype(np.int64) * self.width + self.columns
        distinct, position = np.unique(keys, return_inverse=True)
        totals = sum_by(position, self.values, len(distinct))
        kept = nonzero(totals)
        rows, columns = np.divmod(distinct[kept], max(self.width, 1))
        return Sparse.from_triplets(rows, columns, totals[kept], self.shape)

    def entries_in(self, rows: BoolArray | None = None) -> tuple[IntArray, Array]:
        """The columns and values in the marked rows. Those of equal rows may be given once."""
        entries = slice(None) if rows is None else np.repeat(rows, np.diff(self.offsets))
        return self.columns[entries], self.values[entries]

    def beside(self, other: Sparse) -> Sparse:
        """This matrix with the other's columns after its own."""
        if not self.exact:
            return Sparse.from_scipy(sp.hstack([self._view, other._view], format="csr"))
        return Sparse.stack([self.T, other.T]).T

    def take_rows(self, rows: IntArray) -> Sparse:
        if not self.exact:
            return Sparse.from_scipy(self._view[rows])
        positions, offsets = positions_in(self.offsets, rows)
        return Sparse(offsets, self.columns[positions], self.values[positions], self.width)

    def scale_rows(self, factors: Array) -> Sparse:
        values = self.values * np.repeat(factors, np.diff(self.offsets))
        return Sparse(self.offsets, self.columns, values, self.width)

    def sum_rows(self, groups: IntArray, size: int) -> Sparse:
        """The matrix whose row g is the total of the rows in group g."""
        rows = np.repeat(groups, np.diff(self.offsets))
        return Sparse.from_triplets(rows, self.columns, self.values, (size, self.width)).merged()

    def row_sums(self) -> Array:
        if not self.exact:
            return self @ np.ones(self.width)
        sums, filled = EXACT.full(self.shape[0], 0), np.diff(self.offsets) > 0
        sums[filled] = np.add.reduceat(self.values, self.offsets[:-1][filled])
        return sums

    def rmatvec(self, factors: Array) -> Array:
        """`factors @ self`: the rows, each times its factor, added up."""
        if not self.exact:
            return self._transposed_view @ factors
        rows = self.rows
        used = nonzero(factors)[rows]
        return sum_by(self.columns[used], self.values[used] * factors[rows[used]], self.width)

    def __matmul__(self, vector: Array) -> Array:
        if not self.exact:
            return self._view @ vector
        return replace(self, values=self.values * vector[self.columns]).row_sums()

    def __mul__(self, factor: Scalar) -> Sparse:
        return Sparse(self.offsets, self.columns, times(self.values, factor), self.width)

    def __abs__(self) -> Sparse:
        return Sparse(self.offsets, self.columns, np.abs(self.values), self.width)

    def __neg__(self) -> Sparse:
        return self * -1

    def __add__(self, other: Sparse) -> Sparse:
        if not self.exact:
            return Sparse.from_scipy(self._view + other._view)
        rows = np.tile(np.arange(self.shape[0]), 2)
        return Sparse.stack([self, other]).sum_rows(rows, self.shape[0])

    def __sub__(self, other: Sparse) -> Sparse:
        return self + -other

    @cached_property
    def _view(self) -> sp.csr_array:
        # Private because it shares our arrays, which SciPy would sort in place for some calls.
        return sp.csr_array((as_floats(self.values), self.columns, self.offsets), shape=self.shape)

    @cached_property
    def _transposed_view(self) -> sp.csc_array:
        return self._view.T
