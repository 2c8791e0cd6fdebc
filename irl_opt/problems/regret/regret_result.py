"""Kind `minimax-regret`, from an instance to a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from irl_opt.core.errors import InputError, SolverError, listing
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.instance.instance import Instance
from irl_opt.instance.loading import load_as
from irl_opt.mdp.model import resolve
from irl_opt.numerics.arithmetic import EXACT, FLOAT, Arithmetic, as_floats
from irl_opt.planning.tabular.endings import describe_episodes
from irl_opt.planning.tabular.unreached import policy_everywhere
from irl_opt.problems.exactly import answer
from irl_opt.problems.maxmin.safe_policy import solve_maxmin
from irl_opt.problems.regret.least_regret import MinimaxRegret, RegretSolution
from irl_opt.problems.regret.oracle import RewardOracle
from irl_opt.problems.regret.regret_certificate import certificate_of
from irl_opt.problems.regret.responses import ExactPolicySet, NoPolicy
from irl_opt.sets.from_instance import Observed, read_evidence, read_policies
from irl_opt.sets.policy_set import PolicyPoint, TabularPolicySet
from irl_opt.sets.weight_lp import BARELY_CONSISTENT

MOST_EXACT_WORK = 10_000  # states times the corners of the box: about a minute in rationals
_LOOP = (
    "The regret is unbounded: with discount 1, looping gains for ever under some consistent "
    "reward. Lower the discount, set a horizon, or let the bounds make loops cost something."
)
_INFINITE = (
    "Every policy's worst regret is infinite, because nothing limits the weight of {}. "
    "State a finite bound."
)
_TOO_MANY = (
    "With {} free weights the consistent set has too many vertices to prove the optimum. This is "
    "the best policy found: its worst regret is at most the value{}. Pin or merge some weights, "
    "or add evidence, to close the gap."
)


class RegretDetails(TypedDict, total=False):
    rival_policy: object  # in the form of `Result.policy`
    rival_feature_expectations: dict[str, float]
    regret_against_rival: float
    group: str
    expert_feature_expectations: dict[str, dict[str, float]]
    planner_calls: int | None
    clash: list[str]
    smallest_epsilon: dict[str, dict[str, float]]


def solve_regret(instance: Instance, run: Run) -> Result:
    return answer(instance, run, _stages)


def groups_of(instance: Instance) -> dict[str, Instance]:
    """Without groups, the instance itself has the name ""."""
    return instance.by_group() or {"": instance}


def regret_problem(
    instance: Instance, run: Run, arithmetic: Arithmetic = FLOAT
) -> tuple[MinimaxRegret | None, list[Observed]]:
    """And each group's evidence. None if no weights are consistent, or no policy is allowed."""
    observed = [read_evidence(own, arithmetic) for own in groups_of(instance).values()]
    oracles = [RewardOracle.of(own.rewards, run) for own in observed]
    policies = read_policies(instance, arithmetic)  # with no run, it plans to the last digit
    if arithmetic.exact:
        policies = ExactPolicySet(policies, oracles[0].units, run)
    if any(oracle.some_weights is None for oracle in oracles) or policies.clash:
        return None, observed
    try:
        return MinimaxRegret(policies, oracles, run), observed
    except NoPolicy:
        return None, observed


def _stages(instance: Instance, run: Run) -> Iterator[Result]:
    lower, upper = instance.box(FLOAT, float("inf"))
    free = int((lower < upper).sum())
    mdps = {instance.world, *(expert.mdp for expert in instance.experts)}
    states = sum(mdp.state_count * (mdp.horizon or 1) for mdp in mdps)
    if run.exact and states * 2**free > MOST_EXACT_WORK:
        raise InputError(
            f"this instance is too large for --exact: it has {states:,} states and {free} free "
            f"weights, and the limit on states * 2^weights is {MOST_EXACT_WORK:,}. Drop --exact; "
            "`verify` checks floating-point results too."
        )
    try:
        yield _solved(instance, run, FLOAT)
    except SolverError:
        if not run.exact:
            raise
        yield Result(status=Status.STALLED)
    run.history.clear()
    yield _solved(instance, run, EXACT)


