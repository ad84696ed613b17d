import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from redis import exceptions

from armwise.adapters.common import newer_format
from armwise.adapters.redis import scripts
from armwise.adapters.redis.address import Address, Host
from armwise.adapters.redis.errors import explain
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.storage import layout
from armwise.storage.store import FORMAT, Command

logging.getLogger("redis").addHandler(logging.NullHandler())

# After these, connect afresh: the URL's names, or the Cluster's slots, may now lead to other servers.
_MOVED_AWAY = (exceptions.ReadOnlyError, exceptions.ConnectionError, exceptions.TimeoutError)


class _Meta(msgspec.Struct):
    """The string at `NAMESPACE:meta`, as JSON."""

    format: int
    homes: int = 0


class RedisStore:
    def __init__(self, settings: Settings) -> None:
        self._address = Address.parse(settings.redis_url)
        self._namespace = settings.namespace
        self._lock = threading.Lock()
        self._client: Any = None
        self._discovered: list[Host] = []

    def homes(self, proposed: int | None = None) -> int | None:
        key = f"{self._namespace}:meta"
        with self._connected() as client:
            stored = client.get(key)
            if stored is None and proposed is not None:
                ours = msgspec.json.encode(_Meta(FORMAT, proposed))
                stored = client.set(key, ours, nx=True, get=True) or ours
        if stored is None:
            return None
        with layout.reading(f"Redis key {key}"):
            meta = msgspec.json.decode(stored, type=_Meta)
            if meta.format > FORMAT:
                raise newer_format(meta.format)
            if meta.homes < 1:
                raise ValueError("it counts no partitions")
        return meta.homes

    def cluster(self, new: str | None = None) -> str | None:
        key = f"{self._namespace}:cluster"
        with self._connected() as client:
            if new:
                client.set(key, new)
            return new or (client.get(key) or b"").decode(errors="replace") or None

    def upgrade(self) -> None:
        if homes := self.homes():
            with self._connected() as client:
                client.set(f"{self._namespace}:meta", msgspec.json.encode(_Meta(FORMAT, homes)))

    def check_durable(self) -> None:
        # INFO works where CONFIG is turned off, as it is on most managed services.
        with self._connected() as client:
            if self._address.kind == "cluster":
                reports = [client.info("memory", target_nodes=node) for node in client.get_primaries()]
            else:
                reports = [client.info("memory")]
        for report in reports:
            if (policy := report.get("maxmemory_policy", "")).startswith("allkeys"):
                raise ArmwiseError(
                    f"Redis at {self._address} has maxmemory-policy {policy}, which can evict the counts; "
                    "set it to noeviction"
                )

    def read(self, partition: int, commands: Sequence[Command]) -> list[Any]:
        if not commands:
            return []
        keys, packed = scripts.pack(commands[0][1], commands)
        return scripts.unpack(commands, self._run(scripts.READ, partition, keys, packed))

    def commit(self, partition: int, token: str | None, new_token: str, commands: Sequence[Command]) -> bool:
        keys, packed = scripts.pack(layout.TOKEN, [*commands, ("SET", layout.TOKEN, [new_token])])
        return bool(self._run(scripts.COMMIT, partition, keys, token or "", new_token, packed))

    def write(self, partition: int, commands: Sequence[Command]) -> None:
        keys, packed = scripts.pack(layout.TOKEN, commands)
        self._run(scripts.COMMIT, partition, keys, "", "", packed)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            client.close()

    def _run(self, script: scripts.Script, partition: int, keys: list[str], *arguments: bytes | str) -> Any:
        prefix = f"{self._namespace}:{{{partition}}}:"
        rest = (len(keys), *[prefix + key for key in keys], *arguments)
        with self._connected() as client:
            try:
                return client.execute_command(script.verb.format("SHA"), script.sha, *rest)
            except exceptions.NoScriptError:
                return client.execute_command(script.verb.format(""), script.source, *rest)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            yield self._client or self._connect()
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            if isinstance(error, _MOVED_AWAY) or isinstance(error.__cause__, _MOVED_AWAY):
                self._forget_client()
            raise explain(error, self._address) from None

    def _forget_client(self) -> None:
        """Other threads may be using it, so it is left to close with its last reference."""
        client, self._client = self._client, None
        if self._address.kind == "cluster" and client:
            self._discovered = [(node.host, node.port) for node in client.get_nodes()]

    def _connect(self) -> Any:
        client = self._address.connect(self._discovered)
        with self._lock:
            self._client = self._client or client
            return self._client
