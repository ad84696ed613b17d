"""`RedisStore` against a Redis that misbehaves, refuses, or is not what the URL says."""

import pytest

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable
from tests.adapters.certificates import Certificates
from tests.adapters.cluster import USERS, Cluster, tls_config
from tests.adapters.failing import PASSWORD, refusal, retry
from tests.servers import Redis, Sentinel, free_port, wait_until
from tests.servers.process import HOST
from tests.servers.redis import Watcher

ADD = [("APPEND", "count", "x"), ("RPUSH", "list", "x"), ("HSET", "hash", "ab")]


@pytest.fixture
def redis():
    with Redis(USERS) as redis:
        yield redis


@pytest.fixture
def connect(opened):
    return lambda url: opened(RedisStore(Settings(redis_url=url)))


def count(store):
    return store.read(0, [("GET", "count", ())])[0]


@pytest.mark.parametrize(
    "url", ["redis://:{}@{}", "rediss://u:{}@{}", "redis+cluster://:{}@{}", "redis+sentinel://:{}@{}/m"]
)
def test_no_server_gives_one_line_that_says_where(connect, url):
    address = f"{HOST}:{free_port()}"
    assert f"cannot reach Redis at {address}" in refusal(connect(url.format(PASSWORD, address)).homes, kind=Unavailable)


@pytest.mark.parametrize(
    "url",
    [
        "{}",
        "http://:{}@host",
        "redis://:{}",
        "redis://user:{}/x@host",
        "redis://user:1/{}@host",
        "redis://user:1?{}@host",
        "redis://user:#{}@host",
        "redis://:{}@host:port",
        "redis://:{}@host:99999",
        "redis://:{}@[::1",
        "redis://:{}@a..b",
        "redis://:{}@host/zero",
        "redis://:{}@one,two",
        "redis://host?pasword={}",
        "redis://:{}@host?socket_timeout=soon",
        "redis://:{}@host?ssl_ca_certs=ca.pem",
        "rediss://:{}@host?ssl_ca_certs=absent.pem",
        "redis+cluster://:{}@host/1",
        "redis+sentinel://:{}@host",
    ],
)
def test_a_malformed_url_is_refused_without_showing_it(connect, url):
    assert "ARMWISE_REDIS_URL" in refusal(connect, url.format(PASSWORD))


@pytest.mark.parametrize("written", ["p@ss:w%2Frd", "p%40ss%3Aw%2Frd"])
def test_a_password_with_punctuation_and_a_database_number(redis, connect, written):
    redis.call("ACL", "SETUSER", "writer", ">p@ss:w/rd")
    assert connect(f"redis://writer:{written}@{HOST}:{redis.port}/3").homes(4) == 4
    assert list(redis.call("INFO", "keyspace")) == ["db3"]


def test_a_unix_socket(connect):
    with Redis({"unixsocket": "redis.sock"}) as redis:
        assert connect(f"unix://{redis.folder}/redis.sock").homes(4) == 4


def test_keys_carry_the_namespace_and_a_hash_tag(redis, connect):
    store = connect(redis.url)
    store.homes(4)
    store.commit(3, None, "a", [("SET", "k", "v")])
    assert sorted(redis.call("KEYS", "*")) == ["armwise:meta", "armwise:{3}:k", "armwise:{3}:token"]
    assert redis.call("GET", "armwise:meta") == '{"format":2,"homes":4}'


@pytest.mark.parametrize(
    ("stored", "message"), [('{"format":9}', "format 9.*upgrade"), ("junk", "damaged"), ('{"format":1}', "damaged")]
)
def test_state_of_another_format_is_refused(redis, connect, stored, message):
    redis.call("SET", "armwise:meta", stored)
    with pytest.raises(ArmwiseError, match=message):
        connect(redis.url).homes(4)


