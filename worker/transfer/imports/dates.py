"""Dates as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

from dateutil import parser

from recallq.errors import InvalidInput

DateOrder = Literal["day-first", "month-first"]

_UNIX_TIME = re.compile(r"\d{10}(\.\d+)?|\d{13}")
_YEAR_FIRST = re.compile(r"\d{4}")
# dateutil reads GMT+2 as POSIX does, two hours *behind* Greenwich.
_ZONE_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-])")
_LONGEST = 80


class LastDay(str):
    """An expiry as mem0 means it: a day without a time lasts to its end."""


def parse_date(field: str, value: object, order: DateOrder | None) -> datetime:
    """A time without a zone is UTC, and a day without a time is its start."""
    text = str(value).strip()[:_LONGEST]
    try:
        moment = _parse(text, order)
        if isinstance(value, LastDay) and ":" not in text and not _UNIX_TIME.fullmatch(text):
            moment += timedelta(days=1)
    except InvalidInput as error:
        raise InvalidInput(f"{field}: {error}") from None
    except (ValueError, ArithmeticError):
        raise InvalidInput(
            f"{field}: is not a whole date; write it like 2031-12-24 or 2031-12-24T18:00+01:00"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _parse(text: str, order: DateOrder | None) -> datetime:
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{text[:10]}.{text[10:].lstrip('.')}"), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if order or _YEAR_FIRST.match(text):
        return _parse_whole(text, day_first=order == "day-first" and not _YEAR_FIRST.match(text))
    one, other = _parse_whole(text, day_first=True), _parse_whole(text, day_first=False)
    if one != other:
        raise InvalidInput(
            f"{text} is either {one:%d %B} or {other:%d %B}; pass --dates day-first or --dates month-first"
        )
    return one


def _parse_whole(text: str, *, day_first: bool) -> datetime:
    """Parse against two defaults, which show through wherever the text lacks a year, month or day."""
    one, other = (
        parser.parse(_ZONE_BEFORE_OFFSET.sub(" ", text), default=default, dayfirst=day_first, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError("incomplete date")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise InvalidInput("a time zone's name is ambiguous; write its offset, like +01:00")
    return timezone(timedelta(seconds=offset or 0))
