"""Chooses for the default policy by `docs/model.md` alone, with nothing but `redis` and the standard library."""

import hashlib
import json
import math
from itertools import accumulate


def partition_of(campaign, homes):
    data, mix, mask = campaign.encode(), 0x5BD1E995, 0xFFFFFFFF
    state = 0x9747B28C ^ len(data)
    for start in range(0, len(data), 4):
        word = int.from_bytes(part := data[start : start + 4], "little")
        if len(part) == 4:
            word = word * mix & mask
            state = (state * mix ^ (word ^ word >> 24) * mix) & mask
        else:
            state = (state ^ word) * mix & mask
    state = (state ^ state >> 13) * mix & mask
    return ((state ^ state >> 15) & 0x7FFFFFFF) % homes


def read(redis, namespace, campaign):
    """The campaign's model and its pending notes, from a `redis.Redis`."""
    prefix = f"{namespace}:{{{partition_of(campaign, json.loads(redis.get(f'{namespace}:meta'))['homes'])}}}:"
    model, pending = redis.pipeline().hget(prefix + "models", campaign).hgetall(prefix + "pending").execute()
    notes = [json.loads(line) for offset in sorted(pending, key=int) for line in pending[offset].splitlines()]
    return json.loads(model), [note for note in notes if note["campaign"] == campaign]


def candidates(model, notes, eligible, bids):
    paused, stopped, pin = set(), False, model.get("pin")
    for note in (note for note in notes if note["offset"] >= model.get("offset", 0)):
        paused = paused - set(note.get("resume", ())) | set(note.get("pause", ()))
        stopped = note.get("stopped", stopped)
    arms = list(dict.fromkeys(model["arms"] + ([pin] if pin else [])))
    if restrictions := [set(given) for given in (eligible, bids) if given is not None]:
        offered = set.intersection(*restrictions)
        untried = [] if model.get("declared") else sorted(offered - {*arms, *model.get("paused", ())})
        arms = [arm for arm in arms if arm in offered] + untried
    arms = [] if stopped or model.get("stopped") else [arm for arm in arms if arm not in paused]
    return [pin] if pin in arms else arms


def score(model, arm, context, bids):
    mean, variance = model.get("untried", (0, 1))
    if arm in model["arms"]:
        place, appeal = model["arms"].index(arm), model.get("appeal", {})
        terms = [appeal.get(name, {}).get(str(context.get(name, ""))) for name in model.get("features", ())]
        mean, variance = (sum(t[key][place] for t in [model["scores"], *terms] if t) for key in ("mean", "variance"))
    return mean + (math.log(max(bids[arm], 1e-12)) if bids else 0), math.sqrt(max(variance, 1e-12))


def chances_of_highest(scores):
    start, end = max(m - 5 * s for m, s in scores), max(m + 6 * s for m, s in scores)
    first = weight = 3 * min(s for _, s in scores)
    sums = [0.0] * len(scores)
    while (x := start + weight - first) < end:
        below = [math.erfc((m - x) / s / math.sqrt(2)) / 2 for m, s in scores]
        all_below = math.prod(below)
        for i, (m, s) in enumerate(scores):
            sums[i] += weight * math.exp(-(((x - m) / s) ** 2) / 2) / s * all_below / below[i]
        weight *= 1.03
    return [part / sum(sums) for part in sums]


def with_floor(chances, min_share):
    floor, raised, scale = min(min_share, 1 / len(chances)), set(), 1.0
    while sunk := {i for i, chance in enumerate(chances) if chance * scale < floor} - raised:
        raised |= sunk
        scale = (1 - floor * len(raised)) / (sum(c for i, c in enumerate(chances) if i not in raised) or 1)
    return [floor if i in raised else chance * scale for i, chance in enumerate(chances)]


def point_of(campaign, id):
    return (int.from_bytes(hashlib.sha256(f"{campaign}\n{id}".encode()).digest()[:8], "big") >> 11) / 2**53


def choose(model, notes, campaign, id, eligible=None, context=None, bids=None):
    """The arm for this id, or None, and each candidate's propensity."""
    if not (arms := candidates(model, notes, eligible, bids)):
        return None, {}
    chances = chances_of_highest([score(model, arm, context or {}, bids) for arm in arms])
    chances, holdout, u = (
        with_floor(chances, model.get("min_share", 0)),
        model.get("holdout", 0),
        point_of(campaign, id),
    )
    if u < holdout:
        place = int(u / holdout * len(arms))
    else:
        place = sum(total <= (u - holdout) / (1 - holdout) for total in accumulate(chances[:-1]))
    return arms[place], {a: (1 - holdout) * c + holdout / len(arms) for a, c in zip(arms, chances, strict=True)}
