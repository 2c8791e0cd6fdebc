"""The compiled loops. They share a file because numba's cache misses edits to other files.

Indices are unsigned, which spares numba a test for negative ones at every access.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from irl_opt.core.numbers import FloatArray

Indices: TypeAlias = NDArray[np.uint32]
# The entries of a triangular matrix, by rising row: (rows, columns, values).
Triangle: TypeAlias = tuple[Indices, Indices, FloatArray]
# One row for each state, in slots of one width: (pairs, rewards, columns, probabilities).
Packed: TypeAlias = tuple[Indices, FloatArray, Indices, FloatArray]


def compiled(function: Callable[..., Any], *, vectorised: bool = False) -> Any:
    """Compile on first call, and keep the machine code on disk where there is a place for it.

    `vectorised` lets sums be reordered, which speeds up long dense loops and slows short sparse.
    """
    liberties = {"contract", "nsz", "reassoc" if vectorised else "nnan"}
    options = {"nogil": True, "error_model": "numpy", "fastmath": liberties}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return numba.njit(**options)(function)


@compiled
def find_stays(
    first_pair: Indices,
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    discount: float,
    stays: FloatArray,
) -> None:
    """How long, discounted, each pair stays in its own state: 1 / (1 - g p(s | s, a))."""
    for state in range(len(first_pair) - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            leaving = 1.0
            for entry in range(offsets[pair], offsets[pair + np.uint32(1)]):
                if columns[entry] == state:
                    leaving -= discount * probabilities[entry]
            stays[pair] = 1.0 / leaving if leaving > 1e-12 else 1.0


@compiled
def sweep(
    first_pair: Indices,
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    discount: float,
    stays: FloatArray,
    rewards: FloatArray,
    order: Indices,
    threshold: float,
    values: FloatArray,
    choice: Indices,
) -> tuple[int, float]:
    """One Gauss-Seidel pass of the Bellman operator, in place, with self-loops solved out.

    A state changes its choice only for a gain above `threshold`. Returns how many did, and the
    largest rise of a value.
    """
    one = np.uint32(1)
    switches, rise = 0, 0.0
    for state in order:
        here, current = values[state], choice[state]
        best, kept, leader = -np.inf, 0.0, current
        for pair in range(first_pair[state], first_pair[state + one]):
            onward = 0.0
            for entry in range(offsets[pair], offsets[pair + one]):
                onward += probabilities[entry] * values[columns[entry]]
            gain = (rewards[pair] + discount * onward - here) * stays[pair]
            kept = gain if pair == current else kept
            # The first of the pairs that tie, so that rounding errors do not pick among them.
            leader = pair if gain > best + 0.1 * threshold else leader
            best = max(best, gain)
        better = best > kept + threshold
        choice[state] = leader if better else current
        switches += better
        values[state] = here + best
        rise = max(rise, best)
    return switches, rise


@compiled
def pack_rows(
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    rewards: FloatArray,
    choice: Indices,
    packed: Packed,
) -> None:
    """Copy the chosen rows that have changed into slots of one width, to be read in one stream."""
    pairs, packed_rewards, packed_columns, packed_probabilities = packed
    for state in range(len(choice)):
        pair = choice[state]
        if pairs[state] != pair:
            pairs[state], packed_rewards[state] = pair, rewards[pair]
            first, end = offsets[pair], offsets[pair + np.uint32(1)]
            for slot in range(packed_columns.shape[1]):
                entry = np.uint64(first + slot)
                packed_columns[state, slot] = columns[entry] if entry < end else 0
                packed_probabilities[state, slot] = probabilities[entry] if entry < end else 0.0


@compiled
def back_up(packed: Packed, discount: float, values: FloatArray, updated: FloatArray) -> None:
    """updated = r + gP values, for the packed rows."""
    _, rewards, columns, probabilities = packed
    for state in range(len(values)):
        onward = 0.0
        for slot in range(columns.shape[1]):
            onward += probabilities[state, slot] * values[columns[state, slot]]
        updated[state] = rewards[state] + discount * onward


@compiled
def challenge(
    first_pair: Indices,
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    discount: float,
    rewards: FloatArray,
    threshold: float,
    drift: float,
    safe_until: FloatArray,
    values: FloatArray,
    choice: Indices,
    updated: FloatArray,
) -> None:
    """Raise `updated`, the chosen pairs' action values, to the best in each state.

    `drift` bounds how far differences between action values have moved since the first step. A
    state's other actions are looked at only once that has used up its choice's lead.
    """
    for state in range(len(values)):
        if safe_until[state] > drift:
            continue
        current = leader = choice[state]
        best, kept, second = updated[state], updated[state], -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            onward = 0.0
            for entry in range(offsets[pair], offsets[pair + np.uint32(1)]):
                onward += probabilities[entry] * values[columns[entry]]
            score = rewards[pair] + discount * onward if pair != current else -np.inf
            leader = pair if score > kept + threshold else leader
            kept = score if score > kept + threshold else kept
            second, best = max(second, min(best, score)), max(best, score)
        safe_until[state] = drift + (best - second if kept == best else 0.0)
        choice[state], updated[state] = leader, best


@compiled
def greedy(first_pair: Indices, rewards: FloatArray, choice: Indices) -> None:
    """Each state's first pair with the highest reward."""
    for state in range(len(choice)):
        best, top = first_pair[state], -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            best = pair if rewards[pair] > top else best
            top = max(top, rewards[pair])
        choice[state] = best


