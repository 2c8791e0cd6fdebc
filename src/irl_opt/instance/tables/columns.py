"""A column keeps each distinct cell once, so that work on text is per value and not per row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from irl_opt.core.numbers import BoolArray, FloatArray, IntArray
from irl_opt.instance.names import name_of, tidy

NAN = "<NaN>"  # how data frames mark a gap: empty among names, an error among numbers


@dataclass(frozen=True, eq=False)
class Cells:
    """Row i holds `labels[codes[i]]`, which has no spaces around it."""

    labels: list[str]
    codes: IntArray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: IntArray | BoolArray) -> Cells:
        """The given rows, without the labels that only other rows use."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.labels)) > 0
        if used.all():
            return Cells(self.labels, codes)
        labels = list(map(self.labels.__getitem__, np.flatnonzero(used).tolist()))
        return Cells(labels, (np.cumsum(used, dtype=np.int32) - 1)[codes])

    def text(self, row: int | np.integer[Any]) -> str:
        return self.labels[self.codes[row]]

    def among(self, wanted: Iterable[str]) -> BoolArray:
        marked = np.fromiter(map(set(wanted).__contains__, self.labels), bool, len(self.labels))
        return marked[self.codes]

    @property
    def empty(self) -> BoolArray:
        return self.among(["", NAN])


Column: TypeAlias = Cells | FloatArray


class Collector:
    """Builds `Cells` from text that comes in batches."""

    def __init__(self) -> None:
        self._index: defaultdict[str, int] = defaultdict(count().__next__)
        self._batches = [np.empty(0, np.int32)]

    def add(self, texts: Iterable[str]) -> Collector:
        self._batches.append(np.fromiter(map(self._index.__getitem__, texts), np.int32))
        return self

    def finish(self) -> Cells:
        clean = str.strip if "".join(self._index).isascii() else tidy
        return Cells(list(map(clean, self._index)), np.concatenate(self._batches))


def column_of(values: Any) -> Column:
    """From a list, an array or a pandas series."""
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.ndim == 1 and array.dtype == np.float64:
            return array
        if array.ndim == 1 and array.dtype.kind in "iuf":
            distinct, codes = np.unique(array, return_inverse=True)
            return Cells(_texts(distinct), codes)
        values = array.tolist()
    kinds = set(map(type, values))
    if kinds == {float}:
        return np.array(values)
    plain = kinds <= {str, int, Decimal}
    return Collector().add(map(str if plain else _text, values)).finish()


def as_cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    return Cells(_texts(distinct), codes)


def _texts(numbers: Any) -> list[str]:
    # A float32 is kept from `tolist`, which would turn its 0.1 into 0.10000000149.
    return list(map(_text, numbers) if numbers.dtype.kind == "f" else map(str, numbers.tolist()))


def _text(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float | np.floating):
        if np.isnan(cell):
            return NAN
        return name_of(cell) if abs(float(cell)) < 2**53 else str(cell)
    return NAN if type(cell).__name__ == "NAType" else name_of(cell)
