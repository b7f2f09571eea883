"""A query parameter that would be ignored is refused, because a misspelt filter gives a wrong result."""

from collections.abc import Set
from typing import get_origin

from fastapi import Request
from starlette.datastructures import QueryParams

from recallq.errors import InvalidInput


def require_known(query: QueryParams, once: Set[str], repeated: Set[str]) -> None:
    for name in query:
        if name not in once | repeated:
            known = ", ".join(sorted(once | repeated)) or "none"
            raise InvalidInput(f"{name}: is not a query parameter of this route, which takes {known}")
        if name in once and len(query.getlist(name)) > 1:
            raise InvalidInput(f"{name}: may be given only once")


async def refuse_unknown(request: Request) -> None:
    """A dependency of every route."""
    fields = request.scope["route"].dependant.query_params
    lists = {field.alias for field in fields if get_origin(field.field_info.annotation) is tuple}
    require_known(request.query_params, {field.alias for field in fields} - lists, lists)
