"""Checks a change, appends it to the log, notes it in Redis for clients, and says whether it has taken effect."""

import getpass
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Control, Delete, Refit, Totals, encode, now_ms
from armwise.storage import control
from armwise.storage.log import Log, Position, home_of
from armwise.storage.pending import Pending, add_pending, drop_pending
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_app.steering.actions import Action
from armwise_app.steering.known import Known, after, known_campaigns, required_campaign
from armwise_app.steering.wording import taken_down

_WAIT_S = 5.0


class Conflict(ArmwiseError):
    def __init__(self, name: str) -> None:
        super().__init__(f"campaign {name!r} was changed by someone else meanwhile; check it, and try again")


class Receipt(Struct, frozen=True):
    """The change is in the log. `applied` says whether a consumer has got to it, and `in_force` whether clients obey
    it, as they do a pause or a stop without one."""

    applied: bool
    in_force: bool
    message: str


class Steering:
    """Safe across threads. `by` is the author of the changes that name none."""

    def __init__(self, log: Log, store: Store, by: str | None = None) -> None:
        self.log, self.store, self.view = log, store, View(store)
        self._by = by
        self._one_at_a_time = threading.Lock()  # so that a change is checked against all that came before it

    def known(self, names: Iterable[str]) -> dict[str, Known]:
        return known_campaigns(self.view, names)

    def require(self, name: str) -> Known:
        return required_campaign(self.view, name)

    def perform(self, action: Action) -> Receipt:
        name = action.campaign
        with self._one_at_a_time:
            known = self.require(name) if action.needs_campaign else self.known([name]).get(name, Known())
            change, done = action.plan(known)
            is_repeat = after(known, change) == known  # as when a form is submitted twice
            if action.if_revision is not None and not is_repeat:
                if action.if_revision != known.revision:
                    raise Conflict(name)
                # The consumer checks the revision too, which settles a race between servers. While changes are
                # pending, ours is only a forecast of the consumer's, so it is not sent.
                if isinstance(change, Configure) and not known.pending:
                    change.if_revision = known.revision
            positions, notes = self._append([change], {name: known})
        return self._receipt([change], positions, notes, done)

    def send(self, changes: Sequence[Control], done: str) -> Receipt:
        """Send changes that the caller has checked."""
        positions, notes = self._append(changes, self.known({change.campaign for change in changes}))
        return self._receipt(changes, positions, notes, done)

    def send_in_bulk(self, changes: Sequence[Control], done: str) -> Receipt:
        """Send changes with no notes in Redis, where every client would have to read them all."""
        return self._receipt(changes, control.publish(self.log, self.store, self._signed(changes)), [], done)

    def _append(self, changes: Sequence[Control], known: dict[str, Known]) -> tuple[list[Position], list[Pending]]:
        """Returns where the changes are in the log, and the notes on them that Redis has."""
        changes = self._signed(changes)
        notes = [_note(change, known.get(change.campaign, Known())) for change in changes]
        # Clients obey a note until they get a newer model. Ask for one, in case the consumer rejects the change.
        refits = [Refit(note.campaign) for note in notes if note.pause or note.stopped]
        positions = control.publish(self.log, self.store, [*changes, *refits])
        offsets, by_home = dict(positions), defaultdict(list)
        try:
            for note in notes:
                home = home_of(note.campaign, self.view.homes or 1)
                by_home[home].append(replace(note, offset=offsets[home]))
            for home, some in by_home.items():
                add_pending(self.store, home, some)
        except ArmwiseError:  # the log has the changes, which is what counts
            return positions, []
        return positions, notes

    def _receipt(
        self, changes: Sequence[Control], positions: list[Position], notes: list[Pending], done: str
    ) -> Receipt:
        applied, in_force = False, bool(notes) and all(note.in_force for note in notes)
        with suppress(ArmwiseError):  # the log has the changes, even if Redis is away
            applied = control.wait_until_applied(self.view, positions, _WAIT_S)
            for partition in dict(positions):
                if head := self.view.head(partition):
                    drop_pending(self.store, partition, before=head.offset)
        if applied:
            self._check_taken([change for change in changes if isinstance(change, Configure)])
        elif in_force:
            done += " Clients obey that within two seconds, although no consumer has applied it yet."
        elif halted := taken_down(notes):
            done += f" Clients stop choosing {halted} within two seconds. The rest takes effect when a consumer runs."
        else:
            done += " It takes effect when a consumer runs and gets to it."
        return Receipt(applied, applied or in_force, done)

    def _check_taken(self, changes: list[Configure]) -> None:
        """The consumer rejects a change that is past a limit. One that it took would change nothing a second time."""
        current = self.known(change.campaign for change in changes)
        for change in changes:
            known = current.get(change.campaign, Known())
            if known != Known() and known.configured(change).settings == known.settings:
                continue
            if change.if_revision not in (None, known.revision):
                raise Conflict(change.campaign)
            raise ArmwiseError(
                f"campaign {change.campaign!r} did not take the change; `armwise rejected list` gives the reason"
            )

    def _signed(self, changes: Sequence[Control]) -> list[Control]:
        return [c if isinstance(c, Delete | Refit) or c.by else replace(c, by=self._by) for c in changes]


def _note(change: Control, known: Known) -> Pending:
    """The note on a change, which has no offset yet."""
    brief = Totals(change.campaign, change.id) if isinstance(change, Totals) else change
    note = Pending(change.campaign, 0, now_ms(), msgspec.Raw(encode(brief)))
    if isinstance(change, Delete):
        note.stopped = note.in_force = True
    elif isinstance(change, Configure):
        new = known.configured(change)
        note.pause = sorted(known.live.union(change.pause) - new.live)
        note.resume = sorted(new.live.intersection(known.arms).difference(known.live).union(change.resume))
        note.stopped = new.settings.stopped if "stopped" in change.set else None
        # A note can take an arm or the campaign out of service, and undo that. It cannot undo what was applied.
        switches = bool(note.pause or note.resume) or note.stopped is not None
        adds_arms = not new.live.issubset(known.arms)
        lifts_applied = not all(known.applied.live(note.resume)) or (note.stopped is False and known.applied.stopped)
        note.in_force = switches and not (adds_arms or lifts_applied) and _same_rules(known.settings, new.settings)
    return note


def _same_rules(old: Campaign, new: Campaign) -> bool:
    """Whether the settings differ only in which arms are live, and in being stopped."""
    unswitched = new.model_copy(update={"arms": old.arms, "paused": old.paused, "stopped": old.stopped})
    return unswitched == old and bool(old.arms) == bool(new.arms)


@contextmanager
def steering(settings: Settings, by: str | None = None) -> Iterator[Steering]:
    """Steering for a command. Its changes are signed with the user's login name, unless `by` gives another."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        by = by or getpass.getuser()
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        yield Steering(log, store, by)
