"""An OpenAI Agents agent that remembers. With `recallq up` running, and OPENAI_API_KEY set:

python examples/openai_agent.py alice "Find us somewhere for dinner"
"""

import asyncio
import sys

from agents import Agent, RunConfig, Runner, RunResult
from agents.run import CallModelData, ModelInputData

from recallq import AsyncClient, Overloaded, Unavailable


async def answer(
    agent: Agent, memory: AsyncClient, user: str, history: list, message: str, deadline: float = 5
) -> RunResult:
    """One turn. `history` is empty at first, and then the last result's `to_input_list()`."""
    said = [item for item in history if item.get("role") == "user"][-50:]
    try:
        # Selected here, once. The filter runs again after every tool call.
        memories = (await memory.select(user, message, history=said, deadline=deadline)).prompt()
    except (Overloaded, Unavailable):
        memories = ""

    def add_memories(call: CallModelData) -> ModelInputData:
        """Puts them before the user's last message, for this call only: they never enter the history."""
        items = list(call.model_data.input)
        if memories:
            last = max(n for n, item in enumerate(items) if item.get("role") == "user")
            items.insert(last, {"role": "user", "content": memories})
        return ModelInputData(input=items, instructions=call.model_data.instructions)

    # Tracing would upload each prompt, memories included, to be kept in OpenAI's dashboard.
    config = RunConfig(call_model_input_filter=add_memories, tracing_disabled=True)
    return await Runner.run(agent, [*history, {"role": "user", "content": message}], run_config=config)


async def main(user: str, message: str) -> None:
    agent = Agent(name="Assistant", instructions="You are a helpful assistant.")
    async with AsyncClient() as memory:
        print((await answer(agent, memory, user, [], message)).final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
