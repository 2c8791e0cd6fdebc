"""Passes of the Bellman operator."""

from typing import TypeAlias

import numpy as np

from irl_opt.numerics.arithmetic import FloatArray
from irl_opt.planning.kernels import Indices, compiled

_SELF_LOOP_ROUNDING = 1e-12  # a smaller discounted probability of leaving a state is 0

# One row for each state, in slots of one width: (pairs, rewards, columns, probabilities).
Packed: TypeAlias = tuple[Indices, FloatArray, Indices, FloatArray]


@compiled
def find_stays(
    first_pair: Indices,
    offsets: Indices,
    columns: Indices,
    probabilities: FloatArray,
    discount: float,
    stays: FloatArray,
) -> None:
    """How long, discounted, each pair stays in its own state: 1 / (1 - g p(s | s, a)).

    0 marks a pair that stays for ever.
    """
    for state in range(len(first_pair) - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            leaving = 1.0
            for entry in range(offsets[pair], offsets[pair + np.uint32(1)]):
                if columns[entry] == state:
                    leaving -= discount * probabilities[entry]
            stays[pair] = 1.0 / leaving if leaving > _SELF_LOOP_ROUNDING else 0.0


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
    rounding: float,
    values: FloatArray,
    choice: Indices,
) -> tuple[int, float]:
    """One Gauss-Seidel pass of the Bellman operator, in place, with self-loops solved out.

    A state changes its choice only for a gain above `threshold` and above its own rounding error.
    Returns how many did, and the largest rise of a value that is more than a rounding error.
    """
    one = np.uint32(1)
    switches, rise = 0, 0.0
    for state in order:
        here, current = values[state], choice[state]
        best, kept, argmax = -np.inf, 0.0, current
        noise = rounding * (abs(here) + abs(rewards[current]))
        least = max(threshold, noise)
        values[state] = 0.0  # so that a huge old value cannot swamp the new one
        for pair in range(first_pair[state], first_pair[state + one]):
            expected = 0.0
            for entry in range(offsets[pair], offsets[pair + one]):
                expected += probabilities[entry] * values[columns[entry]]
            score = (rewards[pair] + discount * expected) * stays[pair]
            score = score if stays[pair] else rewards[pair] + here
            kept = score if pair == current else kept
            # The first of the pairs that tie, so that rounding errors do not pick among them.
            argmax = pair if score > best + 0.1 * least else argmax
            best = max(best, score)
        better = best > kept + least
        choice[state] = argmax if better else current
        switches += better
        values[state] = best
        rise = max(rise, best - here if best - here > 10 * noise else 0.0)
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
        expected = 0.0
        for slot in range(columns.shape[1]):
            expected += probabilities[state, slot] * values[columns[state, slot]]
        updated[state] = rewards[state] + discount * expected


@compiled
def change_range(values: FloatArray, updated: FloatArray) -> tuple[float, float]:
    """The least and the greatest of updated - values."""
    least, greatest = np.inf, -np.inf
    for state in range(len(values)):
        change = updated[state] - values[state]
        least, greatest = min(least, change), max(greatest, change)
    return least, greatest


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
    state's other actions are looked at only once that has used up its choice's advantage.
    """
    for state in range(len(values)):
        if safe_until[state] > drift:
            continue
        current = argmax = choice[state]
        best, kept, second = updated[state], updated[state], -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            expected = 0.0
            for entry in range(offsets[pair], offsets[pair + np.uint32(1)]):
                expected += probabilities[entry] * values[columns[entry]]
            score = rewards[pair] + discount * expected if pair != current else -np.inf
            argmax = pair if score > kept + threshold else argmax
            kept = score if score > kept + threshold else kept
            second, best = max(second, min(best, score)), max(best, score)
        safe_until[state] = drift + (best - second if kept == best else 0.0)
        choice[state], updated[state] = argmax, best


@compiled
def greedy(first_pair: Indices, rewards: FloatArray, choice: Indices) -> None:
    """Each state's first pair with the highest reward."""
    for state in range(len(choice)):
        best, top = first_pair[state], -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            best = pair if rewards[pair] > top else best
            top = max(top, rewards[pair])
        choice[state] = best
