import threading

import psutil
import pytest
from fastapi.testclient import TestClient

from tests.support.serving import AUTHORISED, TOKEN
from worker.http import create_app

NAMES = [
    "a/b",
    "a%2Fb",
    "..",
    ".",
    "%2F",
    "a b",
    "a+b",
    " ",
    "?x=1&y#z",
    "Žofie 烤鸭",
    "a\0\n",
    "*",
    "x" * 1024,
]


def connect(url):
    return TestClient(create_app(TOKEN, url), headers=AUTHORISED, base_url="http://api/v1")


@pytest.fixture
def http(server, client):
    with connect(server.url) as http:
        yield http


def refusal(response):
    return response.status_code, response.json()["code"]


def test_any_scope_or_id_works_and_none_collide(http):
    for name in NAMES:
        stored = http.post(
            "/memories", json={"scope": name, "memories": [{"id": name, "text": f"Of {name}"}]}
        )
        assert stored.json() == {"ids": [name]}
    assert sorted(http.get("/scopes").json()["scopes"]) == sorted(NAMES)
    for name in NAMES:
        assert http.get("/memory", params={"scope": name, "id": name}).json()["text"] == f"Of {name}"
        http.post("/turns", json={"scope": name, "turn_id": name, "message": "Hello"})
        assert http.get("/selection", params={"scope": name, "turn_id": name}).json()["turn_id"] == name
        assert http.post("/forget", json={"scope": name, "ids": NAMES}).json() == {"forgotten": 1}
        assert refusal(http.get("/memory", params={"scope": name, "id": name})) == (404, "not_found")
        assert http.post("/erase", json={"scope": name}).json() == {"erased": 0}


def test_memories_are_paged_and_erased(http):
    memories = [
        {"text": "Tea"},
        {"kind": "skill", "name": "book", "description": "Books"},
        {"kind": "document", "text": "Back up."},
    ]
    http.post("/memories", json={"scope": "alice", "memories": memories, "bulk": True})
    first = http.get("/memories", params={"scope": "alice", "limit": 2}).json()
    last = http.get("/memories", params={"scope": "alice", "cursor": first["next_cursor"]}).json()
    assert [memory["kind"] for memory in first["memories"] + last["memories"]] == [
        "fact",
        "skill",
        "document",
    ]
    assert last["next_cursor"] is None
    assert http.post("/erase", json={"scope": "alice"}).json() == {"erased": 3}


def test_memories_are_edited_retired_filtered_and_counted(http):
    def listed(**filters):
        page = http.get("/memories", params={"scope": "a", **filters}).json()
        return [memory["id"] for memory in page["memories"]]

    def update(id, **changes):
        return http.post("/update", json={"scope": "a", "id": id, "changes": changes})

    for memory in (
        {"id": "old", "text": "In Brno", "tags": ["home"]},
        {"id": "new", "text": "In Graz", "tags": ["city"], "replaces": ["old"]},
        {"kind": "skill", "name": "book", "description": "Books"},
    ):
        http.post("/memories", json={"scope": "a", "memories": [memory]})
    assert listed(tags=["home", "city"], newest_first=True) == ["new", "old"]
    assert listed(kind="skill") == ["book"]
    assert http.get("/count", params={"scope": "a", "kind": "fact"}).json() == {"count": 2}
    assert update("old", examples=["Where?"]).json()["replaced_by"] == "new"
    restored = update("old", replaced_by=None).json()
    assert (restored["replaced_by"], restored["examples"], restored["tags"]) == (None, ["Where?"], ["home"])
    assert refusal(update("absent", pinned=True)) == (404, "not_found")
    assert refusal(update("old", scope="b")) == refusal(update("book", pinned=True)) == (422, "invalid_input")


def test_a_query_parameter_that_would_be_ignored_is_refused(http):
    for path, cause in {
        "/memories?scope=a&tag=food": "tag: is not a query parameter of this route, which takes cursor, kind",
        "/memories?scope=a&scope=b": "scope: may be given only once",
        "/scopes?scope=a": "scope: is not",
    }.items():
        response = http.get(path)
        assert (response.status_code, cause in response.text) == (422, True)
    assert http.post("/erase?dry_run=true", json={"scope": "a"}).status_code == 422


def test_a_large_body_is_parsed_in_another_process_with_the_same_answers(http, client, monkeypatch):
    monkeypatch.setattr("recallq.AsyncClient.remember", None)  # in this process only
    memories = [{"id": str(n), "text": "x" * 1000} for n in range(200)]
    stored = http.post("/memories", json={"scope": "a", "memories": memories})
    assert (len(stored.json()["ids"]), client.count("a")) == (200, 200)
    refused = http.post("/memories", json={"scope": "a", "memories": [*memories, {"text": " "}]})
    assert (refusal(refused), "memories.200" in refused.text) == ((422, "invalid_input"), True)

    [child] = [one for one in psutil.Process().children() if "anyio.to_process" in one.cmdline()]
    child.suspend()
    threading.Timer(0.3, child.kill).start()
    assert refusal(http.post("/memories", json={"scope": "a", "memories": memories})) == (503, "unavailable")


