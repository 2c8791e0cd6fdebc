"""Kind `maxent`: the weights under which the experts' behaviour is soft-optimal."""

from irl_opt.inverse.maxent.solve import solve_maxent

__all__ = ["solve_maxent"]
