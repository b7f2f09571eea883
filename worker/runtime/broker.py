"""Points Celery at the Redis that carries the wake-ups."""

from typing import Any
from urllib.parse import quote

from celery import Celery
from kombu.connection import Connection

from recallq.store.connection import Address

_RECONNECT_SECONDS = 0.5


class _EagerConnection(Connection):
    """Celery backs off to 30 s between tries, which would leave turns waiting long after an outage."""

    def ensure_connection(self, *args: Any, **kwargs: Any) -> Any:
        steady = {"interval_start": _RECONNECT_SECONDS, "interval_step": 0}
        return super().ensure_connection(*args, **kwargs | steady)  # type: ignore[no-untyped-call]


def use_broker(app: Celery, address: Address) -> None:
    app.conf.update(broker_settings(address))
    app.amqp.Connection = _EagerConnection


def broker_settings(address: Address) -> dict[str, Any]:
    """Spell an address as kombu wants it."""
    options = address.options
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login, db = f"{user}:{password}@" if user or password else "", options.get("db", 0)
    transport = {
        # Without acknowledgements a lost wake-up is the sweeper's to replace, and none is kept or repeated.
        "ack_emulation": False,
        "priority_steps": list(range(10)),  # A task that is sent with a priority lands in a list of its own.
        "socket_timeout": options.get("socket_timeout", 10),
        "socket_connect_timeout": options.get("socket_connect_timeout", 3),
        "health_check_interval": 3,  # how soon a wait on a primary that went silent is given up
    }
    if address.sentinels:
        url = ";".join(f"sentinel://{login}{_host(host)}:{port}/{db}" for host, port in address.sentinels)
        transport |= {"master_name": address.primary_name, "sentinel_kwargs": address.sentinel_options}
    elif address.socket:
        url = f"redis+socket://{login}{quote(address.socket)}?virtual_host={db}"
    else:
        url = f"redis://{login}{_host(options.get('host', 'localhost'))}:{options.get('port', 6379)}/{db}"
    return {"broker_url": url, "broker_transport_options": transport, "broker_use_ssl": address.tls}


def _host(host: str) -> str:
    return f"[{host}]" if ":" in host else host
