"""The one error tree, warnings, and the helpers that word their messages."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypedDict

MAX_FAULTS = 20
_MAX_LISTED_VALUES = 12

Parts = Mapping[str, Any]


class Fault(NamedTuple):
    """One thing wrong with an input; `pointer` is a JSON Pointer (RFC 6901) to it."""

    pointer: str
    detail: str


@dataclass(frozen=True)
class Notice:
    """A warning, with a stable code, its cause, a remedy if there is one, and the names and numbers in those."""

    code: str
    cause: str
    _: KW_ONLY
    remedy: str = ""
    parts: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def detail(self) -> str:
        """The cause and the remedy together."""
        return f"{self.cause} {self.remedy}" if self.remedy else self.cause


class WarningFields(TypedDict):
    """The two fields in which an answer has its warnings: as sentences, and in the same order as data."""

    warnings: list[str]
    warning_details: list[Notice]


def warning_fields(notices: Iterable[Notice]) -> WarningFields:
    """The keyword arguments that give an answer these warnings."""
    notices = list(notices)
    return {"warnings": [notice.detail for notice in notices], "warning_details": notices}


def warnings_as_json(notices: Sequence[Notice]) -> dict[str, Any]:
    """`warning_fields`, as plain JSON values."""
    return {
        "warnings": [notice.detail for notice in notices],
        "warning_details": [asdict(notice) for notice in notices],
    }


def read_warnings(answer: Mapping[str, Any]) -> list[Notice]:
    """The warnings in an answer's JSON.

    Those that release 0.1.0 stored are only sentences, and get the code `other`.
    """
    details = answer.get("warning_details")
    if not details:
        return [Notice("other", sentence) for sentence in answer.get("warnings", ())]
    return [Notice(item["code"], item["cause"], remedy=item["remedy"], parts=item["parts"]) for item in details]


class BreakevenError(Exception):
    """An error that a user can act on.

    `code` is stable. `cause` says what is wrong, and `remedy` what to do, in the HTTP API's terms. `parts` holds the
    names and numbers that those sentences mention, as JSON values, so that another interface can word its own remedy.
    """

    def __init__(
        self, code: str, cause: str, *, remedy: str = "", parts: Parts | None = None, faults: Sequence[Fault] = ()
    ) -> None:
        super().__init__(code, cause)
        self.code = code
        self.cause = cause
        self.remedy = remedy
        self.parts = dict(parts or {})
        self.faults = list(faults)

    @property
    def detail(self) -> str:
        """The cause and the remedy together."""
        return f"{self.cause} {self.remedy}" if self.remedy else self.cause

    def __str__(self) -> str:
        return self.detail


class InvalidInput(BreakevenError):
    """The input is wrong. `at` points to the place in it, unless `faults` lists several."""

    def __init__(
        self,
        code: str,
        cause: str,
        *,
        remedy: str = "",
        parts: Parts | None = None,
        at: str = "",
        faults: Sequence[Fault] = (),
    ) -> None:
        super().__init__(code, cause, remedy=remedy, parts=parts, faults=faults)
        if not faults:
            self.faults = [Fault(at, self.detail)]


class TooLarge(BreakevenError):
    """An input is past a stated limit."""


class NotFound(BreakevenError):
    """Nothing has that name."""


class Conflict(BreakevenError):
    """The request is valid, but not with what is stored now."""


class Unauthorized(BreakevenError):
    """The request has no valid key."""


class Forbidden(BreakevenError):
    """The caller may not do this."""


class PreconditionFailed(BreakevenError):
    """The resource changed since the caller read it."""


class Unavailable(BreakevenError):
    """The same request may succeed later."""


class Overloaded(Unavailable):
    """The request was refused unread, because too many others are under way."""


class Failure(BreakevenError):
    """A fault on our side, or in how the service is set up."""


STATUSES: dict[type[BreakevenError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    PreconditionFailed: 412,
    TooLarge: 413,
    InvalidInput: 422,
    Overloaded: 429,
    Unavailable: 503,
}


def status_of(error: BreakevenError) -> int:
    """The HTTP status that answers an error."""
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status
    return 500


def kind_of(status: int) -> type[BreakevenError]:
    """The class of error that an HTTP status stands for."""
    for kind, its_status in STATUSES.items():
        if its_status == status:
            return kind
    return Failure


def invalid_records(faults: Sequence[Fault]) -> InvalidInput:
    """The error for records that cannot be scored. Each fault points to `/records/NUMBER`, or to a field there."""
    record = int(faults[0].pointer.split("/")[2])
    return InvalidInput(
        "invalid_record",
        f"Record {record}: {faults[0].detail}",
        remedy="There are more faults under errors." if len(faults) > 1 else "",
        parts={"record": record},
        faults=faults,
    )


def pointer(*path: str | int) -> str:
    """The JSON Pointer (RFC 6901) that follows these keys and indices."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def quote(value: object, *, width: int = 60) -> str:
    """A user's value as it may stand in a message: quoted, on one line and short."""
    if isinstance(value, str):
        value = value[: width + 1]
    text = json.dumps(value, ensure_ascii=False, default=str)
    if len(text) > width:
        text = text[: width - 3] + "..."
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate could not be written as UTF-8


def clip(value: object) -> str:
    """A user's value as it may stand among an error's parts: as text, short, and fit to be written as UTF-8."""
    return str(value)[:200].encode(errors="backslashreplace").decode()


def clip_all(values: Iterable[object]) -> list[str]:
    """The first few values, each clipped: as many as `quote_all` puts in a sentence."""
    return [clip(value) for value in islice(values, _MAX_LISTED_VALUES)]


def quote_all(values: Iterable[object], *, most: int = _MAX_LISTED_VALUES) -> str:
    """The first `most` values, quoted and with commas between them, and a count of the rest."""
    values = list(values)
    text = ", ".join(quote(value) for value in values[:most])
    if len(values) > most:
        text += f" and {len(values) - most} more"
    return text


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to `name`, or else with the known names."""
    by_key = {each.casefold(): each for each in known}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_key, n=1)
    if nearest:
        return f"Did you mean {quote(by_key[nearest[0]])}?"
    return f"Use one of {quote_all(by_key.values())}."
