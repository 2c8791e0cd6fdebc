"""Kind `minimax-regret`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal, rounded, show
from irl_opt.checker.bellman import flow_features, returned_policy
from irl_opt.checker.consistent_weights import ConsistentWeights
from irl_opt.checker.intervals import Expectations
from irl_opt.checker.maxmin import check_maxmin
from irl_opt.checker.regret_bounds import highest, regret_bound
from irl_opt.checker.side_constraints import AllowedPolicies
from irl_opt.core.tolerances import REGRET_TERMS
from irl_opt.instance.instance import Instance
from irl_opt.instance.loading import load_as
from irl_opt.numerics.arithmetic import Array, Scalar


class _Rivals(AllowedPolicies):
    def earned_by(self, proof: Part) -> Expectations:
        """What an occupancy earns, once it is seen to meet the constraints."""
        flow = proof.amounts(self.model.pair_count)
        if self.constraints is not None:
            spent = flow_features(self.constraints.priced, flow, 1, self.audit, "lower_bound")
            self._check(spent.features, spent.totals, self.constraints.limits)
            self.audit.checks[-1:] = [c for c in self.audit.checks[-1:] if not c.holds]
        return flow_features(self.model, flow, 1, self.audit, "lower_bound")


@dataclass(frozen=True, eq=False)
class _Sets:
    policies: _Rivals
    groups: list[ConsistentWeights]
    audit: Audit

    def require_consistent(
        self, group: int, weights: Array, totals: Array, proof: Part, claim: str = "certificate"
    ) -> None:
        """Or, if the proof says `direction`, that consistent weights can move so without end."""
        facts, steps = self.groups[group], self.policies.model.largest_features
        amounts = np.maximum(rounded(totals), steps)
        scale, audit = 0.0, self.audit
        if not audit.exact:
            scale = max(float(totals @ np.abs(weights)), audit.slack / audit.tolerance)
        facts = facts.recession_cone() if _is_direction(proof) else facts
        if objection := facts.objection(weights, proof["expert_values"], audit, scale, amounts):
            raise Refusal(claim, f"the adversary's weights are not consistent: {objection}")

    def witness(self, proof: Part, earned: Expectations) -> Array:
        weights = proof["weights"].vector(len(earned.features))
        self.require_consistent(
            proof["group"].index(len(self.groups)), weights, earned.totals, proof
        )
        return weights

    def mixed_regret(self, proof: Part) -> tuple[Scalar | None, Scalar]:
        """The least that any policy loses to a mixture of rivals, and the mass on true weights."""
        witnesses, (total, mass) = proof["witnesses"].each(), (0, 0)
        mean = self.audit.arithmetic.full(self.policies.model.features.width, 0)
        for y, witness in zip(
            proof["probabilities"].amounts(len(witnesses)), witnesses, strict=True
        ):
            earned = self.policies.earned_by(witness["flow"])
            weights = self.witness(witness, earned)
            total, mean = total + y * earned.at_least(weights), mean + weights * y
            mass += 0 if _is_direction(witness) else y
        best = self.policies.best_return(mean, proof)
        return None if best is None else total - best, mass


def check_regret(instance: Instance, audit: Audit) -> None:
    if audit.result["status"] in ("inconsistent", "infeasible"):
        check_maxmin(load_as(instance, "maxmin"), audit)
        return
    members, groups = list(instance.by_group().values()) or [instance], []
    proofs = audit.certificate["groups"].each(len(members))
    for member, proof in zip(members, proofs, strict=True):
        with _reading(audit, audit.result, proof):
            groups.append(ConsistentWeights.of(member, audit))
    allowed = AllowedPolicies.of(instance, audit)
    sets = _Sets(_Rivals(allowed.model, allowed.constraints, audit), groups, audit)
    if audit.result["status"] == "unbounded":
        _check_unbounded(sets, proofs)
    else:
        _check_policy(sets, proofs)


def _check_policy(sets: _Sets, proofs: list[Part]) -> None:
    policies, audit = sets.policies, sets.audit
    earned = returned_policy(policies.model, audit)
    policies.check_policy()
    rival, worst = _rival(sets), audit.certificate["worst"]
    weights, lost = audit.claimed("weights", sets.groups[0].features), rival - earned
    if _is_direction(worst):
        raise worst.damaged("it is a direction")
    sets.require_consistent(
        worst["group"].index(len(proofs)), weights, lost.totals, worst, "weights"
    )
    audit.check("weights", True, "they are consistent with all the evidence")
    if not audit.exact:
        audit.set_scale((np.abs(lost.features) + REGRET_TERMS * lost.totals) @ np.abs(weights))
    attained = max(lost.at_least(weights), 0)
    with _reading(audit, audit.result["details"], audit.certificate):
        found = f"the rival earns {show(attained, 9)} more than the policy"
        audit.between("regret_against_rival", attained, attained, found)

    total, mass = sets.mixed_regret(audit.certificate["mixture"])
    lower = total / mass if total is not None and mass > 0 and total > 0 else 0
    bounds = [
        regret_bound(policies, f, earned, p) for f, p in zip(sets.groups, proofs, strict=True)
    ]
    upper = highest([0, *bounds])
    optimal = audit.result["status"] == "optimal"
    if optimal or audit.result.get("value") is not None:
        if upper is None:
            raise Refusal("value", "the certificate does not show that the worst regret is finite")
        found = f"the policy's worst regret is proven to lie in [{show(attained)}, {show(upper)}]"
        if show(attained, 9) == show(upper, 9):
            found = f"the policy's worst regret is {show(upper, 9)}"
        most = attained if optimal else audit.arithmetic.scalar(audit.number("upper_bound"))
        audit.between("value", upper, most, found)
    audit.bounds(lower, upper, "every policy's worst regret is at least", "its regret is at most")


def _rival(sets: _Sets) -> Expectations:
    """Check the rival in `details` as the result's own policy is checked."""
    audit, details = sets.audit, sets.audit.result.get("details")
    if not isinstance(details, Mapping):
        raise Refusal("details", "they name no rival")
    claims = {key: details.get(f"rival_{key}") for key in ("policy", "feature_expectations")}
    first = len(audit.checks)
    try:
        with _reading(audit, claims, audit.certificate["rival"]):
            earned = returned_policy(sets.policies.model, audit)
            sets.policies.check_policy()
    except Refusal as refusal:
        raise Refusal("rival", refusal.check.detail) from None
    failures = [check.detail for check in audit.checks[first:] if not check.holds]
    del audit.checks[first:]
    audit.check(
        "rival", not failures, "it is valid, and collects what is stated", "; ".join(failures)
    )
    return earned


