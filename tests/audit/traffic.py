"""Random traffic in which everything that the counting rules mention happens often."""

import struct
from datetime import UTC, datetime

from armwise.schema.events import Forwarded, encode
from armwise.storage.log import home_of
from tests.audit.logs import TICK, configure, line

CAMPAIGNS = ["suv", "van", "é", "cab"]
ARMS = ["A", "B", "C", "a:b", "ü"]
PERIODS = ["1ms", "20ms", "50ms", "300ms", "1s", "1h"]
JUNK = [
    *(b"", b" ", b"\r", b"\x0b", b"{", b"}", b"[]", b"null", b"\xff", b"[" * 600, TICK, TICK + TICK),
    *(b'{"type":"click","campaign":"suv",', b'"id":"1"}', b'{"type":"click","campaign":"","id":"1"}'),
    b'{"type":"click","campaign":"suv","id":"1"} {"type":"click","campaign":"suv","id":"2"}',
    b'{"type":"click","campaign":"suv","id":"1","x":' + b"[" * 300 + b"]" * 300 + b"}",
    b'{"type":"armwise.forwarded","partition":7,"origins":"AAAA","topic_id":""}',
]


class Traffic:
    """`random` is a `random.Random`. Ids come from a pool so small that they meet their repeats and their clicks."""

    def __init__(self, world, random):
        self.world = world
        self.random = random
        self.ids = random.choice([3, 12, 100])
        self.campaigns = CAMPAIGNS[: random.randint(1, 4)]
        for campaign in self.campaigns[:2]:
            change = configure(campaign, window=random.choice(PERIODS), keep=random.choice(["0s", *PERIODS]))
            world.send(change, partition=home_of(campaign, world.homes))

    def send(self):
        """Append one record, and now and then a copy, as a producer's retry does."""
        random, world = self.random, self.world
        world.now += random.choice([0, 0, 1, 1, 7, 20, 60, 400, -30]) if random.random() < 0.98 else 10**8
        campaign = random.choice(self.campaigns)
        lines = [self._line(campaign) for _ in range(random.choice([1, 1, 2, 5, 12]))]
        anywhere = random.randrange(len(world.log.spans(world.log.topics.events)))
        if random.random() < 0.1:
            lines.insert(0, self._forwarded(len(lines)))
        partition = home_of(campaign, world.homes) if random.random() < 0.7 else anywhere
        for _ in range(1 + (random.random() < 0.15)):
            world.send(*lines, partition=partition)

    def _line(self, campaign):
        random = self.random
        campaign = campaign if random.random() < 0.9 else random.choice(self.campaigns)
        id, kind = str(random.randrange(self.ids)), random.random()
        if kind < 0.48:
            holdout = random.choice([None, False, True])
            return line("impression", campaign, id=id, arm=random.choice(ARMS), ts=self._ts(), holdout=holdout)
        if kind < 0.84:
            return line("click", campaign, id=id, ts=self._ts())
        if kind < 0.90:
            return line("armwise.configure", campaign, **self._change())
        if kind < 0.92:
            arms = {arm: [random.choice([0, 5, 10**13]), random.choice([0, 2])] for arm in random.sample(ARMS, 2)}
            return line("armwise.totals", campaign, id=str(random.randrange(4)), arms=arms)
        return line("armwise.reset", campaign) if kind < 0.93 else random.choice(JUNK)

    def _ts(self):
        random, now = self.random, self.world.now
        near = now + random.choice([0, 1, -1, 20, -20, 21, -50, 50, -300, -1001])
        if random.random() < 0.7:
            return random.choice([near, near, None])
        written = datetime.fromtimestamp(near / 1000 + 0.0009, UTC).isoformat()
        edges = [now + 300_000, now + 300_001, 946_684_800_000, 946_684_799_999, now - 10**9]
        return random.choice([near + 0.9, written, *edges, now // 1000, -1, 2**63 - 2, 2**64, 1e300, -1e300, "now"])

    def _change(self):
        random = self.random
        arms = random.sample(ARMS, random.randint(1, 3))
        settings = [
            *({"window": random.choice(PERIODS)}, {"keep": random.choice(["0s", *PERIODS])}, {"window": "0s"}),
            *({"arms": arms}, {"arms": []}, {"pin": arms[0]}, {"policy": "ucb"}, {"colour": "red"}),
        ]
        return random.choice(
            [{"set": random.choice(settings)}] * 3 + [{verb: arms} for verb in ("add", "pause", "resume")]
        )

    def _forwarded(self, lines):
        """As from a partition that has no consumer here, with origins that are often repeats."""
        random = self.random
        reach = self.world.log.spans(self.world.log.topics.events)[0].end
        places = [(reach + random.randrange(4), random.randrange(30)) for _ in range(lines + (random.random() < 0.1))]
        places = sorted(places) if random.random() < 0.9 else places
        origins = b"".join(
            struct.pack("<qqq", *place, self.world.now - random.choice([0, 40, -(10**6)])) for place in places
        )
        return encode(
            Forwarded(99, origins, self.world.topic_id if random.random() < 0.9 else "another", random.randrange(2))
        )
