"""One line an event, on standard error: JSON, or text for a terminal. No line holds a key, a password or a record."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from breakeven_service.core.context import request_context
from breakeven_service.core.settings import Settings

log = logging.getLogger("breakeven")


class _Lines(logging.Formatter):
    def __init__(self, *, as_json: bool, always: dict[str, str]) -> None:
        super().__init__()
        self._as_json, self._always = as_json, always

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        fields = (
            self._always
            | getattr(record, "fields", {})
            | {"request_id": (now := request_context.get()) and now.request_id}
        )
        if record.exc_info and record.exc_info[0]:  # an error's own message may quote a record
            fields |= {"error": record.exc_info[0].__name__, "trace": "".join(traceback.format_tb(record.exc_info[2]))}
        fields = {name: value for name, value in fields.items() if value is not None}
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage().strip()}
            return json.dumps(head | {"pid": record.process} | fields)
        trace = fields.pop("trace", "")
        words = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return " ".join([time, record.levelname, record.getMessage().strip(), *words]) + f"\n{trace}".rstrip()


def set_up_logging(settings: Settings, **always: str) -> None:
    as_json = settings.log_format == "json" or (settings.log_format is None and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json=as_json, always=always))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("breakeven", "uvicorn"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
    for name in ("python_multipart", "sqlalchemy", "psycopg"):  # they quote what they could not read
        logging.getLogger(name).setLevel(logging.CRITICAL)


def log_request(method: str, route: str, status: int, seconds: float, **more: str | None) -> None:
    fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
    fields |= {name: value and value[:100] for name, value in more.items()}
    log.log(logging.WARNING if status >= 500 else logging.INFO, "request", extra={"fields": fields})
