"""An async chat handler. With `recallq up` running: python examples/chat.py"""

import asyncio

from recallq import AsyncClient, Fact, Overloaded, Selection, Skill, Unavailable

MEMORY_GAP = "Some of what you know about this user could not be recalled. Ask before you assume."

Messages = list[dict[str, str]]


async def build_prompt(
    memory: AsyncClient, user: str, history: Messages, message: str, deadline: float = 5
) -> Messages:
    """The messages to send to a chat model."""
    try:
        selection = await memory.select(user, message, history=history[-50:], deadline=deadline)
        remembered = [selection.prompt(), MEMORY_GAP if has_gap(selection) else ""]
    except (Overloaded, Unavailable):
        remembered = [MEMORY_GAP]
    return [
        {"role": "system", "content": "You are a helpful assistant."},
        *history,
        # Memories change every turn. Placed last, they leave the provider's cache of the rest intact.
        {"role": "user", "content": "\n\n".join(filter(None, [*remembered, message]))},
    ]


def has_gap(selection: Selection) -> bool:
    """Every selection is usable, but time may have run out, or a large import may still be embedding."""
    return selection.status != "complete" or any(warning.code == "backlog" for warning in selection.warnings)


async def main() -> None:
    async with AsyncClient() as memory:
        await memory.remember(
            "example-chat",
            [
                Fact(text="Alice likes short answers.", pinned=True),
                Fact(text="Alice is vegetarian.", examples=["What should I cook?", "Where shall we eat?"]),
                Fact(text="Alice drives a blue Skoda."),
                Skill(
                    name="book-table",
                    description="Books a table at a restaurant.",
                    body="Ask for the day and the number of guests, then book.",
                ),
            ],
        )
        history = [
            {"role": "user", "content": "My sister is in town on Friday."},
            {"role": "assistant", "content": "Lovely! Do you have plans?"},
        ]
        prompt = await build_prompt(memory, "example-chat", history, "Book us a table somewhere for dinner")
        print(prompt[-1]["content"])
        await memory.erase("example-chat")


if __name__ == "__main__":
    asyncio.run(main())
