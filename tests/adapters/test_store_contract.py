"""What `Store` promises, on the twin, on one Redis and on a Cluster."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from armwise.adapters.memory import MemoryStore
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from tests.adapters.cluster import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["twin", "redis", "cluster"])
def store(request, opened):
    if request.param == "twin":
        return MemoryStore()
    if request.param == "redis":
        return opened(RedisStore(request.getfixturevalue("settings")))
    return opened(RedisStore(Settings(redis_url=request.getfixturevalue("cluster").url, namespace=secrets.token_hex())))


def get(store, key, partition=0):
    return store.read(partition, [("GET", key, ())])[0]


def test_the_first_proposal_of_homes_stands(store):
    store.check_durable()
    assert store.homes() is None
    with ThreadPoolExecutor(4) as pool:
        (agreed,) = set(pool.map(store.homes, range(1, 9)))
    assert store.homes() == store.homes(99) == agreed


def test_every_verb(store):
    writes = [
        ("SET", "string", [b"\x00\xff"]),
        ("APPEND", "string", ["é"]),
        ("APPEND", "new {é}", [b""]),
        ("HSET", "hash", ["a", 2**63 - 1, b"\xfe", -5, "gone", ""]),
        ("HDEL", "hash", ["gone", "never"]),
        ("RPUSH", "list", [b"a", b"b", b"c"]),
        ("SET", "doomed", [1]),
        ("UNLINK", "doomed", ()),
    ]
    assert store.commit(0, None, "t", writes)
    reads = {
        ("GET", "string", ()): b"\x00\xff\xc3\xa9",
        ("GET", "new {é}", ()): b"",
        ("GET", "doomed", ()): None,
        ("GET", "token", ()): b"t",
        ("HGET", "hash", ("a",)): b"9223372036854775807",
        ("HGET", "hash", ("gone",)): None,
        ("HMGET", "hash", ("gone", b"\xfe", "never")): [None, b"-5", None],
        ("HGETALL", "hash", ()): {b"a": b"9223372036854775807", b"\xfe": b"-5"},
        ("HGETALL", "absent", ()): {},
        ("HKEYS", "hash", ()): [b"a", b"\xfe"],
        ("LRANGE", "list", (0, -1)): [b"a", b"b", b"c"],
        ("LRANGE", "list", (1, 1)): [b"b"],
        ("LRANGE", "list", (2, 50)): [b"c"],
        ("LRANGE", "absent", (0, -1)): [],
    }
    assert store.read(0, list(reads)) == list(reads.values())
    assert get(store, "string", partition=1) is None


def test_commands_without_arguments_do_nothing(store):
    assert store.commit(0, None, "t", [("HSET", "a", ()), ("HDEL", "a", ()), ("RPUSH", "b", ())])
    assert store.read(0, [("HMGET", "a", ()), ("GET", "a", ()), ("GET", "b", ())]) == [[], None, None]
    assert store.read(0, []) == []


def test_the_token_fences(store):
    add = [("APPEND", "count", "x")]
    assert not store.commit(0, "lost", "a", add)
    assert store.commit(0, None, "a", add)
    assert store.commit(0, "a", "b", add)
    assert not store.commit(0, "a", "c", add)
    assert store.commit(0, None, "d", [])
    assert not store.commit(0, "b", "e", add)
    assert (get(store, "count"), get(store, "token")) == (b"xx", b"d")


@pytest.mark.parametrize("token", [None, "a"])
def test_a_repeated_commit_counts_once(store, token):
    store.commit(0, None, "a", [])
    assert all(store.commit(0, token, "b", [("APPEND", "count", "x")]) for _ in range(2))
    assert get(store, "count") == b"x"


def test_of_rivals_with_one_token_one_wins(store):
    store.commit(0, None, "a", [])
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda rival: store.commit(0, "a", rival, [("APPEND", "count", "x")]), "bcdefghi"))
    assert (sum(won), get(store, "count")) == (1, b"x")


@pytest.mark.parametrize(
    "clash", [[("HSET", "list", "ab")], [("APPEND", "list", "a")], [("HSET", "new", "ab"), ("RPUSH", "new", "a")]]
)
def test_a_key_of_the_wrong_type_leaves_nothing_half_written(store, clash):
    store.commit(0, None, "a", [("RPUSH", "list", "a")])
    with pytest.raises(ArmwiseError, match=f"{clash[-1][1]} holds a type"):
        store.commit(0, "a", "b", [("SET", "first", "x"), *clash])
    assert (get(store, "first"), get(store, "new"), get(store, "token")) == (None, None, b"a")
    with pytest.raises(ArmwiseError, match="list holds a type"):
        get(store, "list")


def test_a_key_may_change_type_once_it_is_gone(store):
    store.commit(0, None, "a", [("RPUSH", "key", "a")])
    assert store.commit(0, "a", "b", [("UNLINK", "key", ()), ("APPEND", "key", "x")])
    assert get(store, "key") == b"x"


def test_more_arguments_than_lua_can_unpack(store):
    names = [b"%d" % number for number in range(20_001)]
    pairs = [part for name in names for part in (name, name)]
    store.commit(0, None, "a", [("HSET", "hash", pairs), ("HDEL", "hash", names[1:-1]), ("RPUSH", "list", names)])
    assert store.read(0, [("HMGET", "hash", names), ("LRANGE", "list", (0, -1))]) == [
        [names[0], *[None] * 19_999, names[-1]],
        names,
    ]


def test_twenty_thousand_commands_and_a_large_value(store):
    large = random.Random(0).randbytes(5 << 20)
    store.commit(0, None, "a", [("SET", "large", [large]), *(("SET", f"k{n}", [n]) for n in range(20_000))])
    assert store.read(0, [("GET", f"k{n}", ()) for n in range(20_000)]) == [b"%d" % n for n in range(20_000)]
    assert get(store, "large") == large


def test_a_read_never_sees_half_a_commit(store):
    def write():
        for number in range(200):
            store.commit(0, None, str(number), [("SET", "a", [number]), ("SET", "b", [number])])

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            first, second = store.read(0, [("GET", "a", ()), ("GET", "b", ())])
            assert first == second
        writing.result()


def test_a_plain_write_needs_no_token_and_leaves_the_owner_its_own(store):
    store.write(0, [("SET", "note", ["first"])])
    assert store.commit(0, None, "owner", [])
    store.write(0, [("SET", "note", ["second"])])
    assert get(store, "note") == b"second"
    assert store.commit(0, "owner", "next", [])
