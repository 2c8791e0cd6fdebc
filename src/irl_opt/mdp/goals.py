"""From a network with many goals to the MDP of one journey."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.core.errors import InputError, unknown
from irl_opt.core.numbers import Numbers
from irl_opt.core.sparse import offsets_of
from irl_opt.mdp.mdp import END, MDP


def toward(mdp: MDP, goal: str | int, start: str | int | Numbers | None = None) -> MDP:
    """The MDP of a traveller bound for one of `mdp.goals`.

    The goal's states gain a last action, "stop", with no features of its own, which leads to one
    new terminal state. The other states keep their numbers. `start` is the name of a state or a
    distribution over `mdp`'s states; by default it is `mdp`'s own.
    """
    if str(goal) not in mdp.goals:
        raise InputError(f"mdps.{mdp.name}: {unknown('goal', goal, mdp.goals)}")
    if isinstance(start, Numbers | None):
        start = mdp.start if start is None else start
    elif str(start) in mdp.state_index:
        start = Numbers((np.arange(mdp.state_count) == mdp.state_index[str(start)]) * 1.0)
    else:
        raise InputError(f"mdps.{mdp.name}: {unknown('state', start, mdp.states)}")
    stops = np.sort(mdp.goals[str(goal)])
    stops = stops[~mdp.terminal[stops]]
    pair_slots = mdp.first_pair[stops + 1]
    slots = mdp.first_transition[pair_slots]
    count = len(mdp.next_state)
    chances = Numbers.concatenate([mdp.probability, Numbers(np.ones(1))])
    action_counts = np.append(np.diff(mdp.first_pair), 1)
    action_counts[stops] += 1
    pair_action = np.insert(mdp.pair_action, pair_slots, len(mdp.actions))
    by_pair, by_move, layout = mdp.pair_features, mdp.transition_features, mdp.layout
    if layout is not None:
        layout = replace(layout, x=np.append(layout.x, np.nan), y=np.append(layout.y, np.nan))
    return replace(
        mdp,
        states=[*mdp.states, unused_name("arrived", mdp.state_index)],
        actions=[*mdp.actions, unused_name("stop", mdp.action_index)],
        first_pair=offsets_of(action_counts),
        pair_action=np.append(pair_action, np.int32(END)),
        first_transition=offsets_of(
            np.append(np.insert(np.diff(mdp.first_transition), pair_slots, 1), 0)
        ),
        next_state=np.insert(mdp.next_state, slots, mdp.state_count),
        probability=chances[np.insert(np.arange(count), slots, count)],
        start=Numbers.concatenate([start, Numbers(np.zeros(1))]),
        pair_features=replace(
            by_pair, owners=by_pair.owners + np.searchsorted(pair_slots, by_pair.owners, "right")
        ),
        transition_features=replace(
            by_move, owners=by_move.owners + np.searchsorted(slots, by_move.owners, "right")
        ),
        goals={},
        layout=layout,
    )


def unused_name(name: str, taken: dict[str, int]) -> str:
    while name in taken:
        name += "_"
    return name
