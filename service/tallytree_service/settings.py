"""How the service is set up. Each field is an option of `tallytree serve` and a TALLYTREE_* variable."""

from pathlib import Path

from pydantic import ByteSize, Field, SecretStr

from tallytree_workers.settings import DEFAULT_DATA_DIR, Settings


class ServiceSettings(Settings):
    data_dir: Path = DEFAULT_DATA_DIR
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    redis_url: SecretStr | None = None
    memory_budget: ByteSize = ByteSize(2 << 30)
    threads: int | None = Field(None, ge=1)
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
