"""The MCP tools, through the SDK's own client."""

import asyncio

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from recallq import AsyncClient, Fact, extraction
from tests.support.rig import RECALLQ, clean_environment
from tests.support.samples import BACKUP, DIET, DINNER, RUNBOOK
from tests.support.serving import AUTHORISED, serving
from worker.mcp import Scopes, create_server


def calls(server, *requests, mode="auto"):
    """The structured result of each call, or its error as text."""

    async def run():
        async with mcp.Client(server, mode=mode) as assistant:
            return [await assistant.call_tool(name, arguments) for name, arguments in requests]

    return [one.content[0].text if one.is_error else one.structured_content for one in asyncio.run(run())]


@pytest.fixture
def call(deployment):
    client, scopes = AsyncClient(deployment.url), Scopes(scope="alice", also=["team"])
    return lambda name, **arguments: calls(create_server(client, lambda _: scopes), (name, arguments))[0]


def texts(reply):
    return [fact["text"] for fact in reply["facts"]]


def test_an_assistant_remembers_replaces_corrects_and_forgets(call, deployment):
    old = call("remember", text="Alice lives in Brno.", examples=["Where do I live?"])
    new = call("remember", text="Alice lives in Gratz.", examples=["Where do I live?"], replaces=[old["id"]])
    assert call("update", **new, text="Alice lives in Graz.", examples=None) == new
    [fact] = call("recall", message="Where do I live?", history=["Hello"])["facts"]
    stored = deployment.client.get("alice", new["id"])
    assert fact == {"id": new["id"], "remembered": str(stored.created_at.date()), "text": stored.text}
    assert (stored.text, stored.examples) == ("Alice lives in Graz.", ("Where do I live?",))
    assert call("forget", ids=[new["id"], "absent"]) == {"forgotten": 1}
    assert call("recall", message="Where do I live?")["facts"] == []


def test_shared_scopes_are_read_and_never_written(call, deployment):
    deployment.client.remember("team", [DIET, RUNBOOK])
    deployment.client.wait_embedded("team")
    [shared] = call("recall", message=DINNER)["facts"]
    assert (shared["id"], shared["text"]) == (None, DIET.text)
    assert "verified backup" in call("search", query=BACKUP)["passages"][0]["text"]
    assert call("forget", ids=["diet"]) == {"forgotten": 0}
    assert "no such memory" in call("update", id="diet", text="Changed.")
    assert "replaces" in call("remember", text="Alice eats meat.", replaces=["diet"])
    assert call("remember", text="Planted.", scope="team") == "remember does not take scope"
    assert list(deployment.client.memories("team")) == [DIET, RUNBOOK]
    assert deployment.client.count("alice") == 0


def test_no_tool_reveals_a_sensitive_fact_in_passing(call, deployment):
    secret = Fact(id="debt", text="Alice owes her brother 9,000 euros.", sensitive=True)
    deployment.client.remember("alice", [secret, DIET])
    deployment.client.wait_embedded("alice")
    assert call("update", id="debt", sensitive=False, examples=["Can I afford it?"]) == {"id": "debt"}
    assert deployment.client.get("alice", "debt").sensitive
    assert texts(call("search", query="Alice", limit=50)) == [DIET.text]


def test_the_tools_ask_for_examples_and_take_no_scope():
    tools = {tool.name: tool for tool in asyncio.run(create_server(AsyncClient(), None).list_tools())}
    assert tools.keys() == {"remember", "recall", "search", "update", "forget"}
    assert not any({"scope", "also"} & tool.input_schema["properties"].keys() for tool in tools.values())
    fields = tools["remember"].input_schema["properties"]
    assert fields["examples"]["description"] in extraction.INSTRUCTION
    assert fields["replaces"]["description"] in extraction.INSTRUCTION


def test_without_a_deployment_the_error_says_how_to_start_one(server):
    def recall():
        tools = create_server(AsyncClient(server.url), lambda _: Scopes(scope="alice"))
        return calls(tools, ("recall", {"message": "Hello"}))[0]

    assert "`recallq up`" in recall()
    server.kill()
    assert "`recallq up`" in recall()


def test_the_command_serves_on_standard_input_and_output(deployment):
    command, *arguments = [*RECALLQ, "mcp", "--scope", "alice", "--also", "team"]
    environment = clean_environment(redis_url=deployment.url)
    deployment.client.remember("team", [Fact(text="Be brief.", pinned=True)])
    _, recalled = calls(
        mcp.StdioServerParameters(command=command, args=arguments, env=environment),
        ("remember", {"text": DIET.text}),
        ("recall", {"message": DINNER}),
        mode="legacy",
    )
    assert texts(recalled) == ["Be brief.", DIET.text]
    assert deployment.client.count("alice") == 1


def test_over_http_the_url_names_the_scope_and_the_token_is_needed(deployment):
    deployment.client.remember("bob", [Fact(text="Be brief.", pinned=True)])
    with serving(deployment.url) as api:

        def connection(query):
            http = httpx2.AsyncClient(headers=AUTHORISED, timeout=60, trust_env=False)
            return streamable_http_client(f"{api.url}/mcp?{query}", http_client=http)

        calls(connection("scope=alice"), ("remember", {"text": DIET.text}))
        recall = ("recall", {"message": DINNER})
        assert texts(*calls(connection("scope=bob"), recall, mode="legacy")) == ["Be brief."]
        assert texts(*calls(connection("scope=bob&also=alice"), recall)) == ["Be brief.", DIET.text]
        with httpx2.Client(base_url=api.url, trust_env=False) as http:
            assert http.post("/mcp?scope=alice", json={}).status_code == 401
            for query in ("", "scope=", "scope=alice&scope=bob", "scope=alice&aslo=bob"):
                assert http.post(f"/mcp?{query}", json={}, headers=AUTHORISED).status_code == 422
    assert api.log == ""
