import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from examples import chat
from recallq import AsyncClient, Fact, Selection
from tests.support.rig import clean_environment
from tests.support.serving import TOKEN, serving

EXAMPLES = Path(chat.__file__).parent


def output_of(*command, **settings):
    done = subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def prompt_from(url):
    async def build():
        async with AsyncClient(url) as memory:
            return await chat.build_prompt(memory, "alice", "Hello", history=[], deadline=0.05)

    return asyncio.run(build())


def test_the_chat_handler_builds_its_prompt_from_the_selection(deployment):
    prompt = output_of(sys.executable, EXAMPLES / "chat.py", redis_url=deployment.url)
    assert "Known: Alice likes short answers.\nKnown: Alice is vegetarian" in prompt
    assert "Skill book-table: Ask for the day" in prompt
    assert chat.MEMORY_GAP not in prompt


def test_the_chat_handler_goes_on_without_workers_and_without_redis(server, cluster):
    cluster.client.remember("alice", [Fact(text="Be brief.", pinned=True), Fact(text="Alice rows.")])
    assert prompt_from(server.url).endswith(f"assistant.\nKnown: Be brief.\n{chat.MEMORY_GAP}\nUser: Hello")
    server.kill()
    assert prompt_from(server.url).endswith(f"assistant.\n{chat.MEMORY_GAP}\nUser: Hello")


def test_the_chat_handler_uses_a_partial_selection_and_says_that_it_is_one():
    selection = Selection(status="partial", turn_id="1", facts=[{"text": "Alice rows.", "score": 1.0}])
    assert chat.describe(selection) == ["Known: Alice rows.", chat.MEMORY_GAP]


@pytest.mark.skipif(not shutil.which("node"), reason="WorkerProcess.js is not installed")
def test_the_node_script_gets_a_selection_over_http(deployment):
    with serving(deployment.url) as api:
        printed = output_of("node", EXAMPLES / "chat.mjs", api.url, api_token=TOKEN)
    assert printed.startswith("Status: complete\nKnown: Alice is vegetarian")
