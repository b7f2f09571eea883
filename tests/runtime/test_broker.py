"""One URL must mean the same to the store and to Celery."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest
import redis
from celery import Celery
from kombu.exceptions import OperationalError

from recallq import Client
from recallq.errors import Unavailable
from recallq.store.connection import Address
from tests.support.servers import ENCODED, PASSWORD, Certificates, Listening
from worker.runtime import broker


def celery_connection(url):
    app = Celery(set_as_current=False)
    broker.use_broker(app, Address.parse(url))
    return app.connection_for_read()


def carries_a_wakeup(url):
    with Client(url) as client, celery_connection(url) as connection:
        client.store.wakeups.send("embed")
        message = connection.default_channel.basic_get("recallq.embed", no_ack=True)
        return message.headers["task"] == "recallq.wake_embed"


def test_awkward_passwords_users_databases_and_socket_paths_reach_both():
    with Listening() as server:
        server.redis.execute_command("ACL", "SETUSER", "a:b@c", "on", f">{PASSWORD}", "~*", "+@all")
        socket = server.folder / "my data; 100%.sock"
        socket.symlink_to(server.socket)
        assert carries_a_wakeup(server.url)
        assert carries_a_wakeup(f"redis://a%3Ab%40c:{ENCODED}@127.0.0.1:{server.port}?db=5")
        assert carries_a_wakeup(f"redis://127.0.0.1:{server.port}/?password={ENCODED}")
        assert carries_a_wakeup(f"unix://:{ENCODED}@{quote(str(socket))}?db=7")
        assert carries_a_wakeup(f"unix://a%3Ab%40c:{ENCODED}@{quote(str(socket))}")


def test_both_check_the_certificate_and_its_host_name_unless_told_not_to(tmp_path):
    certificates = Certificates(tmp_path)
    with Listening("--tls-auth-clients", "no", certificates=certificates) as server:
        untrusted = server.url.partition("?")[0]
        misnamed = server.url.replace("127.0.0.1", "localhost")
        for url in (untrusted, misnamed):
            with Client(url) as client, pytest.raises(Unavailable, match=r"not trusted.*ssl_ca_certs"):
                client.ready()
            with pytest.raises((OperationalError, redis.ConnectionError), match="certificate verify failed"):
                celery_connection(url).ensure_connection(max_retries=0)
        assert carries_a_wakeup(server.url)
        assert carries_a_wakeup(f"{misnamed}&ssl_check_hostname=false")
        assert carries_a_wakeup(f"{untrusted}?ssl_cert_reqs=none")


def test_celery_does_not_back_off_from_a_broker_that_is_down(server):
    server.kill()
    pauses = []
    with pytest.raises(OperationalError):
        celery_connection(server.url).ensure_connection(lambda _, pause: pauses.append(pause), 2)
    assert pauses == [0.5, 0.5]


def test_the_celery_guides_app_reaches_a_redis_over_tls_and_checks_it(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/celery.md").read_text()
    setup = re.search(r"```python\n(.*?^app = .*?)$", guide, re.DOTALL | re.MULTILINE)[1]

    def connects(url):
        monkeypatch.setenv("RECALLQ_REDIS_URL", url)
        exec(setup, names := {})
        with names["app"].connection() as connection:
            return connection.ensure_connection(max_retries=0) and names["app"].backend.client.ping()

    with Listening("--tls-auth-clients", "no", certificates=Certificates(tmp_path)) as server:
        untrusted = server.url.partition("?")[0]
        assert connects(server.url)
        assert connects(f"{untrusted}?ssl_cert_reqs=none")
        with pytest.raises(OperationalError, match="certificate verify failed"):
            connects(untrusted)
