"""Reading trajectories, and checking each step against the MDP."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from irl_opt.core.errors import InputError
from irl_opt.core.numbers import BoolArray, IntArray, Numbers
from irl_opt.core.sparse import offsets_of
from irl_opt.instance.names import Numbered, index_of
from irl_opt.instance.schema import ExpertSection
from irl_opt.instance.sources.listed import number_names, offered_pairs
from irl_opt.instance.tables.reading import Context, Shape, read_table
from irl_opt.instance.tables.table import Table
from irl_opt.mdp.mdp import MDP
from irl_opt.mdp.trajectories import STOP, UNRECORDED, Trajectories

_OPTIONAL = "step", "score", "goal", "next_state", "terminated", "truncated"
EPISODES = Shape(("episode", "state"), ("action", *_OPTIONAL))
CHOICES = Shape(("state", "action"), ("episode", *_OPTIONAL))


@dataclass(frozen=True, eq=False)
class Log:
    """A table of trajectories, sorted by episode and step."""

    table: Table
    names: list[str] | Numbered
    episode: IntArray  # of each row

    @property
    def last(self) -> BoolArray:
        return np.diff(self.episode, append=-1) != 0


def read_log(section: ExpertSection, key: str, context: Context) -> Log:
    shape = CHOICES if section.independent else EPISODES
    table = read_table(section.trajectories, key, shape, context)
    if not len(table):
        raise InputError(f"{table.place}: there are no rows; give at least one episode")
    if "episode" not in table:
        return Log(table, Numbered(table.row_numbers), np.arange(len(table)))
    names, (episode,) = number_names(table, "episode")
    steps = table.numbers("step").floats if "step" in table else np.zeros(len(table))
    order = np.lexsort((steps, episode))
    log = Log(table.take(order), names, episode[order])
    if "step" in table and not section.independent:
        _check_steps(log, np.diff(steps[order], prepend=0))
    return log


def _check_steps(log: Log, gaps: np.ndarray) -> None:
    later = ~np.roll(log.last, 1)
    if np.any(repeated := later & (gaps == 0)):
        raise log.table.error(repeated, "episode {episode} has step {step} twice; remove one")
    if np.any(skipping := later & (gaps != 1)):
        raise log.table.error(
            skipping,
            "episode {episode} jumps to step {step}; steps go up by 1, so add the missing rows, "
            "split the episode, or set `independent = true` if each row is a choice on its own",
        )


def read_trajectories(section: ExpertSection, mdp: MDP, key: str, context: Context) -> Trajectories:
    if isinstance(ready := section.trajectories, Trajectories):
        if ready.mdp.pair_action is not mdp.pair_action:
            raise InputError(f"{key}: these belong to another MDP; give them as a table")
        return replace(ready, mdp=mdp)
    log = read_log(section, key, context)
    table, last = log.table, log.last
    states = table.look_up("state", mdp.state_index, "state")
    goals = _goals(log, mdp)
    may_stop = (
        np.zeros(len(table), bool) if goals is None else _at_goal(mdp, goals[log.episode], states)
    )
    pairs = _recorded_pairs(table, mdp, states, may_stop)
    if goals is not None and not section.independent:
        pairs[last & may_stop & (pairs == UNRECORDED) & ~table.flags("truncated")] = STOP
    first_row = offsets_of(np.bincount(log.episode))
    finished = mdp.terminal[states[last]] | (pairs[last] == STOP)
    read = Trajectories(mdp, log.names, first_row, states, pairs, finished, goals, _scores(log))
    if section.independent:
        if np.any(pairs == UNRECORDED):
            raise table.error(pairs == UNRECORDED, "an independent choice needs its `action`")
        return replace(read, independent=True)
    return _with_endings(log, read)


def _recorded_pairs(table: Table, mdp: MDP, states: IntArray, may_stop: BoolArray) -> IntArray:
    ended = mdp.terminal[states]
    stops = may_stop & table.cells("action").among(["stop"])
    acting = np.flatnonzero(~(ended | stops))
    rows = table if len(acting) == len(table) else table.take(acting)
    actions = rows.look_up("action", mdp.action_index, "action", optional=True)
    pairs = np.where(ended, mdp.first_pair[states], STOP).astype(np.int32)
    pairs[acting] = offered_pairs(rows, mdp, states[acting], actions)
    return pairs


def _with_endings(log: Log, read: Trajectories) -> Trajectories:
    """Check the steps, fill in the actions that they reveal, and add each known last arrival."""
    mdp, table, last, states = read.mdp, log.table, log.last, read.states
    over = mdp.terminal[states] | (read.pairs == STOP)
    if np.any(over & ~last):
        raise table.error(
            over & ~last,
            "episode {episode} ends here, in state {state}, but has more rows; remove them or "
            "give them an episode of their own",
        )
    following = np.where(over, -1, _following(log, mdp, states))
    pairs = _check_moves(log, read, following)
    # An action that is sure to lead to one terminal state has finished its episode.
    first = mdp.first_transition
    for_sure = np.flatnonzero(last & ~over & (following < 0) & (pairs >= 0))
    lowest, highest = (
        mdp.next_state[e] for e in (first[pairs[for_sure]], first[pairs[for_sure] + 1] - 1)
    )
    certain = (lowest == highest) & mdp.terminal[lowest] & (np.diff(first)[pairs[for_sure]] == 1)
    following[for_sure[certain]] = lowest[certain]

    extended = np.flatnonzero(last & (following >= 0))
    arrivals = following[extended]
    closing = np.where(mdp.terminal[arrivals], mdp.first_pair[arrivals], UNRECORDED)
    states, pairs = (
        np.insert(states, extended + 1, arrivals),
        np.insert(pairs, extended + 1, closing),
    )
    first_row = offsets_of(np.diff(read.first_row) + (following[last] >= 0))
    final = first_row[1:] - 1
    finished = mdp.terminal[states[final]] | (pairs[final] == STOP)
    if mdp.horizon is not None:
        acted = (pairs[final] != UNRECORDED) & ~mdp.terminal[states[final]]
        step_counts = np.diff(first_row) - 1 + acted
        if np.any(too_long := step_counts > mdp.horizon):
            raise table.error(
                last & too_long[log.episode],
                f"episode {{episode}} takes more steps than the horizon of {mdp.horizon}; raise "
                "the horizon or shorten the episode",
            )
        finished |= step_counts == mdp.horizon
    if np.any(unfinished := table.flags("terminated") & ~(last & finished[log.episode])):
        raise table.error(
            unfinished,
            "episode {episode} is marked terminated, but the MDP does not end here; add the row "
            "of its terminal state, or correct the mark",
        )
    return replace(read, first_row=first_row, states=states, pairs=pairs, finished=finished)


def _following(log: Log, mdp: MDP, states: IntArray) -> IntArray:
    """The state after each row, or -1 where the table does not say."""
    stated = log.table.look_up("next_state", mdp.state_index, "state", optional=True)
    following = np.where(log.last, stated, np.roll(states, -1))
    if np.any(broken := (stated >= 0) & (stated != following)):
        raise log.table.error(
            broken,
            "episode {episode} moves to {next_state}, but its next row is in another state; "
            "correct one of them",
        )
    return following


def _check_moves(log: Log, read: Trajectories, following: IntArray) -> IntArray:
    """Each row's pair, with an unrecorded one filled in where only one can have made the move."""
    mdp, pairs = read.mdp, read.pairs.copy()
    rows = np.flatnonzero(following >= 0)
    matched, transitions = mdp.find_transitions(read.states[rows], pairs[rows], following[rows])
    counts = np.bincount(matched, minlength=len(rows))
    for row in rows[counts == 0][:1]:
        cause = "no action leads" if pairs[row] < 0 else "action {action} cannot lead"
        raise log.table.error(
            np.arange(len(pairs)) == row,
            f"in episode {{episode}}, {cause} from state {{state}} to "
            f"{mdp.states[following[row]]!r}, so the step is impossible in MDP {mdp.name}; correct "
            "the row or the MDP, or set `independent = true` if each row is a choice on its own",
        )
    candidates, starts = mdp.transition_pair[transitions], offsets_of(counts)
    only = candidates[starts[:-1]] == candidates[starts[1:] - 1]
    pairs[rows[only]] = candidates[starts[:-1]][only]
    return pairs


