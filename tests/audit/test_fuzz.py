import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armwise.storage import layout
from tests.audit import fuzz

TOKENS = [b"\n", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b"\xff", b"\\ud800", b"null", b"-", b"e99", b"\x00" * 16]
NUMBERS = [-1, 0, 1, 5, 2**20, 2**31, 2**41, 2**62, 2**63, -(2**63), 2**64, 10**400]

edits = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 8), st.sampled_from(TOKENS) | st.binary(max_size=8))
    | st.tuples(st.integers(0, 50), st.none(), st.sampled_from(NUMBERS)),
    min_size=1,
    max_size=3,
)
many = settings(max_examples=max(200, settings().max_examples))


def edited(data, edits):
    """Each edit replaces some bytes, or else a whole number."""
    for at, length, new in edits:
        if length is not None:
            start = at % (len(data) + 1)
            data = data[:start] + new + data[start + length :]
        elif numbers := list(re.finditer(rb"\d+", data)):
            start, end = numbers[at % len(numbers)].span()
            data = data[:start] + str(new).encode() + data[end:]
    return data


@many
@given(st.lists(st.sampled_from(fuzz.LINES), min_size=1, max_size=3), edits)
def test_no_record_crashes_the_consumer_or_miscounts(lines, edits):
    fuzz.record(edited(b"\n".join(lines), edits))


@many
@given(st.deferred(lambda: st.sampled_from(list(fuzz.stored_values()))), edits)
def test_no_stored_value_crashes_a_reader(stored, edits):
    key, field, value = stored
    fuzz.stored(key, field, edited(value, edits))


@many
@given(st.lists(st.tuples(st.integers(0, 2000), st.just(1), st.binary(min_size=1, max_size=1)), min_size=1, max_size=3))
def test_no_checkpoint_crashes_a_reader(edits):
    fuzz.checkpoint(edited(fuzz.sample_checkpoint(), edits))


@pytest.mark.parametrize("position", [0, 101, 2**24])
def test_a_context_with_no_such_position_is_named_as_damage(position):
    key, field, value = next(stored for stored in fuzz.stored_values() if stored[0].startswith(layout.CONTEXTS))
    damaged = value + position.to_bytes(4, "little") + value[4 : layout.CONTEXT.itemsize]
    assert any("position" in error for error in fuzz.stored(key, field, damaged))


def test_the_samples_are_read_to_the_end_while_they_are_whole():
    assert [error for stored in fuzz.stored_values() for error in fuzz.stored(*stored)] == []
    (before_the_rebuild,) = fuzz.checkpoint(fuzz.sample_checkpoint())
    assert "Redis has counted none" in before_the_rebuild


CAPPED = r"""
import resource
from armwise.adapters.memory import log
from armwise.storage.view import View
from tests.audit import fuzz
from tests.audit.logs import World

fuzz.record(b"")  # these load every library, so that the caps are on the input alone
fuzz.stored("head", None, b"")
log.MAX_RECORD_BYTES = 2**30  # a broker may be set to take larger records than its default
with open("/proc/self/statm") as statm:
    mapped = int(statm.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 200 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

CLICK = b'{"type":"click","campaign":"suv","id":"a","x":'
HOSTILE = [
    b"[" * 800_000,
    CLICK + b"[" * 400_000 + b"]" * 400_000 + b"}",
    CLICK + b'{"x":' * 100_000 + b"1" + b"}" * 100_001,
    CLICK + b'"' + b"a" * 20_000_000 + b'"}',
    CLICK + b'"' + b'\\"[' * 250_000,
    CLICK[:-4] + b'"ts":' + b"9" * 800_000 + b"}",
    b'{"type":"armwise.configure","campaign":"suv","set":{"arms":[' + b"[]," * 290_000 + b"[]]}}",
    b'{"type":"armwise.configure","campaign":"suv","set":{' + b",".join(b'"%x":1' % n for n in range(90_000)) + b"}}",
]
for value in HOSTILE:
    world = World()
    world.send(value)
    world.catch_up()
    assert View(world.store).head(0).events.invalid == world.recount().events.invalid == 1
    for key in ("head", "campaign:suv", "counts:suv", "recent:suv"):
        fuzz.stored(key, None, value[:900_000])
for data in (b"\xdd\xff\xff\xff\xff", b"\x81\xa1x" + b"\x91" * 800_000, b"\x81\xa7waiting\xdd\x7f\xff\xff\xff"):
    fuzz.checkpoint(data)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_and_deeply_nested_input_is_refused_within_caps_on_memory_and_processor_time():
    done = subprocess.run([sys.executable, "-c", CAPPED], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
