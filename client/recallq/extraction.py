"""What to tell a language model that writes facts for recallq. The MCP tools use the same words."""

from typing import Any

TEXT = (
    "One lasting fact, in a sentence that is clear without the conversation: say whom it is about, and give "
    "dates rather than 'yesterday'."
)
EXAMPLES = (
    "About four short, varied, everyday messages that the user might send on another day, and whose answer "
    "should take this fact into account. Most should not name the fact or use its words. For 'Sam has a bad "
    "knee': 'Plan a weekend in the mountains', 'Which flat should I take, third floor or ground floor?', "
    "'Give me a quick workout', 'My leg hurts again'."
)
REPLACES = (
    "The ids of remembered facts that this one makes untrue, such as the old address after a move. Leave out "
    "facts that still hold."
)
SENSITIVE = "True for what the user would not want brought up in passing, such as a diagnosis or a debt."

INSTRUCTION = f"""\
Write down what is worth remembering about the user from this conversation: their circumstances, people,
preferences, plans and constraints. Leave out small talk, one-off requests and what is already remembered.
Often there is nothing. Write in the user's language. For each fact, give:
- text: {TEXT}
- examples: {EXAMPLES}
- replaces: {REPLACES}
- sensitive: {SENSITIVE}"""


def _object(**properties: object) -> dict[str, Any]:
    # Providers' strict modes want every property required, and no others allowed.
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _list(items: object) -> dict[str, Any]:
    return {"type": "array", "items": items}


_STRING = {"type": "string"}

SCHEMA = _object(
    facts=_list(
        _object(text=_STRING, examples=_list(_STRING), replaces=_list(_STRING), sensitive={"type": "boolean"})
    )
)
