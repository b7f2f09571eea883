"""The result of one check, as a worker makes before it starts and the doctor on request."""

from typing import Literal, Self

from recallq.fields import Record


class Finding(Record):
    """A `fault` stops turns or breaks a guarantee. A `warning` costs speed or safety."""

    topic: str
    level: Literal["ok", "warning", "fault"] = "ok"
    detail: str
    fix: str = ""

    @classmethod
    def warning(cls, topic: str, detail: str, fix: str) -> Self:
        return cls(topic=topic, level="warning", detail=detail, fix=fix)

    @classmethod
    def fault(cls, topic: str, detail: str, fix: str) -> Self:
        return cls(topic=topic, level="fault", detail=detail, fix=fix)
