"""Abbeel and Ng's QP in Pyomo: python models/abbeel_ng_pyomo.py FILE [--solver S]

    maximise t    subject to  w.mu_E >= w.mu_j + t  for each policy j so far,  |w|_2 <= 1

The norm is moved into the objective, as t - |w|^2 / 2, for the solvers that take no cones. That
leaves the direction of w as it is, and makes its length the paper's t.
"""

import numpy as np
import pyomo.environ as pyo
from abbeel_ng_data import main
from maxmin_pyomo import add_occupancy, dot, solve, values


def apprentice(world, mu_E, epsilon, rounds, solver):
    m = pyo.ConcreteModel()
    m.w = pyo.Var(range(len(mu_E)))
    m.t = pyo.Var()
    m.beats = pyo.ConstraintList()
    squares = pyo.quicksum(w**2 for w in m.w.values())
    m.objective = pyo.Objective(expr=m.t - squares / 2, sense=pyo.maximize)

    mus = [best_response(world, 0 * mu_E, solver)]
    for _ in range(rounds):
        m.beats.add(dot(mu_E, m.w) >= dot(mus[-1], m.w) + m.t)
        solve(m, solver)
        margin = np.linalg.norm(values(m.w))
        if margin <= epsilon:
            break
        unit = values(m.w) / margin
        mus.append(best_response(world, unit, solver))
        if unit @ (mu_E - mus[-1]) >= margin - epsilon:  # no policy comes nearer to the expert
            break
    return mus, nearest_mixture(np.array(mus), mu_E, solver)


def best_response(world, w, solver):
    """The feature expectations of the best policy for w, by the LP over occupancies."""
    m = pyo.ConcreteModel()
    add_occupancy(m, world)
    m.objective = pyo.Objective(expr=dot(w, m.mu), sense=pyo.maximize)
    solve(m, solver)
    return values(m.mu)


def nearest_mixture(mus, mu_E, solver):
    """Minimise |mu_E - sum_j share_j mu_j|_2 over the simplex."""
    m = pyo.ConcreteModel()
    m.features = pyo.Set(initialize=range(len(mu_E)))
    m.share = pyo.Var(range(len(mus)), within=pyo.NonNegativeReals)
    m.miss = pyo.Var(m.features)
    m.total = pyo.Constraint(expr=pyo.quicksum(m.share.values()) == 1)
    m.mix = pyo.Constraint(
        m.features, rule=lambda m, i: m.miss[i] == dot(mu_E[i] - mus[:, i], m.share)
    )
    m.objective = pyo.Objective(expr=pyo.quicksum(miss**2 for miss in m.miss.values()))
    solve(m, solver)
    return values(m.share)


if __name__ == "__main__":
    main(__doc__, "highs", apprentice)
