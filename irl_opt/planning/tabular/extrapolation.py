"""A first guess at the optimal values for new weights, from those for the last few.

A policy's values are linear in the weights, and nearby weights have nearly the same optimal policy.
So if w = sum_j a_j w_j, then V is close to sum_j a_j V_j.
"""

from __future__ import annotations

import numpy as np

from irl_opt.numerics.arithmetic import FloatArray

_KEPT = 10
_RIDGE = 0.005  # the share of a difference in values that the change of policy is taken to spoil


class ValueHistory:
    def __init__(self, feature_sizes: FloatArray, state_count: int) -> None:
        self._sizes, self._count = feature_sizes, 0
        self._weights = np.empty((_KEPT, len(feature_sizes)))
        self._values = np.empty((_KEPT, state_count))

    def add(self, weights: FloatArray, values: FloatArray) -> None:
        slot = self._count % _KEPT
        self._weights[slot], self._values[slot] = weights * self._sizes, values
        self._count += 1

    def extrapolate(self, weights: FloatArray) -> FloatArray | None:
        """The last values, rescaled, plus a ridge fit of their differences from the others."""
        if self._count < 2:
            return None
        last, known = (self._count - 1) % _KEPT, self._weights[: self._count]
        target = weights * self._sizes - known[last]
        if not (reach := np.abs(target).max()) > 0:
            return None
        directions = known - known[last]
        lengths = np.abs(directions).max(axis=1)
        penalties = _RIDGE * lengths * np.maximum(lengths / reach, 1)
        directions[last] = known[last]  # scaling the weights changes no policy
        system = np.vstack([directions.T, np.diag(penalties)])
        if not np.isfinite(system).all():
            return None
        shares = np.linalg.lstsq(system, np.append(target, 0 * lengths), rcond=None)[0]
        shares[last] += 1 - (shares.sum() - shares[last])
        return shares @ self._values[: self._count]
