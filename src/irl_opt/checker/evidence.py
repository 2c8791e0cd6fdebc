"""P_R, the consistent weights, rebuilt from the instance: what lies in it, and what it implies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.checker.audit import Audit, Part
from irl_opt.checker.bellman import (
    Earned,
    best_return,
    even_among_best,
    flow_features,
    largest_reward,
    policy_features,
)
from irl_opt.checker.routes import best_on_routes, routes_features
from irl_opt.core.numbers import Array, Scalar, widest_of
from irl_opt.instance.claims import Claim, Stated, stated_constraints
from irl_opt.instance.instance import Expert, Instance
from irl_opt.instance.testimony import testimony_of
from irl_opt.mdp.empirical import observed
from irl_opt.mdp.model import Model, resolve


def expert_behaviour(
    expert: Expert, instance: Instance, proof: Part, audit: Audit
) -> tuple[Earned, Array | None]:
    """An expert's feature expectations, worked out afresh, and its policy if it has one."""
    arithmetic = audit.arithmetic
    if expert.trajectories is not None:
        features, _, policy = observed(expert.trajectories, arithmetic)
        return Earned(features), policy
    if expert.feature_expectations is not None:
        return Earned(instance.vector(expert.feature_expectations, arithmetic)), None
    model = resolve(expert.mdp, arithmetic)
    if expert.policy is not None:
        policy = expert.policy.on_model(model, f"{instance.source}: the policy of {expert.name}")
    else:
        weights = instance.vector(expert.optimal_for or {}, arithmetic)
        policy = even_among_best(model, weights, proof, audit, expert.name)
    return policy_features(model, policy, proof, audit, expert.name), policy


@dataclass(frozen=True, eq=False)
class RewardFacts:
    """Each row and condition comes with the uncertainty of the feature expectations in it."""

    features: tuple[str, ...]
    lower: Array
    upper: Array
    stated: list[tuple[Stated, Earned]]
    conditions: list[tuple[Claim, Earned]]

    @classmethod
    def of(cls, instance: Instance, audit: Audit) -> RewardFacts:
        rows = stated_constraints(instance, audit.arithmetic)
        stated = [(row, Earned(row.coefficients)) for row in rows]
        facts = cls(instance.features, *instance.box(audit.arithmetic), stated, [])
        for index, proof in enumerate(audit.certificate["experts"].each(len(instance.experts))):
            facts._hear(instance, index, proof, audit)
        return facts

    def _hear(self, instance: Instance, index: int, proof: Part, audit: Audit) -> None:
        expert = instance.experts[index]
        earned, policy = expert_behaviour(expert, instance, proof, audit)
        strays = [earned.strays]

        def restarted(model: Model, policy: Array) -> Array:
            again = policy_features(model, policy, proof["restarted"], audit, expert.name)
            strays.append(again.strays)
            return again.features

        evaluate = None if audit.exact else restarted
        testimony = testimony_of(
            instance, index, audit.arithmetic, earned.features, policy, evaluate
        )
        self.stated.extend((row, Earned(row.coefficients, strays[0])) for row in testimony.stated)
        self.conditions.extend((one, Earned(one.earned, strays[-1])) for one in testimony.claims)

    @property
    def widest(self) -> Array:
        return widest_of(self.lower, self.upper)

    def objection(self, weights: Array, proof: Part, audit: Audit) -> str | None:
        """Why these weights are not proven consistent, given values in each expert's MDP."""
        for name, inside in zip(
            self.features, (self.lower <= weights) & (weights <= self.upper), strict=True
        ):
            if not inside:
                return f"{name} lies outside its bounds"
        # A bound that is wide only to stand for infinity must not loosen the check alone.
        sizes = (np.abs(weights) + self.widest / 20) * audit.tolerance
        for row, terms in self.stated:
            if not terms.at_least(weights) + np.abs(terms.features) @ sizes >= row.bound:
                return f"they break {row.name}"
        proofs = proof.each(len(self.conditions))
        for (claim, earned), values in zip(self.conditions, proofs, strict=True):
            allowed = np.abs(earned.features) @ sizes
            if claim.model is None:
                best = best_on_routes(claim, weights, audit)
            else:
                best = best_return(claim.model, weights, values, audit)
                allowed = max(allowed, largest_reward(claim.model, sizes))
            limit = earned.at_least(weights) + claim.epsilon + allowed
            if best is None or not claim.factor * best <= limit:
                return f"they are not shown to leave {claim.name} within its epsilon"
        return None

    def least(self, direction: Earned, proof: Part, audit: Audit) -> Scalar:
        """A lower bound on direction.w over P_R, from multipliers: weak duality.

        Each row, times its amount, is something that is at least 0 for all consistent weights.
        Subtract them all, and take the least of what is left over the box.
        """
        rows = [
            (terms.times(amount), amount * row.bound)
            for amount, (row, terms) in zip(
                proof["stated"].amounts(len(self.stated)), self.stated, strict=True
            )
        ]
        amounts = proof["conditions"].amounts(len(self.conditions))
        flows = proof["flows"].each(len(self.conditions))
        for amount, flow, (claim, earned) in zip(amounts, flows, self.conditions, strict=True):
            # A rival's flow earns at most amount * factor * the best return.
            if claim.model is None:
                rival = routes_features(claim, amount, flow, audit)
            else:
                use = flow.amounts(claim.model.pair_count)
                rival = flow_features(claim.model, use, amount * claim.factor, audit, claim.name)
            rows += [(earned.times(amount), -amount * claim.epsilon), (rival.times(-1), 0)]
        left, total, handled = direction, 0, np.abs(direction.features) @ self.widest
        for terms, bound in rows:
            left, total = left - terms, total + bound
            handled += np.abs(terms.features) @ self.widest + abs(bound)
        corner = np.where(left.features > 0, self.lower, self.upper)
        return total + left.features @ corner - left.error(self.widest) - handled * audit.rounding
