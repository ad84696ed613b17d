"""One partition with very many open impressions: memory, pauses, restart, checkpoints, and clicks that come late."""

import argparse
import subprocess
import time
from binascii import hexlify
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import now_ms
from armwise.storage.layout import Head
from armwise.storage.view import View
from benchmarks.rig import Rig, resident_bytes, rig

CAMPAIGNS, ARMS, PER_RECORD = 100, 10, 4000
MORE = 3_000_000  # impressions in each run with clicks
CLICKED = 33  # one impression in so many
HOUR = 3_600_000


def lines(kind: bytes, numbers: np.ndarray, ts: np.ndarray) -> np.ndarray:
    """A row of bytes for each event. An impression's number sets its campaign, its arm and its id."""
    mixed = (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).astype(">u8")
    template = b'{"type":%12s,"campaign":"c--","arm":"a-","id":"%s","ts":%s}\n' % (kind, b"-" * 16, b"-" * 13)
    rows = np.tile(np.frombuffer(template, np.uint8), (len(numbers), 1))
    digits = [(numbers // 100 % CAMPAIGNS, 2), (numbers % ARMS, 1), (ts, 13)]
    campaign, arm, times = (48 + values[:, None] // 10 ** np.arange(width)[::-1] % 10 for values, width in digits)
    ids = np.frombuffer(hexlify(mixed.tobytes()), np.uint8).reshape(-1, 16)
    rows[:, rows[0] == ord("-")] = np.hstack([campaign, arm, ids, times]).astype(np.uint8)
    return rows


class Traffic:
    """Impressions spread over a day that ends now."""

    def __init__(self, log: KafkaLog, impressions: int) -> None:
        self._log, self._publisher = log, log.publisher()
        self._start, self._spacing = now_ms() - 24 * HOUR, 20 * HOUR / impressions
        self.shown = self.clicks = 0

    def send(self, impressions: int, clicks_behind: int | None = None) -> int:
        """With clicks on the impressions that came so many before. Returns the offset after the last record."""
        sent = []
        for first in range(self.shown, self.shown + impressions, PER_RECORD):
            numbers = np.arange(first, first + PER_RECORD)
            rows = [lines(b'"impression"', numbers, self._ts(numbers))]
            if clicks_behind is not None:
                clicked = numbers[::CLICKED] - clicks_behind
                rows.append(lines(b'"click"', clicked, self._ts(clicked) + 5000))
                self.clicks += len(clicked)
            sent.append(self._publisher.send(self._log.topics.events, np.vstack(rows).tobytes()[:-1], partition=0))
            if len(sent) > 20:
                sent.pop(0).result()
        self.shown += impressions
        return sent[-1].result().offset + 1

    def _ts(self, numbers: np.ndarray) -> np.ndarray:
        return self._start + (numbers * self._spacing).astype(np.int64)


class Watched:
    """A running consumer, and the longest that it has gone without a commit."""

    def __init__(self, process: subprocess.Popen[bytes], view: View) -> None:
        self.pid, self._process, self._view = process.pid, process, view
        self.longest_pause = 0.0

    def until(self, reached) -> Head:
        last, at, is_running = None, time.perf_counter(), True
        while not ((head := self._view.head(0)) and reached(head)):
            assert is_running, "the consumer has exited"
            is_running = self._process.poll() is None
            if head and head.heartbeat and head.heartbeat != last:
                if last:
                    self.longest_pause = max(self.longest_pause, time.perf_counter() - at)
                last, at = head.heartbeat, time.perf_counter()
            time.sleep(0.02)
        return head

    def cpu_seconds(self) -> float:
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / 100


@contextmanager
def consuming(servers: Rig, view: View, *flags: str) -> Iterator[Watched]:
    with subprocess.Popen(["armwise", "consume", *flags], env=servers.env) as process:
        try:
            yield Watched(process, view)
        finally:
            process.terminate()


def measure(servers: Rig, log: KafkaLog, view: View, count: int) -> None:
    with consuming(servers, view) as consumer:
        consumer.until(lambda head: head.heartbeat)
        empty = resident_bytes(consumer.pid)
    traffic = Traffic(log, count)
    end = traffic.send(count)
    servers.redis.call("CONFIG", "SET", "slowlog-log-slower-than", 20_000, "appendonly", "no")
    with consuming(servers, view) as consumer:
        consumer.until(lambda head: head.offset >= end)
        time.sleep(6)
        steady, peak = resident_bytes(consumer.pid), resident_bytes(consumer.pid, "VmHWM")
        print(f"With {count:,} open, bytes for each: {(steady - empty) / count:.1f} in the consumer, ", end="")
        print(f"beside {empty >> 20} MiB when empty, and {servers.redis_bytes() / count:.1f} in Redis")
        print(f"Peak over steady: {peak / steady:.2f}. Longest time between commits: {consumer.longest_pause:.2f} s")
        print(f"CPU-seconds for each million impressions: {consumer.cpu_seconds() / count * 1e6:.2f}")
    with consuming(servers, view, "--drain") as consumer:
        consumer.until(lambda head: head.checkpoint >= end)
        print(f"Longest time between commits while checkpointing them: {consumer.longest_pause:.2f} s")

    end, started = traffic.send(PER_RECORD), time.perf_counter()
    with consuming(servers, view) as consumer:
        consumer.until(lambda head: head.offset >= end)
        print(f"Restart until events are committed: {time.perf_counter() - started:.1f} s")
        costs = []
        for behind in (0, count // 10):
            before = consumer.cpu_seconds() + servers.redis_cpu_seconds()
            end = traffic.send(MORE, behind)
            head = consumer.until(lambda head, end=end: head.offset >= end)
            costs.append(consumer.cpu_seconds() + servers.redis_cpu_seconds() - before)
        print(f"Rate for a CPU-second when all clicks are two hours late, over the usual: {costs[0] / costs[1]:.2f}")
    assert (head.events.impressions, head.events.clicks) == (traffic.shown, traffic.clicks), head.events

    before = checkpoint_bytes(log, 0)[1]
    servers.run("armwise", "consume", "--drain")
    print(f"The next checkpoint, after {2 * MORE:,} more: {checkpoint_bytes(log, before)[0] >> 20} MiB")
    slowest = max((entry["duration"] for entry in servers.redis.call("SLOWLOG GET", 128)), default=20_000)
    print(f"Redis's slowest command: at most {slowest / 1000:.0f} ms")


def checkpoint_bytes(log: KafkaLog, start: int) -> tuple[int, int]:
    """Those from an offset on, unless that is 0, and the topic's end."""
    end = log.spans(log.topics.checkpoints)[0].end
    scan = log.scan(log.topics.checkpoints, 0, start, end) if start else ()
    return sum(len(value) for records in scan for value in records.values), end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=100_000_000, help="impressions; a multiple of 4,000")
    count = parser.parse_args().open
    with rig() as servers:
        settings = servers.settings.model_copy(update={"partitions": 1})
        with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
            log.ensure_topics()
            measure(servers, log, View(store), count)


if __name__ == "__main__":
    main()
