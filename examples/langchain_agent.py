"""A LangChain agent that remembers. With `recallq up` running, and your model's package installed:

python examples/langchain_agent.py PROVIDER:MODEL alice "Find us somewhere for dinner"
"""

import sys
from dataclasses import dataclass
from typing import NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import before_agent, wrap_model_call
from langchain.messages import HumanMessage

from recallq import Client, Overloaded, Unavailable


@dataclass
class Context:
    user: str


class State(AgentState):
    memories: NotRequired[str]


def remembering(memory: Client, deadline: float = 5) -> list:
    """Middleware for `create_agent`."""

    @before_agent(state_schema=State)
    def select(state, runtime):
        """Runs once for each message, however many tools the agent then calls."""
        *history, message = [one.text for one in state["messages"] if one.type == "human"][-50:]
        try:
            selection = memory.select(runtime.context.user, message, history=history, deadline=deadline)
        except (Overloaded, Unavailable):
            return {"memories": ""}
        return {"memories": selection.prompt()}

    @wrap_model_call(state_schema=State)
    def add_memories(request, handler):
        """Puts them before the user's last message, for this call only: they never enter the history."""
        messages = list(request.messages)
        if memories := request.state["memories"]:
            last = max(n for n, one in enumerate(messages) if one.type == "human")
            messages.insert(last, HumanMessage(memories))
        return handler(request.override(messages=messages))

    return [select, add_memories]


if __name__ == "__main__":
    model, user, message = sys.argv[1:]
    agent = create_agent(model, middleware=remembering(Client()), context_schema=Context)
    print(agent.invoke({"messages": [HumanMessage(message)]}, context=Context(user))["messages"][-1].text)