def test_with_no_workers_a_turn_is_pending_and_then_expires_with_its_pinned_facts(http):
    http.post(
        "/memories", json={"scope": "a", "memories": [{"text": "Tea", "pinned": True}, {"text": "Cake"}]}
    )
    submitted = http.post("/turns", json={"scope": "a", "message": "Hello", "deadline": 600})
    assert submitted.status_code == 202
    polled = http.get("/selection", params={"scope": "a", "timeout": 0.05, **submitted.json()})
    assert polled.json()["status"] == "pending"
    selection = http.post("/select", json={"scope": "a", "message": "Hello", "deadline": 0.05}).json()
    assert (selection["status"], [fact["text"] for fact in selection["facts"]]) == ("expired", ["Tea"])
    assert "] Tea\n" in selection["prompt"]
    assert refusal(http.get("/ready")) == (503, "unavailable")
    status = http.get("/status").json()
    assert (status["overview"]["ready"], status["overview"]["memories"], status["switch"]) == (False, 2, None)


def test_the_clients_errors_become_statuses(server, monkeypatch):
    monkeypatch.setenv("RECALLQ_MAX_WAITING", "1")
    with connect(server.url) as http:
        http.post("/memories", json={"scope": "a", "memories": [{"text": "Tea"}]})
        turn = {"scope": "a", "turn_id": "1", "message": "Hello"}
        assert [http.post("/turns", json=turn).status_code for _ in range(2)] == [202, 202]
        assert refusal(http.post("/turns", json=turn | {"message": "Other"})) == (409, "conflict")
        assert refusal(http.post("/turns", json=turn | {"turn_id": "2"})) == (429, "overloaded")
        assert refusal(http.get("/selection?scope=b&turn_id=1")) == (404, "not_found")
        server.kill()
        assert refusal(http.get("/scopes")) == (503, "unavailable")
        assert http.get("/health").status_code == 200


def test_bad_input_gets_its_cause_and_is_never_quoted(http):
    bodies = {
        b'{"scope": "a", "memories": [{"text": "private", "sensitiv": true}]}': "sensitiv",
        b'{"scope": "a", "memories": [{"text": "%b"}]}' % (b"private" * 3000): "over the limit of 16,384",
        b'{"scope": "a", "memories": [{"text": ["private"]}]}': "text",
        b'{"scope": "\\ud83d", "memories": []}': "scope",
        b'{"scope": "a", "memories": [{"text": "private", "\\ud83d": 1}]}': "memories.0",
        b'{"scope": "private': "JSON",
        b'{"scope": "private\xe9"}': "UTF-8",
        b"[" * 100_000: "nests too deeply",
    }
    for body, cause in bodies.items():
        response = http.post("/memories", content=body, headers={"Content-Type": "application/json"})
        assert refusal(response) == (422, "invalid_input")
        assert cause in response.text
        assert "private" not in response.text
    assert "Content-Type" in http.post("/erase", content=b'{"scope": "a"}').text
    assert refusal(http.get("/memories?scope=%8Eofie")) == (422, "invalid_input")
    assert http.get("/scopes").json()["scopes"] == []


def test_every_path_but_health_needs_the_token(http):
    paths = http.get("http://api/openapi.json").json()["paths"]
    requests = [(method, path) for path in paths for method in paths[path] if path != "/v1/health"]
    del http.headers["Authorization"]
    for method, path in [*requests, ("get", "/openapi.json"), ("post", "/mcp"), ("get", "/absent")]:
        assert refusal(http.request(method, f"http://api{path}")) == (401, "unauthorized")
    for wrong in [
        b"Bearer",
        b"Bearer open",
        b"Bearer open-sesame2",
        b"Basic open-sesame",
        "Bearer é".encode(),
    ]:
        assert http.get("/scopes", headers={"Authorization": wrong}).status_code == 401
    assert http.get("/scopes", headers={"Authorization": f"bearer {TOKEN}"}).status_code == 200
    assert http.get("/health").status_code == 200


def test_workers_answer_turns_and_searches(deployment):
    memories = [
        {"id": "diet", "text": "Alice is vegetarian and does not eat meat."},
        {"id": "runbook", "kind": "document", "text": "Back up the database before a migration."},
    ]
    with connect(deployment.url) as http:
        assert http.get("/ready").json() == {"status": "ready"}
        http.post("/memories", json={"scope": "a", "memories": memories})
        deployment.client.wait_embedded("a")
        selection = http.post("/select", json={"scope": "a", "message": "Does Alice eat meat?"}).json()
        found = http.post("/search", json={"scope": "a", "query": "What precedes a migration?"}).json()
        assert http.post("/duplicates", json={"scope": "a"}).json() == {"groups": []}
    assert (selection["status"], [fact["id"] for fact in selection["facts"]]) == ("complete", ["diet"])
    assert [passage["document_id"] for passage in found["passages"]] == ["runbook"]
