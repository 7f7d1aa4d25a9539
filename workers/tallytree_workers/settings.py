"""How a worker is set up. Each field is an option of `tallytree worker` and a TALLYTREE_* variable."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tallytree_schemas.base import invalid_request
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.names import NAME_PATTERN

DEFAULT_DATA_DIR = Path("tallytree-data")
MOST_THREADS = 1024

_Listed = Annotated[
    list[str], NoDecode, BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]
"""An option that may be repeated. Its variable separates the values by commas."""


def _from_json(given: Any) -> Any:
    return json.loads(given) if isinstance(given, str) else given


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    """What the settings of a worker and of the service share."""

    model_config = SettingsConfigDict(env_prefix="TALLYTREE_", env_ignore_empty=True, hide_input_in_errors=True)

    @classmethod
    def given(cls, **options: Any) -> Self:
        """The environment, overridden by those `options` that are not None."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise invalid_request(error.errors()) from None


class WorkerSettings(Settings):
    redis_url: SecretStr
    data_dir: Path = DEFAULT_DATA_DIR
    """The service's store, on a disk that both can read."""
    service_url: str | None = Field(None, pattern=r"^https?://")
    """Fetch shards from this service, in place of reading `data_dir`."""
    api_key: SecretStr | None = None
    """The service's write key, for fetching shards."""
    threads: int = Field(default_factory=usable_cores, ge=1, le=MOST_THREADS)
    cache_dir: Path | None = None
    """Where fetched shards and a site's coded files go; by default the system's temporary folder."""
    cache_size: ByteSize = ByteSize(10 << 30)
    """The most bytes of fetched shards to keep."""
    source: _Listed = []
    """NAME=GLOB: be a site that holds these files' share of the dataset NAME."""
    share: _Listed = []
    """The columns that a site shares, or "*" for all."""
    site: str | None = Field(None, pattern=NAME_PATTERN)
    """The site's name; by default the host's, with a tag made from its globs."""
    read_options: Annotated[ReadOptions, NoDecode, BeforeValidator(_from_json)] = ReadOptions()
    """How a site reads its files, as JSON."""

    @property
    def globs(self) -> dict[str, list[str]]:
        """The patterns of `source`, by dataset."""
        globs: dict[str, list[str]] = {}
        for source in self.source:
            name, _, pattern = source.partition("=")
            if not pattern or not re.fullmatch(NAME_PATTERN, name):
                raise InvalidRequest(
                    f"source: {source!r} is not NAME=GLOB, as in sales='/data/*.parquet'.", field="source"
                )
            globs.setdefault(name, []).append(pattern)
        return globs

    @model_validator(mode="after")
    def _one_role(self) -> Self:
        if self.globs and not self.share:
            raise InvalidRequest(
                "share: a site shares only the columns that you list. Add --share COLUMN for each, or --share '*'.",
                field="share",
            )
        if not self.source and (self.share or self.site):
            raise InvalidRequest("source: --share and --site describe a site, which needs --source.", field="source")
        if self.source and self.service_url:
            raise InvalidRequest("service_url: a site reads only its own files. Leave it out.", field="service_url")
        return self
