"""From an instance to its best deterministic policy, and what that costs."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypedDict

from irl_opt.core.errors import BackendError, InputError
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.evidence.policy_constraints import plan_as_maxmin
from irl_opt.instance.instance import Instance
from irl_opt.numerics.arithmetic import named
from irl_opt.planning.tabular.endings import describe_episodes
from irl_opt.planning.tabular.unreached import policy_everywhere
from irl_opt.problems.deterministic.branch_and_bound import BranchAndBound
from irl_opt.problems.deterministic.milp import milp_choice
from irl_opt.problems.maxmin.bounds import LowerBound
from irl_opt.problems.maxmin.certificate import certificate_of, lower_bound_proof
from irl_opt.problems.maxmin.formulations import Formulation
from irl_opt.problems.maxmin.game import Game
from irl_opt.problems.maxmin.rescaling import solve_game
from irl_opt.problems.plan.exact_plan import solve_plan
from irl_opt.problems.plan.value_programs import given_weights
from irl_opt.sets.certificate_parts import Entry, heading
from irl_opt.sets.trust_region import holding

# Once the tree has a policy, the MILP gets half as long as the search so far, within these limits.
_FEWEST_MILP_SECONDS, _MILP_SECONDS = 2.0, 20.0
_NONE = "No deterministic policy meets the constraints, though one that randomises does."
_UNPROVEN = (
    "After {:,} nodes of branch and bound, {}. Raise `rounds` under [problem] to search further."
)


class DeterministicDetails(TypedDict):
    randomised_value: float | None
    cost_of_determinism: float | None
    nodes: int


def solve_deterministic_plan(instance: Instance, run: Run) -> Result:
    if not instance.problem.constraints:
        return solve_plan(instance, run)  # its policy never randomises
    given_weights(instance)
    return solve_deterministic(plan_as_maxmin(instance), run, "auto")


def solve_deterministic(instance: Instance, run: Run, method: str | None = None) -> Result:
    if run.exact:
        raise InputError("deterministic = true has no exact form; drop it, or drop --exact")
    formulation = Formulation.of(instance, run=run)
    game = formulation.game(run)
    game = replace(game, settings=game.settings.model_copy(update={"rounds": None}))
    relaxed = solve_game(game, method)
    if relaxed.cone or relaxed.result.status in (Status.INCONSISTENT, Status.INFEASIBLE):
        relaxed.result.certificate = certificate_of(formulation, relaxed)
        return relaxed.result
    run.history.clear()
    model, tree = formulation.policies.model, BranchAndBound(instance, relaxed)
    if relaxed.lower is not None and relaxed.lower.point.policy is not None:
        tree.offer(model.best_pairs(relaxed.lower.point.policy))
    method, notes = relaxed.result.method, list[str]()
    if not tree.finished:
        method, notes = _search(instance, relaxed.game, tree)

    result = _result(formulation, relaxed.game, tree)
    result.method = method
    randomised = relaxed.result.value if relaxed.result.status is Status.OPTIMAL else None
    cost = None if randomised is None or result.value is None else max(randomised - result.value, 0)
    result.details |= DeterministicDetails(
        randomised_value=randomised, cost_of_determinism=cost, nodes=tree.nodes
    )
    result.notes += [*notes, *formulation.observed.notes]
    return result


def _search(instance: Instance, game: Game, tree: BranchAndBound) -> tuple[str, list[str]]:
    """The tree first, since its rounding mostly finds the optimum. Returns what ran, and notes."""
    run, method, notes = game.run, "branch-and-bound", []
    tree.search(instance.problem.rounds, min(_MILP_SECONDS, run.seconds_left / 2))
    if not tree.finished and not run.stopped:
        seconds = max(run.seconds / 2, _FEWEST_MILP_SECONDS) if tree.best else math.inf
        try:
            choice = milp_choice(instance, game, min(seconds, _MILP_SECONDS, run.seconds_left / 2))
        except BackendError as error:
            notes.append(f"The MILP was not solved: {error}.")
        else:
            method = "milp"
            if choice is not None:
                tree.offer(choice)
        tree.search(instance.problem.rounds)
    return method, notes


def _result(formulation: Formulation, game: Game, tree: BranchAndBound) -> Result:
    best, upper, model = tree.best, tree.upper_bound, formulation.policies.model

    def certificate() -> Entry:
        proof = {} if best is None else lower_bound_proof(_around(game, best), best, model)
        return {
            **heading(game.run),
            **formulation.entries(),
            **proof,
            "tree": list(tree.root.entries()),
        }

    if best is None and tree.finished:
        return Result(status=Status.INFEASIBLE, notes=[_NONE], certificate=certificate)
    bound = upper if math.isfinite(upper) else None
    if best is None:
        note = _UNPROVEN.format(tree.nodes, "no deterministic policy was found")
        return Result(status=game.run.stopped or Status.ITERATION_LIMIT, notes=[note])
    policy, worst, features = best.point.policy, best.worst, game.rewards.features
    rewards = game.rewards.unrestricted
    assert policy is not None
    agent = policy_everywhere(model, policy, worst.weights)
    return Result(
        status=Status.OPTIMAL if tree.finished else game.run.stopped or Status.APPROXIMATE,
        value=worst.value + 0.0,
        lower_bound=worst.bound + 0.0,
        upper_bound=None if bound is None else max(bound, worst.value) + 0.0,
        weights=named(features, worst.weights.clip(rewards.lower, rewards.upper)),
        feature_expectations=named(features, best.point.feature_expectations),
        notes=[] if tree.finished else [_UNPROVEN.format(tree.nodes, "a better one may exist")],
        episodes=describe_episodes(model, policy).to_dict(),
        policy=agent.to_dict,
        certificate=certificate,
        agent=agent,
    )


def _around(game: Game, best: LowerBound) -> Game:
    """The game in a trust region that holds this worst case."""
    return replace(game, rewards=holding(game.rewards, best.worst.weights), known_weights=None)
