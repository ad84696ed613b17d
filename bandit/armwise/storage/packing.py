"""Tables of numbers, as the bytes that Redis and checkpoints hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.storage import cells
from armwise.storage.counts import Rows

# A count row, without its generation: a campaign's key holds only the present one.
ROW = np.dtype(
    [
        ("arm", "<u4"),
        ("context", "<u2"),
        ("source", "u1"),
        ("measure", "u1"),
        ("time", "<i8"),
        ("counts", "<i8"),
        ("time_sum", "<f8"),
        ("time_squares", "<f8"),
        ("value", "<i8"),
    ]
)

_LONGEST = 2.0**53  # no time, delay or order value is as large


def compress(records: bytes, width: int) -> bytes:
    """Compress records of `width` bytes. Their first bytes go together, then their second, as these are alike."""
    return zstandard.compress(np.frombuffer(records, np.uint8).reshape(-1, width).T.tobytes(), 1)


def decompress(compressed: bytes, width: int) -> bytes:
    """The reverse of `compress`. Nothing gives nothing, and damage raises ValueError."""
    if not compressed:
        return b""
    try:
        return np.frombuffer(zstandard.decompress(compressed), np.uint8).reshape(width, -1).T.tobytes()
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def pack_rows(rows: Rows) -> dict[int, bytes]:
    """The bytes of each generation's rows, which must be in order of generation."""
    table = np.empty(len(rows.cell), ROW)
    table["arm"], table["context"] = cells.arm_of(rows.cell), cells.context_of(rows.cell)
    table["source"] = cells.source_of(rows.cell)
    for name in Rows._fields[1:]:
        table[name] = getattr(rows, name)
    generations = cells.generation_of(rows.cell)
    firsts = np.flatnonzero(np.diff(generations, prepend=-1))
    packed, cuts = table.tobytes(), [*(firsts * ROW.itemsize).tolist(), table.nbytes]
    return {generation: packed[cuts[i] : cuts[i + 1]] for i, generation in enumerate(generations[firsts].tolist())}


def unpack_rows(packed: Sequence[bytes | bytearray]) -> Rows:
    """The rows of several campaigns. Each has its campaign's index in place of a generation."""
    table, owners = unpack(packed, ROW)
    arm, context, source, measure = (table[name].astype(np.int64) for name in ("arm", "context", "source", "measure"))
    rows = Rows(cells.cell(owners, arm, context, source), measure, *(table[name].copy() for name in Rows._fields[2:]))
    is_sound = (arm <= cells.LAST_ARM) & (context <= cells.ALL_CONTEXTS) & (rows.time >= 0) & (rows.time < _LONGEST)
    is_sound &= (abs(rows.time_sum) <= rows.counts * _LONGEST) & (abs(rows.time_squares) <= rows.counts * _LONGEST**2)
    if not is_sound.all():
        raise ValueError("a count row is out of range")
    return rows


def unpack(packed: Sequence[bytes | bytearray], record: np.dtype[Any]) -> tuple[NDArray[Any], Ints]:
    """The records of several byte strings, and the index of the string that each came from."""
    sizes, ragged = np.divmod(np.fromiter(map(len, packed), np.int64), record.itemsize)
    if ragged.any():
        raise ValueError("a table ends in the middle of a row")
    return np.frombuffer(b"".join(packed), record), np.repeat(np.arange(len(packed)), sizes)
