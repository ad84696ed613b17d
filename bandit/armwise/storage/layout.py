"""What a partition's keys in Redis hold. A change here is a new `store.FORMAT`, with a migration."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.limits import MAX_FEATURES, MAX_POSITION
from armwise.storage.store import FORMAT

TOKEN = "token"  # a string: changes with every commit
HEAD = "head"  # a string: the format and the `Head`, as a JSON list
SUMMARIES = "summaries"  # a hash: each campaign's `Summary` as JSON
DELETED = "deleted"  # a hash: for each deleted campaign, the log time until which events do not start it again
WAITING = "waiting-events"  # a hash: compressed blocks of the events that wait for their impressions
BLOBS = "blobs"  # a string: which large values the checkpoint topic has

# What clients read.
MODELS = "models"  # a hash: each campaign's `Model` as JSON
PUBLISHED = "published"  # a string: `Published` as JSON
CHANGED = "changed"  # a sorted set: the campaigns whose model has changed in this epoch, by the version that changed it

# Each of these is followed by a campaign's name.
ABOUT = "campaign:"  # a string: `About` as JSON
CONTEXTS = "contexts:"  # a string: a `CONTEXT` for each context, in order of their numbers
COUNTS = "counts:"  # a string: count rows, merged and compressed
RECENT = "recent:"  # a string: the count rows since the last merge
HOURS = "hours:"  # a list: compressed hourly rows that learning no longer reads, for reports
HISTORY = "history:"  # a string: the latest `Change`s, a line of JSON each
ARMS = "arms:"  # a hash for people: impressions:ARM, clicks:ARM, conversions:ARM, revenue:ARM, alpha:ARM and beta:ARM
CAMPAIGN_KEYS = ABOUT, CONTEXTS, COUNTS, RECENT, HOURS, HISTORY, ARMS

# The join's tables. `TABLE:DEADLINE` is a list of compressed entries, and `TABLE:journal` a list of the newest ones.
OPEN, CLICKED, ORDERS = "shown", "clicked", "orders"
SEGMENTS = "segments"  # a string: the segments of cold open impressions, as JSON
COLD = "cold:"  # and a segment's number and one of its parts; a string

HEARTBEAT_MS = 1000

# `values` are places in `About.values`, or -1. `eligible` is as `read_eligible_set` gives it, or OTHER_SET.
CONTEXT = np.dtype([("position", "<i4"), ("eligible", "<i4"), ("values", "<i4", MAX_FEATURES)])
OTHER_SET = 1


class Counters(Struct):
    """`received` is the sum of the other nine. A retraction takes nothing off any of them."""

    received: int = 0
    impressions: int = 0
    clicks: int = 0
    conversions: int = 0
    retractions: int = 0
    duplicate: int = 0
    late: int = 0
    waiting: int = 0
    unmatched: int = 0
    invalid: int = 0


class Bridged(Struct):
    """The sum of the bridges' reports."""

    mapped: int = 0
    skipped: int = 0
    rejected: int = 0


class TableHead(Struct):
    size: int = 0
    deadlines: list[int] = []


class Head(Struct):
    """How far a partition has been counted, and what that came to."""

    offset: int = 0  # the next record to count
    last_record: tuple[int, int] | None = None  # the offset and digest of the one before, to notice a rewritten log
    log_time: int = 0  # the latest time at which the broker appended one of the records
    topic_id: str = ""
    epoch: int = 0  # how often the partition has been truncated
    homes: int = 0
    events: Counters = msgspec.field(default_factory=Counters)
    reasons: dict[str, int] = {}  # rejected events, by reason
    conflicts: int = 0  # duplicate impressions that named another arm than the first
    bridged: Bridged = msgspec.field(default_factory=Bridged)
    origins: dict[str, tuple[int, int]] = {}  # the last offset and line that each source has forwarded here
    generations: int = 0  # how many have been started
    tables: dict[str, TableHead] = {}
    cold_impressions: int = 0  # open ones that are in segments, and not in their table
    next_deadline: int | None = None  # when something expires next
    stale_models: int = 0  # campaigns whose counts have changed since their model was published
    heartbeat: int = 0  # the owner's clock at its last commit; 0 once it has left
    checkpoint: int = 0  # the offset of the last checkpoint
    checkpoint_time: int = 0  # the owner's clock then
    checkpoint_topic_id: str = ""
    checkpoints: int = 0  # how many there have been
    losses: int = 0  # how many gaps have been accepted
    past_topics: dict[str, int] = {}  # by id, how far each earlier events topic was counted, in case it comes back
    migrated: int = 0  # the records before this offset were counted in format 1, by its rules

    @property
    def open_impressions(self) -> int:
        return self.tables.get(OPEN, TableHead()).size + self.cold_impressions

    @property
    def was_just_migrated(self) -> bool:
        """Whether the partition came from an earlier format, and has no checkpoint in this one."""
        return bool(self.migrated) and not self.checkpoint_topic_id


