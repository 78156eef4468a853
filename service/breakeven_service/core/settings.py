"""Every setting, each from a BREAKEVEN_* variable."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MEGABYTE = 2**20

_OWN_PATHS = [[name] for name in ("v1", "v2", "console", "docs", "swagger", "metrics", "healthz", "readyz")]


def _as_prefix(path: str) -> str:
    parts = list(filter(None, path.split("/")))
    if not all(re.fullmatch(r"\w[\w.-]*", part, re.ASCII) for part in parts) or parts[:1] in _OWN_PATHS:
        raise ValueError("Write a path such as /risk, that starts like none of Breakeven's own")
    return "".join(f"/{part}" for part in parts)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BREAKEVEN_", env_ignore_empty=True, hide_input_in_errors=True)

    database_url: SecretStr | None = None
    data_dir: Path = Path("breakeven-data")
    api_key: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    root_path: Annotated[str, AfterValidator(_as_prefix)] = ""
    log_format: Literal["json", "text"] | None = None
    log_level: Literal["info", "warning", "error"] = "info"
    max_upload_mb: PositiveInt = 1024
    max_score_json_mb: PositiveInt = 64
    max_score_table_mb: PositiveInt = 256
    max_large_requests: PositiveInt = 128
    max_queued_jobs: PositiveInt = 100
    send_timeout_seconds: PositiveFloat = 20
    model_cache_mb: PositiveInt = 64
    max_stale_seconds: PositiveFloat = 900
    decision_retention_days: Annotated[float, Field(gt=0, le=36500)] | None = None
    job_cores: PositiveInt | None = None
    job_memory_mb: PositiveInt | None = None
    job_timeout_seconds: PositiveFloat = 4 * 3600
    dask_address: str | None = None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