@compiled
def flow_depths(
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    rows: Indices,
    likeliest: Indices,
    path: Indices,
    depths: Indices,
) -> int:
    """How many likeliest moves each state lies from an end or a loop, counted from 2.

    `depths` starts at 0. Returns the number of entries in the chosen rows.
    """
    entries = 0
    for state in range(len(rows)):
        row = rows[state]
        largest, target = 0.0, np.uint32(state)
        for entry in range(offsets[row], offsets[row + np.uint32(1)]):
            entries += 1
            if probabilities[entry] > largest and columns[entry] != state:
                largest, target = probabilities[entry], columns[entry]
        likeliest[state] = target
    for first in range(len(rows)):
        length, at = 0, np.uint32(first)
        while depths[at] == 0:
            depths[at] = 1  # on the path being followed
            path[length] = at
            length += 1
            at = likeliest[at]
        for back in range(length):
            depths[path[length - 1 - back]] = depths[at] + 1
            at = path[length - 1 - back]
    return entries


@compiled
def sort_by_depth(depths: Indices, counts: Indices, order: Indices, rank: Indices) -> None:
    """A counting sort. `counts` starts at 0 and is longer than the greatest depth."""
    for depth in depths:
        counts[depth] += 1
    total = 0
    for depth in range(len(counts)):
        total, counts[depth] = total + counts[depth], total
    for state in range(len(depths)):
        place = counts[depths[state]]
        counts[depths[state]] += 1
        rank[state] = place
        order[place] = state


@compiled
def split(
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    rows: Indices,
    discount: float,
    order: Indices,
    rank: Indices,
    lower: Triangle,
    upper: Triangle,
    first_upper: Indices,
    pivots: FloatArray,
    diagonal: FloatArray,
) -> tuple[int, int]:
    """Write I - gP, reordered and with each row divided by its pivot, as diagonal - lower - upper.

    The pivots are those of an incomplete LU factorisation that alters the diagonal alone, so that
    (I - lower)(I - upper) is close to the whole. Returns the two triangles' sizes.
    """
    one = np.uint32(1)
    lower_row, lower_column, lower_value = lower
    upper_row, upper_column, upper_value = upper
    lows, ups = np.uint64(0), np.uint64(0)
    for i in range(len(order)):
        row = rows[order[i]]
        first_low, first_up = lows, ups
        own, returning = 1.0, 0.0
        for entry in range(offsets[row], offsets[row + one]):
            j, weight = rank[columns[entry]], discount * probabilities[entry]
            if j < i:
                lower_row[lows], lower_column[lows], lower_value[lows] = i, j, weight
                lows += one
                for back in range(first_upper[j], first_upper[j + one]):
                    returning += weight * upper_value[back] * (upper_column[back] == i)
            elif j > i:
                upper_row[ups], upper_column[ups], upper_value[ups] = i, j, weight
                ups += one
            else:
                own -= weight
        first_upper[i + 1] = ups
        pivots[i] = max(own - returning, 1e-300)
        inverse = 1.0 / pivots[i]
        diagonal[i] = own * inverse
        for entry in range(first_low, lows):
            lower_value[entry] *= inverse
        for entry in range(first_up, ups):
            upper_value[entry] *= inverse
    return int(lows), int(ups)


