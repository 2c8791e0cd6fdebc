"""The experts' feature expectations, as the methods that aim at them need them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.numbers import FLOAT, Arithmetic, Array
from irl_opt.core.result import Result
from irl_opt.instance.instance import Instance
from irl_opt.inverse.choices import required_experts
from irl_opt.rewards.behaviour import behaviour_of

_VISIBLE_TAIL = 0.01


def expert_expectations(instance: Instance, arithmetic: Arithmetic = FLOAT) -> list[Array]:
    require_features(instance)
    experts = required_experts(instance)
    return [behaviour_of(e, instance, arithmetic).feature_expectations for e in experts]


def require_features(instance: Instance) -> None:
    if not instance.features:
        raise InputError(
            f"{instance.source}: kind {instance.problem.kind} needs features; add some, or set "
            'features = "states" for one in each state'
        )


def pooled(expectations: Sequence[Array]) -> Array:
    """Several experts count as one who is each of them equally often."""
    return np.sum(expectations, axis=0) / len(expectations)


def describe_experts(result: Result, instance: Instance, expectations: Sequence[Array]) -> None:
    named = zip(instance.experts, map(instance.named, expectations), strict=True)
    result.details["expert_feature_expectations"] = {expert.name: mu for expert, mu in named}
    result.notes += _truncations(instance)


def _truncations(instance: Instance) -> Iterator[str]:
    for expert in instance.experts:
        if (seen := expert.trajectories) is None:
            continue
        tails = float(expert.mdp.discount) ** np.diff(seen.first_row) * ~seen.finished
        if tails.mean() > _VISIBLE_TAIL:
            yield (
                f"Episodes of {expert.name} are cut off with {tails.mean():.0%} of their "
                "discounted weight to come, so its feature expectations fall short of any "
                "policy's. Record longer episodes, or give the MDP a horizon of their length."
            )
