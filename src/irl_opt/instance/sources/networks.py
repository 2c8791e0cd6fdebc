"""Networks: edge lists, networkx graphs and TNTP road networks. Each node is a state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from irl_opt.core.errors import InputError, listing, unknown
from irl_opt.core.numbers import BoolArray, IntArray, Numbers
from irl_opt.instance.names import folded, in_order, index_of, name_of, positions
from irl_opt.instance.schema import MDPSection, NetworkSection
from irl_opt.instance.sources import assembly, tntp
from irl_opt.instance.sources.listed import GOALS, number_names
from irl_opt.instance.tables.columns import NAN
from irl_opt.instance.tables.reading import Context, Shape, read_table
from irl_opt.instance.tables.table import Table
from irl_opt.mdp.mdp import MDP, FeatureTable, Layout

EDGES = Shape(("from", "to"), features=True, aliases={"source": "from", "target": "to"})
NODES = Shape(("node", "x", "y"))


def read_network(section: MDPSection, key: str, context: Context) -> MDP:
    assert section.network is not None
    settings, table, first_through = _edges(section.network, f"{key}.network", context)
    if not len(table):
        raise InputError(f"{table.place}: there are no edges; list at least one")
    nodes, (tail, head) = number_names(table, "from", "to")
    edge = np.arange(len(table))
    if not settings.directed:
        back = edge[tail != head]
        edge, tail, head = np.r_[edge, back], np.r_[tail, head[back]], np.r_[head, tail[back]]
    terminal = assembly.marked(nodes, key, terminal=section.terminal, goal=section.goal)
    usable = ~terminal[tail]
    if first_through > 1:
        zone = np.array(nodes, dtype=np.int64) < first_through
        usable &= terminal[head] | ~zone[head]
        _check_goals_are_not_zones(section, nodes, zone, key, context)
    live = np.ones(len(nodes), dtype=bool)
    if section.goals is None:  # with them, a dead end may be someone's destination
        live = assembly.can_go_on(tail[usable], head[usable], terminal)
    notes = _dead_ends(section, nodes, live, key)
    usable &= live[head]
    renumbered = np.cumsum(live, dtype=np.int32) - 1
    edge, tail, head = edge[usable], renumbered[tail[usable]], renumbered[head[usable]]
    states = [nodes[node] for node in np.flatnonzero(live).tolist()]

    actions, action = _name_actions(states, tail, head, table, edge)
    ones = Numbers(np.ones(len(edge)))
    moves = assembly.Moves(
        states=states,
        actions=actions,
        state=tail,
        action=action,
        next_state=head,
        probability=ones,
        place=lambda entry: table.at(edge[entry]),
    )
    mdp = assembly.assemble(moves, terminal[live], key)
    pairs = mdp.find_pairs(tail, action)
    for attribute in _attributes(settings, table):
        names, by_edge = _features_of(attribute, settings, table, edge, context)
        mdp = assembly.add_features(mdp, names, pair=replace(by_edge, owners=pairs[by_edge.owners]))
    layout = _layout(settings, states, f"{key}.network.nodes", context)
    return replace(mdp, layout=layout, notes=mdp.notes + notes)


def _edges(
    settings: NetworkSection, key: str, context: Context
) -> tuple[NetworkSection, Table, int]:
    """The settings with their source's defaults, the edges, and the first node that is no zone."""
    if settings.tntp is not None:
        table, first_through = tntp.read_links(context.path(settings.tntp), f"{key}.tntp")
        attributes = tntp.COSTS if settings.attributes is None else settings.attributes
        typed: dict[str, Any] = {"link_type": {}} if "link_type" in attributes else {}
        update = {"attributes": attributes, "categories": typed | settings.categories}
        return settings.model_copy(update=update), table, first_through
    if hasattr(settings.edges, "is_directed"):
        settings = _from_networkx(settings, key)
    # The headers' case yields to these, as it does to the names of features.
    context.features += [
        *(settings.attributes or ()),
        *settings.categories,
        settings.scale_by or "",
    ]
    return settings, read_table(settings.edges, f"{key}.edges", EDGES, context), 0


def _from_networkx(settings: NetworkSection, key: str) -> NetworkSection:
    graph = settings.edges
    if len(set(map(name_of, graph))) < len(graph):
        raise InputError(f'{key}.edges: two nodes have one name, as 3 and "3" do; relabel one')
    rows = [
        {name: int(x) if isinstance(x, bool | np.bool_) else x for name, x in attributes.items()}
        | {"from": name_of(tail), "to": name_of(head)}
        for tail, head, attributes in graph.edges(data=True)
    ]
    nodes = [
        {"node": name_of(node), "x": place[0], "y": place[1]}
        for node, data in graph.nodes(data=True)
        if (place := data.get("pos", (data.get("x"), data.get("y"))))[1] is not None
    ]
    update = {"edges": rows, "directed": settings.directed and graph.is_directed()}
    return settings.model_copy(
        update=update | ({"nodes": nodes} if nodes and settings.nodes is None else {})
    )


