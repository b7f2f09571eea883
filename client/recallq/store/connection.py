"""From a URL to a Redis connection, and from Redis's failures to our errors."""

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
    "or redis+sentinel://[user:password@]host:port,host:port/name/db"
)


@dataclass(frozen=True, repr=False)
class Address:
    """A parsed URL. `options` are redis-py's; with Sentinel they apply to the primary."""

    options: dict[str, Any]
    tls: bool
    socket: str | None
    sentinels: list[tuple[str, int]]
    primary_name: str
    sentinel_options: dict[str, Any]

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            return cls._parse(url)
        except ValueError:  # Its message may quote the password.
            raise errors.InvalidInput(f"the Redis URL is malformed; write it as {_SPELLINGS}") from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        sentinels, name = [], ""
        if (parts := urlsplit(url)).scheme.endswith("+sentinel"):
            login, at, hosts = parts.netloc.rpartition("@")
            nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
            sentinels = [(node.hostname or "", node.port or 26379) for node in nodes]
            name, _, db = parts.path.strip("/").partition("/")
            if not name:
                raise ValueError
            url = f"{parts.scheme.removesuffix('+sentinel')}://{login}{at}/{db}?{parts.query}"
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        kind = options.pop("connection_class", None)
        sentinel_options = {
            "username": options.pop("sentinel_username", None),
            "password": options.pop("sentinel_password", None),
            "socket_timeout": 1,
            "socket_connect_timeout": 1,
            "retry": None,
        }
        if kind is SSLConnection:
            options = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} | options
            sentinel_options |= {"ssl": True} | {k: v for k, v in options.items() if k.startswith("ssl_")}
        return cls(
            options, kind is SSLConnection, options.pop("path", None), sentinels, name, sentinel_options
        )

    def connect(self) -> redis.Redis:
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": 10,
            "socket_connect_timeout": 3,
            "max_connections": 10_000,
            # Every operation may safely run twice.
            "retry": Retry(ExponentialBackoff(cap=0.5, base=0.05), 3, (redis.ConnectionError,)),
        } | self.options
        if self.sentinels:
            sentinel = Sentinel(self.sentinels, sentinel_kwargs=self.sentinel_options)
            primary: redis.Redis = sentinel.master_for(self.primary_name, ssl=self.tls, **options)
            return primary
        if self.socket:
            options |= {"connection_class": UnixDomainSocketConnection, "path": self.socket}
        elif self.tls:
            options["connection_class"] = SSLConnection
        return redis.Redis.from_pool(redis.ConnectionPool(**options))


@contextmanager
def translating_errors() -> Iterator[None]:
    try:
        yield
    except redis.OutOfMemoryError:
        raise errors.Unavailable("Redis is full; raise its maxmemory, or forget or erase memories") from None
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        raise errors.Unavailable(f"Redis refused this user; check RECALLQ_REDIS_URL: {error}") from None
    except redis.ResponseError as error:
        if not (reply := str(error)).startswith("RECALLQ "):
            raise errors.Unavailable(f"Redis refused the operation: {reply}") from None
        _, name, message = reply.rsplit(" script: ", 1)[0].split(" ", 2)
        raise getattr(errors, name)(message) from None
    except redis.RedisError as error:
        advice = "start it with `recallq up`, or set RECALLQ_REDIS_URL"
        raise errors.Unavailable(f"cannot reach Redis; {advice}: {error}") from None
