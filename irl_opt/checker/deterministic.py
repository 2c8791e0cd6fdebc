"""`deterministic = true`. The leaves of a branch-and-bound tree prove the upper bound."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal
from irl_opt.checker.consistent_weights import ConsistentWeights, expert_behaviour
from irl_opt.checker.maxmin import check_maxmin
from irl_opt.checker.plan import check_plan
from irl_opt.checker.side_constraints import AllowedPolicies
from irl_opt.checker.stated_policy import stated_policy
from irl_opt.evidence.policy_constraints import PolicyConstraints, plan_as_maxmin
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import Model, resolve
from irl_opt.mdp.submodel import branches, least_occupancy, submodel
from irl_opt.numerics.arithmetic import BoolArray, IntArray


def check_deterministic_plan(instance: Instance, audit: Audit) -> None:
    if instance.problem.constraints:
        check_deterministic(plan_as_maxmin(instance), audit)
        return
    check_plan(instance, audit)
    if audit.result.get("policy") is not None:
        _check_no_lottery(resolve(instance.world, audit.arithmetic), audit)


def check_deterministic(instance: Instance, audit: Audit) -> None:
    claims, model = audit.result, resolve(instance.world, audit.arithmetic)
    if "tree" not in audit.certificate:  # what holds of all policies holds of these
        if "loop" in audit.certificate:
            raise Refusal("status", "a deterministic policy cannot both circle and end")
        check_maxmin(instance, audit)
        if claims.get("policy") is not None:
            _check_no_lottery(model, audit)
        return
    if claims["status"] == "infeasible":
        empty = _upper_bound(instance, model, audit) == -math.inf
        audit.no_optimum("infeasible", empty, "no deterministic policy meets the constraints")
        return
    audit.result, notes = {**claims, "status": "approximate", "upper_bound": None}, len(audit.notes)
    check_maxmin(instance, audit)
    audit.result, audit.notes[notes : notes + 1] = claims, []
    _check_no_lottery(model, audit)
    worst = audit.certificate["worst"]["weights"].vector(len(instance.features))
    audit.matches("weights", instance.features, worst, 0)
    upper, lower = _upper_bound(instance, model, audit), audit.number("value")
    proven = None if upper == math.inf else upper
    audit.result = {**claims, "lower_bound": None}
    audit.bounds(lower, proven, "it earns", "no deterministic policy guarantees more than")


def _check_no_lottery(model: Model, audit: Audit) -> None:
    policy = stated_policy(model, audit)
    pure = np.all((policy == 0) | (policy == 1))
    audit.check("policy", pure, "it takes one action in each state", "it randomises")


def _upper_bound(instance: Instance, model: Model, audit: Audit) -> float:
    """The highest of the leaves' bounds. Every deterministic policy belongs to one leaf."""
    consistent, baseline, highest = ConsistentWeights.of(instance, audit), None, -math.inf
    if instance.baseline is not None:
        proof = audit.certificate["baseline"]
        baseline = expert_behaviour(instance.baseline, instance, proof, audit)[0]
    for part, leaf, fixed in _leaves(model, audit.certificate["tree"]):
        policies = AllowedPolicies(part, PolicyConstraints.of(instance, part), audit)
        if "values" not in leaf:
            return math.inf
        if "weights" not in leaf:
            best = policies.best_return(np.zeros(len(instance.features)), leaf)
            highest = highest if best is not None and best < 0 else math.inf
            continue
        weights = leaf["weights"].vector(len(instance.features))
        scale, steps = audit.slack / audit.tolerance, model.largest_features
        if objection := consistent.objection(weights, leaf["expert_values"], audit, scale, steps):
            raise Refusal("certificate", f"the weights of a leaf are not consistent: {objection}")
        best = policies.best_return(weights, leaf)
        bound = (
            best - (baseline.at_least(weights) if baseline else 0) if best is not None else math.inf
        )
        if fixed is not None and not audit.exact:
            least = policies.reduced_costs(weights, leaf)[fixed].min(initial=math.inf)
            bound -= least_occupancy(part) * max(least, 0)
        highest = max(highest, bound if bound < math.inf else math.inf)  # NaN proves nothing
    return highest


def _leaves(model: Model, tree: Part) -> Iterator[tuple[Model, Part, BoolArray | None]]:
    """Those that hold a policy which ends, each with the part of the model that is left to it.

    A node with `kept` pairs is a leaf for the policies that use any other, which are marked. Its
    child is the model of the kept pairs, numbered afresh.
    """
    waiting = [(model, np.ones(model.pair_count, dtype=bool))]
    for node in tree.each():
        if not waiting:
            raise tree.damaged("it goes on after its last leaf")
        model, allowed = waiting.pop()
        if "pair" in node:
            sides = branches(model, allowed, node["pair"].index(model.pair_count))
            waiting += [(model, side) for side in reversed(sides)]
        elif (found := _submodel(model, allowed, node)) and "kept" in node:
            part, kept = found[0], np.zeros(found[0].pair_count, dtype=bool)
            kept[[pair.index(len(kept)) for pair in node["kept"].each()]] = True
            if (reduced := _submodel(part, kept, node)) is None:
                raise node.damaged("it keeps no policy that ends")
            waiting.append((reduced[0], np.ones(reduced[0].pair_count, dtype=bool)))
            yield part, node, ~kept
        elif found:
            yield found[0], node, None
    if waiting:
        raise tree.damaged("a branch has no leaf")


def _submodel(model: Model, allowed: BoolArray, node: Part) -> tuple[Model, IntArray] | None:
    if not model.states_with(allowed).all():
        raise node.damaged("it leaves a state with no action")
    return submodel(model, allowed)