def _check_unbounded(sets: _Sets, proofs: list[Part]) -> None:
    policies, audit, model = sets.policies, sets.audit, sets.policies.model
    for group, proof in enumerate(proofs):
        if _is_direction(some := proof["consistent"]):
            raise some.damaged("it is a direction")
        weights = some["weights"].vector(model.features.width)
        sets.require_consistent(group, weights, model.largest_features, some)
    if "loop" in audit.certificate:
        witness = audit.certificate["loop"]
        circling = witness["flow"].amounts(model.pair_count)
        loop = flow_features(model, circling, 0, audit, "status")
        policies.check_loop(circling)
        gains = model.may_loop and loop.at_least(sets.witness(witness, loop)) > 0
        audit.no_optimum("unbounded", gains, "a loop gains for ever under some consistent reward")
    else:
        total, mass = sets.mixed_regret(audit.certificate["mixture"])
        grows = total is not None and mass == 0 and total > 0
        audit.no_optimum("unbounded", grows, "every policy's worst regret is infinite")


def _is_direction(proof: Part) -> bool:
    return "direction" in proof and proof["direction"].content is True


@contextmanager
def _reading(audit: Audit, claims: Mapping[str, object], proof: Part) -> Iterator[None]:
    """Let a part of the result, and of its certificate, stand for the whole for a while."""
    before = audit.result, audit.certificate
    audit.result, audit.certificate = claims, proof
    try:
        yield
    finally:
        audit.result, audit.certificate = before
