"""How far each weight can move within the consistent set."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from irl_opt.rewards.search import WeightSearch


def weight_ranges(
    search: WeightSearch, features: Iterable[str] | None = None
) -> dict[str, tuple[float, float]] | None:
    """The least and the greatest consistent value of each weight. None if nothing is consistent."""
    rewards, size = search.rewards, len(search.rewards.features)
    if (first := search.minimise(np.zeros(size))) is None:
        return None
    wanted = set(rewards.features if features is None else features)
    chosen = [number for number, name in enumerate(rewards.features) if name in wanted]
    least = most = np.clip(first.weights, rewards.lower, rewards.upper)
    for number in chosen:
        axis = (np.arange(size) == number) / rewards.units[number]
        for sign, bounds in (1, rewards.lower), (-1, rewards.upper):
            # Each answer is a witness for all the weights, which spares most of the programs.
            if (least if sign > 0 else most)[number] != bounds[number]:
                found = search.worst_case(sign * axis).weights
                found = np.clip(found, rewards.lower, rewards.upper)
                least, most = np.minimum(least, found), np.maximum(most, found)
    return {rewards.features[j]: (float(least[j]) + 0.0, float(most[j]) + 0.0) for j in chosen}
