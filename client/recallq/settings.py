"""Settings, each read from the environment variable RECALLQ_<NAME>."""

import os
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError

from recallq.errors import InvalidInput
from recallq.fields import Record, describe


class Settings(Record):
    redis_url: SecretStr | None = Field(default=None, description="The Redis that holds the memories.")
    broker_url: SecretStr | None = Field(default=None, description="A separate Redis for Celery's messages.")
    prefix: str = Field(
        default="recallq", pattern=r"^[\w-]+$", description="Starts every key and queue name."
    )
    max_waiting: int = Field(default=10_000, ge=1, description="Turns, or searches, that may wait at once.")
    max_waiting_per_scope: int = Field(default=2_000, ge=1, description="The same, for one scope.")
    data_dir: Path = Field(
        default_factory=lambda: user_data_path("recallq"), description="Where the private Redis lives."
    )
    profile: str | None = Field(
        default=None, description="A built-in name or a TOML file, for a new deployment."
    )
    provider: Literal["cpu", "cuda", "vulkan"] = Field(
        default="cpu", description="Where a worker runs its models."
    )
    precision: Literal["auto", "fp32"] = Field(
        default="auto",
        description="`auto` runs a checkpoint in int8 on a CPU if it passes a check; `fp32` never does.",
    )
    auto_screen: bool = Field(
        default=True, description="Whether a profile with no screen fits one from its own traffic."
    )
    lanes: int | None = Field(default=None, ge=1, description="Model passes that a worker runs at once.")
    index_mb: float = Field(default=1024, gt=0, description="What a worker may spend on indexes, in MiB.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="For workers' logs."
    )
    api_token: SecretStr | None = Field(
        default=None, description="The bearer token that `recallq serve` requires."
    )

    @classmethod
    def from_env(cls, **overrides: Any) -> Self:
        """Read the environment. An override that is not None wins, and an empty variable counts as unset."""
        values = {name: os.environ.get(f"RECALLQ_{name.upper()}") for name in cls.model_fields}
        values |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls.model_validate({name: value for name, value in values.items() if value})
        except ValidationError as failure:
            errors = [error | {"loc": [f"RECALLQ_{error['loc'][0]}".upper()]} for error in failure.errors()]
            raise InvalidInput(describe(errors)) from None

    @property
    def socket(self) -> Path:
        return self.data_dir.expanduser().absolute() / "redis.sock"

    @property
    def store_url(self) -> str:
        return self.redis_url.get_secret_value() if self.redis_url else f"unix://{quote(str(self.socket))}"

    @property
    def celery_url(self) -> str:
        return self.broker_url.get_secret_value() if self.broker_url else self.store_url
