"""Kind `plan`."""

from __future__ import annotations

import numpy as np

from irl_opt.checker.audit import Audit, Refusal, show
from irl_opt.checker.bellman import best_return, flow_features, returned_policy
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import resolve


def check_plan(instance: Instance, audit: Audit) -> None:
    if instance.problem.weights is None:
        raise Refusal("problem", "the instance gives no weights to plan for")
    model, proof = resolve(instance.world, audit.arithmetic), audit.certificate
    weights = instance.vector(instance.problem.weights, audit.arithmetic)
    audit.matches("weights", instance.features, weights, audit.rounding * np.abs(weights))
    if audit.result["status"] in ("unbounded", "inconsistent"):
        loop = flow_features(model, proof["loop"].amounts(model.pair_count), 0, audit, "status")
        gains = model.may_loop and loop.at_least(weights) > 0
        audit.no_optimum("unbounded", gains, "a loop gains for ever")
        return

    earned = returned_policy(model, audit)
    least, most = earned.at_least(weights), earned.at_most(weights)
    audit.set_scale(least, np.abs(model.features @ weights).max())
    audit.between("value", most, least, f"the policy earns {show(earned.features @ weights)}")
    upper = best_return(model, weights, proof["values"], audit) if "values" in proof else None
    audit.bounds(least, upper, "the policy earns at least", "no policy earns more than")
