"""Kind `ng-russell`: a reward for each state under which the expert's actions win by the most."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from irl_opt.core.errors import SolverError, listing
from irl_opt.core.numbers import FLOAT, Arithmetic, FloatArray
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.instance.instance import Instance
from irl_opt.inverse.choices import Choices, read_choices
from irl_opt.inverse.deploy import adopt_state_reward
from irl_opt.inverse.duality import dual_bound, multipliers_of, reduced_costs
from irl_opt.inverse.ng_russell_program import RewardLP
from irl_opt.programs.program import Outcome, Program, Solution
from irl_opt.programs.session import solve_program

_JUST_UNDER = 0.99
_NOISE = 1e-9  # of max_reward: what a solver may leave in place of 0


@dataclass(frozen=True, eq=False)
class Fit:
    """A reward, and its margins computed afresh."""

    reward: FloatArray
    point: dict[str, FloatArray]  # all the program's variables
    margins: FloatArray
    violation: float  # the most by which the point misses a row
    value: float


def solve_ng_russell(instance: Instance, run: Run) -> Result:
    world, lp, l1 = instance.world, reward_lp(instance), instance.problem.l1
    threshold = None
    if l1 is None:
        threshold = find_threshold(lp, run)
        l1 = just_under(threshold or 0.0)
    program = lp.program(l1)
    solution = _solve(program, run)
    fit = _assess(lp, program, solution, float(l1))
    amounts = _repaired_multipliers(lp, program, solution) if solution.solved else None
    upper = None if amounts is None else dual_bound(program, amounts, _reach(lp))
    if threshold is None and not fit.reward.any():
        threshold = find_threshold(lp, run)

    largest = float(lp.max_reward)
    feasible = fit.violation <= run.allowed_gap(0, max(largest, fit.margins.max(initial=0)))
    proven = upper is not None and abs(upper - fit.value) <= run.allowed_gap(fit.value, largest)
    result = Result(
        status=Status.OPTIMAL if feasible and proven else run.stopped or Status.STALLED,
        value=fit.value,
        lower_bound=fit.value if feasible else 0.0,
        upper_bound=None if upper is None else max(upper, fit.value) + 0.0,
        reward=dict(zip(lp.states, (fit.reward + 0.0).tolist(), strict=True)),
        notes=list(_notes(lp, fit, l1, threshold)) if solution.solved else [],
        details={"l1": float(l1), "total_margin": float(fit.margins.sum())},
    )
    run.record(result.lower_bound, result.upper_bound)
    if threshold is not None:
        result.details["l1_threshold"] = threshold
    note_unobserved(result, lp.experts, "The reward holds whatever is done there")
    adopt_state_reward(result, world, run, lp.experts)
    return result


def reward_lp(instance: Instance) -> RewardLP:
    return RewardLP(read_choices(instance), instance.problem.max_reward, instance.problem.margin)


def program_of(instance: Instance, arithmetic: Arithmetic = FLOAT) -> Program:
    lp, l1 = reward_lp(instance), instance.problem.l1
    if l1 is None:
        l1 = just_under(find_threshold(lp, Run()) or 0.0)
    return lp.read_as(arithmetic).program(l1)


def find_threshold(lp: RewardLP, run: Run) -> float | None:
    """The least penalty at which R = 0 is optimal. None if the run was stopped."""
    solution = _solve(lp.threshold_program(), run)
    if not solution.solved:
        return None
    ratio = solution.objective / float(lp.budget)
    return ratio if ratio > 100 * _NOISE else 0.0


def just_under(threshold: float) -> Fraction:
    """Rounded, so that every back end arrives at the same rational."""
    return Fraction(f"{_JUST_UNDER * threshold:.4g}")


def note_unobserved(result: Result, experts: Sequence[Choices], consequence: str) -> None:
    unseen = {expert.name: expert.unobserved_names() for expert in experts}
    for name, states in unseen.items():
        if states:
            result.notes.append(
                f"The action of {name} is unobserved in state {listing(states, 4)}, so no margin "
                f"is counted there. {consequence}."
            )
    if everywhere := list(dict.fromkeys(state for states in unseen.values() for state in states)):
        result.details["unobserved_states"] = everywhere


def _solve(program: Program, run: Run) -> Solution:
    solution = solve_program(program, run)
    if solution.outcome not in (Outcome.SOLVED, Outcome.STOPPED):  # R = 0 fits, and R is bounded
        raise SolverError(
            f"rounding errors made the solver call the program {solution.outcome}; "
            "try the back end cvxpy:CLARABEL"
        )
    return solution


def _assess(lp: RewardLP, program: Program, solution: Solution, l1: float) -> Fit:
    """The solver's reward or, if that earns no margin, the reward 0, which is then as good."""
    zeros = {block.name: np.zeros(block.size) for block in program.variables}
    if solution.solved:
        fit = _fit(lp, program, dict(solution.values), l1)
        if fit.value > 10 * _NOISE * float(lp.max_reward):
            return fit
    return _fit(lp, program, zeros, l1)


