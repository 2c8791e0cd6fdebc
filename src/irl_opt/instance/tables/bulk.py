"""The columns of a large CSV file with rows of one width, which Arrow reads ten times faster."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from irl_opt.instance.tables.columns import Cells

WORTHWHILE = 2_000_000  # characters; a shorter file is read before Arrow has loaded
_SAMPLE = 5_000


def read_rectangle(text: str, delimiter: str, above: int, width: int) -> list[Cells] | None:
    """The columns below the first `above` lines. None unless the rows are plain and even."""
    import pyarrow as pa
    from pyarrow import csv

    # Arrow forgives a stray quotation mark, which can swallow rows. Each must enclose a cell.
    inner = rf"[^{delimiter}\r\n]"
    enclosing = rf'(?:[^"]*+(?<!{inner})(?:"[^"\r\n]*+")++(?!{inner}))*+[^"]*+'
    if '"' in text and not re.fullmatch(enclosing, text):
        return None
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(use_threads=False, skip_rows=above, column_names=names),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return [_cells(column) for column in table.columns]


def _cells(column: Any) -> Cells:
    if len(column[:_SAMPLE].unique()) == _SAMPLE:  # as with measurements: too few repeat
        return Cells.tidied(column.to_pylist(), np.arange(len(column), dtype=np.int32))
    encoded = column.combine_chunks().dictionary_encode()
    return Cells.tidied(
        encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices).astype(np.int32)
    )
