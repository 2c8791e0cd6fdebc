"""An upper bound on a policy's worst regret that needs no vertices, for many free weights.

For any successor features Z, best(w) = d.Zw + the best return under the rewards (F - BZ)w. Give
each pair the most that it can earn in the bounding box of P_R, and one plan bounds that return for
every w. With the policy's own Z those rewards are its advantages. With Z = 0 they are Fw.
An expert who acts in the world itself gives such a bound outright: best(w) <= w.mu_E + epsilon.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.checker.regret_bounds import highest_rewards
from irl_opt.numerics.arithmetic import FAR, FloatArray
from irl_opt.numerics.vectors import pack
from irl_opt.planning.tabular.evaluation import Chain
from irl_opt.planning.tabular.policy_iteration import TabularPlanner
from irl_opt.problems.regret.oracle import RewardOracle
from irl_opt.sets.certificate_parts import Entry
from irl_opt.sets.policy_set import PolicyPoint, TabularPolicySet
from irl_opt.sets.trust_region import losses_outside

_MOST_ENTRIES = 2_000_000  # of the successor features, which the certificate must hold
_MOST_RANGES = 40  # with more free weights, the stated bounds stand for the bounding box


@dataclass(frozen=True, eq=False)
class AffineBound:
    value: float
    proof: Entry


def affine_bound(
    policies: TabularPolicySet, oracle: RewardOracle, point: PolicyPoint, tighten: bool = True
) -> AffineBound | None:
    """None if it is infinite. The rival is not held to any side constraints."""
    model, lp, rewards = policies.model, oracle.lp, oracle.rewards
    assert lp is not None and point.policy is not None
    box, ranges, size = [side.copy() for side in oracle.box], [], policies.size
    free = np.flatnonzero(box[0] < box[1]).tolist()
    for axis in free if tighten and len(free) <= _MOST_RANGES and not lp.rewards.whole else ():
        for side, sign in enumerate((1, -1)):
            end = lp.worst_case(sign * np.eye(1, size, axis)[0])
            if end.bound > sign * box[side][axis]:
                box[side][axis] = sign * end.bound
                proof = rewards.certificate(end.multipliers)
                ranges.append({"weight": axis, "sign": sign, "multipliers": proof})
    choices: list[FloatArray | None] = [None]
    if model.state_count * size <= _MOST_ENTRIES:
        chain = Chain(model.chain(point.policy), model.discount)
        own = model.features.scale_rows(point.policy).sum_rows(model.pair_state, model.state_count)
        choices.append(np.array([chain.values(column) for column in own.dense().T]))
    best = None
    for successors in choices:
        highest = highest_rewards(model, successors, *box)
        if not np.abs(highest).max() < np.sqrt(float(FAR)):
            continue
        optimum = TabularPlanner(model).optimise(highest)
        direction = point.feature_expectations - (
            0 if successors is None else successors @ model.start
        )
        worst = lp.worst_case(direction)
        if (
            optimum.upper_bound is None
            or losses_outside(lp.rewards, worst, np.abs(direction)).any()
        ):
            continue
        if best is None or optimum.upper_bound - worst.bound < best.value:
            entry = {
                "ranges": ranges,
                "successor_features": None if successors is None else pack(successors.ravel()),
                "values": pack(optimum.values),
                "multipliers": rewards.certificate(worst.multipliers),
            }
            best = AffineBound(optimum.upper_bound - worst.bound, entry)
    return best


def expert_bound(
    policies: TabularPolicySet, oracle: RewardOracle, point: PolicyPoint
) -> AffineBound | None:
    """The least that some expert's condition gives. None if no expert acts in this world."""
    lp, bounds = oracle.lp, []
    for index, condition in enumerate(oracle.rewards.conditions):
        if lp is None or condition.model is not policies.model or condition.factor != 1:
            continue
        direction = point.feature_expectations - condition.earned
        worst = lp.worst_case(direction)
        if not losses_outside(lp.rewards, worst, np.abs(direction)).any():
            entry = {
                "condition": index,
                "multipliers": oracle.rewards.certificate(worst.multipliers),
            }
            bounds.append(AffineBound(condition.epsilon - worst.bound, entry))
    return min(bounds, key=lambda bound: bound.value, default=None)
