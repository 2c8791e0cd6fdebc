"""One fit by econirl, in its own environment: python maxent_econirl.py PROBLEM.npz

Prints the time at which the warm-up ended, and then the fit's seconds and weights.
"""

import json
import sys
import time

import jax.numpy as jnp
import numpy as np
from econirl.core.types import DDCProblem, Panel, Trajectory
from econirl.estimation.mce_irl import MCEIRLEstimator
from econirl.estimation.nfxp import NFXPEstimator
from econirl.preferences.action_reward import ActionDependentReward

given = np.load(sys.argv[1])
size, actions, width = given["features"].shape
moves = np.zeros((size * actions, size))
np.add.at(moves, (given["rows"], given["columns"]), given["chances"])
moves = jnp.array(moves.reshape(size, actions, size).transpose(1, 0, 2))
horizon = int(given["horizon"]) or None
problem = DDCProblem(size, actions, float(given["discount"]), num_periods=horizon)
reward = ActionDependentReward(jnp.array(given["features"]), [f"f{j}" for j in range(width)])
cuts = np.flatnonzero(np.diff(given["episode"])) + 1
episodes = zip(np.split(given["state"], cuts), np.split(given["action"], cuts), strict=True)
panel = Panel([Trajectory(*map(jnp.array, (s, a, np.append(s[1:], s[-1])))) for s, a in episodes])


def fit(rounds):
    tuned = {"inner_solver": "policy", "outer_max_iter": rounds}
    if given["likelihood"]:
        estimator = NFXPEstimator(inner_tol=1e-9, outer_tol=1e-4, compute_hessian=False, **tuned)
    else:
        optimizer = "L-BFGS-B" if horizon else "root"  # the ones that match features
        estimator = MCEIRLEstimator(optimizer=optimizer, outer_tol=1e-4, compute_se=False, **tuned)
    started = time.perf_counter()
    found = estimator.estimate(
        panel, reward, problem, moves, initial_params=jnp.array(given["first"])
    )
    weights = np.asarray(found.parameters).tolist()
    return time.perf_counter() - started, weights


fit(1)  # compiles
print(time.time(), flush=True)
runs = [fit(500)]
while len(runs) < 3 and runs[0][0] < 1.5:
    runs.append(fit(500))
print(json.dumps(min(runs)))