def _solved(instance: Instance, run: Run, arithmetic: Arithmetic) -> Result:
    problem, observed = regret_problem(instance, run, arithmetic)
    if problem is None:
        return without_policy(
            instance, run.in_rationals() if arithmetic.exact else replace(run, exact=False)
        )
    solution = problem.solve(() if arithmetic.exact else _experts_in(problem.policies, observed))
    if arithmetic.exact and solution.status not in (Status.OPTIMAL, Status.UNBOUNDED):
        from irl_opt.numerics.rational_solve import stop_if_asked

        stop_if_asked(run)
        raise InputError("this instance has too many vertices for --exact; drop it")
    result = result_of(instance, problem, observed, solution)
    result.notes += [note for own in observed for note in own.notes]
    return result


def _experts_in(policies: TabularPolicySet, observed: Sequence[Observed]) -> list[PolicyPoint]:
    """Those who act in the world itself, and within its constraints."""
    return [
        PolicyPoint(seen.feature_expectations, (), seen.occupancy)
        for own in observed
        for seen in own.behaviours
        if seen.model is policies.model
        and seen.occupancy is not None
        and policies.allows(seen.occupancy)
    ]


def without_policy(instance: Instance, run: Run) -> Result:
    """That P_R or P_F is empty is the same finding, with the same proof, as for maxmin."""
    result = solve_maxmin(load_as(instance, "maxmin"), run, "auto")
    if result.status not in (Status.INCONSISTENT, Status.INFEASIBLE):
        raise SolverError(BARELY_CONSISTENT)
    result.method = ""
    return result


def result_of(
    instance: Instance,
    problem: MinimaxRegret,
    observed: Sequence[Observed],
    solution: RegretSolution,
) -> Result:
    found, point, worst, policies = (
        solution.equilibrium,
        solution.point,
        solution.worst,
        problem.policies,
    )
    proof = partial(certificate_of, problem, observed, solution)
    if found is None:
        return Result(status=solution.status, notes=[_LOOP], certificate=proof)
    if point is None or worst is None:
        moved = np.any([witness.weights != 0 for _, witness in found.mixture], axis=0)
        causes = listing(instance.features[j] for j in np.flatnonzero(moved).tolist())
        return Result(status=solution.status, notes=[_INFINITE.format(causes)], certificate=proof)
    if worst.infinite:
        raise SolverError("rounding errors hide whether the regret is finite; state finite bounds")

    witness, model, attained = worst.witness, policies.model, max(worst.attained, 0)
    alone = PolicyPoint(witness.rival.feature_expectations, [(1, witness.rival)])
    rival = policies.policy_for(alone, witness.rival, rare=True)
    assert point.policy is not None and rival.policy is not None
    upper = None if worst.upper is None else float(max(worst.upper, attained))
    agent = policy_everywhere(model, point.policy, found.weights)
    details = RegretDetails(
        rival_policy=policy_everywhere(model, rival.policy, found.weights).to_dict(),
        rival_feature_expectations=instance.named(rival.feature_expectations),
        regret_against_rival=float(attained),
        expert_feature_expectations={
            expert.name: instance.named(behaviour.feature_expectations)
            for own, seen in zip(groups_of(instance).values(), observed, strict=True)
            for expert, behaviour in zip(own.experts, seen.behaviours, strict=True)
        },
        planner_calls=None if problem.exact else policies.planner.calls,
    )
    if group := list(groups_of(instance))[witness.group]:
        details["group"] = group
    result = Result(
        status=solution.status,
        value=float(attained) if solution.status is Status.OPTIMAL else upper,
        lower_bound=float(min(max(found.bound, 0), attained)),
        upper_bound=upper,
        exact_value=str(attained) if problem.exact else None,
        weights=instance.named(witness.weights),
        feature_expectations=instance.named(point.feature_expectations),
        details=dict(details),
        episodes=describe_episodes(resolve(instance.world), as_floats(point.policy)).to_dict(),
        policy=agent.to_dict,
        certificate=partial(proof, rival),
        agent=agent,
    )
    if solution.status is Status.APPROXIMATE:
        least = f", and at least {float(attained):.6g}"
        result.notes.append(_TOO_MANY.format(problem.free, least))
    return result
