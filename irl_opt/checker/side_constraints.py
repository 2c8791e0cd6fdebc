"""`[[problem.constraints]]`: that a policy meets them, and the best return of those that do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.checker.audit import Audit, Part, show
from irl_opt.checker.bellman import best_return, flow_features, highest_advantages, policy_features
from irl_opt.checker.stated_policy import stated_policy
from irl_opt.evidence.policy_constraints import PolicyConstraints
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import Model, resolve
from irl_opt.numerics.arithmetic import Array, Scalar


@dataclass(frozen=True, eq=False)
class AllowedPolicies:
    """P_F, rebuilt from the instance."""

    model: Model
    constraints: PolicyConstraints | None
    audit: Audit

    @classmethod
    def of(cls, instance: Instance, audit: Audit) -> AllowedPolicies:
        model = resolve(instance.world, audit.arithmetic)
        return cls(model, PolicyConstraints.of(instance, model), audit)

    def best_return(self, weights: Array, proof: Part) -> Scalar | None:
        """An upper bound from the proof's `values` and, with constraints, its `prices`."""
        best = best_return(*self._lagrangian(weights, proof), proof["values"], self.audit)
        return None if best is None else best + self.spent(proof)

    def reduced_costs(self, weights: Array, proof: Part) -> Array:
        """For each pair, the least by which a unit of its occupancy lowers that bound."""
        values = proof["values"].vector(self.model.state_count)
        return -highest_advantages(*self._lagrangian(weights, proof), values, self.audit)

    def spent(self, proof: Part) -> Scalar:
        """The most that an allowed policy pays at the proof's prices."""
        if self.constraints is None:
            return 0
        limits = self.constraints.limits
        return (limits + self.audit.rounding * np.abs(limits)) @ proof["prices"].amounts(
            len(limits)
        )

    def check_infeasible(self) -> None:
        """Every allowed policy earns 0 under the weights 0, so a bound below that leaves none."""
        audit, zeros = self.audit, self.audit.arithmetic.full(self.model.features.width, 0)
        best = self.best_return(zeros, audit.certificate) if self.constraints else None
        audit.no_optimum(
            "infeasible", best is not None and best < 0, "no policy meets the constraints"
        )

    def check_policy(self) -> None:
        """That the result's policy meets each constraint, to within the tolerance of its terms."""
        if self.constraints is not None:
            policy, proof = stated_policy(self.model, self.audit), self.audit.certificate["policy"]
            spent = policy_features(self.constraints.priced, policy, proof, self.audit, "policy")
            self._check(spent.features, spent.totals, self.constraints.limits)

    def check_loop(self, flow: Array) -> None:
        """That some policy is allowed, and stays so however long it circles in this loop."""
        if self.constraints is not None:
            audit, priced, limits = self.audit, self.constraints.priced, self.constraints.limits
            occupancy = audit.certificate["feasible"].amounts(priced.pair_count)
            for use, mass in (occupancy, 1), (flow, 0):
                spent = flow_features(priced, use, mass, audit, "status")
                self._check(spent.features + spent.errors, spent.totals, limits * mass)

    def _lagrangian(self, weights: Array, proof: Part) -> tuple[Model, Array]:
        if self.constraints is None:
            return self.model, weights
        prices = proof["prices"].amounts(len(self.constraints.limits))
        return self.constraints.priced, np.append(weights, -prices)

    def _check(self, features: Array, totals: Array, limits: Array) -> None:
        assert self.constraints is not None
        spent, sizes = features[-len(limits) :], totals[-len(limits) :] + np.abs(limits)
        broken = np.flatnonzero(~(spent <= limits + self.audit.tolerance * sizes))
        found = "the policy meets them"
        if len(broken):
            row = self.constraints.rows[broken[0]]
            found = f"the policy breaks {row.name}, with {show(-row.sign * spent[broken[0]])}"
        self.audit.check("constraints", not len(broken), found)
