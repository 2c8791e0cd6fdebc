"""Safe policies and inverse reinforcement learning by mathematical programming."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `irl-opt --help` does not wait for NumPy.
_HOMES = {
    "InputError": "core.errors",
    "IrlOptError": "core.errors",
    "SolverError": "core.errors",
    "Result": "core.result",
    "Status": "core.result",
    "Instance": "instance.instance",
    "MDP": "mdp.mdp",
    "Plan": "planning.planner",
    "Policy": "mdp.policy",
    "Trajectories": "mdp.trajectories",
    "build": "instance.loading",
    "load": "instance.loading",
    "mdp_from_arrays": "instance.sources.arrays",
    "read_policy": "instance.policies",
    "toward": "mdp.goals",
    "with_problem": "instance.loading",
    "save_policy": "instance.policies",
    "run_policy": "instance.sources.simulators",
    "summary": "present.summary",
    "plot": "present.plot",
    "report": "api.reporting",
    "solve_many": "api.batch",
    "deploy": "inverse.deploy",
    "solve_maxmin": "api.black_box",
    "Mixture": "planning.mixture",
    "Cut": "rewards.reward_set",
    "separation_oracles": "api.oracles",
    "compare": "api.comparing",
    "verify": "checker",
    "Verdict": "checker.verdict",
    "to_pyomo": "api.models",
    "to_cvxpy": "api.models",
    "export": "api.models",
    "policy_from_model": "api.models",
    "explain": "api.explaining",
    "worst_case": "api.explaining",
    "consistent_ranges": "api.explaining",
    "SimulatorPlanner": "planning.policy_search",
    "Simulator": "planning.simulator",
    "Steps": "planning.environments",
    "solve_inverse": "api.imitating",
    "run_study": "studies",
    "solve": "api.solving",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'irl_opt' has no attribute {name!r}")
    return getattr(import_module(f"irl_opt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
