"""Events whose true counts are known by construction, whatever the order in which they are counted."""

import random
import threading
import time
import zlib
from collections import defaultdict

from confluent_kafka import Producer

from armwise.schema.events import Configure, now_ms
from armwise.storage.layout import Counters
from armwise.storage.log import Topics, home_of

CAMPAIGNS = [f"campaign-{number}" for number in range(24)]
ARMS = [f"ad-{number}" for number in range(10)]
HOUR_MS = 3_600_000  # the default window

# Its impressions and waiting clicks expire within seconds, so that expiry goes through the faults too.
BRIEF = Configure("brief", set={"window": "1s", "keep": "1s", "policy": "ucb", "arms": ["only"]})
BRIEF_LIFE_S = 2.5

_TRICKLE, _BURST = 100, 5000  # impressions in a batch
_PER_RECORD = 100


class Traffic:
    """Sends a trickle for as long as its `with` block lasts, and bursts on request.

    `events` and `arms` hold what everything sent should come to once the block has ended.
    """

    def __init__(self, settings, seed):
        self.events = dict.fromkeys(Counters.__struct_fields__, 0)
        self.arms = defaultdict(lambda: [0, 0])
        self._rng = random.Random(seed)
        self._topic = Topics.of(settings.namespace).events
        self._partitions = settings.partitions
        self._ts = now_ms() - 3 * HOUR_MS  # leaves room for late clicks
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

    def _send_batch(self, impressions):
        self._batch += 1
        for number in range(impressions):
            self._plan(f"{self._batch}-{number}")
        records = defaultdict(list)
        for campaign, line in self._due.pop(self._batch, ()):
            records[self._route(campaign)].append(line)
        for (partition, key), lines in records.items():
            for start in range(0, len(lines), _PER_RECORD):
                self._send(partition, key, lines[start : start + _PER_RECORD])

    def _plan(self, id):
        """Draw one impression's story, and schedule its lines."""
        draw, events = self._rng.random, self.events
        campaign, arm = CAMPAIGNS[int(draw() ** 2 * len(CAMPAIGNS))], int(draw() * len(ARMS))
        ts = self._ts + self._batch
        shown = _impression(campaign, id, ARMS[arm], ts)
        counts = self.arms[campaign, ARMS[arm]]
        counts[0] += 1
        events["impressions"] += 1

        def sometime(counter, line):
            events[counter] += 1
            self._due[self._batch + int(draw() * 100)].append((campaign, line))

        held_back = 50 if draw() < 0.1 else 0  # so that clicks and repeats overtake it
        self._due[self._batch + held_back].append((campaign, shown))
        if draw() < 0.05 + 0.01 * arm:
            counts[1] += 1
            sometime("clicks", _click(campaign, id, ts + int(draw() * HOUR_MS)))
            if draw() < 0.1:
                sometime("duplicate", _click(campaign, id, ts + 1))
        if (oddity := draw()) < 0.02:
            sometime("duplicate", shown)
        elif oddity < 0.021:
            sometime("late", _click(campaign, id, ts + HOUR_MS + 1))
        elif oddity < 0.022:
            sometime("waiting", _click(campaign, f"never-{id}", ts))
        elif oddity < 0.0225:
            sometime("invalid", shown[:-5])
        elif oddity < 0.023:
            sometime("invalid", _click(campaign, id, ts * 1000))

    def _route(self, campaign):
        """A partition and a key: as Java's producer picks them, as librdkafka's does, or with no key."""
        if (producer := self._rng.random()) < 0.8:
            return home_of(campaign, self._partitions), campaign
        if producer < 0.9:
            return zlib.crc32(campaign.encode()) % self._partitions, campaign
        return self._rng.randrange(self._partitions), None

    def _send_brief(self, orphan):
        """At home, in one record and in order of time: then nothing expires before its match has come."""
        name, ts = BRIEF.campaign, self._ts + self.arms[BRIEF.campaign, "only"][0]
        lines = [_impression(name, ts, "only", ts), _click(name, ts, ts)] + orphan * [_click(name, f"never-{ts}", ts)]
        self.events["impressions"] += 1
        self.events["clicks"] += 1
        self.events["unmatched"] += orphan
        self.arms[name, "only"] = [count + 1 for count in self.arms[name, "only"]]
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


def _impression(campaign, id, arm, ts):
    return f'{{"type":"impression","campaign":"{campaign}","id":"{id}","arm":"{arm}","ts":{ts}}}'


def _click(campaign, id, ts):
    return f'{{"type":"click","campaign":"{campaign}","id":"{id}","ts":{ts}}}'
