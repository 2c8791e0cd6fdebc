"""From the `mdps` of an instance to MDPs that share one tuple of features."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from irl_opt.core.errors import InputError, unknown
from irl_opt.instance import limits
from irl_opt.instance.names import name_of
from irl_opt.instance.schema import InstanceFile, MDPSection
from irl_opt.instance.sources import assembly, listed
from irl_opt.instance.sources.terrain import read_map
from irl_opt.instance.tables.reading import Context
from irl_opt.mdp.goals import toward
from irl_opt.mdp.mdp import MDP


def read_mdps(content: InstanceFile, context: Context) -> dict[str, MDP]:
    mdps: dict[str, MDP] = {}
    # Copies come last, so that they can stand anywhere in the file.
    for name in sorted(
        content.mdps,
        key=lambda name: (
            hasattr(content.mdps[name], "base") and content.mdps[name].base is not None
        ),
    ):
        section: MDPSection | MDP = content.mdps[name]
        if isinstance(section, MDP):
            mdp = section
        else:
            key = f"mdps.{name}"
            mdp = _complete(
                _from_source(section, name, content, mdps, context), section, key, context
            )
        context.features += mdp.features
        mdps[name] = mdp if mdp.name == name else replace(mdp, name=name)
    features = tuple(dict.fromkeys(f for name in content.mdps for f in mdps[name].features))
    return {name: mdps[name].with_features(features) for name in content.mdps}


def _from_source(
    section: MDPSection, name: str, content: InstanceFile, mdps: Mapping[str, MDP], context: Context
) -> MDP:
    key = f"mdps.{name}"
    if section.base is not None:
        originals = [n for n in mdps if getattr(content.mdps[n], "base", None) is None]
        if section.base not in originals:
            raise InputError(f"{key}.base: {unknown('MDP', section.base, originals)}")
        if section.terminal is not None:
            raise InputError(f"{key}.terminal: a copy keeps its base's terminal states; remove it")
        return mdps[section.base]
    if section.discount is None:
        raise InputError(f"{key}.discount: this key is required; give a number from 0 to 1")
    if section.goals is not None:
        section = section.model_copy(update={"goal": None})  # it names one of those goals
    if section.map is not None:
        return read_map(section, key, context)
    if section.transitions is not None:
        return listed.read_transitions(section, key, context)
    raise InputError(f"{key}: give `transitions` or `map`")


def _complete(mdp: MDP, section: MDPSection, key: str, context: Context) -> MDP:
    """Apply the keys that every source shares."""
    mdp = replace(
        mdp,
        discount=mdp.discount if section.discount is None else section.discount,
        horizon=section.horizon or mdp.horizon,
    )
    limits.check_size(key, mdp.state_count, len(mdp.next_state), mdp.horizon)
    if section.features is not None:
        mdp = listed.read_features(mdp, section.features, f"{key}.features", context)
    if section.goals is not None:
        mdp = listed.read_goals(mdp, section.goals, f"{key}.goals", context)
    started = bool(mdp.start.floats.any())
    if section.start is not None and not (section.map and started):
        start = section.start
        if mdp.layout and mdp.layout.rows and name_of(start) in mdp.state_index:
            start = name_of(start)  # [x, y], in a copy of a map
        mdp = assembly.with_start(mdp, start, f"{key}.start")
    elif not started:
        # Episodes with their own goals bring their own starts.
        mdp = assembly.with_start(
            mdp, "uniform" if mdp.goals and section.goal is None else None, f"{key}.start"
        )
    if section.goal is None or ((section.map or section.network) and not mdp.goals):
        return mdp
    if not mdp.goals:
        raise InputError(f"{key}.goal: this MDP has no `goals` table; use `terminal` instead")
    if name_of(section.goal) not in mdp.goals:
        raise InputError(f"{key}.goal: {unknown('goal', name_of(section.goal), mdp.goals)}")
    return toward(mdp, name_of(section.goal))
