"""An instance file as the symbols of the causal MaxEnt and GAIL programs.

Only the reading is borrowed from irl_opt. Everything that is optimised is in the models.
"""

import argparse
import json
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import irl_opt
from irl_opt.mdp.model import resolve


@dataclass
class MDP:
    """One row for each state-action pair. An occupancy is an x >= 0 with B'x = d."""

    B: sp.csr_array  # E - gamma P
    E: sp.csr_array  # marks each pair's own state
    F: sp.csr_array  # features
    d: np.ndarray  # the start distribution

    def causal_entropy(self, x):
        """H(x) = -sum of x(s, a) log(x(s, a) / x(s)), which is concave."""
        return -cp.sum(cp.rel_entr(x, self.E @ (self.E.T @ x)))


def solve(objective, constraints, solver):
    problem = cp.Problem(objective, constraints)
    problem.solve(solver=solver)
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise SystemExit(f"the program is {problem.status}; `irl-opt solve` says why")
    return float(problem.value)


def answer(instance, program, solver="CLARABEL"):
    """Run `program(instance, mdp, solver)`, which returns an occupancy and its own findings."""
    if [expert.mdp for expert in instance.experts] != [instance.world]:
        raise irl_opt.InputError("this model takes one expert, who acts where the policy will")
    model = resolve(instance.world)
    E = sp.eye_array(model.state_count, format="csr")[model.pair_state]
    mdp = MDP(model.bellman.to_scipy(), E, model.features.to_scipy(), model.start)
    x, findings = program(instance, mdp, solver)
    chances = model.normalise(np.maximum(x, 1e-12))  # pi(a | s) = x(s, a) / x(s)
    return findings | {"policy": irl_opt.Policy.from_model(model, chances).to_dict()}


def main(description, kind, program):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--solver", default="CLARABEL", help="any with the exponential cone")
    options = parser.parse_args()
    try:
        instance = irl_opt.with_problem(irl_opt.load(options.file), kind)
        print(json.dumps(answer(instance, program, options.solver), indent=1))
    except irl_opt.InputError as error:
        parser.error(str(error))
