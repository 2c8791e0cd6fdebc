"""One fit by imitation, in its own environment: python maxent_imitation.py PROBLEM.npz

Prints the time at which the warm-up ended, and then the fit's seconds and weights.
"""

import json
import sys
import time

import numpy as np
import torch
from imitation.algorithms import mce_irl
from imitation.rewards.reward_nets import BasicRewardNet
from seals.base_envs import TabularModelPOMDP

SETTINGS = (0.03, 0.5), (0.1, 0.7), (0.02, 0.3)  # Adam's; the fastest counts

given = np.load(sys.argv[1])
size, actions, width = given["features"].shape
moves = np.zeros((size * actions, size))
np.add.at(moves, (given["rows"], given["columns"]), given["chances"])
world = TabularModelPOMDP(
    transition_matrix=moves.reshape(size, actions, size),
    observation_matrix=given["features"][:, 0],
    reward_matrix=np.zeros(size),
    horizon=int(given["horizon"]),
    initial_state_dist=given["start"],
)
visits = np.bincount(given["state"], minlength=size) / len(np.unique(given["episode"]))
occupancy_measures = mce_irl.mce_occupancy_measures


def without_the_last_state(*arguments, **options):
    """imitation counts the state after the last choice, though its planner gives it no reward."""
    by_step, total = occupancy_measures(*arguments, **options)
    return by_step, total - by_step[-1]


mce_irl.mce_occupancy_measures = without_the_last_state


def fit(rounds, rate, momentum):
    spaces = world.observation_space, world.action_space
    net = BasicRewardNet(*spaces, use_action=False, hid_sizes=[]).double()
    weights = next(net.parameters())
    weights.data[:] = torch.tensor(given["first"])
    tuned = {"optimizer_kwargs": {"lr": rate, "betas": (momentum, 0.999)}, "log_interval": None}
    rng = np.random.default_rng(0)
    learner = mce_irl.MCEIRL(visits, world, net, rng, linf_eps=0, grad_l2_eps=1e-4, **tuned)
    started = time.perf_counter()
    learner.train(rounds)
    seconds, steps = time.perf_counter() - started, int(learner.optimizer.state[weights]["step"])
    return seconds, weights.data[0].tolist(), steps


fit(1, *SETTINGS[0])
print(time.time(), flush=True)
best = fit(2000, *SETTINGS[0])
for setting in SETTINGS[1:] if best[0] < 7 else ():
    tried = fit(best[2] + 1, *setting)
    if tried[2] <= best[2]:  # it converged, in no more steps
        best = min(best, tried)
print(json.dumps(best[:2]))
