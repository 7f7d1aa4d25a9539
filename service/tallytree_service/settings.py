"""How the service is set up. Each field is an option of `tallytree serve` and a TALLYTREE_* variable."""

from pathlib import Path
from typing import Any, Self

from pydantic import ByteSize, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from tallytree_schemas.base import invalid_request


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TALLYTREE_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Path("tallytree-data")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    redis_url: SecretStr | None = None
    memory_budget: ByteSize = ByteSize(2 << 30)
    threads: int | None = Field(None, ge=1)
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None

    @classmethod
    def given(cls, **options: Any) -> Self:
        """The environment, overridden by those `options` that are not None."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise invalid_request(error.errors()) from None
