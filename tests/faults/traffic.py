"""Events whose true counts are known by construction, whatever the order in which they are counted."""

import random
import threading
import time
import zlib
from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

from confluent_kafka import Producer

from armwise.schema.campaign import GOALS
from armwise.schema.events import Configure, now_ms
from armwise.storage.layout import Counters
from armwise.storage.log import Topics, home_of

CAMPAIGNS = [f"campaign-{number}" for number in range(24)]
ARMS = [f"ad-{number}" for number in range(10)]
DEVICES, COUNTRIES = ["mobile", "desktop", "tv"], ["DE", "FR", "JP", "US"]
HOUR_MS = 3_600_000  # the default window

# What this campaign holds expires within seconds, so that expiry goes through the faults too.
BRIEF = Configure(
    "brief", set={"window": "1s", "keep": "1s", "conversion_window": "1s", "policy": "ucb", "arms": ["only"]}
)
BRIEF_LIFE_S = 2.5
SETTINGS = [
    BRIEF,
    *(
        Configure(campaign, set={"features": ["device", "country"], "conversion_window": "2h", "goal": goal})
        for campaign, goal in zip(CAMPAIGNS, cycle(GOALS))
    ),
]

_TRICKLE, _BURST = 70, 3500  # requests in a batch
_PER_RECORD = 100

# Events that teach nothing: the counter, the type, the id given the impression's, the delay, and other fields.
_ODDITIES = [
    ("late", "click", "{}", HOUR_MS + 1, ""),
    ("late", "conversion", "{}", 2 * HOUR_MS + 1, ',"order":"late","value":5'),
    ("late", "retraction", "{}", 2 * HOUR_MS + 1, ',"of":"impression"'),
    ("waiting", "click", "never-{}", 0, ""),
    ("waiting", "conversion", "never-{}", 0, ',"value":5'),
    ("invalid", "click", "{}", 0, ',"cut short'),
    ("invalid", "click", "{}", 1000 * HOUR_MS, ""),
    ("invalid", "conversion", "{}", 0, ',"value":-5'),
]


class Cell(NamedTuple):
    campaign: str
    arm: str
    position: int
    values: tuple[str, ...]  # of the campaign's features


