"""Every operation through the client, the async client, HTTP, MCP and the command line, small and large."""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import httpx

from benchmarks.bench import deployed, load, rotated, timed
from benchmarks.data import as_memories
from benchmarks.report import figure_table, table
from recallq import AsyncClient
from tests.support.rig import RECALLQ
from tests.support.serving import AUTHORISED, serving

HTTP_READS = {"memory_page": "memories", "get": "memory", "count": "count"}
MCP_TOOLS = {"select": "recall", "search": "search", "update": "update"}
FLAGS = {"tags": "--tag", "kinds": "--kind"}
TEAM = "team"


def by_client(client, method, scope, finish=lambda result: result, **arguments):
    result = finish(getattr(client, method)(scope, **arguments))
    return result.prompt() if method == "select" else result


def by_http(http, method, scope, **arguments):
    if method in HTTP_READS:
        reply = http.get(f"/v1/{HTTP_READS[method]}", params={"scope": scope} | arguments)
    else:
        body = {"id": arguments.pop("id"), "changes": arguments} if method == "update" else arguments
        route = "memories" if method == "remember" else method
        reply = http.post(f"/v1/{route}", json={"scope": scope} | body)
    return reply.raise_for_status().json()


def by_mcp(http, method, scope, also=(), **arguments):
    call = {"name": MCP_TOOLS[method], "arguments": arguments}
    reply = http.post(
        "/mcp",
        params={"scope": scope, "also": also},
        headers={"Accept": "application/json, text/event-stream"},
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
    )
    assert not reply.raise_for_status().json()["result"]["isError"], reply.text


def by_command(run, folder, method, scope, **arguments):
    if method == "remember":
        (path := Path(folder, "rows.jsonl")).write_text("\n".join(map(json.dumps, arguments["memories"])))
        return run("import", path, "--scope", scope)
    command, *words = {
        "select": ["turn", "--prompt"],
        "memory_page": ["list"],
        "erase": ["erase", "--yes"],
    }.get(method, [method])
    for name, value in arguments.items():
        flag = FLAGS.get(name, f"--{name.replace('_', '-')}")
        values = value if isinstance(value, list) else [value]
        if name in ("id", "ids", "message", "query"):
            words += values
        else:
            words += [flag] if value is True else [word for each in values for word in (flag, each)]
    return run(command, scope, *words)


def offers(interface, method, arguments):
    if interface == "MCP":
        return method in MCP_TOOLS and "kinds" not in arguments
    return (interface, method) != ("Command", "get")


def calls(data, sizes, messages):
    """Each row's name, method, scope and arguments. Together they leave the scopes at their sizes."""
    for scope, size in sizes.items():
        asks = {
            "Turn and prompt": ("select", {"message": next(messages)}),
            "The same, with `also`": ("select", {"also": [TEAM], "message": next(messages)}),
            "Search of facts": ("search", {"kinds": ["fact"], "query": next(messages)}),
            "Search of everything": ("search", {"query": next(messages)}),
            "Count by tag": ("count", {"tags": ["odd"]}),
            "List by tag, newest first": (
                "memory_page",
                {"tags": ["odd"], "newest_first": True, "limit": 1000},
            ),
            "Duplicates": ("duplicates", {}),
            "Get": ("get", {"id": "0"}),
            "Update": ("update", {"id": "0", "text": data.facts(1)[0]}),
        }
        for row, (method, arguments) in asks.items():
            yield f"{row}, {size:,} facts", method, scope, arguments
    message = " ".join(data.passages(250))[:100_000]
    yield "Turn, 100 KB message", "select", "large", {"message": message}
    for size in (1, data.sized(1000, 2)):
        for method in ("forget", "erase"):
            memories = as_memories(data.facts(size))
            yield f"Remember {size:,}", "remember", "scratch", {"memories": memories, "bulk": True}
            ids = {"ids": [memory["id"] for memory in memories]} if method == "forget" else {}
            yield f"{method.title()} {size:,}", method, "scratch", ids


def fill(client, data, sizes):
    for scope, size in sizes.items():
        facts = as_memories(data.facts(size))
        for fact in facts[1::2]:
            fact["tags"] = ["odd"]
        load(
            client,
            {scope: facts + [{"kind": "document", "text": text} for text in data.passages(size // 10)]},
        )
        client.select(scope, "Load the index")
        client.search(scope, "Load the index")


def starting(data):
    commands = {
        "`recallq --help`, ms": [*RECALLQ, "--help"],
        "`from recallq import Client`, ms": [sys.executable, "-c", "from recallq import Client"],
    }
    start = partial(subprocess.run, capture_output=True, check=True)
    return {
        name: median(timed(start, command)[0] for _ in range(data.sized(5)))
        for name, command in commands.items()
    }


def run(data):
    sizes, times = {"small": 20, "large": data.sized(2000, 30)}, defaultdict(lambda: defaultdict(list))
    messages, rounds = iter(data.messages(10_000)), data.sized(9)
    with (
        deployed("embed", "rerank", "search") as deployment,
        serving(deployment.url) as api,
        httpx.Client(base_url=api.url, headers=AUTHORISED, timeout=60) as http,
        asyncio.Runner() as loop,
        tempfile.TemporaryDirectory() as folder,
    ):
        fill(deployment.client, data, sizes | {TEAM: data.sized(200)})
        interfaces = {
            "Client": partial(by_client, deployment.client),
            "Async client": partial(by_client, AsyncClient(deployment.url), finish=loop.run),
            "HTTP": partial(by_http, http),
            "MCP": partial(by_mcp, http),
            "Command": partial(by_command, deployment.run, folder),
        }
        for n in range(rounds):
            # A turn's time depends on its message, so within a round all interfaces make the same calls.
            steps = list(calls(data, sizes, messages))
            for name in rotated(interfaces, n):
                for row, method, scope, arguments in steps if name != "Command" or n < 2 else ():
                    if offers(name, method, arguments):
                        times[row][name].append(timed(interfaces[name], method, scope, **arguments)[0])
                for scope in sizes:  # Or the next interface's update would change nothing.
                    deployment.client.update(scope, "0", text=data.facts(1)[0])
                    deployment.client.wait_embedded(scope)
    table(
        f"Median milliseconds of {rounds} rounds, and of at most two for a command.",
        [
            {"Operation": row} | {name: median(own[name]) if own[name] else None for name in interfaces}
            for row, own in times.items()
        ],
    )
    figure_table("Starting Python.", starting(data))
