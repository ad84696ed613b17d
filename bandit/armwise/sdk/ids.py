"""The ids of impressions, and the draws that follow from them."""

import os
from hashlib import sha256


def fresh_ids(count: int) -> list[str]:
    """Each has 80 random bits. Ids go into public click URLs, so seeing some must not help anybody to guess another."""
    return os.urandom(10 * count).hex(" ", 10).split()


def point_of(campaign: str, id: str) -> float:
    """The number in [0, 1) that picks the arm for a caller's id. It is the same everywhere, and so is a retry's arm."""
    digest = sha256(f"{campaign}\n{id}".encode()).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53
