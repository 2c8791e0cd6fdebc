"""An instance file as the symbols of Ng and Russell (2000), for the finite-state models.

Only the reading is borrowed from irl_opt. These models form the paper's dense inverse, so they
suit a few hundred states.
"""

import argparse
import json
from dataclasses import dataclass

import numpy as np

import irl_opt
from irl_opt.inverse.teachers import read_teachers


@dataclass
class Data:
    states: list[str]
    P_E: np.ndarray  # states x states: the moves under the expert's policy
    P_a: dict[int, np.ndarray]  # for each state with a choice: one row for each rival action
    gamma: float
    Rmax: float
    l1: float  # the paper's lambda
    margin: str  # "min", as in the paper, or "sum"


def read(path: str, l1: float | None) -> Data:
    instance = irl_opt.with_problem(irl_opt.load(path), "ng-russell")
    problem, (expert, *others) = instance.problem, read_teachers(instance)
    model, owners = expert.model, expert.model.pair_state[expert.rivals]
    P_a = model.transitions.take_rows(expert.rivals).to_scipy().toarray()
    strays = expert.uncertain[expert.observed].any() or P_a[:, expert.uncertain].any()
    if others or len(expert.alternatives) or strays or model.mdp.horizon:
        raise irl_opt.InputError(
            "the paper's LP takes one expert with one action in each state, and no horizon; "
            "`irl-opt solve` takes any"
        )
    if l1 is None and problem.l1 is None:
        raise irl_opt.InputError("give the penalty: --l1, or l1 under [problem]")
    return Data(
        [model.state_label(s) for s in range(model.state_count)],
        expert.moves.to_scipy().toarray(),
        {int(s): P_a[owners == s] for s in np.unique(owners)},
        model.discount,
        float(problem.max_reward),
        float(problem.l1 if l1 is None else l1),
        problem.margin,
    )


def main(description: str, solver: str, solve) -> None:
    """Run a model, which returns its value and the reward."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--solver", default=solver)
    parser.add_argument("--l1", type=float, help="the penalty, in place of the file's")
    options = parser.parse_args()
    try:
        data = read(options.file, options.l1)
    except irl_opt.InputError as error:
        parser.error(str(error))
    value, R = solve(data, options.solver)
    reward = {state: round(float(r), 9) + 0.0 for state, r in zip(data.states, R, strict=True)}
    print(json.dumps({"value": value, "reward": reward}, indent=1))
