"""Says what redis-py's errors mean for armwise: wait and try again, or put something right."""

from redis import exceptions
from redis.sentinel import MasterNotFoundError

from armwise.adapters.common import wrong_type
from armwise.adapters.redis.address import Address
from armwise.adapters.tls import openssl_reason
from armwise.errors import ArmwiseError, Unavailable

# Replies from a Redis that is up and will serve again, by their first word.
_PASSING = {
    "OOM": "is out of memory; raise its maxmemory",
    "READONLY": "is a replica; wait for the failover, or point ARMWISE_REDIS_URL at the master",
    "LOADING": "is loading its data; wait for it",
    "BUSY": "is busy with a script; wait for it",
    "MISCONF": "cannot write to its disk; see its log",
    "NOREPLICAS": "has too few replicas to take writes; bring one back",
    "MASTERDOWN": "has lost its master; wait for the failover",
    "CLUSTERDOWN": "is a Cluster that is down; wait for the failover",
}


def explain(error: BaseException, address: Address) -> ArmwiseError:
    while isinstance(error, exceptions.RedisClusterException) and error.__cause__:
        error = error.__cause__
    redis, text = f"Redis at {address}", str(error).partition("\n")[0]
    code = getattr(error, "status_code", None)
    # Sentinel's client reports the errors that it met as text.
    if isinstance(error, exceptions.AuthenticationError) or "AuthenticationError" in text:
        return ArmwiseError(f"{redis} refused the user name or password; check them in ARMWISE_REDIS_URL")
    if "certificate" in text.lower() or "[X509" in text or "PEM lib" in text:
        return ArmwiseError(
            f"{redis}: a TLS certificate was not accepted{openssl_reason(error)}; check the host name, "
            "ssl_ca_certs, ssl_certfile and ssl_keyfile in ARMWISE_REDIS_URL"
        )
    if code in _PASSING:
        return Unavailable(f"{redis} {_PASSING[code]}")
    if code == "WRONGTYPE":
        return wrong_type(text.removeprefix("WRONGTYPE "))
    if code == "NOPERM" or "ACL failure" in text or "user executing the script" in text:
        return ArmwiseError(f"{redis} denied access ({text[:200]}); grant the user what docs/connecting.md lists")
    if "cluster support disabled" in text or "Cluster mode is not enabled" in text:
        return ArmwiseError(f"{redis} is not a Cluster; take +cluster out of ARMWISE_REDIS_URL")
    if isinstance(error, exceptions.AskError):
        return ArmwiseError(f"{redis} is a Cluster; start ARMWISE_REDIS_URL with redis+cluster:// or rediss+cluster://")
    if isinstance(error, exceptions.ClusterError):
        return Unavailable(f"{redis} is moving a slot; wait for that, or finish it with redis-cli --cluster fix")
    if isinstance(error, exceptions.ResponseError):
        # After "with args", Redis repeats the command, which may be AUTH.
        return ArmwiseError(
            f"{redis} refused a command ({text.partition(', with args')[0][:200]}); armwise needs Redis 7.0 or later"
        )
    if isinstance(error, MasterNotFoundError) and " : " not in text:
        return Unavailable(f"{redis}: Sentinel knows no master of that name; wait for the failover, or check the name")
    return Unavailable(f"cannot reach {redis}; start it, or check ARMWISE_REDIS_URL")
