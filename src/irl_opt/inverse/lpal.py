"""Kind `lpal`: the policy that beats the expert on every feature by the most.

This is maxmin with the expert as its baseline and the simplex as its set of weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from irl_opt.core.numbers import EXACT, FLOAT, Arithmetic, Array, as_fraction
from irl_opt.core.result import Result
from irl_opt.core.run import Run
from irl_opt.instance.instance import Constraint, Expert, Instance, Knowledge
from irl_opt.inverse.targets import describe_experts, expert_expectations, pooled
from irl_opt.maxmin.solve import solve_maxmin


def solve_lpal(instance: Instance, run: Run) -> Result:
    expectations = expert_expectations(instance, EXACT if run.exact else FLOAT)
    result = solve_maxmin(as_maxmin(instance, expectations), run)
    return result
