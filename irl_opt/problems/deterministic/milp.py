"""The occupancy LP with a binary z for each pair: x <= Mz, and one z in each state.

Its answer is only a candidate. No solver's word counts as proof, so M need not be a true bound.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.core.errors import BackendError, SolverError
from irl_opt.instance.instance import Instance
from irl_opt.numerics.arithmetic import FLOAT, IntArray
from irl_opt.numerics.sparse import Sparse
from irl_opt.problems.maxmin.formulations import over_occupancies
from irl_opt.problems.maxmin.game import Game
from irl_opt.problems.maxmin.methods.direct import direct_program
from irl_opt.programs.program import Rows, Variables
from irl_opt.programs.session import solve_program

_MOST_VISITS = 1000.0  # to one state, where discount 1 sets no limit


def milp_choice(instance: Instance, game: Game, seconds: float) -> IntArray | None:
    """A pair for each state: the best that the solver finds in this time.

    None if it finds none, or the LP cannot be written.
    """
    policies, rewards = game.policies.tabular("a MILP"), game.rewards
    if any(condition.model is None for condition in rewards.conditions):
        return None
    model, size = policies.model, policies.model.pair_count
    program = over_occupancies(direct_program(policies, rewards, game.baseline), instance, FLOAT)
    once = model.mdp.horizon is not None or (
        model.may_loop and np.diff(model.transitions.offsets).max() <= 1
    )
    most = 1.0 if once else min(model.longest_episode, _MOST_VISITS if model.may_loop else np.inf)
    identity, by_state = (
        Sparse.identity(size),
        Sparse.selection(model.pair_state, model.state_count),
    )
    rows = [
        Rows("taken", {"x": identity, "z": identity * -most}, "<=", np.zeros(size)),
        Rows("one", {"z": by_state.T}, "==", np.ones(model.state_count)),
    ]
    program = replace(
        program,
        variables=[
            *program.variables,
            Variables("z", size, np.zeros(size), np.ones(size), integer=True),
        ],
        rows=[*program.rows, *rows],
        patience=seconds,
    )
    try:
        solution = solve_program(program, game.run)
    except BackendError:
        raise
    except SolverError:
        return None
    return model.best_pairs(solution.values["z"]) if solution.solved else None
