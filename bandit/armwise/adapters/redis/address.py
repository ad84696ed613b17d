"""Reads a Redis URL, and builds the client that it asks for. No message here repeats a part that may be secret."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from redis import ConnectionPool, Redis, ResponseError
from redis.backoff import NoBackoff
from redis.cluster import RedisCluster
from redis.retry import Retry
from redis.sentinel import Sentinel

from armwise.adapters.redis.cluster_tls import checked_against
from armwise.adapters.tls import RELAXED_FLAG
from armwise.errors import ArmwiseError

Host = tuple[str, int]

_URL = re.compile(
    r"(?P<scheme>rediss?(?:\+cluster|\+sentinel)?|unix)://(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<hosts>[^@/?#]*)(?P<path>/[^@?#]*)?(?:\?(?P<query>[^@#]*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(\d{1,5}))?")
_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = ("db", "username", "password", "sentinel_username", "sentinel_password", "socket_timeout", *_FILES)


@dataclass(frozen=True)
class Address:
    kind: str  # "cluster", "sentinel", "unix", or empty for one server
    hosts: list[Host]
    name: str  # Sentinel's name for the master, or the socket's path
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        if not (parts := _URL.fullmatch(url.strip())):
            raise _malformed(
                "write it like redis://USER:PASSWORD@HOST:6379/0, with any / ? # in the password as %2F %3F %23"
            )
        protocol, _, kind = parts["scheme"].lower().partition("+")
        options = _options(parts["query"] or "", tls=protocol == "rediss")
        options |= {
            key: unquote(parts[group])
            for key, group in [("username", "user"), ("password", "password")]
            if parts[group]
        }
        path = unquote(parts["path"] or "")
        if protocol == "unix":
            return cls("unix", [], path, options | {"db": _database(options.get("db", ""))})
        name, _, database = path.strip("/").partition("/") if kind == "sentinel" else ("", "", path.strip("/"))
        if kind == "sentinel" and not name:
            raise _malformed("name the master, as in redis+sentinel://HOST:26379/mymaster")
        hosts = [_host(host, 26379 if kind == "sentinel" else 6379) for host in parts["hosts"].split(",")]
        if len(hosts) > 1 and not kind:
            raise _malformed("several hosts need redis+cluster:// or redis+sentinel://")
        if number := _database(options.pop("db", database)):
            if kind == "cluster":
                raise _malformed("a Cluster has only database 0")
            options["db"] = number
        return cls(kind, hosts, name, options)

    def __str__(self) -> str:
        hosts = ",".join(f"{host}:{port}" for host, port in self.hosts)
        return f"{hosts} (Sentinel's {self.name})" if self.kind == "sentinel" else hosts or self.name

    def connect(self, discovered: Iterable[Host] = ()) -> Redis | RedisCluster:
        """A client that never sends a command twice by itself. A Cluster's connects at once, the others when used.

        `discovered` are further nodes of the Cluster, in case those in the URL are down.
        """
        options: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
        options |= {"socket_connect_timeout": 2, "socket_timeout": 4} | self.options
        login = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        if self.kind == "cluster":
            if options.pop("ssl", False):
                options["connection_class"] = checked_against([host for host, _ in self.hosts])
            return RedisCluster(
                *_first_to_answer({*self.hosts, *discovered}, options), require_full_coverage=False, **options
            )
        if self.kind == "sentinel":
            asking = options | login | {"db": 0, "socket_connect_timeout": 1, "socket_timeout": 1}
            master: Redis = Sentinel(self.hosts, sentinel_kwargs=asking, **options).master_for(self.name)
            return master
        if self.kind == "unix":
            return Redis(unix_socket_path=self.name, **options)
        return Redis(*self.hosts[0], **options)


def _first_to_answer(hosts: set[Host], options: dict[str, Any]) -> Host:
    """Ask all at once: redis-py tries them in turn, and each silent one costs a timeout."""

    def ask(host: Host) -> Host:
        with Redis.from_pool(ConnectionPool(host=host[0], port=host[1], **options)) as node, suppress(ResponseError):
            node.ping()
        return host

    pool = ThreadPoolExecutor(len(hosts))
    asked = [pool.submit(ask, host) for host in hosts]
    pool.shutdown(wait=False)
    return next((each for each in as_completed(asked) if not each.exception()), asked[0]).result()


def _options(query: str, tls: bool) -> dict[str, Any]:
    options: dict[str, Any] = dict(parse_qsl(query))
    if options.keys() - set(_OPTIONS):
        raise _malformed(f"its only options are {', '.join(_OPTIONS)}")
    for option in options.keys() & _FILES:
        if not tls:
            raise _malformed(f"{option} needs rediss:// in place of redis://")
        if not Path(options[option]).is_file():
            raise _malformed(f"{option} names {options[option]!r}, which is not a file")
    if "socket_timeout" in options:
        if not re.fullmatch(r"[1-9]\d{0,3}", options["socket_timeout"]):
            raise _malformed("socket_timeout must be a whole number of seconds")
        options["socket_timeout"] = int(options["socket_timeout"])
    return options | {"ssl": True, "ssl_exclude_verify_flags": [RELAXED_FLAG]} if tls else options


def _host(text: str, default_port: int) -> Host:
    if not (parts := _HOST.fullmatch(text)) or int(parts[3] or 0) > 65535:
        raise _malformed("write each server as HOST or HOST:PORT")
    return parts[1] or parts[2], int(parts[3] or default_port)


def _database(text: str) -> int:
    if not re.fullmatch(r"\d{0,9}", text):
        raise _malformed("the database must be a number")
    return int(text or 0)


def _malformed(advice: str) -> ArmwiseError:
    return ArmwiseError(f"the Redis URL (ARMWISE_REDIS_URL) cannot be used: {advice}")
