"""An instance file as the symbols of Huang, Wu, Precup and Cai (2018), for the maxmin models.

Only the reading is borrowed from irl_opt. Everything that is optimised is in the models.
"""

import argparse
import json
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

import irl_opt
from irl_opt.maxmin.solve import baseline_of
from irl_opt.mdp.model import Model, resolve
from irl_opt.rewards.evidence import read_evidence


@dataclass
class MDP:
    """One row for each state-action pair. An occupancy is an x >= 0 with B'x = d."""

    B: sp.csr_array  # E - gamma P, where E marks each pair's own state
    F: sp.csr_array  # features
    d: np.ndarray  # the start distribution
    model: Model


@dataclass
class Expert:
    """It says of the weights that  c * (the best return in its MDP) <= w.mu + epsilon."""

    mdp: MDP
    mu: np.ndarray
    epsilon: float
    c: float  # 1, or 1 -/+ a relative epsilon


@dataclass
class Data:
    """What is known outright is A w >= b: bounds, constraints and the experts' known returns."""

    world: MDP
    experts: list[Expert]
    A: sp.csr_array
    b: np.ndarray
    baseline: np.ndarray  # feature expectations to improve on; usually 0


def read(path: str) -> Data:
    def matrices(model: Model) -> MDP:
        return MDP(model.bellman.to_scipy(), model.features.to_scipy(), model.start, model)

    instance = irl_opt.load(path)
    known = read_evidence(instance).rewards
    identity = np.eye(len(instance.features))
    A = np.vstack([identity, -identity, *(row.coefficients for row in known.stated)])
    b = np.concatenate([known.lower, -known.upper, [row.bound for row in known.stated]])
    experts = [Expert(matrices(e.model), e.earned, e.epsilon, e.factor) for e in known.conditions]
    world = matrices(resolve(instance.world))
    return Data(world, experts, sp.csr_array(A), b, baseline_of(instance))


def main(description: str, solver: str, direct, lazy) -> None:
    """Run one of a file's two models, each of which returns the value and the occupancy."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--solver", default=solver)
    parser.add_argument("--lazy", action="store_true", help="add the worst weights one at a time")
    options = parser.parse_args()
    try:
        data = read(options.file)
    except irl_opt.InputError as error:
        parser.error(str(error))
    value, x = (lazy if options.lazy else direct)(data, options.solver)

    model, policy = data.world.model, {}
    chances = model.normalise(np.where(x > 1e-9, x, 0))  # pi(a | s) = x(s, a) / x(s)
    for pair in np.flatnonzero(chances * ~model.mdp.terminal[model.mdp_state[model.pair_state]]):
        state, action = model.pair_label(pair)
        policy.setdefault(state, {})[action] = round(chances[pair], 9)
    print(json.dumps({"value": value, "policy": policy}, indent=1))