def _fit(lp: RewardLP, program: Program, point: dict[str, FloatArray], l1: float) -> Fit:
    reward = point["gain"] - point["loss"]
    reward[np.abs(reward) < 1e-3 * _NOISE * float(lp.max_reward)] = 0
    point["gain"], point["loss"] = np.maximum(reward, 0), np.maximum(-reward, 0)
    for index, expert in enumerate(lp.experts):
        values, margin = (name + lp.suffix(index) for name in ("V", "margin"))
        point[values] = expert.chain.values(reward[lp.places[index]], point[values])
        point[margin] = np.zeros(len(point[margin]))
    sides = {
        rows.name: sum(matrix @ point[name] for name, matrix in rows.terms.items())
        for rows in program.rows
    }
    violation = max(
        float(np.max(abs(sides[r.name]) if r.sense == "==" else -sides[r.name], initial=0))
        for r in program.rows
    )
    margins = []
    for index, expert in enumerate(lp.experts):
        group, leaders = expert.groups(expert.rivals, lp.margin)
        least = np.full(len(leaders), np.inf)
        np.minimum.at(least, group, sides["rivals" + lp.suffix(index)])
        point["margin" + lp.suffix(index)] = np.maximum(least, 0)
        margins.append(least)
    every = np.concatenate(margins)
    return Fit(reward, point, every, violation, float(every.sum() - l1 * np.abs(reward).sum()))


def _repaired_multipliers(
    lp: RewardLP, program: Program, solution: Solution
) -> dict[str, FloatArray]:
    """The solver's multipliers, changed so that the margins and V drop out of their bound."""
    amounts = multipliers_of(program, solution)
    for index, expert in enumerate(lp.experts):
        group, _ = expert.groups(expert.rivals, lp.margin)
        rivals = amounts["rivals" + lp.suffix(index)]
        rivals += (np.maximum(1 - np.bincount(group, rivals), 0) / np.bincount(group))[group]
    costs = reduced_costs(program, amounts)
    for index, expert in enumerate(lp.experts):
        suffix = lp.suffix(index)
        amounts["evaluation" + suffix] -= expert.chain.visits(costs["V" + suffix])
    return amounts


def _reach(lp: RewardLP) -> float:
    """The widest gap between two values: it prices the rounding errors left in the multipliers."""
    lengths = []
    for expert in lp.experts:
        mdp = expert.model.mdp
        if expert.model.may_loop:
            lengths.append(float(expert.chain.values(np.ones(expert.model.state_count)).max()))
        else:
            lengths.append(mdp.horizon + 1 if mdp.horizon else float(1 / (1 - mdp.discount)))
    return 2 * float(lp.max_reward) * max(lengths)


def _notes(lp: RewardLP, fit: Fit, l1: Fraction, threshold: float | None) -> Iterator[str]:
    if fit.reward.any():
        tied = int(np.sum(fit.margins <= 10 * _NOISE * float(lp.max_reward)))
        if tied:
            what = "states with a choice" if lp.margin == "min" else "rival actions"
            yield (
                f"For {tied:,} of the {len(fit.margins):,} {what}, the reward leaves the expert's "
                "action tied with a rival. A lower l1 favours margins over a sparse reward."
            )
        return
    zero = "The reward is all zeros, which explains nothing: it makes every policy optimal."
    if threshold:
        yield f"{zero} l1 = {float(l1):g} is too high; set it below {threshold:.6g}, or leave it out."
    elif not len(fit.margins):
        yield f"{zero} No observed state has an action that the expert could have taken instead."
    elif any(len(expert.alternatives) for expert in lp.experts) or len(lp.experts) > 1:
        yield (
            f"{zero} No other reward makes all the actions seen optimal with a margin. For "
            "experts who err or disagree, use ng-russell-features or maxent."
        )
    else:
        yield (
            f"{zero} No reward on states gives the expert's actions a margin. If rewards depend "
            "on actions, or much is unobserved, use ng-russell-features or maxent."
        )
