import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from examples import chat
from recallq import AsyncClient, Client, Fact, Selection
from tests.support.rig import clean_environment
from tests.support.samples import CAR, DIET, DINNER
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
            return await chat.build_prompt(memory, "alice", [], "Hello", deadline=0.05)

    return asyncio.run(build())[-1]["content"]


def test_the_chat_handler_builds_its_prompt_from_the_selection(deployment):
    prompt = output_of(sys.executable, EXAMPLES / "chat.py", redis_url=deployment.url)
    assert "Alice likes short answers." in prompt
    assert "Alice is vegetarian." in prompt
    assert "Ask for the day" in prompt
    assert chat.MEMORY_GAP not in prompt


def test_the_chat_handler_goes_on_without_workers_and_without_redis(server, cluster):
    cluster.client.remember("alice", [Fact(text="Be brief.", pinned=True), Fact(text="Alice rows.")])
    assert prompt_from(server.url).endswith(f"Be brief.\n</memories>\n\n{chat.MEMORY_GAP}\n\nHello")
    server.kill()
    assert prompt_from(server.url) == f"{chat.MEMORY_GAP}\n\nHello"


def test_the_chat_handler_takes_a_backlog_for_a_gap():
    backlog = {"code": "backlog", "message": "Some memories were not considered."}
    assert chat.has_gap(Selection(status="complete", turn_id="1", warnings=[backlog]))
    assert not chat.has_gap(Selection(status="complete", turn_id="1"))


def langchain_turns(url, messages):
    """The texts that the model is sent at each call. It calls a tool before each answer."""
    from langchain.agents import create_agent
    from langchain.messages import AIMessage, HumanMessage
    from langchain_core.language_models import FakeMessagesListChatModel
    from langsmith import tracing_context

    from examples.langchain_agent import Context, remembering

    sent = []

    class Scripted(FakeMessagesListChatModel):
        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, *args, **kwargs):
            sent.append([one.text for one in messages if one.type == "human"])
            return super()._generate(messages, *args, **kwargs)

    replies = []
    for n in range(len(messages)):
        replies += [
            AIMessage("", tool_calls=[{"name": "clock", "args": {}, "id": str(n)}]),
            AIMessage("Done."),
        ]
    with Client(url) as memory, tracing_context(enabled=False):
        model, middleware, history = Scripted(responses=replies), remembering(memory, 60), []
        agent = create_agent(model, [clock], middleware=middleware, context_schema=Context)
        for message in messages:
            state = agent.invoke({"messages": [*history, HumanMessage(message)]}, context=Context("alice"))
            history = state["messages"]
    assert history[-1].text == "Done."
    return sent


def openai_turns(url, messages):
    from agents import Agent, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from examples.openai_agent import answer

    model = ScriptedModel()
    agent = Agent(name="Assistant", model=model, tools=[function_tool(clock)])

    async def converse():
        history = []
        async with AsyncClient(url) as memory:
            for n, message in enumerate(messages):
                model.enqueue([function_call("clock", {}, call_id=str(n))])
                model.enqueue([assistant_message("Done.", item_id=f"answer-{n}")])
                result = await answer(agent, memory, "alice", history, message, 60)
                history = result.to_input_list()
        return result.final_output

    assert asyncio.run(converse()) == "Done."
    return [[item["content"] for item in call.input if item.get("role") == "user"] for call in model.calls]


def clock() -> str:
    """The time of day."""
    return "noon"


@pytest.mark.parametrize("turns", [langchain_turns, openai_turns])
def test_an_agent_selects_once_a_message_and_keeps_memories_out_of_its_history(deployment, turns):
    def finished():
        return sum(deployment.store.status().jobs["rerank"].finished.values())

    deployment.client.remember("alice", [DIET, CAR])
    deployment.client.select("alice", "Hello")
    before, service = finished(), "When is my car due for a service?"
    first, first_again, second, second_again = turns(deployment.url, [DINNER, service])
    assert finished() - before == 2
    assert (first, second) == (first_again, second_again)
    assert (DIET.text in first[0], first[1:]) == (True, [DINNER])
    assert (second[0], CAR.text in second[1], second[2:]) == (DINNER, True, [service])


@pytest.mark.parametrize("turns", [langchain_turns, openai_turns])
def test_an_agent_answers_without_memories_when_recallq_is_down(server, turns):
    server.kill()
    assert turns(server.url, [DINNER]) == [[DINNER], [DINNER]]


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_the_node_script_gets_a_selection_over_http(deployment):
    with serving(deployment.url) as api:
        printed = output_of("node", EXAMPLES / "chat.mjs", api.url, api_token=TOKEN)
    assert printed.startswith("Status: complete\n<memories>")
    assert "Alice is vegetarian." in printed
