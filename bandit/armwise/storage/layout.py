"""What a partition's keys in Redis hold. A change here is a new `store.FORMAT`, with a migration."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import msgspec
from msgspec import Struct

from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign, PolicyName

TOKEN = "token"  # a string: changes with every commit
HEAD = "head"  # a string: `Head` as JSON
CAMPAIGNS = "campaigns"  # a hash: each campaign's `Summary` as JSON
WAITING = "waiting"  # a hash: each click that waits for its impression, as JSON, by its serial number
ABOUT = "about:"  # and a campaign's name; a string: `About` as JSON
LEDGER = "ledger:"  # and a campaign's name; a string: see `ledger`
ARMS = "arms:"  # and a campaign's name; a hash for people: impressions:ARM, clicks:ARM, alpha:ARM and beta:ARM
OPEN = "open:"  # and a deadline; a list: packed impressions that are forgotten then

HEARTBEAT_MS = 1000


class Counters(Struct):
    """`received` is the sum of the other seven."""

    received: int = 0
    impressions: int = 0
    clicks: int = 0
    duplicate: int = 0
    late: int = 0
    waiting: int = 0
    unmatched: int = 0
    invalid: int = 0


class Head(Struct):
    """How far a partition has been counted, and what that came to."""

    offset: int = 0  # the next record to count
    last_record: tuple[int, int] | None = None  # the offset and digest of the one before, to notice a rewritten log
    log_time: int = 0
    topic_id: str = ""
    epoch: int = 0  # how often the partition has been truncated
    homes: int = 0
    events: Counters = msgspec.field(default_factory=Counters)
    reasons: dict[str, int] = {}  # rejected events, by reason
    origins: dict[str, tuple[int, int]] = {}  # the last offset and line that each source has forwarded here
    arm_ids: int = 0  # how many have been given out
    open_impressions: int = 0
    deadlines: list[int] = []  # those that have an OPEN list
    next_deadline: int | None = None  # the earliest of those and of the waiting clicks'
    heartbeat: int = 0  # the owner's clock at its last commit; 0 once it has left
    checkpoint: int = 0  # the offset of the last checkpoint
    checkpoint_time: int = 0  # the owner's clock then
    checkpoint_topic_id: str = ""
    checkpoints: int = 0  # how many there have been
    losses: int = 0  # how many gaps have been accepted


class Summary(Struct, gc=False):
    """A campaign in brief. It differs after every change to the campaign."""

    policy: PolicyName
    arms: int
    impressions: int  # with imported ones
    clicks: int
    first: int  # the earliest impression's `ts`; this and the other times are 0 until there is one
    impression_clock: int
    click_clock: int
    forgotten: int  # the latest `ts` of an impression that has expired
    revision: int  # counts changes to `About`


class About(Struct, omit_defaults=True):
    """What changes seldom. A ledger numbers arms by their place in `arms`, open impressions by their `ids`."""

    settings: msgspec.Raw  # a `Campaign`
    arms: list[str]
    ids: list[int]
    retired: list[int] = []  # the ids that its arms had before a reset
    imports: list[str] = []


read_head = msgspec.json.Decoder(Head).decode
read_summary = msgspec.json.Decoder(Summary).decode
read_about = msgspec.json.Decoder(About).decode
write = msgspec.json.Encoder().encode


@lru_cache(maxsize=256)
def read_settings(settings: bytes) -> Campaign:
    return Campaign.model_validate_json(settings)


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
