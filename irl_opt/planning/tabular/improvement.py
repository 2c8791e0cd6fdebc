"""The improvement step of policy iteration, in NumPy for small models and compiled for large."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from irl_opt.core.threads import map_in_threads
from irl_opt.core.tolerances import GAIN_ROUNDING
from irl_opt.mdp.model import Model
from irl_opt.numerics.arithmetic import FloatArray, IntArray
from irl_opt.planning.tabular.evaluation import largest_magnitude, unsigned

_SWEEPS = 4
# From so many states a sweep is worth two threads. It is then so cheap beside an evaluation that
# more are made, for as long as this share of the states switch.
_HALVED_STATES, _MORE_SWEEPS, _BUSY = 200_000, 16, 0.0001
_Part = tuple[Any, FloatArray]  # some states in order, and the values to use and to update


class Improvement(NamedTuple):
    switches: int  # how many states changed their choice
    residual: float  # no action value exceeds the new value of its state by more


def improve(
    model: Model, rewards: FloatArray, threshold: float, values: FloatArray, choice: IntArray
) -> Improvement:
    """One Bellman backup, in place.

    A state changes its choice only for a gain above `threshold` and above its own rounding error.
    """
    scores = model.action_values(rewards, values)
    best = np.maximum.reduceat(scores, model.first_pair[:-1])
    noise = GAIN_ROUNDING * (np.abs(values) + np.abs(rewards[choice]))
    least = np.maximum(noise, threshold)
    better = best > scores[choice] + least
    if better.any():
        tied = scores >= (best - 0.5 * least)[model.pair_state]
        choice[better] = model.best_pairs(tied)[better]
    rise = float((best - values).max(initial=0, where=best - values > 10 * noise))
    values[:] = best
    return Improvement(int(better.sum()), rise)


class CompiledModel:
    """A model's arrays as the kernels take them."""

    def __init__(self, model: Model) -> None:
        from irl_opt.planning.kernels import sweeps

        self._kernels, self._model, moves = sweeps, model, model.transitions
        indices = unsigned(model.first_pair), unsigned(moves.offsets), unsigned(moves.columns)
        self._arrays = *indices, moves.values, model.discount

    def myopic_choice(self, rewards: FloatArray) -> IntArray:
        choice = np.empty(self._model.state_count, np.int32)
        self._kernels.greedy(self._arrays[0], rewards, unsigned(choice))
        return choice

    def improve(
        self,
        rewards: FloatArray,
        threshold: float,
        values: FloatArray,
        choice: IntArray,
        flow: Any = None,
    ) -> Improvement:
        """As `improve`, but by a few Gauss-Seidel sweeps, in one direction and then the other.

        They follow the order `flow` if it is given, or else the states' own, which is quicker.
        """
        total, orders = 0, self._orders if flow is None else (flow, flow[::-1].copy())
        halved = flow is None and len(values) >= _HALVED_STATES
        sweep = partial(self._sweep, self._stays, rewards, threshold, choice)
        for number in range(_MORE_SWEEPS if halved else _SWEEPS):
            order = orders[number % 2]
            switches, rise = _in_halves(sweep, order, values) if halved else sweep((order, values))
            total += switches
            if not switches or (number >= _SWEEPS - 1 and switches < _BUSY * len(values)):
                break
        return Improvement(total, rise)

    def _sweep(
        self,
        stays: FloatArray,
        rewards: FloatArray,
        threshold: float,
        choice: IntArray,
        part: _Part,
    ) -> Improvement:
        (order, values), limits = part, (threshold, GAIN_ROUNDING)
        return self._kernels.sweep(
            *self._arrays, stays, rewards, order, *limits, values, unsigned(choice)
        )

    def warm_start(self, rewards: FloatArray, values: FloatArray, choice: IntArray) -> None:
        """Guess `values` and `choice` by Dijkstra's method, in place. They may be worse."""
        from irl_opt.planning.kernels import warm_start as kernel

        size, pairs = self._model.state_count, self._model.pair_count
        first_into = np.full(size, -1, np.int32).view(np.uint32)
        graph = first_into, np.empty((pairs, 2), np.uint32), np.empty(pairs)
        kernel.link_likeliest(*self._arrays[:4], *graph)
        work = np.argsort(-values).astype(np.uint32), np.zeros(size, np.uint32)
        kernel.spread(*graph, self._model.discount, rewards, *work, values, unsigned(choice))

    def iterate_values(
        self, rewards: FloatArray, threshold: float, values: FloatArray, choice: IntArray
    ) -> tuple[FloatArray, float] | None:
        """Value iteration, for a discounted model that never ends and soon forgets where it was.

        There all values soon change alike, and the rest of that change is a geometric series
        (MacQueen's bounds). Improves `choice` in place, and returns values within a residual of
        both the policy's and the best. None as soon as the model turns out to mix slowly.
        """
        kernels, discount, size = self._kernels, self._model.discount, len(values)
        moves, chosen = self._arrays[1:4], unsigned(choice)
        width = int(np.diff(moves[0]).max())
        if size * width > len(moves[1]):  # a few long rows would make the slots mostly padding
            return None
        slots = np.empty((size, width), np.uint32), np.empty((size, width))
        packed = np.full(size, -1, np.int32).view(np.uint32), np.empty(size), *slots
        kernels.pack_rows(*moves, rewards, chosen, packed)

        values, updated, safe_until = values.copy(), np.empty(size), np.zeros(size)
        drift, spread, slow_steps = 0.0, np.inf, 0
        for step in range(1, 300):
            kernels.back_up(packed, discount, values, updated)
            if improving := step % 4 == 0 or spread <= 2 * threshold:
                progress = drift, safe_until, values, chosen, updated
                kernels.challenge(*self._arrays, rewards, 0.1 * threshold, *progress)
                kernels.pack_rows(*moves, rewards, chosen, packed)
            least, greatest = kernels.change_range(values, updated)
            values, updated = updated, values
            slow_steps += not improving and greatest - least > 0.85 * spread
            spread = greatest - least
            drift += discount * spread
            if improving and spread <= threshold:
                limit = values + discount / (1 - discount) * (greatest + least) / 2
                resolved = max(10 * largest_magnitude(limit), threshold / GAIN_ROUNDING)
                if largest_magnitude(values) > resolved:
                    # The rounding errors of a guess that was far too large are still in it.
                    return self.iterate_values(rewards, threshold, limit, choice)
                return limit, spread / 2
            if slow_steps > 1 + step // 4:
                break
        return None

    @cached_property
    def _orders(self) -> tuple[Any, Any]:
        forward = np.arange(self._model.state_count, dtype=np.uint32)
        return forward[::-1].copy(), forward

    @cached_property
    def _stays(self) -> FloatArray:
        stays = np.empty(self._model.pair_count)
        self._kernels.find_stays(*self._arrays, stays)
        return stays


def _in_halves(
    sweep: Callable[[_Part], Improvement], order: Any, values: FloatArray
) -> Improvement:
    """Each half of the states sees the other's values as they were before the sweep."""
    first, second = np.array_split(order, 2)
    copied, own = values.copy(), slice(min(second[0], second[-1]), max(second[0], second[-1]) + 1)
    switches, rises = zip(*map_in_threads(sweep, [(first, values), (second, copied)]), strict=True)
    values[own] = copied[own]
    return Improvement(sum(switches), max(rises))
