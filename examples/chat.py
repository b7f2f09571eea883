"""An async chat handler. With `recallq up` running: python examples/chat.py"""

import asyncio

from recallq import AsyncClient, Fact, Overloaded, Selection, Skill, Unavailable

MEMORY_GAP = "Some of what you know about this user could not be recalled. Ask before you assume."


async def build_prompt(
    memory: AsyncClient, user: str, message: str, history: list[str], deadline: float
) -> str:
    try:
        # Submit first, so that the workers score the turn while the handler does its other work.
        turn_id = await memory.submit_turn(user, message, history=history, deadline=deadline)
        instructions = await load_instructions()
        selection = await memory.selection(user, turn_id)  # final by the deadline, even with no workers
    except (Overloaded, Unavailable):
        return "\n".join([await load_instructions(), MEMORY_GAP, f"User: {message}"])
    return "\n".join([instructions, *describe(selection), f"User: {message}"])


def describe(selection: Selection) -> list[str]:
    # Every final selection is usable: `partial` holds what passed in time, `expired` the pinned facts.
    lines = [f"Known: {fact.text}" for fact in selection.facts]
    lines += [f"Skill {skill.name}: {skill.body or skill.description}" for skill in selection.skills]
    return lines if selection.status == "complete" else [*lines, MEMORY_GAP]


async def load_instructions() -> str:
    """Stands for whatever else a handler awaits: its database, moderation, a list of tools."""
    return "You are a helpful assistant."


async def main() -> None:
    async with AsyncClient() as memory:
        await memory.remember(
            "example-chat",
            [
                Fact(text="Alice likes short answers.", pinned=True),
                Fact(text="Alice is vegetarian and does not eat meat or fish."),
                Fact(text="Alice's car is a blue Skoda."),
                Skill(
                    name="book-table",
                    description="Books a table at a restaurant for dinner.",
                    body="Ask for the day and the number of guests, then book.",
                ),
            ],
        )
        message = "Book a table for dinner at a restaurant. Does Alice eat meat?"
        print(await build_prompt(memory, "example-chat", message, history=[], deadline=5))
        await memory.erase("example-chat")


if __name__ == "__main__":
    asyncio.run(main())
