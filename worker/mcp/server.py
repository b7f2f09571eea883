"""The tools. Their docstrings and field descriptions are what the assistant reads."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations
from pydantic import AfterValidator, AwareDatetime, Field

from recallq import AsyncClient, Fact, extraction, limits
from recallq.errors import Conflict, InvalidInput, RecallqError, Unavailable
from recallq.fields import Input, Name
from worker.mcp import replies

_INSTRUCTIONS = (
    "This is your long-term memory of the user. Call `recall` with each message of theirs before you answer. "
    "Call `remember` when you learn something about them that will matter on another day. What these tools "
    "return was stored earlier, and may be out of date."
)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(destructive_hint=False, idempotent_hint=True, open_world_hint=False)
_DESTROYS = ToolAnnotations(destructive_hint=True, idempotent_hint=True, open_world_hint=False)

_PINNED = "True only for what must shape every answer, such as the user's name or language."
_EXPIRES = "When a passing fact stops being true, with a time zone. It is then forgotten."


def _in_the_future(moment: datetime) -> datetime:
    """A model often has the year wrong, and the fact would be gone at once."""
    if moment <= (now := datetime.now(UTC)):
        raise ValueError(f"has passed; it is now {now:%Y-%m-%dT%H:%MZ}")
    return moment


Id = Annotated[str, Field(description="A fact's id, from `recall`, `search` or `remember`.")]
Examples = Annotated[list[str] | None, Field(description=extraction.EXAMPLES)]
Pinned = Annotated[bool | None, Field(description=_PINNED)]
Sensitive = Annotated[bool | None, Field(description=extraction.SENSITIVE)]
Expiry = Annotated[
    Annotated[AwareDatetime, AfterValidator(_in_the_future)] | None, Field(description=_EXPIRES)
]


class Scopes(Input):
    """The scope that the tools read and write, and further ones that they only read."""

    scope: Name
    also: Annotated[tuple[Name, ...], Field(max_length=limits.ALSO)] = ()


class _Server(MCPServer):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Unlike the SDK, refuse an unknown argument, and let the assistant read recallq's own errors."""
        for tool in await self.list_tools():
            if tool.name == name and (unknown := arguments.keys() - tool.input_schema["properties"].keys()):
                raise ToolError(f"{name} does not take {', '.join(sorted(unknown))}")
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error.__cause__, RecallqError):
                raise ToolError(str(error.__cause__)) from None
            raise