@compiled
def substitute(triangle: Triangle, forward: bool, vector: FloatArray) -> None:
    """Solve (I - triangle) x = vector in place. One flat loop, so no row's end is mispredicted."""
    rows, columns, values = triangle
    if forward:
        for entry in range(len(values)):
            vector[rows[entry]] += values[entry] * vector[columns[entry]]
    else:
        for back in range(len(values)):
            at = np.uint64(len(values) - 1 - back)
            vector[rows[at]] += values[at] * vector[columns[at]]


@compiled
def find_residual(
    lower: Triangle,
    upper: Triangle,
    diagonal: FloatArray,
    rhs: FloatArray,
    x: FloatArray,
    residual: FloatArray,
) -> None:
    for i in range(len(x)):
        residual[i] = rhs[i] - diagonal[i] * x[i]
    for rows, columns, values in (lower, upper):
        for entry in range(len(values)):
            residual[rows[entry]] += values[entry] * x[columns[entry]]


@compiled
def _apply(
    lower: Triangle,
    upper: Triangle,
    diagonal: FloatArray,
    vector: FloatArray,
    scratch: FloatArray,
    image: FloatArray,
) -> None:
    """image = (I - lower)^-1 A (I - upper)^-1 vector, at the cost of one product (Eisenstat)."""
    for i in range(len(vector)):
        scratch[i] = vector[i]
    substitute(upper, np.bool_(False), scratch)
    for i in range(len(vector)):
        image[i] = vector[i] + (diagonal[i] - 2.0) * scratch[i]
    substitute(lower, np.bool_(True), image)
    for i in range(len(vector)):
        image[i] += scratch[i]


@partial(compiled, vectorised=True)
def _dot(left: FloatArray, right: FloatArray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@partial(compiled, vectorised=True)
def bicgstab(
    lower: Triangle,
    upper: Triangle,
    diagonal: FloatArray,
    residual: FloatArray,
    reduction: float,
    most_steps: int,
    shadow: FloatArray,
    work: tuple[FloatArray, FloatArray, FloatArray, FloatArray],
    x: FloatArray,
) -> int:
    """Add to x (given as 0) a correction that shrinks the residual by the factor `reduction`.

    Returns the number of steps taken.
    """
    direction, image, second, scratch = work
    size = len(x)
    substitute(lower, np.bool_(True), residual)
    target = _dot(residual, residual) * reduction**2
    for i in range(size):
        direction[i] = residual[i]
    rho = _dot(shadow, residual)
    steps = 0
    while steps < most_steps:
        steps += 1
        _apply(lower, upper, diagonal, direction, scratch, image)
        alpha = rho / _dot(shadow, image)
        if not abs(alpha) < 1e100:  # a breakdown: the caller restarts
            break
        norm = 0.0
        for i in range(size):
            x[i] += alpha * direction[i]
            residual[i] -= alpha * image[i]
            norm += residual[i] ** 2
        if not norm > target:
            break
        _apply(lower, upper, diagonal, residual, scratch, second)
        omega = _dot(second, residual) / _dot(second, second)
        norm, next_rho = 0.0, 0.0
        for i in range(size):
            x[i] += omega * residual[i]
            residual[i] -= omega * second[i]
            norm += residual[i] ** 2
            next_rho += shadow[i] * residual[i]
        if not norm > target:
            break
        beta, rho = (next_rho / rho) * (alpha / omega), next_rho
        for i in range(size):
            direction[i] = residual[i] + beta * (direction[i] - omega * image[i])
    substitute(upper, np.bool_(False), x)
    return steps
