"""What a user should know about a correct answer: what decided it, and whether it says anything."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from irl_opt.core.errors import listing
from irl_opt.instance.instance import Instance
from irl_opt.maxmin.certify import Ceiling, Guarantee
from irl_opt.maxmin.game import Game
from irl_opt.maxmin.outcomes import Episodes, describe_episodes
from irl_opt.planning.linear import feature_expectations_of
from irl_opt.rewards.evidence import Evidence
from irl_opt.rewards.search import WeightSearch

_FIX_THE_SCALE = (
    "To learn more, lower epsilon or state a fact that fixes the scale: a pinned weight, narrower "
    "bounds or an expert's min_return."
)


def about_knowledge(
    instance: Instance, evidence: Evidence, game: Game, guarantee: Guarantee
) -> Iterator[str]:
    rewards, names = game.rewards, np.array(instance.features, dtype=object)
    free = rewards.lower < rewards.upper
    if evidence.behaviours and game.model is not None:
        present = set(names[game.model.largest_features > 0])
        if unseen := [name for name in evidence.unseen() if name in present]:
            yield f"No expert has seen {listing(unseen)}, so the worst is assumed there."
    if defaults := [name for name in names if name not in instance.weights.bounds]:
        yield (
            f"The bounds on {listing(defaults)} are the default, [-1, 1]. "
            "If a weight can lie outside them, state its bounds under [weights]."
        )
    # What the multipliers leave unexplained is the rate at which a bound moves the guarantee.
    prices = guarantee.feature_expectations - game.baseline - guarantee.worst.multipliers.normal
    stakes = np.abs(prices) * rewards.units * free
    deciding = np.flatnonzero(stakes > 100 * game.allowed_gap(guarantee.worst.value))
    if len(deciding):
        bounds = (
            f"{names[j]} >= {rewards.lower[j]:g}"
            if prices[j] > 0
            else f"{names[j]} <= {rewards.upper[j]:g}"
            for j in deciding[np.argsort(-stakes[deciding], kind="stable")]
        )
        yield f"The guarantee rests on these bounds: {listing(bounds, 5)}."


def about_strength(game: Game, guarantee: Guarantee, ceiling: Ceiling) -> Iterator[str]:
    """For an optimal answer."""
    if game.rewards.conditions and _experts_add_nothing(game, guarantee):
        yield (
            "The experts do not raise the guarantee: the bounds and constraints alone give the "
            f"same. {_FIX_THE_SCALE}"
        )
    if _random_is_as_good(game, guarantee, ceiling):
        yield f"The guarantee is no better than a uniformly random policy's. {_FIX_THE_SCALE}"


def about_endings(instance: Instance, evidence: Evidence, episodes: Episodes) -> Iterator[str]:
    if not instance.world.terminal.any():
        return
    nearest = None
    for behaviour in evidence.behaviours:
        model, policy = behaviour.model, behaviour.policy
        if model is not None and policy is not None and model.mdp.terminal.any():
            theirs = describe_episodes(model, policy)
            if episodes.difference(theirs) <= 0.25:
                return
            nearest = theirs
    if nearest is not None:
        yield (
            f"The policy's episodes end unlike the experts': {episodes}, against {nearest}. That "
            "is best in the worst case; to rule it out, raise the discount, lower epsilon or "
            "narrow the bounds."
        )


def _experts_add_nothing(game: Game, guarantee: Guarantee) -> bool:
    rewards, value = game.rewards, guarantee.worst.value
    gains = guarantee.feature_expectations - game.baseline
    stated = [row for row in rewards.stated if row.expert is None]
    alone = rewards.least_in_box(gains)
    if stated:
        alone = WeightSearch(replace(rewards, conditions=(), stated=stated)).worst_case(gains).value
    return bool(alone >= value - game.allowed_gap(value))


def _random_is_as_good(game: Game, guarantee: Guarantee, ceiling: Ceiling) -> bool:
    model, values = game.model, ceiling.response.values
    if model is None or values is None or model.pair_count == model.state_count:
        return False
    uniform = model.normalise(np.ones(model.pair_count))
    allowed = 2 * game.allowed_gap(guarantee.worst.value)
    # What it loses in its first few steps, under the adversary's weights, usually settles this.
    losses = values[model.pair_state] - model.action_values(
        model.features @ ceiling.weights, values
    )
    presence, lost = model.start, 0.0
    for _ in range(20):
        taken = presence[model.pair_state] * uniform
        lost += float(taken @ losses)
        if lost > allowed:
            return False
        presence = model.transitions.weigh_rows(taken) * model.discount
    worst = game.judge.worst_case(feature_expectations_of(model, uniform) - game.baseline)
    return worst.value >= guarantee.worst.value - allowed
