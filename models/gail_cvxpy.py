"""Tabular GAIL in CVXPY: python models/gail_cvxpy.py FILE [--solver S]

    minimise over occupancies x    KL(x || M) + KL(x_E || M) - lambda H(x),    M = (x + x_E) / 2

The two divergences are what is left of Ho and Ermon's (2016) game once the discriminator is
replaced by its best response, D = x / (x + x_E).
"""

import cvxpy as cp
import numpy as np
from entropy_data import main, solve

from irl_opt.inverse.gail import expert_occupancy
from irl_opt.inverse.imitation import check_actions_known


def gail(instance, mdp, solver):
    check_actions_known(instance)
    x_E = expert_occupancy(instance.experts[0], instance)
    lam = float(instance.problem.entropy_weight)
    x = cp.Variable(len(x_E), nonneg=True)
    seen = x_E > 0  # elsewhere M = x / 2, and the cone would have no interior
    M = (x[seen] + x_E[seen]) / 2
    divergence = cp.sum(cp.rel_entr(x[seen], M) + cp.rel_entr(x_E[seen], M)) + np.log(2) * (
        ~seen @ x
    )
    objective = cp.Minimize(divergence - lam * mdp.causal_entropy(x))
    value = solve(objective, [mdp.B.T @ x == mdp.d], solver)
    return x.value, {"value": value}


if __name__ == "__main__":
    main(__doc__, "gail", gail)
