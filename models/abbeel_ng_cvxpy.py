"""Abbeel and Ng's QP in CVXPY: python models/abbeel_ng_cvxpy.py FILE [--solver S]

    maximise t    subject to  w.mu_E >= w.mu_j + t  for each policy j so far,  |w|_2 <= 1

The norm is moved into the objective, as t - |w|^2 / 2, for the solvers that take no cones. That
leaves the direction of w as it is, and makes its length the paper's t.
"""

import cvxpy as cp
import numpy as np
from abbeel_ng_data import main


def solve(objective, constraints, solver):
    problem = cp.Problem(objective, constraints)
    problem.solve(solver=solver)
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise SystemExit(f"a program is {problem.status}; use `irl-opt solve`")


def apprentice(world, mu_E, epsilon, rounds, solver):
    mus = [best_response(world, 0 * mu_E, solver)]
    for _ in range(rounds):
        w, t = cp.Variable(len(mu_E)), cp.Variable()
        beats = [w @ mu_E >= w @ mu_j + t for mu_j in mus]
        solve(cp.Maximize(t - cp.sum_squares(w) / 2), beats, solver)
        margin = np.linalg.norm(w.value)
        if margin <= epsilon:
            break
        unit = w.value / margin
        mus.append(best_response(world, unit, solver))
        if unit @ (mu_E - mus[-1]) >= margin - epsilon:  # no policy comes nearer to the expert
            break

    shares = cp.Variable(len(mus), nonneg=True)
    miss = (mu_E - np.array(mus)).T @ shares
    solve(cp.Minimize(cp.sum_squares(miss)), [cp.sum(shares) == 1], solver)
    return mus, shares.value


def best_response(world, w, solver):
    """The feature expectations of the best policy for w, by the LP over occupancies."""
    x = cp.Variable(world.B.shape[0], nonneg=True)
    solve(cp.Maximize((world.F @ w) @ x), [world.B.T @ x == world.d], solver)
    return world.F.T @ x.value


if __name__ == "__main__":
    main(__doc__, "CLARABEL", apprentice)
