"""Logging: one line an event, on standard error, as JSON or as text for a terminal.

No line may hold a key, a password or a record.
"""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from breakeven_service.core.context import request_context
from breakeven_service.core.settings import Settings

log = logging.getLogger("breakeven")

_MAX_FIELD_LENGTH = 100
_LOGGERS_THAT_QUOTE_INPUT = ("python_multipart", "sqlalchemy", "psycopg")


class _LineFormatter(logging.Formatter):
    """Writes an event as one line, with its fields, the request's id, and `common_fields`."""

    def __init__(self, *, as_json: bool, common_fields: dict[str, str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._common_fields = common_fields

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        message = record.getMessage().strip()
        fields = self._collect_fields(record)
        if self._as_json:
            standard = {"time": time, "level": record.levelname.lower(), "message": message, "pid": record.process}
            return json.dumps(standard | fields)
        trace = fields.pop("trace", None)
        pairs = [f"{name}={json.dumps(value)}" for name, value in fields.items()]
        line = " ".join([time, record.levelname, message, *pairs])
        return f"{line}\n{trace}".rstrip() if trace else line

    def _collect_fields(self, record: logging.LogRecord) -> dict[str, object]:
        fields: dict[str, object] = {**self._common_fields, **getattr(record, "fields", {})}
        context = request_context.get()
        if context is not None:
            fields["request_id"] = context.request_id
        error_type, _, trace = record.exc_info or (None, None, None)
        if error_type is not None:  # the error's message is left out, because it may quote a record
            fields["error"] = error_type.__name__
            fields["trace"] = "".join(traceback.format_tb(trace))
        return {name: value for name, value in fields.items() if value is not None}


def set_up_logging(settings: Settings, **common_fields: str) -> None:
    """Configures this process's logging. `common_fields` are added to every line."""
    default_format = "text" if sys.stderr.isatty() else "json"
    log_format = settings.log_format or default_format
    handler = logging.StreamHandler()
    handler.setFormatter(_LineFormatter(as_json=log_format == "json", common_fields=common_fields))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("breakeven", "uvicorn"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
    for name in _LOGGERS_THAT_QUOTE_INPUT:
        logging.getLogger(name).setLevel(logging.CRITICAL)


def log_request(method: str, route: str, status: int, seconds: float, **extra_fields: str | None) -> None:
    """Logs one answered request. The extra fields may come from the caller, so they are cut short."""
    fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
    for name, value in extra_fields.items():
        if value is not None:
            fields[name] = value[:_MAX_FIELD_LENGTH]
    level = logging.WARNING if status >= 500 else logging.INFO
    log.log(level, "request", extra={"fields": fields})
