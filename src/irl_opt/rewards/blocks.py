"""P_R as blocks of a linear program.

An expert's condition has a compact form: the best return under w is at most d.V exactly when
some values V satisfy BV >= Fw.
"""

from __future__ import annotations

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.numbers import Array
from irl_opt.core.sparse import Sparse
from irl_opt.mdp.model import Model
from irl_opt.programs.program import Rows, Variables
from irl_opt.rewards.reward_set import RewardSet


def weight_variables(rewards: RewardSet, cost: Array | None = None) -> Variables:
    size, label = len(rewards.features), rewards.features.__getitem__
    return Variables("w", size, rewards.lower, rewards.upper, cost, unit=rewards.units, label=label)


def stated_rows(rewards: RewardSet) -> Rows:
    stated, dtype = rewards.stated, rewards.arithmetic.dtype
    table: Array = np.array([row.coefficients for row in stated], dtype)
    terms = {"w": Sparse.from_dense(table.reshape(len(stated), len(rewards.features)))}
    bounds: Array = np.array([row.bound for row in stated], dtype)
    return Rows("stated", terms, ">=", bounds, lambda row: stated[row].name)


def bellman_blocks(
    model: Model, suffix: str, unit: float, cost: Array | None = None
) -> tuple[Variables, Rows]:
    """Values `V<suffix>` and the rows `bellman<suffix>`, BV - Fw >= 0, whose duals are a flow."""
    name = f"V{suffix}"
    values = Variables(name, model.state_count, cost=cost, unit=unit, label=model.state_label)
    terms = {name: model.bellman, "w": -model.features}
    zeros = model.arithmetic.full(model.pair_count, 0)
    return values, Rows(f"bellman{suffix}", terms, ">=", zeros, model.pair_label)


def condition_blocks(rewards: RewardSet, index: int) -> tuple[Variables, Rows, Rows]:
    """Condition `index` in compact form: `V_i`, `bellman_i` and `regret_i`, with i = index + 1."""
    condition, suffix = rewards.conditions[index], f"_{index + 1}"
    model = condition.model
    if model is None:
        raise InputError(
            f"{condition.name} is known only through a planner, so it cannot be written into one "
            "linear program; use the method cuts"
        )
    values, bellman = bellman_blocks(model, suffix, rewards.reward_unit(model))
    terms = {
        "w": Sparse.from_dense(condition.earned),
        values.name: Sparse.from_dense(model.start * -condition.factor),
    }
    allowed = rewards.arithmetic.full(1, -condition.epsilon)
    return values, bellman, Rows(f"regret{suffix}", terms, ">=", allowed, lambda _: condition.name)