def _goals(log: Log, mdp: MDP) -> IntArray | None:
    if "goal" not in log.table:
        if mdp.goals:
            raise InputError(f"{log.table.place}: MDP {mdp.name} has `goals`; add a `goal` column")
        return None
    if not mdp.goals:
        raise InputError(f"{log.table.place}: a `goal` column needs `goals` in MDP {mdp.name}")
    goals = log.table.look_up("goal", index_of(list(mdp.goals)), "goal", optional=True)
    return goals[_one_per_episode(log, "goal", goals)]


def _at_goal(mdp: MDP, goals: IntArray, states: IntArray) -> BoolArray:
    size = np.int64(mdp.state_count)
    stops = [goal * size + stops for goal, stops in enumerate(mdp.goals.values())]
    return np.isin(goals * size + states, np.concatenate(stops))


def _scores(log: Log) -> Numbers | None:
    if "score" not in log.table:
        return None
    rows = np.flatnonzero(~log.table.cells("score").empty)
    written = log.table.take(rows).numbers("score")
    by_row = np.zeros(len(log.table))
    by_row[rows] = written.floats
    return written[np.searchsorted(rows, _one_per_episode(log, "score", by_row))]


def _one_per_episode(log: Log, column: str, values: np.ndarray) -> IntArray:
    """A row of each episode that gives the column's value. Its other rows agree or are empty."""
    filled = ~log.table.cells(column).empty
    chosen = np.full(len(log.names), -1)
    chosen[log.episode[filled]] = np.flatnonzero(filled)
    if np.any(chosen < 0):
        raise log.table.error(
            chosen[log.episode] < 0, f"episode {{episode}} has no {column}; add it"
        )
    if np.any(differing := filled & (values != values[chosen[log.episode]])):
        raise log.table.error(
            differing,
            f"episode {{episode}} has more than one {column}; give the same one in every row, or "
            "give it in one row and leave the others empty",
        )
    return chosen
