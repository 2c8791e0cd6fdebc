"""How fast tables, maps and arrays become instances."""

import json

import numpy as np
import scipy.sparse as sp
from harness import Table, agree

import irl_opt

TARGET = 500_000  # rows a second, from CSV


def run(bench):
    random = np.random.default_rng(bench.seed)
    yield tables(bench, random)
    yield maps_and_arrays(bench, random)


def tables(bench, random):
    table = Table(
        "Reading tables",
        "`irl_opt.build` or `load` on a random MDP with 2 actions and 4 successors, with every "
        "check made; best of 3. Features are timed with transitions from NumPy, and "
        "trajectories on a ready MDP.",
        ["Table", "Rows", "Seconds", "Rows a second"],
    )
    slow = []
    for size in (50,) if bench.quick else (12_500, 125_000):
        for name, read, count in _table_cases(bench.folder, random, size):
            seconds, found = bench.time(read)
            agree(name, count(found), 8 * size, 0)
            table.add(name, 8 * size, seconds, 8 * size / seconds)
            if "CSV" in name and 8 * size / seconds < TARGET:
                slow.append(f"{name} at {8 * size:,} rows")
    table.remarks.append(f"Below {TARGET:,} rows a second from CSV: {'; '.join(slow) or 'none'}.")
    return table


def _table_cases(folder, random, size):
    """Each case's name, its reader, and how to count the rows that it found."""
    state, action = np.repeat(np.arange(size), 8), np.tile(np.repeat([0, 1], 4), size)
    following = random.integers(size, size=8 * size)
    chance = random.dirichlet(np.ones(4), 2 * size).ravel()
    columns = {"state": state, "action": action, "next_state": following}
    mdp = {"discount": 0.9, "start": "uniform"}

    def write(name, columns):
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        lines = [",".join(columns), *(",".join(map(str, row)) for row in rows)]
        (folder / name).write_text("\n".join(lines))
        return folder / name

    def reading(source):
        return lambda: irl_opt.build(mdps={"world": mdp | {"transitions": source}})

    def transitions(instance):
        return len(instance.world.next_state)

    short = write("short.csv", columns | {"probability": np.full(8 * size, 0.25)})
    yield "transitions, CSV, short numbers", reading(short), transitions
    columns["probability"] = chance
    long = write("long.csv", columns)
    yield "transitions, CSV, 17 digits", reading(long), transitions
    (folder / "saved.csv").write_text(long.read_text().replace(",", ";").replace(".", ","))
    yield "transitions, CSV, decimal commas", reading(folder / "saved.csv"), transitions
    names = {key: np.char.mod('"cell %d"', columns[key]) for key in ("state", "next_state")}
    yield "transitions, CSV, quoted names", reading(write("r.csv", columns | names)), transitions
    yield "transitions, NumPy columns", reading(columns), transitions
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    inline = mdp | {"transitions": [dict(zip(columns, row, strict=True)) for row in cells]}
    (folder / "inline.json").write_text(json.dumps({"mdps": {"world": inline}}))
    del inline
    yield "transitions, inline JSON", lambda: irl_opt.load(folder / "inline.json"), transitions

    steps = {"state": state, "action": action, "next_state": np.arange(8 * size) % 4}
    few = mdp | {"transitions": steps | {"probability": np.full(8 * size, 0.25)}}
    for digits in 3, 17:
        amounts = {name: random.uniform(0.1, 1, 8 * size).round(digits) for name in "abcdef"}
        mdps = {"world": few | {"features": write("features.csv", steps | amounts)}}
        yield (
            f"6 features, CSV, {digits} digits",
            lambda mdps=mdps: irl_opt.build(mdps=mdps),
            lambda instance: len(instance.world.transition_features.owners) // 6,
        )

    world, taken, successors = reading(short)().world, [0], following.tolist()
    for outcome in random.integers(8, size=8 * size - 1).tolist():
        taken.append(8 * successors[taken[-1]] + outcome)
    log = {"episode": np.arange(8 * size) // 50, "state": state[taken], "action": action[taken]}
    experts = [{"trajectories": write("log.csv", log)}]
    yield (
        "trajectories, CSV",
        lambda: irl_opt.build(mdps={"world": world}, experts=experts),
        lambda instance: len(instance.experts[0].trajectories.states),
    )


def maps_and_arrays(bench, random):
    table = Table(
        "Building from maps and arrays",
        "Maps have three terrains, a tenth of walls and slip 0.1. Arrays are sparse, with 2 "
        "actions, 4 successors and 4 features. Best of 3.",
        ["Source", "States", "Transitions", "Seconds"],
    )
    for side in (10,) if bench.quick else (100, 316, 1000):
        grid = ["".join(row) for row in random.choice(list(".....aabb#"), (side, side))]
        for moves, features in (4, "cell"), (8, "length"):
            settings = {"grid": grid, "slip": 0.1, "moves": moves, "features": features}
            mdps = {"world": {"discount": 0.99, "start": "uniform", "map": settings}}
            seconds, mdp = bench.time(lambda mdps=mdps: irl_opt.build(mdps=mdps).world)
            agree("open cells", mdp.state_count, side * side - "".join(grid).count("#"), 0)
            table.add(f"map, {moves} moves", mdp.state_count, len(mdp.next_state), seconds)
        size = side * side
        entries = np.full(8 * size, 0.25), random.integers(size, size=8 * size)
        matrix = sp.csr_array((*entries, np.arange(0, 8 * size + 1, 4)), shape=(2 * size, size))
        arrays = matrix, random.random((size, 4))
        seconds, mdp = bench.time(lambda a=arrays: irl_opt.mdp_from_arrays(*a, discount=0.9))
        agree("probability", mdp.probability.floats.sum(), 2 * size, 1e-12)
        table.add("arrays", size, len(mdp.next_state), seconds)
    return table
