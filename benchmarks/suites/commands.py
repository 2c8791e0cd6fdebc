"""The other commands, outputs and back ends, on the three sizes of the `kinds` suite."""

import json

from harness import Table, cell
from suites.kinds import SIZES, write_tables

COMMANDS = (
    "solve FILE --out OUT.json",
    "verify FILE OUT.json",
    "solve FILE --backend cvxpy",
    "solve FILE --backend pyomo",
    "solve FILE --policy-csv OUT.csv",
    "solve FILE --plot OUT.png",
    "solve FILE --report OUT.html",
    "explain FILE",
    "export FILE OUT.mps",
    "export FILE OUT.lp",
)


def run(bench):
    sizes = SIZES[:1] if bench.quick else SIZES
    table = Table(
        "Every command",
        f"Maxmin on the grids of the `kinds` suite, at about {' / '.join(map(cell, sizes))} "
        "states. Whole processes. Growth is from the second size to the third.",
        ["Command", "Seconds", "Peak MB", "Growth in time"],
    )
    runs = {command: [] for command in COMMANDS}
    for size in sizes:
        path = bench.folder / "instance.json"
        path.write_text(json.dumps(write_tables(bench, "grids", size)("maxmin", {})))
        for command, finished in runs.items():
            words = command.replace("OUT", "{0}/out").replace("FILE", "{0}/instance.json").split()
            finished.append(bench.command(*(word.format(bench.folder) for word in words)))
            assert finished[-1].status == 0, command
    for command, finished in runs.items():
        seconds = " / ".join(cell(one.seconds) for one in finished)
        memory = " / ".join(cell(round(one.megabytes)) for one in finished)
        growth = None if bench.quick else finished[2].seconds / finished[1].seconds
        table.add(f"`{command}`", seconds, memory, growth)
    yield table
