"""CSV files as people save them. The header is the first row that has the columns wanted."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat, zip_longest
from typing import Any, TypeAlias

import numpy as np

from irl_opt.core.errors import InputError, listing
from irl_opt.instance import limits
from irl_opt.instance.names import folded, tidy
from irl_opt.instance.tables.columns import Cells, Collector
from irl_opt.instance.tables.table import Table

_DELIMITERS = ",;\t|"
_HEADER_ROWS = 100
_BATCH = 500  # rows; larger batches fall out of the cache and wake the garbage collector

Batch: TypeAlias = Sequence[Sequence[str]]


def parse_csv(text: str, place: str, wanted: Sequence[Sequence[str]]) -> Table:
    """Read a table whose header has all the names of one of the `wanted` sets."""
    delimiter, skipped = _find_header(text[:2_000_000], place, wanted)
    batches = _batches(text, delimiter, skipped, place)
    header = [tidy(name) for (name,) in next(batches)]
    columns = _collect(batches, len(header), place)
    numbers = np.arange(len(columns[0]), dtype=np.int32) + skipped + 2
    named: dict[str, Cells] = {}
    for position, (name, column) in enumerate(zip_longest(header, columns, fillvalue="")):
        assert isinstance(column, Cells) and isinstance(name, str)
        if name in named:
            raise InputError(f"{place}: two columns are named {name!r}; rename or remove one")
        if name:
            named[name] = column
        elif position > 0 and not column.empty.all():  # an unnamed first column numbers the rows
            row = np.argmin(column.empty)
            raise InputError(
                f"{place}, row {numbers[row]}: {column.text(row)!r} stands in column "
                f"{position + 1}, which has no header; name the column, or put quotation marks "
                f"around any cell that contains {delimiter!r}"
            )
    table = Table(place, named, numbers, delimiter)
    blank = np.ones(len(table), dtype=bool)
    for column in named.values():
        if blank.any():
            blank &= column.empty
    return table.take(~blank) if blank.any() else table


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Any:
    stream = io.StringIO(text, newline="")
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(head: str, place: str, wanted: Sequence[Sequence[str]]) -> tuple[str, int]:
    """The delimiter, and the number of rows above the header."""
    keys = [set(map(folded, names)) for names in wanted]
    closest: list[str] = []
    best = (-1, False)
    for delimiter in _DELIMITERS:
        try:
            for number, row in enumerate(islice(_rows(head, delimiter), _HEADER_ROWS)):
                present = set(map(folded, row))
                if any(names <= present for names in keys):
                    return delimiter, number
                if any(row) and (likeness := (len(keys[0] & present), len(row) > 1)) > best:
                    best, closest = likeness, row
        except csv.Error:
            continue
    if not closest:
        raise InputError(f"{place}: the file has no table; it needs a header and rows below it")
    missing = [name for name in wanted[0] if folded(name) not in map(folded, closest)]
    raise InputError(
        f"{place}: no column is named {listing(map(repr, missing))}; the header seems to be "
        f"{listing(repr(name[:40]) for name in closest)}. Correct it, or say which column is "
        f'which: {{ file = "...", columns = {{ {missing[0]} = "..." }} }}'
    )


def _batches(text: str, delimiter: str, skipped: int, place: str) -> Iterator[Batch]:
    """The header, and then the rows below it a batch at a time, each batch as columns."""
    if '"' in text:
        rows = _rows(text, delimiter, strict=True)
        try:
            yield _as_columns([next(islice(rows, skipped, None))])
            while batch := list(islice(rows, _BATCH)):
                yield _as_columns(batch)
        except csv.Error as error:
            raise InputError(
                f"{place}, line {rows.line_num}: {error}; look for a stray quotation mark on or "
                "above that line"
            ) from None
        return
    # With no quotation marks to respect, splitting is twice as fast as the csv module.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    yield _as_columns([lines[skipped].split(delimiter)])
    for first in range(skipped + 1, len(lines), _BATCH):
        some = lines[first : first + _BATCH]
        if len(set(map(str.count, some, repeat(delimiter)))) > 1:
            yield _as_columns([line.split(delimiter) for line in some])
        else:
            cells = delimiter.join(some).split(delimiter)
            width = len(cells) // len(some)
            yield [cells[column::width] for column in range(width)]


def _as_columns(rows: list[list[str]]) -> Batch:
    return list(zip_longest(*rows, fillvalue="")) or [[""] * len(rows)]


def _collect(batches: Iterator[Batch], width: int, place: str) -> list[Cells]:
    collectors: list[Collector] = []
    count = 0
    for batch in chain([[[]] * width], batches):
        if len(batch) > limits.COLUMNS:
            raise InputError(f"{place}: its columns pass the limit of {limits.COLUMNS:,}")
        collectors += [Collector().add([""] * count) for _ in batch[len(collectors) :]]
        for column, collector in enumerate(collectors):
            collector.add(batch[column] if column < len(batch) else [""] * len(batch[0]))
        count += len(batch[0])
    return [collector.finish() for collector in collectors]