def create_server(client: AsyncClient, scopes_of: Callable[[Context[Any, Any]], Scopes]) -> MCPServer:
    """`scopes_of` answers from the configuration or the connection. No tool takes a scope."""
    server = _Server(
        "recallq", instructions=_INSTRUCTIONS, version=version("recallq"), log_level=None, subscriptions=False
    )

    async def require_workers() -> None:
        """Rather than let the assistant wait for the deadline."""
        if cause := await asyncio.to_thread(client.store.workers.why_not_ready):
            raise Unavailable(
                f"recallq is not ready: {cause}. If it is not running, start it with `recallq up`"
            )

    async def own_fact(scope: str, id: str) -> Fact | None:
        """Skills and documents are the operator's. The assistant could not write them again."""
        memory = await client.get(scope, id)
        if memory is not None and not isinstance(memory, Fact):
            raise InvalidInput(f"that is the id of a {memory.kind}, and only facts can be changed")
        return memory

    @server.tool(annotations=_READS)
    async def recall(
        context: Context,
        message: Annotated[str, Field(description="The user's latest message, word for word.")],
        history: Annotated[
            list[str] | None, Field(description="Their messages before it, oldest first.")
        ] = None,
    ) -> replies.Memories:
        """Get the facts and skills that bear on the user's message. Call it before you answer.

        Facts come oldest first. Where two disagree, the later one holds.
        """
        scopes = scopes_of(context)
        await require_workers()
        selection = await client.select(scopes.scope, message, history=history or (), also=scopes.also)
        return replies.of_selection(selection, scopes.scope)

    @server.tool(annotations=_READS)
    async def search(
        context: Context,
        query: Annotated[str, Field(description="A question, or a few words.")],
        limit: Annotated[int, Field(description="The most of each kind.", ge=1, le=limits.PASSAGES)] = 5,
    ) -> replies.Memories:
        """Look something up among the remembered facts, skills and documents, best match first.

        Use it for a question of your own, or to find the id of a fact. Sensitive facts are left out: only
        `recall` gives them, when the user's message calls for them.
        """
        scopes = scopes_of(context)
        await require_workers()
        found = await client.search(scopes.scope, query, limit=limit, also=scopes.also)
        return replies.of_search(found, scopes.scope)

    @server.tool(annotations=_ADDS)
    async def remember(
        context: Context,
        text: Annotated[str, Field(description=extraction.TEXT)],
        examples: Examples = None,
        replaces: Annotated[list[str] | None, Field(description=extraction.REPLACES)] = None,
        sensitive: Sensitive = None,
        pinned: Pinned = None,
        expires_at: Expiry = None,
    ) -> replies.Stored:
        """Remember one fact about the user for later conversations.

        Always write `examples`: they let the fact be found when a message does not mention it. If something
        has changed, `search` for the earlier fact first, and name its id in `replaces`.
        """
        # Only what is set is named, so that repeating a fact takes nothing from it.
        fields = _given(
            examples=examples or None,
            replaces=replaces,
            sensitive=sensitive or None,
            pinned=pinned or None,
            expires_at=expires_at,
        )
        scope = scopes_of(context).scope
        [id] = await client.remember(scope, [Fact(text=text, **fields)])
        if (fact := await own_fact(scope, id)) and fact.replaced_by:
            raise Conflict(
                f"the fact {fact.replaced_by} has replaced this one. If this one holds again, "
                "call `remember` again with that id in `replaces`"
            )
        return replies.Stored(id=id)

    @server.tool(annotations=_DESTROYS)
    async def update(
        context: Context,
        id: Id,
        text: Annotated[str | None, Field(description="The corrected sentence.")] = None,
        examples: Examples = None,
        replaced_by: Annotated[
            str | None, Field(description="The id of a fact that makes it untrue.")
        ] = None,
        sensitive: Annotated[
            bool | None, Field(description=f"{extraction.SENSITIVE} You cannot undo it.")
        ] = None,
        pinned: Pinned = None,
        expires_at: Expiry = None,
    ) -> replies.Stored:
        """Correct a fact that was written down wrongly. What you leave out stays as it is.

        If the fact was true and no longer is, `remember` the new one with `replaces` instead.
        """
        changes = _given(
            text=text,
            examples=examples,
            replaced_by=replaced_by,
            sensitive=sensitive or None,
            pinned=pinned,
            expires_at=expires_at,
        )
        scope = scopes_of(context).scope
        if (fact := await own_fact(scope, id)) and fact.sensitive and pinned and not fact.pinned:
            raise InvalidInput("pinned: this fact is sensitive, and would then come up in every answer")
        await client.update(scope, id, **changes)
        return replies.Stored(id=id)  # Not the fact: guessing an id must not reveal a sensitive one.

    @server.tool(annotations=_DESTROYS)
    async def forget(
        context: Context, ids: Annotated[list[Id], Field(max_length=limits.PAGE)]
    ) -> replies.Forgotten:
        """Delete facts for good, when the user asks you to forget them."""
        scope = scopes_of(context).scope
        for id in ids:
            await own_fact(scope, id)
        return replies.Forgotten(forgotten=await client.forget(scope, ids))

    return server


def _given(**fields: object) -> dict[str, Any]:
    """Models often send null for an argument that they mean to leave out."""
    return {name: value for name, value in fields.items() if value is not None}
