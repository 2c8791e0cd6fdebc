"""Recorded episodes in an MDP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from irl_opt.core.numbers import BoolArray, IntArray, Numbers
from irl_opt.mdp.mdp import MDP

UNRECORDED = -1  # in `pairs`: the row has no action
STOP = -2  # in `pairs`: the traveller stopped here, at the episode's own goal


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """One row for each state visited, episode after episode, in the order of the steps.

    A terminal state is its episode's last row, and carries that state's END pair.
    """

    mdp: MDP
    episodes: Sequence[str]
    first_row: IntArray  # episode e owns rows first_row[e] to first_row[e + 1] - 1
    states: IntArray
    pairs: IntArray  # the MDP's pair taken in each row, or UNRECORDED, or STOP
    finished: BoolArray  # per episode: it ended, rather than being cut off
    goals: IntArray | None = None  # per episode: a position in `mdp.goals`
    scores: Numbers | None = None  # per episode
