"""Kinds `ng-russell-features` and `ng-russell-trajectories`.

p(x) = min(x, penalty * x) is at most y * x for any y from 1 to the penalty. So multipliers whose
sum in each group lies in that range turn the objective into a linear bound, pull.w.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irl_opt.checker.apprenticeship import expert_behaviours
from irl_opt.checker.audit import Audit, Part, Refusal, rounded, show
from irl_opt.checker.choices import (
    check_best_policy,
    check_flow,
    each_expert,
    expert_values,
    leads,
    least_by,
    residual,
    swaps,
)
from irl_opt.core.numbers import Array, IntArray, sum_by, widest_of
from irl_opt.instance.choices import Choices
from irl_opt.instance.claims import Stated, stated_constraints
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import resolve


def check_features(instance: Instance, audit: Audit) -> None:
    weights = audit.claimed("weights", instance.features)
    experts = list(each_expert(instance, audit, by_features=True))
    samples = [_sample(seen, proof, instance.problem.sampled_states) for seen, proof in experts]
    ends = np.cumsum([len(pairs) for pairs in samples])
    shares = np.split(audit.certificate["rivals"].amounts(int(ends[-1])), ends[:-1])
    least, totals, pull = [], [], weights * 0
    for (seen, proof), pairs, amounts in zip(experts, samples, shares, strict=True):
        model, (group, leaders) = seen.model, seen.groups(pairs, instance.problem.margin)
        rewards, use = model.features @ weights, swaps(seen, pairs, amounts)
        scores = rewards
        if model.discount != 0:  # margins are differences of Q, divided by the discount
            values = expert_values(seen, rewards, proof["V"], audit)
            flow = proof["flow"].vector(model.state_count)
            check_flow(seen, flow, model.transitions.weigh_rows(use), amounts, audit)
            scores = rewards / model.discount + model.transitions @ values
            use = use / model.discount + flow[model.pair_state] * seen.policy
        least.append(least_by(group, leads(seen, scores)[pairs]))
        totals.append(sum_by(group, amounts, len(leaders)))
        pull = pull + model.features.weigh_rows(use)
    _check_optimum(instance, audit, weights, np.concatenate(least), np.concatenate(totals), pull)


def check_trajectories(instance: Instance, audit: Audit) -> None:
    weights, proof = audit.claimed("weights", instance.features), audit.certificate
    experts = [earned.features for earned in expert_behaviours(instance, audit)]
    tried = [entry.vector(len(weights)) for entry in proof["tried"].each()]
    owners = [entry.content for entry in proof["tried_by"].each(len(tried))]
    if not all(type(n) is int for n in owners) or set(owners) != set(range(len(experts))):
        raise proof["tried_by"].damaged("it does not number the experts")
    gaps, amounts = np.array(experts)[owners] - np.array(tried), proof["rivals"].amounts(len(tried))
    zero = audit.arithmetic.scalar(0)
    loops = [Stated("a loop", entry.vector(len(weights)), zero) for entry in proof["loops"].each()]
    _check_optimum(instance, audit, weights, gaps @ weights, amounts, amounts @ gaps, loops)
    audit.notes.append(
        f"This proves the last LP. The simulated feature expectations of its {len(tried)} policies "
        "were taken from the result."
    )


def _sample(seen: Choices, proof: Part, most: int) -> IntArray:
    """The rival pairs of the states drawn."""
    owners = seen.model.pair_state[seen.rivals]
    kept = proof["sampled"].amounts(seen.model.state_count)[owners] != 0
    if len(np.unique(owners[kept])) != min(most, len(np.unique(owners))):
        raise proof["sampled"].damaged("it does not hold as many states as `sampled_states` asks")
    return seen.rivals[kept]


def _check_optimum(
    instance: Instance,
    audit: Audit,
    weights: Array,
    margins: Array,
    totals: Array,
    pull: Array,
    loops: Sequence[Stated] = (),
) -> None:
    """`margins` and `totals` hold each group's least margin and the sum of its multipliers."""
    arithmetic, (lower, upper) = audit.arithmetic, instance.box(audit.arithmetic)
    rows = [*stated_constraints(instance, arithmetic), *loops]
    widest = widest_of(lower, upper)
    sizes = (np.abs(weights) + widest / 20) * audit.tolerance
    met = all(r.coefficients @ weights + np.abs(r.coefficients) @ sizes >= r.bound for r in rows)
    if not met or np.any(weights < lower) or np.any(weights > upper):
        raise Refusal("weights", "they break a bound or a constraint")
    audit.check("weights", True, "they meet their bounds and constraints")

    penalty, noise = (
        arithmetic.scalar(instance.problem.violation_penalty),
        residual(audit),
    )
    value = arithmetic.scalar(0) + np.minimum(margins, margins * penalty).sum()
    models = [resolve(expert.mdp) for expert in instance.experts]
    largest = max(model.largest_features @ rounded(widest) for model in models)
    audit.set_scale(value, arithmetic.scalar(largest))
    audit.between("value", value, value, f"the weights' margins come to {show(value)}")
    if not np.all((totals >= 1 - noise) & (totals <= penalty * (1 + noise))):
        raise Refusal("upper_bound", "the multipliers do not lie between 1 and the penalty")
    bound = arithmetic.scalar(0)
    for amount, row in zip(audit.certificate["stated"].amounts(len(rows)), rows, strict=True):
        pull, bound = pull + row.coefficients * amount, bound - amount * row.bound
    bound += pull @ np.where(pull > 0, upper, lower)
    audit.bounds(value, bound, "the weights attain", "no weights attain more than")
    world = resolve(instance.world, arithmetic)
    check_best_policy(world, world.features @ weights, audit)
