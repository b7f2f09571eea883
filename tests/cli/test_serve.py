import http.client
import json
import socket
import subprocess
import sys
from contextlib import closing

import httpx

from recallq import limits
from tests.support.serving import AUTHORISED, TOKEN, serving
from worker.http.problems import BODY_BYTES


def test_serve_names_what_stops_it_from_starting(cluster):
    done = cluster.run("serve", check=False, api_token=" ")
    assert (done.returncode, "RECALLQ_API_TOKEN is not set" in done.stderr) == (1, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cluster.run("serve", "--port", taken.getsockname()[1], check=False, api_token=TOKEN)
    assert (done.returncode, "already in use" in done.stderr) == (1, True)


def post_unfinished(url, headers, chunks=()):
    """The reply to a request whose body never ends."""
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.putrequest("POST", "/v1/memories")
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders()
        for chunk in chunks:
            connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        return json.load(connection.getresponse())["code"]


def test_bodies_are_refused_before_they_end_and_requests_are_not_logged(server):
    with serving(server.url) as api:
        assert post_unfinished(api.url, {"Content-Length": "10"}) == "unauthorized"
        assert post_unfinished(api.url, AUTHORISED | {"Content-Length": str(BODY_BYTES + 1)}) == "too_large"
        chunks = [b" " * limits.MIB] * (BODY_BYTES // limits.MIB) + [b" "]
        assert post_unfinished(api.url, AUTHORISED | {"Transfer-Encoding": "chunked"}, chunks) == "too_large"
        with httpx.Client(base_url=api.url, headers=AUTHORISED, trust_env=False) as http:
            assert http.get("/v1/memories?scope=private").status_code == 200
            assert http.post("/v1/select", json={"message": "private"}).status_code == 422
    assert api.log == ""


def test_schemathesis_finds_no_fault(deployment, tmp_path):
    # No schema can say which ids `replaces` may name, or which fields the memory that is updated has.
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-name = ["POST /v1/memories", "POST /v1/update"]\n'
        "checks.positive_data_acceptance.expected-statuses = [200, 401, 404, 422]\n"
    )
    with serving(deployment.url) as api:
        done = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {TOKEN}"),
                *("--seed", "1", "--max-examples", "8"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ERROR" not in api.log
