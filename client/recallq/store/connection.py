"""From a URL to a Redis connection, and from Redis's failures to our errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import redis
from redis.backoff import ExponentialBackoff
from redis.connection import SSLConnection, UnixDomainSocketConnection, parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from recallq import errors

_SPELLINGS = (
    "redis://[user:password@]host:port/db, rediss://... for TLS, unix:///path?db=0, "
    "or redis+sentinel://[user:password@]host:port,host:port/name/db, with the password percent-encoded"
)
# A bare /, ? or # in a password ends the host early. Read leniently, part of it would become a port.
_SHAPE = re.compile(
    r"(rediss?://[^/?#]*(/\d*)?|rediss?\+sentinel://[^/?#]+/[^/?#@]+(/\d*)?|unix://([^/?#]*@)?/[^?#]+)"
    r"(\?(\w+=[^&#]*(&|$))*)?"
)
_OPTIONS = {"db", "username", "password", "client_name", "socket_timeout", "socket_connect_timeout"}
_TLS_OPTIONS = {
    f"ssl_{name}" for name in ("ca_certs", "certfile", "keyfile", "password", "check_hostname", "cert_reqs")
}
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}
# After a failover by DNS, an open connection leads to a replica. A new one looks the name up again.
_ON_A_REPLICA = (redis.ReadOnlyError, redis.exceptions.MasterDownError)
_RECONNECT_AFTER = (redis.ConnectionError, *_ON_A_REPLICA)

GET_REDIS_7 = (
    "use Redis 7 or later, or Valkey: `brew install redis`, `conda install -c conda-forge redis-server`, "
    "or a package from https://redis.io/downloads"
)


@dataclass(frozen=True, repr=False)
class Address:
    """A parsed URL. `options` are redis-py's; with Sentinel they apply to the primary."""

    options: dict[str, Any]
    tls: dict[str, Any]  # the options that concern TLS; empty without it
    socket: str | None
    sentinels: list[tuple[str, int]]
    primary_name: str
    sentinel_options: dict[str, Any]

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            return cls._parse(url.strip())
        except errors.InvalidInput:
            raise
        except ValueError:  # Its message may quote the password.
            raise errors.InvalidInput(f"the Redis URL is malformed; write it as {_SPELLINGS}") from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        if not _SHAPE.fullmatch(url):
            raise ValueError
        url, sentinels, name = _without_sentinels(url)
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        secure, socket = options.pop("connection_class", None) is SSLConnection, options.pop("path", None)
        known = _OPTIONS | (_TLS_OPTIONS if secure else set()) | (_SENTINEL_OPTIONS if name else set())
        if options.keys() - known - {"host", "port"}:
            raise errors.InvalidInput(
                f"the Redis URL has an unknown option; its scheme takes {', '.join(sorted(known))}"
            )
        if secure:  # Spelled out, because Celery's own default is to check nothing.
            options = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} | options
        tls = {key: value for key, value in options.items() if key in _TLS_OPTIONS}
        sentinel_options = tls | {
            "ssl": secure,
            "username": options.pop("sentinel_username", None),
            "password": options.pop("sentinel_password", None),
            "socket_timeout": 1,
            "socket_connect_timeout": 1,
        }
        return cls(options, tls, socket, sentinels, name, sentinel_options)

    def connect(self, *, patient: bool = True) -> redis.Redis:
        """Unless it is `patient`, it soon gives up on a server that does not answer."""
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": 10 if patient else 0.25,
            "socket_connect_timeout": 3 if patient else 0.25,
            "max_connections": 10_000,
            # Every operation may safely run twice.
            "retry": Retry(ExponentialBackoff(cap=0.5, base=0.05), 3 if patient else 0, _RECONNECT_AFTER),
        } | self.options
        if self.sentinels:
            sentinel = Sentinel(self.sentinels, sentinel_kwargs=self.sentinel_options)
            primary: redis.Redis = sentinel.master_for(self.primary_name, ssl=bool(self.tls), **options)
            return primary
        if self.socket:
            options |= {"connection_class": UnixDomainSocketConnection, "path": self.socket}
        elif self.tls:
            options["connection_class"] = SSLConnection
        return redis.Redis.from_pool(redis.ConnectionPool(**options))


def _without_sentinels(url: str) -> tuple[str, list[tuple[str, int]], str]:
    """A URL that redis-py can read, the Sentinels, and their name for the primary."""
    parts = urlsplit(url)
    if not parts.scheme.endswith("+sentinel"):
        return url, [], ""
    login, at, hosts = parts.netloc.rpartition("@")
    nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
    name, _, db = parts.path[1:].partition("/")
    url = f"{parts.scheme.removesuffix('+sentinel')}://{login}{at}/{db}?{parts.query}"
    return url, [(node.hostname or "localhost", node.port or 26379) for node in nodes], name


@contextmanager
def translating_errors(setting: str = "RECALLQ_REDIS_URL") -> Iterator[None]:
    try:
        yield
    except redis.OutOfMemoryError:
        raise errors.Unavailable("Redis is full; raise its maxmemory, or forget or erase memories") from None
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        raise errors.Unavailable(f"Redis refused this user; check {setting}: {error}") from None
    except _ON_A_REPLICA:
        raise errors.Unavailable(
            f"Redis is a read-only replica; wait for the failover to end, or point {setting} at the primary"
        ) from None
    except redis.ResponseError as error:
        if "unexpected symbol near '#'" in str(error):  # the first line of a script, which holds its flags
            raise errors.Unavailable(f"Redis is too old; {GET_REDIS_7}") from None
        if not (reply := str(error)).startswith("RECALLQ "):
            raise errors.Unavailable(f"Redis refused the operation: {reply}") from None
        _, name, message = reply.rsplit(" script: ", 1)[0].split(" ", 2)
        raise getattr(errors, name)(message) from None
    except redis.RedisError as error:
        raise errors.Unavailable(_unreachable(error, setting)) from None


def _unreachable(error: redis.RedisError, setting: str) -> str:
    # Sentinel's message describes each connection, with its options. Only the causes are passed on.
    reason = re.sub(r"<redis\..*?>\)> - \S+: ", "", str(error))
    if "certificate verify failed" in reason:
        advice = (
            f"add `?ssl_ca_certs=FILE` to {setting} and use the host name that its certificate gives, "
            "or add `?ssl_cert_reqs=none` to accept a self-signed one unchecked"
        )
        return f"Redis's certificate is not trusted; {advice}: {reason}"
    advice = "start it with `recallq up`, or set" if setting == "RECALLQ_REDIS_URL" else "check"
    return f"cannot reach Redis; {advice} {setting}: {reason}"
