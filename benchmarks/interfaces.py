"""Every operation through the client, the async client, HTTP and the command line. Median milliseconds."""

import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx

from benchmarks.bench import deployed, distinct_facts, timed
from benchmarks.kernels import texts_in
from recallq import AsyncClient
from tests.support.rig import RECALLQ, clean_environment


def python_calls(client, finish=lambda result: result):
    """Each operation as a function of a scope and one argument."""
    return {
        "remember": lambda scope, memories: finish(client.remember(scope, memories, bulk=True)),
        "list": lambda scope, _: finish(client.memory_page(scope, limit=1000)),
        "get": lambda scope, id: finish(client.get(scope, id)),
        "forget": lambda scope, ids: finish(client.forget(scope, ids)),
        "erase": lambda scope, _: finish(client.erase(scope)),
        "turn": lambda scope, message: finish(client.select(scope, message)),
        "search": lambda scope, query: finish(client.search(scope, query)),
    }


@contextmanager
def http_calls(url):
    environment = clean_environment(redis_url=url, api_token="benchmark", log_level="warning")
    command = [*RECALLQ, "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        base = server.stdout.readline().split()[-1]
        http = httpx.Client(base_url=f"{base}/v1", headers={"Authorization": "Bearer benchmark"}, timeout=60)

        def post(path, **body):
            return http.post(path, json=body).raise_for_status().json()

        def get(path, **query):
            return http.get(path, params=query).raise_for_status().json()

        try:
            yield {
                "remember": lambda scope, memories: post(
                    "memories", scope=scope, memories=memories, bulk=True
                ),
                "list": lambda scope, _: get("memories", scope=scope, limit=1000),
                "get": lambda scope, id: get("memory", scope=scope, id=id),
                "forget": lambda scope, ids: post("forget", scope=scope, ids=ids),
                "erase": lambda scope, _: post("erase", scope=scope),
                "turn": lambda scope, message: post("select", scope=scope, message=message),
                "search": lambda scope, query: post("search", scope=scope, query=query),
            }
        finally:
            server.terminate()


def shell_calls(run, folder):
    def remember(scope, memories):
        if len(memories) == 1:
            return run("remember", scope, memories[0]["text"], "--id", memories[0]["id"])
        (path := Path(folder, "rows.jsonl")).write_text("\n".join(map(json.dumps, memories)))
        return run("import", path, "--scope", scope)

    return {
        "remember": remember,
        "list": lambda scope, _: run("export", "--scope", scope),
        "forget": lambda scope, ids: run("forget", scope, *ids),
        "erase": lambda scope, _: run("erase", scope, "--yes"),
        "turn": lambda scope, message: run("turn", scope, message),
        "search": lambda scope, query: run("search", scope, query),
    }


def storage_steps(facts):
    """Steps that leave the scope as they found it."""
    for size in (1, 1000):
        memories = [{"id": str(n)} | fact for n, fact in enumerate(distinct_facts(facts, size))]
        ids = [memory["id"] for memory in memories]
        for operation, argument in zip(
            ("remember", "list", "get", "forget", "remember", "erase"),
            (memories, None, "0", ids, memories, None),
            strict=True,
        ):
            yield f"{operation}, {size:,} facts", operation, "scratch", argument


def run(sets):
    facts, abstracts = texts_in(sets, "prefeval/memories.jsonl"), texts_in(sets, "scifact/memories.jsonl")
    messages, queries = (texts_in(sets, f"{name}/turns.jsonl", "message") for name in ("prefeval", "scifact"))
    times = defaultdict(lambda: defaultdict(list))
    with (
        deployed("embed", "rerank", "search") as deployment,
        http_calls(deployment.url) as http,
        asyncio.Runner() as loop,
        tempfile.TemporaryDirectory() as folder,
    ):
        client = deployment.client
        for scope, size in (("small", 20), ("large", 2000)):
            documents = [{"kind": "document", "text": text} for text in abstracts[: size // 10]]
            client.remember(scope, distinct_facts(facts, size) + documents)
            client.wait_embedded(scope, timeout=None)
            client.select(scope, "Warm the index"), client.search(scope, "Warm the index")
        interfaces = {
            "client": python_calls(client),
            "async": python_calls(AsyncClient(deployment.url), loop.run),
            "http": http,
            "cli": shell_calls(deployment.run, folder),
        }
        # Whoever goes first finds cold caches, so the order rotates. The command line has rounds of its own.
        orders = [*itertools.permutations(("client", "async", "http"))] * 4 + [("cli",)] * 6
        for n, names in enumerate(orders):
            asks = [
                ("turn, 20 facts", "turn", "small", messages[n % 6]),
                ("turn, 2,000 facts", "turn", "large", messages[n % 6]),
                ("turn, 100 KB message", "turn", "large", " ".join(abstracts)[:100_000] + messages[n % 6]),
                ("search, 2 documents", "search", "small", queries[n % 6]),
                ("search, 200 documents", "search", "large", queries[n % 6]),
            ][: 2 if 6 <= n < 24 else 5]
            rounds = [
                *itertools.product(asks, names),
                *((step, name) for name in names for step in storage_steps(facts)),
            ]
            for (row, operation, scope, argument), name in rounds:
                if operation in interfaces[name]:
                    times[row][name].append(timed(interfaces[name][operation], scope, argument)[0])
    added = [
        over_http - direct
        for row in ("turn, 20 facts", "turn, 2,000 facts")
        for over_http, direct in zip(times[row]["http"], times[row]["client"], strict=True)
    ]
    starts = {
        "recallq --help": [*RECALLQ, "--help"],
        "from recallq import Client": [sys.executable, "-c", "from recallq import Client"],
    }
    return {
        "ms": {row: {name: round(median(each), 1) for name, each in by.items()} for row, by in times.items()},
        "http_adds_to_a_turn_ms": round(median(added), 1),
        "start_ms": {
            name: round(
                median(timed(subprocess.run, command, capture_output=True, check=True)[0] for _ in range(9))
            )
            for name, command in starts.items()
        },
    }
