"""SciPy's sparse LU factorisation, made interruptible."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import scipy.sparse as sp

from irl_opt.numerics.arithmetic import FloatArray

QUICK_ORDER = 4000  # even if its factors fill in, such a matrix takes about a second


class LU(NamedTuple):
    solve: Callable[..., Any]
    entry_count: int  # in the two factors


def factorise(matrix: sp.sparray, **options: float) -> LU:
    """`splu(matrix, **options)`. A large matrix's factors are kept by a worker process."""
    from irl_opt.core.processes import isolated

    factors = _Factors(matrix, options)
    # With about one entry a row beside the diagonal, as a deterministic policy has, few fill in.
    size = matrix.shape[0]
    quick = size <= QUICK_ORDER or (size <= 10 * QUICK_ORDER and matrix.nnz <= 2.02 * size)
    solve = factors.solve if quick else isolated(factors.solve)
    return LU(solve, solve())  # a singular matrix raises its RuntimeError here


class _Factors:
    def __init__(self, matrix: sp.sparray, options: dict[str, float]) -> None:
        from scipy.sparse.linalg import splu

        self._splu, self._matrix, self._options = splu, matrix, options
        self._lu: Any = None

    def solve(self, rhs: FloatArray | None = None, trans: str = "N") -> Any:
        """With no right-hand side, the factors' size."""
        if self._lu is None:
            self._lu = self._splu(self._matrix, **self._options)
        return self._lu.nnz if rhs is None else self._lu.solve(rhs, trans)