class Traffic:
    """Sends a trickle for as long as its `with` block lasts, and bursts on request.

    `events` and `cells` hold what everything sent should come to once the block has ended. A cell has its impressions,
    clicks, conversions and revenue in millionths, net of retractions.
    """

    def __init__(self, settings, seed):
        self.events = dict.fromkeys(Counters.__struct_fields__, 0)
        self.cells = defaultdict(lambda: [0, 0, 0, 0])
        self._rng = random.Random(seed)
        self._topic = Topics.of(settings.namespace).events
        self._partitions = settings.partitions
        self._ts = now_ms() - 3 * HOUR_MS  # leaves room for late clicks and conversions
        self._batch = 0
        self._due = defaultdict(list)
        self._wanted = 0
        self._errors = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._producer = Producer(
            {
                "bootstrap.servers": settings.kafka,
                "enable.idempotence": True,
                "compression.type": "lz4",
                "reconnect.backoff.max.ms": 500,
                "log_level": 2,
            }
        )

    @property
    def sent(self):
        return self.events["received"]

    def top_up(self, events):
        """Send at full speed, in the background, until this many have been sent in all."""
        self._wanted = events

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, error, *_):
        if error:
            self._wanted = 0
        self._stop.set()
        self._thread.join()
        if error:
            self._producer.purge()
            return
        while self._due:
            self._send_batch(0)
        self._flush()
        time.sleep(BRIEF_LIFE_S)
        self._send_brief(orphan=False)  # its stamp expires the last of the orphans
        self._flush()

    def _flush(self):
        assert not self._producer.flush(120) and not self._errors, f"the traffic was not delivered: {self._errors[:3]}"

    def _run(self):
        while (behind := self.sent < self._wanted) or not self._stop.wait(0.04):
            self._send_batch(_BURST if behind else _TRICKLE)
            self._send_brief(orphan=True)

    def _send_batch(self, requests):
        self._batch += 1
        for number in range(requests):
            self._plan_request(f"{self._batch}-{number}")
        records = defaultdict(list)
        for campaign, line in self._due.pop(self._batch, ()):
            records[self._route(campaign)].append(line)
        for (partition, key), lines in records.items():
            for start in range(0, len(lines), _PER_RECORD):
                self._send(partition, key, lines[start : start + _PER_RECORD])

    def _plan_request(self, id):
        """One ad, or a slate of three."""
        rng = self._rng
        campaign = CAMPAIGNS[int(rng.random() ** 2 * len(CAMPAIGNS))]
        values = rng.choice(DEVICES), rng.choice(COUNTRIES)
        for position, arm in enumerate(rng.sample(ARMS, 3 if rng.random() < 0.2 else 1), 1):
            self._plan_impression(f"{id}-{position}", Cell(campaign, arm, position, values))

    def _plan_impression(self, id, cell):
        """Draw all that follows one impression, and schedule its lines."""
        draw, campaign, ts = self._rng.random, cell.campaign, self._ts + self._batch

        def sometime(counter, line):
            self.events[counter] += 1
            self._due[self._batch + int(draw() * 100)].append((campaign, line))

        def once_or_twice(counter, line):
            sometime(counter, line)
            if draw() < 0.1:
                sometime("duplicate", line)

        def stands(of, risk, fields=""):
            """Retract it with that probability, and return whether it was not."""
            if is_retracted := draw() < risk:
                once_or_twice("retractions", _line("retraction", campaign, id, ts + HOUR_MS, f',"of":"{of}"{fields}'))
            return not is_retracted

        context = f'"context":{{"device":"{cell.values[0]}","country":"{cell.values[1]}"}}'
        shown = _line("impression", campaign, id, ts, f',"arm":"{cell.arm}","position":{cell.position},{context}')
        held_back = 50 if draw() < 0.1 else 0  # so that its outcomes and its repeats overtake it
        self._due[self._batch + held_back].append((campaign, shown))
        self.events["impressions"] += 1

        clicks = orders = revenue = 0
        if is_clicked := draw() < 0.05 + 0.01 * ARMS.index(cell.arm):
            once_or_twice("clicks", _line("click", campaign, id, ts + int(draw() * HOUR_MS)))
            clicks = int(stands("click", 0.1))
        if draw() < (0.2 if is_clicked else 0.002):
            for order in ["", ',"order":2', ',"order":"o-3"'][: 1 + int(draw() ** 2 * 3)]:
                value = int(10 ** (draw() * 11)) if draw() < 0.9 else 0
                worth = f',"value":{value // 10**6}.{value % 10**6:06}' if value else ""
                sold_at = ts + int(draw() * 2 * HOUR_MS)
                once_or_twice("conversions", _line("conversion", campaign, id, sold_at, order + worth))
                if stands("conversion", 0.15, order):
                    orders, revenue = orders + 1, revenue + value
        if stands("impression", 0.05 if is_clicked else 0.002):
            self._add(cell, 1, clicks, orders, revenue)

        if (oddity := draw()) < 0.02:
            sometime("duplicate", shown)
        elif oddity < 0.024:
            counter, kind, event_id, delay, fields = self._rng.choice(_ODDITIES)
            sometime(counter, _line(kind, campaign, event_id.format(id), ts + delay, fields))

    def _add(self, cell, *counts):
        self.cells[cell] = [total + count for total, count in zip(self.cells[cell], counts, strict=True)]

    def _route(self, campaign):
        """A partition and a key: as Java's producer picks them, as librdkafka's does, or with no key."""
        if (producer := self._rng.random()) < 0.8:
            return home_of(campaign, self._partitions), campaign
        if producer < 0.9:
            return zlib.crc32(campaign.encode()) % self._partitions, campaign
        return self._rng.randrange(self._partitions), None

    def _send_brief(self, orphan):
        """At home, in one record and in order of time: then nothing expires before its match has come."""
        name, cell = BRIEF.campaign, Cell(BRIEF.campaign, "only", 1, ())
        ts = self._ts + self.cells[cell][0]
        lines = [
            _line("impression", name, ts, ts, ',"arm":"only"'),
            _line("click", name, ts, ts),
            _line("conversion", name, ts, ts, ',"value":0.000003'),
            _line("retraction", name, ts, ts, ',"of":"click"'),
            *orphan * [_line("click", name, f"never-{ts}", ts)],
        ]
        for counter in "impressions", "clicks", "conversions", "retractions":
            self.events[counter] += 1
        self.events["unmatched"] += orphan
        self._add(cell, 1, 0, 1, 3)
        self._send(home_of(name, self._partitions), name, lines)

    def _send(self, partition, key, lines):
        self.events["received"] += len(lines)
        self._producer.poll(0)
        while len(self._producer) > 20_000:
            self._producer.poll(0.05)
        self._producer.produce(self._topic, "\n".join(lines), key, partition=partition, on_delivery=self._delivered)

    def _delivered(self, error, _):
        if error:
            self._errors.append(error)


def _line(kind, campaign, id, ts, fields=""):
    return f'{{"type":"{kind}","campaign":"{campaign}","id":"{id}","ts":{ts}{fields}}}'
