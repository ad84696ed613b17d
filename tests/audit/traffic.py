"""Random traffic in which everything that the counting rules mention happens often."""

import struct
from datetime import UTC, datetime

from armwise.schema.campaign import GOALS
from armwise.schema.events import Forwarded, encode
from armwise.schema.limits import MAX_TOTAL
from armwise.storage.log import home_of
from tests.audit.logs import TICK, configure, line

CAMPAIGNS = ["suv", "van", "é", "cab"]
ARMS = ["A", "B", "C", "a:b", "ü"]
FEATURES = ["device", "country", "hour"]
FEATURE_VALUES = ["tv", "tv", "DE", "7", 7, "", None, 1.5, True, "x" * 257]
VALUES = [None, 0, 0.000001, 0.0000004, 0.1, 59.9, 59.9, 1234.567891, 10**9, 10**9 + 1, -1]
DAY = 86_400_000
WEIGHTS = {
    "impression": 40,
    "click": 18,
    "conversion": 14,
    "retraction": 12,
    "junk": 4,
    "configure": 6,
    "totals": 2,
    "remove": 1,
    "reset": 0.7,
    "delete": 0.7,
    "refit": 0.5,
}
PERIODS = ["1ms", "20ms", "50ms", "300ms", "1s", "1h"]
JUNK = [
    *(b"", b" ", b"\r", b"\x0b", b"{", b"}", b"[]", b"null", b"\xff", b"[" * 600, TICK, TICK + TICK),
    *(b'{"type":"click","campaign":"suv",', b'"id":"1"}', b'{"type":"click","campaign":"","id":"1"}'),
    b'{"type":"click","campaign":"suv","id":"1"} {"type":"click","campaign":"suv","id":"2"}',
    b'{"type":"click","campaign":"suv","id":"1","x":' + b"[" * 300 + b"]" * 300 + b"}",
    b'{"type":"armwise.bridge","mapped":3,"rejected":1}',
    b'{"type":"impression","campaign":"suv","id":"1","arm":"A","context":{"device":"\\ud83d"}}',
    b'{"type":"click","campaign":"suv","id":"\\ud83d"}',
    b'{"type":"retraction","campaign":"suv","id":"1","of":"sale"}',
    b'{"type":"armwise.forwarded","partition":7,"origins":"AAAA","topic_id":""}',
]


class Traffic:
    """`random` is a `random.Random`. Ids come from a pool so small that they meet their repeats and their clicks."""

    def __init__(self, world, random):
        self.world = world
        self.random = random
        self.ids = random.choice([3, 12, 100])
        self.campaigns = CAMPAIGNS[: random.randint(1, 4)]
        self.mix = {kind: weight * random.choice([0.1, 1, 1, 3]) for kind, weight in WEIGHTS.items()}
        self.detail = random.choice([0.1, 0.5, 0.9])
        self.pauses = random.choice([0.005, 0.02, 0.15])
        for campaign in self.campaigns[:2]:
            periods = {name: random.choice(PERIODS) for name in ("window", "conversion_window")}
            change = configure(campaign, **periods, keep=random.choice(["0s", *PERIODS]), features=FEATURES[:2])
            world.send(change, partition=home_of(campaign, world.homes))

    def send(self):
        """Append one record, and now and then a copy, as a producer's retry does."""
        random, world = self.random, self.world
        steps = [DAY // 24, 10**8, 10 * DAY] if random.random() < self.pauses else [0, 0, 1, 1, 7, 20, 60, 400, -30]
        world.now += random.choice(steps)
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
        kind = random.choices(list(self.mix), self.mix.values())[0]
        id, arms = str(random.randrange(self.ids)), random.sample(ARMS, 2)
        match kind:
            case "impression":
                return line(kind, campaign, id=id, arm=arms[0], ts=self._ts(), **self._placement())
            case "click":
                return line(kind, campaign, id=id, ts=self._ts())
            case "conversion":
                return line(kind, campaign, id=id, ts=self._ts(), order=self._order(), value=random.choice(VALUES))
            case "retraction":
                of = random.choice(["impression", "click", "click", "conversion", "conversion", "conversion"])
                return line(kind, campaign, id=id, ts=self._ts(), of=of, order=self._order())
            case "configure":
                revision = {"if_revision": random.randrange(4)} if random.random() < 0.1 else {}
                return line("armwise.configure", campaign, **self._change(), **revision)
            case "totals":
                return line("armwise.totals", campaign, id=str(random.randrange(4)), **self._totals(arms))
            case "remove":
                return line("armwise.remove", campaign, arms=arms)
            case "reset" | "delete" | "refit":
                return line(f"armwise.{kind}", campaign)
        return random.choice(JUNK)

    def _placement(self):
        """The fields that say how and where an impression was shown."""
        random = self.random
        context = {feature: random.choice(FEATURE_VALUES) for feature in random.sample(FEATURES, random.randint(0, 3))}
        fields = {
            "holdout": random.choice([None, False, True]),
            "context": context if random.random() < 0.9 else random.choice([None, [], "mobile"]),
            "position": random.choice([1, 1, 2, 2, 3, 0, 101, 2**70, 1.5, "top", None]),
            "eligible": random.sample(ARMS[:3], random.randint(0, 3)) if random.random() < 0.9 else [7],
            "backfill": random.choice([True, False, None, 1]),
            "fallback": random.choice([True, False, None, 1]),
        }
        return {name: value for name, value in fields.items() if random.random() < self.detail}

    def _order(self):
        return self.random.choice([None, None, "1", 1, "2", "é"])

    def _totals(self, arms):
        random = self.random
        if random.random() < 0.4:
            return {"arms": {arm: [random.choice([0, 5, MAX_TOTAL]), random.choice([0, 2])] for arm in arms}}
        times = [None, 0, 2**62, self.world.now - random.randrange(DAY), self.world.now - 40 * DAY]
        rows = [
            [
                *(arm, random.choice([3, 1000]), random.choice([0, 2]), random.choice(times)),
                random.choice([{}, {"device": "tv"}, {"country": "DE", "colour": "red"}]),
                *(random.choice([1, 1, 2, -1, 500]), random.choice([0, 4]), random.choice([0, 12.345678, 10**12])),
            ]
            for arm in random.choices(arms, k=3)
        ]
        return {"rows": rows}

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
            *({"conversion_window": random.choice([*PERIODS, "30d"])}, {"stopped": random.random() < 0.5}),
            *({"features": random.sample(FEATURES, len(arms) - 1)}, {"goal": random.choice(GOALS)}),
            *({"arms": arms}, {"arms": []}, {"pin": arms[0]}, {"policy": "ucb"}, {"colour": "red"}),
        ]
        return random.choice(
            [{"set": random.choice(settings)}] * 6 + [{verb: arms} for verb in ("add", "pause", "resume")]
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
