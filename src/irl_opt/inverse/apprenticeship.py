"""Kind `apprenticeship`: the policy whose feature expectations lie nearest to the expert's."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from irl_opt.core.numbers import FLOAT, Arithmetic, Array, FloatArray, as_floats
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.core.sparse import Sparse
from irl_opt.instance.instance import Instance
from irl_opt.inverse.matching import Match, judge, match
from irl_opt.inverse.targets import describe_experts, expert_expectations, pooled
from irl_opt.maxmin.certify import policy_from
from irl_opt.maxmin.outcomes import describe_episodes
from irl_opt.mdp.model import Model, resolve
from irl_opt.mdp.policy import Policy
from irl_opt.planning.linear import feature_expectations_of, occupancy_of
from irl_opt.planning.tabular import TabularPlanner
from irl_opt.programs.program import Program, Rows, Variables

_NOT_ATTAINED = (
    "With discount 1, the nearest mixture circles in a loop that its policies all but never "
    "enter. Lower the discount a little, or set a horizon, to get a policy that attains it."
)


def solve_apprenticeship(instance: Instance, run: Run) -> Result:
    model, expectations = resolve(instance.world), expert_expectations(instance)
    target, problem, size = pooled(expectations), instance.problem, step_size(model)
    planner = TabularPlanner(model, run)
    found = match(planner, target, run, problem.rounds, float(problem.stop_distance), size)
    policy, reached = _one_policy(planner, found, target, run.allowed_gap(0, size))

    result = found.result(instance.features, reached, target)
    judge(result, run, size)
    assert result.value is not None
    lost = result.value - found.nearest.distance > run.allowed_gap(result.value, size)
    if result.status is not Status.OPTIMAL and lost and model.may_loop:
        result.status = Status.NOT_ATTAINED
        result.notes.append(_NOT_ATTAINED)
    if found.lower_bound > run.allowed_gap(result.value, size):
        result.notes += _causes(instance)
    result.agent = Policy.from_model(model, policy)
    result.policy = result.agent.to_dict
    result.episodes = lambda: describe_episodes(model, policy).to_dict()
    describe_experts(result, instance, expectations)
    if len(expectations) > 1:
        result.notes.append("The target is the mean of the experts' feature expectations.")
    return result


def program_of(instance: Instance, arithmetic: Arithmetic = FLOAT) -> Program:
    target = pooled(expert_expectations(instance, arithmetic))
    return matching_program(resolve(instance.world, arithmetic), target)


def matching_program(model: Model, target: Array) -> Program:
    """The whole problem as one QP: minimise |miss|^2 with B'x = d, x >= 0, F'x + miss = mu_E."""
    arithmetic, names = model.arithmetic, model.mdp.features
    size, unit = len(names), step_size(model)
    variables = [
        Variables(
            "x", model.pair_count, arithmetic.full(model.pair_count, 0), label=model.pair_label
        ),
        Variables(
            "miss", size, square=arithmetic.full(size, 1), unit=unit, label=names.__getitem__
        ),
    ]
    terms = {"x": model.features.T, "miss": Sparse.identity(size, arithmetic)}
    rows = [
        Rows("flow", {"x": model.bellman.T}, "==", model.start, model.state_label),
        Rows("features", terms, "==", target, names.__getitem__),
    ]
    return Program(variables, rows)


def step_size(model: Model) -> float:
    """The largest one-step reward for weights of unit length."""
    features = model.features
    squares = np.bincount(features.rows, as_floats(features.values) ** 2, 1)
    return float(np.sqrt(squares.max())) or 1.0


def _one_policy(
    planner: TabularPlanner, found: Match, target: FloatArray, allowed: float
) -> tuple[FloatArray, FloatArray]:
    """The stationary policy with the mixture's occupancy, and its feature expectations."""
    model, mixture = planner.model, found.nearest.mixture
    occupancy = sum(share * planner.occupancy(plan) for share, plan in mixture)
    _, chief = max((entry for entry in mixture if not entry[1].ray), key=lambda entry: entry[0])
    proposals = [occupancy]
    if any(plan.ray for _, plan in mixture):
        # A loop counts only if it is entered, and a trace of random actions enters them all.
        wandering = occupancy_of(model, model.normalise(np.ones(model.pair_count)))
        apart = float(np.linalg.norm(model.features.weigh_rows(wandering) - found.nearest.point))
        traces = (allowed * factor / max(apart, allowed * factor) for factor in (0.3, 10, 1000))
        proposals += [(1 - trace) * occupancy + trace * wandering for trace in traces]
    otherwise = planner.probabilities(chief)
    policies = [policy_from(model, np.asarray(x), otherwise, 1e-15) for x in proposals]
    outcomes = [(policy, feature_expectations_of(model, policy)) for policy in policies]
    return min(outcomes, key=lambda outcome: float(np.linalg.norm(outcome[1] - target)))


def _causes(instance: Instance) -> Iterator[str]:
    world = instance.world
    for expert in instance.experts:
        if expert.mdp is not world:
            yield (
                f"The likely cause: {expert.name} acts in MDP {expert.mdp.name}, not in "
                f"{world.name}. To carry a reward over instead, use maxmin or maxent."
            )
        elif expert.trajectories is not None:
            yield (
                f"The likely cause: the trajectories of {expert.name} are a sample, whose mean "
                "may be luckier than any policy. More episodes bring it nearer."
            )
