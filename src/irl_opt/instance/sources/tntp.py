"""The TNTP format of road networks: metadata in angle brackets, then one link a line."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from irl_opt.core.errors import InputError, listing
from irl_opt.instance.tables.columns import Collector
from irl_opt.instance.tables.table import Table
from irl_opt.instance.text import read_text

COSTS = ["free_flow_time", "length", "toll"]
_LINK = [
    "from",
    "to",
    "capacity",
    "length",
    "free_flow_time",
    "b",
    "power",
    "speed",
    "toll",
    "link_type",
]
_METADATA = re.compile(r"<([A-Z ]+)>[ \t]*(\d{1,12})")


def read_links(path: Path, key: str) -> tuple[Table, int]:
    """The links, and the first through node: those below it are zones, which no route crosses."""
    text = read_text(path, key)
    metadata = {name: int(number) for name, number in _METADATA.findall(text)}
    if "FIRST THRU NODE" not in metadata:
        raise InputError(f"{key}: {path} has no <FIRST THRU NODE>; give a TNTP network (_net) file")
    table = _table(text, f"{key}: {path.name}", _LINK)
    if len(table) != metadata.get("NUMBER OF LINKS", len(table)):
        raise InputError(
            f"{table.place}: it has {len(table):,} links but <NUMBER OF LINKS> is "
            f"{metadata['NUMBER OF LINKS']:,}; check that the file is whole"
        )
    for end in "from", "to":
        cells = table.cells(end)
        strange = cells.among(n for n in cells.labels if not (n.isdecimal() and len(n) < 13))
        if strange.any():
            raise table.error(strange, f"node {{{end}}} is not a whole number; correct it")
    return table, metadata["FIRST THRU NODE"]


def read_nodes(path: Path, key: str) -> Table:
    table = _table(read_text(path, key), f"{key}: {path.name}", ["node", "x", "y"])
    return table.take(~table.cells("node").among(["node", "Node", "NODE"]))


def _table(text: str, place: str, names: list[str]) -> Table:
    cells: list[str] = []
    numbers = []
    for number, line in enumerate(text.replace(";", " ").splitlines(), 1):
        row = line.split()
        if not row or row[0][0] in "<~":
            continue
        if len(row) < len(names):
            raise InputError(
                f"{place}, row {number}: it has {len(row)} fields; give {listing(names, 10)}"
            )
        cells += row[: len(names)]
        numbers.append(number)
    columns = {
        name: Collector().add(cells[i :: len(names)]).finish() for i, name in enumerate(names)
    }
    return Table(place, columns, np.array(numbers, dtype=np.int32))
