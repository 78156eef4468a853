"""Every setting, each from a BREAKEVEN_* variable."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MEGABYTE = 2**20

_RESERVED_SEGMENTS = ("v1", "v2", "console", "docs", "swagger", "metrics", "healthz", "readyz")
_PATH_SEGMENT = re.compile(r"\w[\w.-]*", re.ASCII)


def _normalise_root_path(path: str) -> str:
    """A path with one slash before each segment, and none after the last."""
    segments = [segment for segment in path.split("/") if segment]
    if not segments:
        return ""
    if segments[0] in _RESERVED_SEGMENTS or not all(_PATH_SEGMENT.fullmatch(segment) for segment in segments):
        raise ValueError("Write a path such as /risk, that starts like none of Breakeven's own")
    return "/" + "/".join(segments)


class Settings(BaseSettings):
    """The service's settings. docs/operations.md says what each does."""

    model_config = SettingsConfigDict(env_prefix="BREAKEVEN_", env_ignore_empty=True, hide_input_in_errors=True)

    database_url: SecretStr | None = None
    data_dir: Path = Path("breakeven-data")
    api_key: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    root_path: Annotated[str, AfterValidator(_normalise_root_path)] = ""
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
    """Whether a host name or address can only mean this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
