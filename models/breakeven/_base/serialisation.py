"""How a document of arrays and JSON becomes bytes, and back."""

import base64
import gzip
import hashlib
import io
import zlib
from typing import Any, Generic, TypeVar, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from breakeven.errors import InvalidInput, TooLarge

FORMAT = 4  # the newest that is read
GZIP_MAGIC = b"\x1f\x8b"
MAX_UNPACKED_BYTES = 2**30

_STORED_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}  # by NumPy's `dtype.kind`

T = TypeVar("T")


class _Document(msgspec.Struct, Generic[T]):
    format: int
    content: T


def pack(content: msgspec.Struct) -> bytes:
    """Gzipped JSON, `{"format", "content"}`. An array is its dtype, shape and base64 bytes.

    The format is the oldest that can hold the content, so that only a release which would misread it refuses it.
    """
    return gzip.compress(_encode(_Document(_oldest_format(content), content)), compresslevel=1, mtime=0)


def unpack(data: bytes, content_type: type[T]) -> T:
    """Reads what `pack` wrote, and checks that it is of this type."""
    try:
        document = msgspec.json.decode(gunzip(data, MAX_UNPACKED_BYTES), type=_Document[msgspec.Raw])
        _check_format(document.format)
        return msgspec.json.decode(document.content, type=content_type, dec_hook=_decode_array)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InvalidInput("unreadable_file", f"The file is not one that Breakeven wrote: {error}.") from None


def to_stored_json(content: msgspec.Struct) -> Any:
    """A struct with no arrays, as the value of a JSON column. Only a format after the first is named there."""
    oldest_format = _oldest_format(content)
    return msgspec.to_builtins(content if oldest_format == 1 else _Document(oldest_format, content))


def from_stored_json(value: dict[str, Any], content_type: type[T]) -> T:
    """Reads what `to_stored_json` gave."""
    if "format" not in value:
        return msgspec.convert(value, content_type)
    _check_format(value["format"])
    return msgspec.convert(value["content"], content_type)


def digest_of(content: msgspec.Struct) -> str:
    """A hash of the content's JSON."""
    return "sha256:" + hashlib.sha256(_encode(content)).hexdigest()


def gunzip(data: bytes, max_bytes: int) -> bytes:
    """Unpacks gzip, and stops as soon as it comes to more than `max_bytes`."""
    try:
        with gzip.open(io.BytesIO(data)) as file:
            unpacked = file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = f"The file cannot be unpacked: {error}."
        raise InvalidInput("unreadable_file", cause, remedy="Send it again.") from None
    if len(unpacked) > max_bytes:
        cause = f"The file unpacks to more than {max_bytes:,} bytes."
        raise TooLarge("too_large", cause, remedy="Send a smaller one.", parts={"limit": max_bytes})
    return unpacked


def _check_format(number: int) -> None:
    if not 1 <= number <= FORMAT:
        raise InvalidInput(
            "unknown_format",
            f"The file has format {number}, and this Breakeven reads formats up to {FORMAT}.",
            remedy="Upgrade it.",
            parts={"format": number},
        )


def _oldest_format(value: object) -> int:
    """The highest `STORED_FORMAT` of the structs in a value. A struct that declares none is of format 1."""
    if isinstance(value, msgspec.Struct):
        return max(getattr(value, "STORED_FORMAT", 1), _oldest_format(msgspec.structs.astuple(value)))
    if isinstance(value, tuple | list):
        return max(map(_oldest_format, value), default=1)
    return 1


def _encode(content: msgspec.Struct) -> bytes:
    return msgspec.json.encode(content, enc_hook=_encode_array)


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(type(value))
    stored = value.astype(_STORED_DTYPES[value.dtype.kind], copy=False)
    return {"dtype": stored.dtype.str, "shape": stored.shape, "data": stored.tobytes()}


def _decode_array(annotation: type, value: Any) -> NDArray[Any]:
    _, dtype_annotation = get_args(annotation)  # NDArray[X] is ndarray[shape, dtype[X]]
    [scalar_type] = get_args(dtype_annotation)
    dtype = np.dtype(scalar_type).newbyteorder("<")
    if not isinstance(value, dict) or value.keys() != {"dtype", "shape", "data"} or value["dtype"] != dtype.str:
        raise ValueError(f"expected an array of {dtype.str}")
    return np.frombuffer(base64.b64decode(value["data"]), dtype).reshape(value["shape"]).astype(dtype.type)