def test_only_a_policy_that_could_evict_our_keys_is_refused(redis, connect):
    store = connect(redis.url)
    redis.call("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    store.check_durable()
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    assert "noeviction" in refusal(store.check_durable)


def test_a_commit_whose_reply_is_lost_counts_once(redis, connect):
    store = connect(redis.url + "?socket_timeout=1")
    store.commit(0, None, "a", [])
    redis.freeze()
    refusal(store.commit, 0, "a", "b", ADD, kind=Unavailable)
    redis.thaw()
    wait_until(lambda: count(store) == b"x", "Redis to run the commit that it had been sent")
    assert store.commit(0, "a", "b", ADD)
    assert count(store) == b"x"


def test_it_carries_on_after_script_flush_and_after_a_restart(redis, connect):
    store = connect(redis.url)
    assert store.commit(0, None, "a", ADD) and count(store) == b"x"
    redis.call("SCRIPT", "FLUSH")
    assert store.commit(0, "a", "b", ADD) and count(store) == b"xx"
    redis.stop()
    refusal(count, store, kind=Unavailable)
    redis.start()
    assert store.commit(0, "b", "c", ADD) and count(store) == b"xxx"


def test_out_of_memory_stops_a_commit_whole_but_not_reads(redis, connect):
    store = connect(redis.url)
    store.homes(4)
    store.commit(0, None, "a", ADD)
    redis.call("CONFIG", "SET", "maxmemory", 1)
    assert "out of memory" in refusal(store.commit, 0, "a", "b", [("UNLINK", "count", ()), *ADD], kind=Unavailable)
    assert (count(store), store.homes(4)) == (b"x", 4)
    redis.call("CONFIG", "SET", "maxmemory", 0)
    assert store.commit(0, "a", "b", ADD)


def test_a_commit_that_fills_the_memory_half_way_is_finished(redis, connect):
    store = connect(redis.url)
    redis.call("CONFIG", "SET", "maxmemory", redis.call("INFO", "memory")["used_memory"] + (3 << 20))
    assert store.commit(0, None, "a", [*(("HSET", f"k{n}" * 20, "ab") for n in range(5000)), *ADD])
    assert count(store) == b"x"


def test_a_commit_of_a_hundred_megabytes(connect):
    with Redis({"appendonly": "no"}) as redis:
        store = connect(redis.url + "?socket_timeout=60")
        assert store.commit(0, None, "a", [("RPUSH", "list", [bytes([n]) * (1 << 20) for n in range(100)])])
        assert store.read(0, [("LRANGE", "list", (99, 200))]) == [[b"c" * (1 << 20)]]


def test_a_replica_is_waited_for(redis, connect):
    store = connect(redis.url)
    redis.call("REPLICAOF", HOST, free_port())
    assert "replica" in refusal(store.commit, 0, None, "a", ADD, kind=Unavailable)
    redis.call("REPLICAOF", "NO", "ONE")
    assert store.commit(0, None, "a", ADD)


def test_acl_users(redis, connect):
    writer, reader = (connect(f"redis://{user}:{PASSWORD}@{HOST}:{redis.port}") for user in ("writer", "reader"))
    writer.check_durable()
    assert writer.homes(4) == reader.homes() == 4
    assert writer.commit(0, None, "a", ADD)
    assert count(reader) == b"x"
    assert "denied access" in refusal(reader.commit, 0, "a", "b", ADD)


@pytest.mark.parametrize("verb", ["hset", "set", "type", "get"])
def test_a_verb_that_the_acl_forbids_leaves_nothing_half_written(redis, connect, verb):
    redis.call("ACL", "SETUSER", "writer", f"-{verb}")
    store = connect(f"redis://writer:{PASSWORD}@{HOST}:{redis.port}")
    assert "denied access" in refusal(store.commit, 0, None, "a", ADD)
    assert redis.call("KEYS", "*") == []


@pytest.mark.parametrize(
    "url", ["redis://writer:{}x@{}", "redis://:{}x@{}", "redis://{1}", "redis+cluster://writer:{}x@{}"]
)
def test_wrong_credentials_are_not_waited_for(redis, connect, url):
    redis.call("CONFIG", "SET", "requirepass", PASSWORD)
    assert "user name or password" in refusal(connect(url.format(PASSWORD, f"{HOST}:{redis.port}")).homes)


def test_tls_with_a_client_certificate(connect, certificates):
    port = free_port()
    with Redis(tls_config(certificates, port) | {"tls-auth-clients": "yes"}):
        ours = f"ssl_certfile={certificates.cert}&ssl_keyfile={certificates.key}"
        assert connect(f"rediss://{HOST}:{port}?ssl_ca_certs={certificates.ca}&{ours}").homes(4) == 4
        for url in [
            f"rediss://{HOST}:{port}?{ours}",
            f"rediss://{HOST}:{port}?ssl_ca_certs={certificates.stranger}&{ours}",
            f"rediss://localhost:{port}?ssl_ca_certs={certificates.ca}&{ours}",
            f"rediss://{HOST}:{port}?ssl_ca_certs={certificates.key}&{ours}",
        ]:
            assert "certificate" in refusal(connect(url).homes)


def test_a_clusters_nodes_may_have_certificates_for_the_urls_name_alone(connect, tmp_path):
    named = Certificates(tmp_path, name="DNS:localhost")
    with Cluster(certificates=named) as cluster:  # its nodes announce their addresses
        url = f"rediss+cluster://{cluster.hosts.partition(',')[0]}?ssl_ca_certs={named.ca}"
        store = connect(url.replace(HOST, "localhost"))
        assert all(store.commit(partition, None, "a", ADD) for partition in range(8))
        assert "certificate was not accepted (IP address mismatch" in refusal(connect(url).homes)


def test_one_server_is_not_taken_for_a_cluster(redis, connect):
    assert "not a Cluster" in refusal(connect(f"redis+cluster://{HOST}:{redis.port}").homes)


def test_a_secured_cluster_keeps_every_commit_while_a_slot_moves(connect, certificates):
    with Cluster(USERS, certificates) as cluster:
        url = f"rediss+cluster://{{}}:{PASSWORD}@{cluster.hosts}?ssl_ca_certs={certificates.ca}"
        store, reader = connect(url.format("writer")), connect(url.format("reader"))
        store.check_durable()
        store.commit(0, None, "a", ADD)
        moving = cluster.move(cluster.slot_of("{0}"))
        next(moving)
        assert "moving a slot" in refusal(store.commit, 0, "a", "b", ADD, kind=Unavailable)
        for _ in moving:
            assert count(reader) == b"x"
        assert store.commit(0, "a", "b", ADD)
        assert count(reader) == b"xx"

        assert "redis+cluster://" in refusal(count, connect(cluster.nodes[2].url))  # it has just given the slot away
        cluster.nodes[2].call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        assert "allkeys-lru" in refusal(store.check_durable)


def test_a_cluster_is_followed_when_the_only_node_in_the_url_fails(connect):
    with Cluster({"repl-diskless-sync-delay": 0}) as cluster:
        store = connect(f"redis+cluster://{HOST}:{cluster.nodes[2].port}")
        store.commit(0, None, "a", ADD)
        cluster.fail_over(cluster.slot_of("{0}"))  # the third node's
        assert retry(store.commit, 0, "a", "b", ADD)
        assert count(store) == b"xx"


def test_sentinel_leads_to_the_new_master(connect):
    with Sentinel() as sentinel:
        store = connect(sentinel.url)
        store.commit(0, None, "a", ADD)
        wait_until(lambda: sentinel.replica.call("GET", "armwise:{0}:token"))
        sentinel.fail_over()
        assert retry(store.commit, 0, "a", "b", ADD)
        assert sentinel.master.call("GET", "armwise:{0}:count") == "xx"
        assert "knows no master" in refusal(connect(sentinel.url.replace(Sentinel.NAME, "x")).homes, kind=Unavailable)


def test_sentinel_over_tls_with_a_password_of_its_own(connect, certificates):
    master_port, port = free_port(), free_port()
    watching = {"sentinel": f"monitor main {HOST} {master_port} 1", "tls-replication": "yes", "requirepass": "watch"}
    with Redis(USERS | tls_config(certificates, master_port)), Watcher(watching | tls_config(certificates, port)):
        url = f"rediss+sentinel://writer:{PASSWORD}@{HOST}:{free_port()},{HOST}:{port}/main?ssl_ca_certs={certificates.ca}"
        assert connect(url + "&sentinel_password=watch").commit(0, None, "a", ADD)
        assert "user name or password" in refusal(connect(f"{url}&sentinel_password={PASSWORD}").homes)
