"""Shortens names for a chart in a way that keeps them apart."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

_LONGEST = 28
_PIECES = re.compile(r"[^\W_]+|.", re.DOTALL)  # words and single marks


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Long names lose the start and the end that they all share, and then their middle if they stay distinct."""
    short = {name: name for name in names}
    pieces = {name: _PIECES.findall(name) for name in short if len(name) > _LONGEST}
    if len(pieces) > 1:
        start = max(_shared(pieces.values()) - 2, 0)  # the word before the difference helps to read it
        end = max(_shared(parts[start + 2 :][::-1] for parts in pieces.values()) - 2, 0)
        for name, parts in pieces.items():
            short[name] = "…" * (start > 0) + "".join(parts[start : len(parts) - end]) + "…" * (end > 0)
    half = _LONGEST // 2
    cut = {name: text if len(text) <= _LONGEST else f"{text[:half]}…{text[-half:]}" for name, text in short.items()}
    uses = Counter(cut.values())
    return {name: text if uses[text] == 1 else short[name] for name, text in cut.items()}


def _shared(lists: Iterable[list[str]]) -> int:
    """How many first items they all have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))
