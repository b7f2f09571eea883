"""Redis as it runs in production: on a port, behind TLS and passwords, and watched by a Sentinel."""

import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote, urlencode

import redis
import trustme

from recallq import Fact
from tests.support.rig import Server, wait_until

MARK = "hunter2"  # in every password, and the same however that is encoded
PASSWORD = f"{MARK}:@/?#%41+;&=[é] '\"\\"
ENCODED = quote(PASSWORD, safe="")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Certificates:
    """An authority, and one certificate for 127.0.0.1 that serves the servers and their clients."""

    def __init__(self, folder):
        self.authority, self.own = str(folder / "authority.pem"), str(folder / "own.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.own)
        self.query = urlencode({"ssl_ca_certs": self.authority, "ssl_certfile": self.own})

    def options(self, port):
        files = [
            "--tls-cert-file",
            self.own,
            "--tls-key-file",
            self.own,
            "--tls-ca-cert-file",
            self.authority,
        ]
        return ["--tls-port", str(port), "--tls-replication", "yes", *files]


class Listening(Server):
    """A Redis on a loopback port, which requires PASSWORD. The test's own connection is let in first."""

    def __init__(self, *options, certificates=None):
        self.port = free_port()
        ports = certificates.options(self.port) if certificates else ["--port", str(self.port)]
        super().__init__("--bind", "127.0.0.1", "--masterauth", PASSWORD, *ports, *options)
        scheme, query = ("rediss", f"?{certificates.query}") if certificates else ("redis", "")
        self.url = f"{scheme}://:{ENCODED}@127.0.0.1:{self.port}/2{query}"

    def start(self):
        super().start()
        self.redis.config_set("requirepass", PASSWORD)


@contextmanager
def sentinel(primary, certificates, folder):
    """Yields the port and a client of a Sentinel that watches `primary` as `main`, with a quorum of one."""
    port, configuration = free_port(), folder / "sentinel.conf"
    password = "".join(f"\\x{byte:02x}" for byte in PASSWORD.encode())
    configuration.write_text(
        f"""
        bind 127.0.0.1
        port 0
        dir "{folder}"
        logfile sentinel.log
        requirepass {MARK}-sentinel
        sentinel monitor main 127.0.0.1 {primary.port} 1
        sentinel auth-pass main "{password}"
        sentinel down-after-milliseconds main 2000
        sentinel failover-timeout main 4000
        """
    )
    command = [primary.process.args[0], configuration, "--sentinel", *certificates.options(port)]
    tls = {"ssl": True, "ssl_ca_certs": certificates.authority, "ssl_certfile": certificates.own}
    client = redis.Redis("127.0.0.1", port, password=f"{MARK}-sentinel", retry=None, **tls)

    def sees_a_replica():
        with suppress(redis.ConnectionError):
            return any(replica["master-link-status"] == "ok" for replica in client.sentinel_slaves("main"))

    with subprocess.Popen(command) as process, client:
        try:
            wait_until(sees_a_replica)
            yield port, client
        finally:
            process.kill()


def serves_a_turn(client, scope="alice"):
    client.remember(scope, [Fact(id="diet", text="Alice is vegetarian.")])
    selection = client.select(scope, "Is Alice vegetarian?", deadline=60)
    return selection.status == "complete" and [fact.id for fact in selection.facts] == ["diet"]
