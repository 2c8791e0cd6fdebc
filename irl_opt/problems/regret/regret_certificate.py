"""The certificate of a minimax-regret result. docs/regret.md describes each key."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irl_opt.numerics.arithmetic import Array
from irl_opt.numerics.vectors import pack
from irl_opt.problems.regret.adversary import OuterApproximation, Witness
from irl_opt.problems.regret.least_regret import MinimaxRegret, RegretSolution
from irl_opt.sets.certificate_parts import (
    Entry,
    expert_entries,
    fractions_by_name,
    heading,
    mixed_states,
    policy_entry,
)
from irl_opt.sets.from_instance import Observed
from irl_opt.sets.policy_set import PolicyPoint


def certificate_of(
    problem: MinimaxRegret,
    observed: Sequence[Observed],
    solution: RegretSolution,
    rival: PolicyPoint | None = None,
) -> Entry:
    policies, found, worst = problem.policies, solution.equilibrium, solution.worst
    groups: list[dict[str, object]] = [{"experts": expert_entries(own)} for own in observed]
    proof: dict[str, object] = {**heading(problem.run, problem.exact), "groups": groups}
    if found is not None:
        proof["mixture"] = {
            "probabilities": pack(np.array([y for y, _ in found.mixture])),
            "witnesses": [_with_flow(problem, witness) for _, witness in found.mixture],
            **policies.certificate(found.response, found.weights),
        }
    if solution.point is None or worst is None or rival is None:
        for entry, oracle in zip(groups, problem.groups, strict=True):
            assert oracle.some_weights is not None
            values = oracle.expert_values(oracle.some_weights)
            entry["consistent"] = {"weights": pack(oracle.some_weights), "expert_values": values}
        some = policies.best_response(policies.model.arithmetic.full(policies.size, 0))
        proof["feasible"] = pack(policies.occupancy(some))
        return proof | ({"loop": _with_flow(problem, solution.loop)} if solution.loop else {})

    proof |= _policy(problem, solution.point)
    proof["worst"], proof["rival"] = _witness(problem, worst.witness), _policy(problem, rival)
    if problem.exact:
        names = problem.groups[0].rewards.features
        proof["exact_weights"] = fractions_by_name(names, worst.witness.weights)
    for group, entry in enumerate(groups if worst.upper is not None else ()):
        if worst.affine:
            entry["affine"] = worst.affine[group].proof
        else:
            parts = (part for part in problem.adversary.parts if part.group == group)
            entry["split"] = problem.groups[group].split
            entry["orthants"] = [_orthant(problem, part) for part in parts]
    return proof


def _policy(problem: MinimaxRegret, point: PolicyPoint) -> dict[str, object]:
    model = problem.policies.model
    assert point.policy is not None
    exact = {"exact_policy": mixed_states(model, point.policy)} if problem.exact else {}
    return {"policy": policy_entry(model, point.policy, point.occupancy), **exact}


def _witness(problem: MinimaxRegret, witness: Witness) -> dict[str, object]:
    values = problem.groups[witness.group].expert_values(witness.weights)
    return {"group": witness.group, "weights": pack(witness.weights), "expert_values": values}


def _with_flow(problem: MinimaxRegret, witness: Witness) -> Entry:
    flow = pack(problem.policies.occupancy(witness.rival))
    return _witness(problem, witness) | {"direction": witness.is_direction, "flow": flow}


def _orthant(problem: MinimaxRegret, part: OuterApproximation) -> Entry:
    """The cuts in order, and values at the vertices from which the last ones inherit bounds."""
    polyhedron, oracle = part.polyhedron, problem.groups[part.group]
    part.prune()
    planned = []
    for number, plan in part.plans.items():
        if plan.ray:
            continue
        weights = polyhedron.point(number)
        entry = problem.policies.certificate(plan, weights)
        if plan.upper_bound == 0 and not problem.exact:
            entry = _with_zeros(problem, weights, entry)
        planned.append({"vertex": number, **entry})
    cuts = [
        {"bound": cut}
        if isinstance(cut, int)
        else {
            "row": pack(np.append(cut.normal, cut.offset)),
            "multipliers": oracle.multipliers(cut),
        }
        for cut in part.cuts
    ]
    return {"cuts": cuts, "vertices": planned}


def _with_zeros(problem: MinimaxRegret, weights: Array, entry: Entry) -> Entry:
    """Where nothing pays, values of 0 prove the bound 0 with no rounding error, as a ray needs."""
    if np.any(problem.policies.model.features @ weights > 0):
        return entry
    return {key: pack(np.zeros(1)) for key in entry}
