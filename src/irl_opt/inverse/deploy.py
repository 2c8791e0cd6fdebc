"""Acting on a learnt reward in any MDP, and what a policy loses under the true weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from irl_opt.core.errors import InputError, listing
from irl_opt.core.numbers import FloatArray, Numbers
from irl_opt.core.result import Result
from irl_opt.core.run import Run
from irl_opt.instance.instance import Instance
from irl_opt.inverse.choices import Choices
from irl_opt.maxmin.plan import plan_on
from irl_opt.mdp.mdp import MDP, FeatureTable
from irl_opt.mdp.model import Model, resolve
from irl_opt.mdp.policy import Policy
from irl_opt.planning.linear import feature_expectations_of
from irl_opt.planning.tabular import TabularPlanner

_TIE = 1e-7  # of the largest value: an LP leaves the expert optimal only to its tolerance
_LOOPS = (
    "Under the learnt reward some loop in MDP {} gains for ever, so no policy is best there. "
    "Lower the discount, set a horizon, or bound the weights so that loops cost something."
)


def deploy(result: Result, mdp: MDP | Instance) -> Result:
    """The best policy in an MDP, or in an instance's world, for the reward that a result learnt.

    Weights are matched to the features by name, and the rewards of `ng-russell` to the states.
    """
    if not isinstance(result, Result) or not isinstance(mdp, MDP | Instance):
        raise InputError("deploy takes a result and then an MDP, such as instance.mdps[name]")
    if result.problem in ("maxmin", "lpal"):
        raise InputError(
            f"the weights of a {result.problem} result are an adversary's, not a learnt reward; "
            "set problem.mdp to the other MDP and solve again"
        )
    world, run = mdp.world if isinstance(mdp, Instance) else mdp, Run()
    if result.reward is not None:
        rewards, notes = _by_name(result.reward, world.states, "state", world)
        deployed = plan_on(_paying(world, rewards), np.ones(1), run)
        deployed.reward, deployed.weights = result.reward, None
        if deployed.agent is not None:
            _adopt(deployed, resolve(world), deployed.agent.on_model(resolve(world)))
    elif result.weights is not None:
        weights, notes = _by_name(result.weights, world.features, "feature", world)
        deployed = plan_on(world, weights, run)
    else:
        raise InputError(f"this {result.problem} result holds no reward to deploy")
    deployed.problem, deployed.method, deployed.backend = "plan", "policy-iteration", run.backend
    deployed.seconds, deployed.history = run.seconds, run.history
    deployed.notes += notes
    return deployed


def adopt_best_policy(
    result: Result, world: MDP, weights: FloatArray, run: Run, experts: Sequence[Choices] = ()
) -> None:
    """Give a result the best policy for learnt weights. Ties go the way of an expert in `world`."""
    model = resolve(world)
    _adopt_best(result, model, model.features @ weights, run, experts)


def adopt_state_reward(result: Result, world: MDP, run: Run, experts: Sequence[Choices]) -> None:
    """As `adopt_best_policy`, for the result's reward on states."""
    assert result.reward is not None
    if not any(state in result.reward for state in world.states):
        result.notes.append(
            f"There is no policy for MDP {world.name}, because none of its states has the name of "
            "an expert's. To carry a reward over by features, use ng-russell-features."
        )
        return
    rewards, notes = _by_name(result.reward, world.states, "state", world)
    result.notes += notes
    model = resolve(world)
    _adopt_best(result, model, rewards[model.mdp_state[model.pair_state]], run, experts)


def add_regret(instance: Instance, result: Result) -> None:
    """Under `problem.true_weights`, the best return less that of the result's policy."""
    if instance.problem.true_weights is None:
        return
    try:
        model = resolve(instance.world)
        earned = _expectations(instance, model, result)
    except InputError as error:
        result.notes.append(f"No regret is reported: {error}")
        return
    weights = instance.vector(instance.problem.true_weights)
    best = TabularPlanner(model).plan(weights)
    if best.ray:
        result.notes.append("The regret is infinite: under the true weights a loop gains for ever.")
        return
    most, own = float(weights @ best.feature_expectations), float(weights @ earned)
    result.details |= {"true_return": own, "best_true_return": most, "regret": max(most - own, 0.0)}


def _expectations(instance: Instance, model: Model, result: Result) -> FloatArray:
    agent = result.agent
    if isinstance(agent, Policy) and agent.mdp is model.mdp:
        return feature_expectations_of(model, agent.on_model(model))
    learnt = result.value is not None and (result.weights or result.reward)
    if learnt and (expectations := deploy(result, model.mdp).feature_expectations) is not None:
        return instance.vector(expectations)
    raise InputError(f"the result has no policy in MDP {model.mdp.name}.")


def _by_name(
    learnt: Mapping[str, float], names: Sequence[str], what: str, mdp: MDP
) -> tuple[FloatArray, list[str]]:
    """The learnt numbers in an MDP's order, and a note on those that it has to do without."""
    missing = [name for name in names if name not in learnt]
    if len(missing) == len(names):
        raise InputError(
            f"MDP {mdp.name} has no {what} that the reward names ({listing(learnt, 4)}); "
            f"give its {what}s the same names"
        )
    note = f"Nothing was learnt about {what} {listing(missing, 4)}, so 0 is paid there."
    return np.array([learnt.get(name, 0.0) for name in names], float), [note] * bool(missing)


def _paying(mdp: MDP, rewards: FloatArray) -> MDP:
    """The MDP with one feature, the reward of each state."""
    states = np.arange(mdp.state_count, dtype=np.int32)
    return replace(
        mdp,
        features=("reward",),
        state_features=FeatureTable(states, np.zeros_like(states), Numbers(rewards)),
        pair_features=FeatureTable(),
        transition_features=FeatureTable(),
    )


def _adopt_best(
    result: Result, model: Model, rewards: FloatArray, run: Run, experts: Sequence[Choices]
) -> None:
    planner = TabularPlanner(model, None if run.stopped else run)
    plan = planner.plan_for_rewards(rewards)
    if plan.values is None:
        result.notes.append(_LOOPS.format(model.mdp.name))
        return
    best = policy = planner.probabilities(plan)
    if expert := next((expert for expert in experts if expert.model.mdp is model.mdp), None):
        scores = model.action_values(rewards, plan.values)
        tied = scores >= plan.values[model.pair_state] - _TIE * np.abs(plan.values).max()
        taken = expert.taken
        if model.may_loop:  # the expert's model also has the states that cannot be reached
            taken = np.isin(model.mdp_pair, expert.model.mdp_pair[taken])
        followed = np.logical_or.reduceat(taken & tied, model.first_pair[:-1])
        policy = np.where(followed[model.pair_state], model.normalise((taken & tied) * 1.0), best)
        if model.may_loop:
            policy = np.where(model.never_ending(policy)[model.pair_state], best, policy)
    _adopt(result, model, policy)


def _adopt(result: Result, model: Model, policy: FloatArray) -> None:
    result.agent = Policy.from_model(model, policy)
    result.policy = result.agent.to_dict
    expectations = (feature_expectations_of(model, policy) + 0.0).tolist()
    result.feature_expectations = dict(zip(model.mdp.features, expectations, strict=True))
