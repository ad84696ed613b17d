"""Every kind of fault. Each returns once it has struck and its servers are back; consumers may still be recovering."""

import shutil
import signal
from functools import partial

# In the order in which a consumer passes them; see launcher.py.
STEPS = ("polled", "fetching", "forwarded", "rejected", "committing", "committed", "sealing", "checkpointing", "marked")


def kill_consumer(step, rig):
    rig.spring(rig.rng.choice(rig.consumers), step, "kill")
    rig.spring(rig.add_consumer(), "polling", "nothing")


def kill_loading_consumer(rig):
    rig.spring(rig.add_consumer(), "claimed", "kill")


def freeze_consumer(rig):
    """It wakes with a commit in hand, for a partition that another has counted on from there."""
    consumer = rig.rng.choice(rig.consumers)
    rig.spring(consumer, "committing", "freeze")
    rig.advance()
    consumer.send_signal(signal.SIGCONT)


def lose_reply(rig):
    rig.spring(rig.rng.choice(rig.consumers), "committed", "lose-reply")


def join_and_leave(rig):
    rig.spring(rig.add_consumer(), "committed", "nothing")
    rig.stop_consumer(rig.rng.choice(rig.consumers))


def flush_scripts(rig):
    rig.sentinel.master.call("SCRIPT", "FLUSH")


def kill_redis(rig):
    rig.sentinel.master.kill()
    rig.sentinel.master.start()


def restore_redis(rig):
    master = rig.sentinel.master
    rig.sentinel.wait_for_replica()  # Redis refuses to save while it makes a copy for one
    master.call("SAVE")
    backup = (master.folder / "dump.rdb").rename(master.folder / "backup")
    rig.advance()
    master.kill()
    shutil.rmtree(master.folder / "appendonlydir")
    backup.rename(master.folder / "appendonly.aof")  # Redis takes a snapshot for an append-only file
    master.start()


def fail_over_redis(rig):
    """To a replica that has missed some commits."""
    rig.sentinel.wait_for_replica()
    rig.sentinel.replica.freeze()
    rig.sentinel.master.call("CLIENT", "KILL", "TYPE", "REPLICA")
    rig.advance()
    rig.sentinel.fail_over()


def empty_redis(rig):
    rig.sentinel.master.call("FLUSHALL")


def restart_broker(rig):
    rig.leaders()
    rig.rng.choice(rig.brokers).restart()


def kill_leader(rig):
    leaders = rig.leaders()
    broker = rig.brokers[leaders[rig.rng.randrange(len(leaders))] - 1]
    broker.kill()
    rig.advance()  # under a new leader
    broker.start()


def kill_all_brokers(rig):
    rig.leaders()
    for broker in rig.brokers:
        broker.kill()
    for broker in rig.brokers:
        broker.launch()
    for broker in rig.brokers:
        broker.wait_until_ready()


KINDS = {
    **{f"consumer killed: {step}": partial(kill_consumer, step) for step in STEPS},
    "consumer killed: loading": kill_loading_consumer,
    "consumer frozen": freeze_consumer,
    "consumer joins, one leaves": join_and_leave,
    "reply lost": lose_reply,
    "scripts flushed": flush_scripts,
    "Redis killed": kill_redis,
    "Redis restored from older data": restore_redis,
    "Redis failed over": fail_over_redis,
    "Redis emptied": empty_redis,
    "broker restarted": restart_broker,
    "leader killed": kill_leader,
    "all brokers killed": kill_all_brokers,
}