class Summary(Struct, omit_defaults=True, gc=False):
    """A campaign in brief."""

    policy: str = "delayed-thompson"
    goal: str = "clicks"
    stopped: bool = False
    arms: int = 0
    revision: int = 0  # counts an operator's changes and imports; 0 for a campaign that only events have touched

    # Its arms' totals: with imports, without fallbacks, and net of retractions.
    impressions: int = 0
    clicks: int = 0
    conversions: int = 0
    revenue: int = 0  # in millionths

    fallbacks: int = 0  # impressions, net of retractions
    conflicts: int = 0  # as in `Head`
    waiting: int = 0
    rejected: int = 0  # its late and unmatched events

    # Each time is 0 until there is one. A clock is the latest `ts` among events that counted, capped at their log time.
    first: int = 0  # the earliest impression's `ts`
    impression_clock: int = 0
    click_clock: int = 0
    conversion_clock: int = 0
    bucket_clock: int = 0  # time buckets widen by this one: the later of the impression clock and any imported row
    expired_watermark: int = 0  # the latest `ts` of an impression that has expired


class About(Struct, omit_defaults=True):
    """What changes seldom."""

    settings: msgspec.Raw  # a `Campaign`
    generation: int
    arms: dict[str, int]  # each arm's number, in rising order from 1; a removed arm leaves a gap
    last_arm: int  # the last number that was given out
    values: list[tuple[str, str]] = []  # each feature and value that a context has
    imports: list[str] = []
    blurred_until: int = 0  # format 1 counted up to this time, in buckets that do not keep to whole hours


class Change(Struct, omit_defaults=True):
    """An entry in a campaign's history."""

    time: int
    action: Literal["create", "configure", "reset", "remove", "import"]
    by: str | None = None
    settings: dict[str, tuple[Any, Any]] = {}  # before and after; a list of arms has only those that left or joined it
    detail: str = ""


class Published(Struct):
    """Tells a client whether it has the partition's latest models."""

    epoch: str  # when this differs, read every model again: a campaign was deleted, or a consumer took the partition
    version: int  # rises within an epoch
    complete_until: int  # a campaign that had a model at this log time or before, and has none now, was deleted


read_summary = msgspec.json.Decoder(Summary).decode
read_about = msgspec.json.Decoder(About).decode
read_changes = msgspec.json.Decoder(Change).decode_lines
read_published = msgspec.json.Decoder(Published).decode
write = msgspec.json.Encoder().encode
_read_head = msgspec.json.Decoder(tuple[int, Head]).decode


def write_head(head: Head) -> bytes:
    """Format 1 had a bare object here. It cannot read a list, and so cannot take the partition and write over it."""
    return write((FORMAT, head))


def read_head(stored: bytes) -> Head | None:
    """None for a partition that is still in format 1, which the next consumer to take it will migrate."""
    return None if stored.startswith(b"{") else _read_head(stored)[1]


@lru_cache(maxsize=4096)
def read_settings(settings: bytes) -> Campaign:
    """A setting that only a later release knows is left out."""
    given = msgspec.json.decode(settings, type=dict[str, Any])
    return Campaign.model_validate({key: value for key, value in given.items() if key in Campaign.model_fields})


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report stored bytes that do not mean what this module says they should."""
    try:
        yield
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise ArmwiseError(
            f"{what} is damaged ({cause}); stop the consumers and delete the namespace's keys; they are then rebuilt"
        ) from error


def check_contexts(table: NDArray[Any], values: Ints | int) -> None:
    """Raise ValueError unless these `CONTEXT` records fit campaigns that have so many values."""
    positions = table["position"]
    if ((positions < 1) | (positions > MAX_POSITION)).any() or (table["values"] >= values).any():
        raise ValueError("a context has a position or a value that its campaign does not have")