def _check_goals_are_not_zones(
    section: MDPSection, nodes: list[str], zone: BoolArray, key: str, context: Context
) -> None:
    if section.goals is not None:
        table = read_table(section.goals, f"{key}.goals", GOALS, context)
        if np.any(zoned := zone[table.look_up("state", index_of(nodes), "node")]):
            raise table.error(
                zoned,
                "node {state} is a zone, which routes cannot cross; list the nodes that lead to it",
            )


def _dead_ends(section: MDPSection, nodes: list[str], live: BoolArray, key: str) -> tuple[str, ...]:
    dead = [nodes[node] for node in np.flatnonzero(~live).tolist()]
    starts = section.start if isinstance(section.start, dict) else assembly.as_list(section.start)
    stuck = dead[:1] if not live.any() else sorted(set(map(name_of, starts)) & set(dead))
    if stuck:
        raise InputError(
            f"{key}: every route from node {stuck[0]!r} runs into a dead end; name the node where "
            "routes end as `goal`, add edges, or set `directed = false`"
        )
    if not dead:
        return ()
    return (f"In {key}, nodes that lead only to dead ends are left out: {listing(dead, 3)}.",)


def _name_actions(
    states: list[str], tail: IntArray, head: IntArray, table: Table, edge: IntArray
) -> tuple[list[str], IntArray]:
    """An action is named after its head, with "#2", "#3", ... for edges parallel to another."""
    ends = tail.astype(np.int64) * len(states) + head
    _, group, sizes = np.unique(ends, return_inverse=True, return_counts=True)
    parallel = np.flatnonzero(sizes[group] > 1).tolist()
    if not parallel:
        return states, head
    # They are numbered by their attributes, so that the order of rows does not matter.
    columns = [table.cells(name) for name in sorted(EDGES.features_in(table), key=folded)]
    parallel.sort(key=lambda i: (ends[i], [column.text(edge.item(i)) for column in columns]))
    index, action, seen = index_of(states), head.copy(), np.zeros(len(sizes), int)
    for entry in parallel:
        seen[group[entry]] += 1
        if seen[group[entry]] > 1:
            name = f"{states[head[entry]]}#{seen[group[entry]]}"
            while index.get(name, len(states)) < len(states):  # a node already has this name
                name += "_"
            action[entry] = index.setdefault(name, len(index))
    return list(index), action


def _attributes(settings: NetworkSection, table: Table) -> list[str]:
    present = EDGES.features_in(table)
    wanted = [
        *(present if settings.attributes is None else settings.attributes),
        *settings.categories,
    ]
    for name in [*wanted, *filter(None, [settings.scale_by])]:
        if name not in present:
            raise InputError(f"{table.place}: {unknown('attribute', name, present)}")
    return list(dict.fromkeys(wanted))


def _features_of(
    attribute: str, settings: NetworkSection, table: Table, edge: IntArray, context: Context
) -> tuple[list[str], FeatureTable]:
    """One feature if the attribute is a number, or one indicator for each value if it is text."""
    owners = np.arange(len(edge))
    if attribute not in settings.categories and not table.is_text(attribute):
        try:
            return [attribute], assembly.feature_table(owners, [table.amounts(attribute)[edge]])
        except InputError as error:
            raise InputError(f"{error} (or, if it is text, list it under `categories`)") from None
    cells, renamed = table.cells(attribute), settings.categories.get(attribute, {})
    values = in_order(set(cells.labels) - {"", NAN})
    default = [f"{attribute}={value}" for value in values if value not in renamed]
    spelt = dict(zip(default, context.spell(default) if table.delimiter else default, strict=True))
    names = [name for name in dict.fromkeys([*renamed.values(), *spelt.values()]) if name]
    labels = [renamed.get(label, spelt.get(f"{attribute}={label}", "")) for label in cells.labels]
    by_edge = assembly.indicators(owners, positions(labels, index_of(names))[cells.codes[edge]])
    if settings.scale_by is not None:
        by_edge = replace(by_edge, amounts=table.numbers(settings.scale_by)[edge[by_edge.owners]])
    return names, by_edge


def _layout(
    settings: NetworkSection, states: Sequence[str], key: str, context: Context
) -> Layout | None:
    if settings.nodes is None:
        return None
    if settings.tntp is not None and str(settings.nodes).lower().endswith(".tntp"):
        table = tntp.read_nodes(context.path(settings.nodes), key)
    else:
        table = read_table(settings.nodes, key, NODES, context)
    state = table.find("node", index_of(states))
    x, y = np.full((2, len(states)), np.nan)
    x[state[state >= 0]] = table.numbers("x").floats[state >= 0]
    y[state[state >= 0]] = table.numbers("y").floats[state >= 0]
    return Layout(x, y)
