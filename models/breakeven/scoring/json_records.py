"""JSON records in, JSON results out."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.decision.choice import EXPECTED_COST
from breakeven.decision_log.entries import distinguish_values
from breakeven.decision_log.ids import build_id, id_fault
from breakeven.errors import MAX_FAULTS, InvalidInput, Notice, invalid_records, pointer, warning_fields
from breakeven.model.explain import Explainer
from breakeven.model.records import (
    PIECE_BYTES,
    Misspelt,
    RecordDecoder,
    UnseenCounts,
    count_unseen,
    parse_records,
    read_fields,
    respell_keys,
)
from breakeven.model.values import FeatureReader
from breakeven.scoring.batch import Batch, IdentifiedRecords, LogSettings
from breakeven.scoring.history_doubts import HistoryDoubt, history_warnings
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.results.assembly import assemble_records
from breakeven.scoring.results.doubts import misspelling_warnings
from breakeven.scoring.results.sizes import check_repeated_text
from breakeven.scoring.results.unseen import warnings_for_request
from breakeven.shapes import ScoreHead

MAX_KEPT_DEPTH = 50  # levels of nesting in a record that the log keeps

_RESULTS_PER_CHUNK = 1024  # so that no one call holds the GIL for long

Record = dict[str, Any]


class RecordBatch(Batch):
    """A batch whose records can be listed as JSON objects. One bad record fails all of it."""

    _records: list[Record] | None = None  # see `_read_records`

    def __init__(
        self,
        decider: Decider,
        rows: Floats,
        unseen: UnseenCounts,
        misspelt: Misspelt,
        explainer: Explainer | None,
        log_settings: LogSettings | None,
    ) -> None:
        self.decider = decider
        self.explainer = explainer
        self.log_settings = log_settings
        self.has_unseen = len(unseen) > 0
        self._rows = rows
        self._unseen = unseen
        self._misspelt = misspelt
        if explainer is not None:
            decider.check_explainable(len(rows))
        if decider.history is not None:
            faults = decider.find_faults_before_history(rows, limit=MAX_FAULTS)
            if faults:
                raise invalid_records([faults[number] for number in sorted(faults)[:MAX_FAULTS]])
            return
        self.logits = decider.scorer.logits(rows)
        self.decisions = decider.chooser.choose(self.logits, rows)
        # A record whose costs have no value has a NaN here. For a few records, Python's sum finds it before NumPy can.
        if not decider.chooser.has_fixed_costs and math.isnan(sum(self.decisions[EXPECTED_COST].tolist())):
            faults = decider.find_cost_faults(rows, self.decisions, first_record=0, limit=MAX_FAULTS)
            raise invalid_records(list(faults.values()))

    @abstractmethod
    def _list_records(self) -> list[Record]:
        """The records as they were sent, with the fields that the policy does not read."""

    def _read_records(self) -> list[Record]:
        """The records with the policy's fields under their own names. It also sets `_sent_records`, and works once."""
        if self._records is None:
            id_fields = () if self.log_settings is None else self.log_settings.id_fields
            known_names = self.decider.decoder.names.union(id_fields)
            self._sent_records = self._records = self._list_records()
            if not all(known_names <= record.keys() for record in self._records):
                self._sent_records = [respell_keys(record, known_names) for record in self._records]
                self._records = [read_fields(record, known_names) for record in self._sent_records]
        return self._records

    def rows(self) -> Floats:
        return self._rows

    def rows_to_fingerprint(self, decider: Decider, indices: Sequence[int] | None = None) -> Floats:
        if indices is None and decider is self.decider and not self.has_unseen and not decider.reads_text:
            return self._rows
        records = self._read_records()
        if indices is not None:
            records = [records[index] for index in indices]
        if decider is not self.decider:
            rows = np.array([_read_leniently(record, decider.readers) for record in records])
        elif indices is None:
            rows = self._rows
        else:
            rows = self._rows[indices]
        return distinguish_values(rows, decider.readers, lambda row, name: records[row][name])

    def values_sent(self, name: str, records: slice) -> Sequence[object]:
        return [record.get(name) for record in self._read_records()[records]]

    def identify(self) -> IdentifiedRecords:
        assert self.log_settings is not None
        id_fields = self.log_settings.id_fields
        keeps_records = self.log_settings.keeps_records
        ids = []
        kept_records: list[bytes | None] = []
        records = self._read_records()
        id_columns = [[record.get(name) for record in records] for name in id_fields]
        for number, id_values in enumerate(zip(*id_columns, strict=True)):
            decision_id = build_id(id_values)
            if decision_id is None:
                raise invalid_records([id_fault(id_fields, id_values, number)])
            ids.append(decision_id)
            kept_records.append(_encode_for_log(self._sent_records[number], number) if keeps_records else None)
        return IdentifiedRecords(ids, kept_records)

    def unseen_counts(self) -> dict[int, int]:
        return {reader_index: count for reader_index, (_, count) in self._unseen.items()}

    def warnings(self) -> list[Notice]:
        """The warnings for the request as a whole."""
        if not (self.has_unseen or self._misspelt or self.history_doubts):
            return []
        return self._word_warnings(self._unseen, self._misspelt, self.history_doubts)

    def _warnings_of_part(self, start: int, stop: int) -> list[Notice]:
        """The warnings that some of the records would get as a request of their own."""
        unseen: UnseenCounts = {}
        for column in self._unseen:
            codes = self._rows[start:stop, column].tolist()
            if not self.decider.readers[column].unseen_codes.isdisjoint(codes):
                count_unseen(unseen, column, codes, first_record=0)
        misspelt = {
            misspelling: own_numbers
            for misspelling, numbers in self._misspelt.items()
            if (own_numbers := [number - start for number in numbers if start <= number < stop])
        }
        doubts = {code: mask[start:stop] for code, mask in self.history_doubts.items() if mask[start:stop].any()}
        return self._word_warnings(unseen, misspelt, doubts)

    def _word_warnings(
        self, unseen: UnseenCounts, misspelt: Misspelt, doubts: Mapping[HistoryDoubt, Flags]
    ) -> list[Notice]:
        return [*warnings_for_request(self.decider, unseen), *misspelling_warnings(misspelt), *history_warnings(doubts)]


_NO_WARNINGS = b',"warnings":[]'


class JsonBatch(RecordBatch):
    """A batch from the body `{"records": [...]}`.

    `answer_prefix` is from `encode_answer_prefix`. With `is_stale`, the answer says that the policy may be out of date.
    """

    def __init__(
        self,
        decider: Decider,
        body: bytes,
        answer_prefix: bytes,
        explainer: Explainer | None = None,
        log_settings: LogSettings | None = None,
        is_stale: bool = False,
    ) -> None:
        self._answer_prefix = answer_prefix
        self._is_stale = is_stale
        # Only the log and explanations read the records a second time.
        self._pieces: list[bytes] | None = None if log_settings is None and explainer is None else []
        unseen: UnseenCounts = {}
        misspelt: Misspelt = {}
        rows = decode_records(decider.decoder, body, unseen, misspelt, self._pieces)
        RecordBatch.__init__(self, decider, rows, unseen, misspelt, explainer, log_settings)  # quicker than super()

    def _list_records(self) -> list[Record]:
        assert self._pieces is not None
        return [record for piece in self._pieces for record in parse_records(piece)]

    def check_size(self) -> None:
        """Refuses the batch if its answer would repeat too much text."""
        check_repeated_text(self, records=len(self._rows), columns=len(self.decider.readers), names_its_keys=True)

    def answer(self) -> bytes:
        """The body of the answer."""
        if len(self._rows) <= _RESULTS_PER_CHUNK:
            results = msgspec.json.encode(assemble_records(self))
        else:
            results = self._encode_in_chunks()
        return self._frame(results, self.warnings())

    def split_answer(self, record_counts: Sequence[int]) -> list[bytes]:
        """The answers to the requests that the body was joined from, which had so many records each."""
        results = assemble_records(self)
        has_warnings = bool(self.warnings())
        answers = []
        for start, stop in pairwise(accumulate(record_counts, initial=0)):
            warnings = self._warnings_of_part(start, stop) if has_warnings else []
            answers.append(self._frame(msgspec.json.encode(results[start:stop]), warnings))
        return answers

    def _frame(self, results: bytes, warnings: list[Notice]) -> bytes:
        ending = b',"stale":true}' if self._is_stale else b"}"
        return b"".join((self._answer_prefix, results, _encode_warnings(warnings), ending))

    def _encode_in_chunks(self) -> bytes:
        chunks = []
        for start in range(0, len(self._rows), _RESULTS_PER_CHUNK):
            array = msgspec.json.encode(assemble_records(self, slice(start, start + _RESULTS_PER_CHUNK)))
            chunks.append(array[1:-1])  # without its brackets
        return b"[%b]" % b",".join(chunks)


def decode_records(
    decoder: RecordDecoder, body: bytes, unseen: UnseenCounts, misspelt: Misspelt, pieces: list[bytes] | None = None
) -> Floats:
    """Encodes the records of `{"records": [...]}` as rows, and adds to `unseen` and `misspelt`.

    A large body is cut into smaller ones of the same shape. If `pieces` is given, they are appended to it.
    """
    if len(body) <= PIECE_BYTES:
        if pieces is not None:
            pieces.append(body)
        return decoder.decode(body, unseen, misspelt)
    blocks = []
    for piece, rows in decoder.decode_in_pieces(body, unseen, misspelt):
        blocks.append(rows)
        if pieces is not None:
            pieces.append(piece)
    return np.concatenate(blocks)


def encode_answer_prefix(head: ScoreHead) -> bytes:
    """A JSON answer up to its results. That much is the same in all the answers of a revision."""
    return msgspec.json.encode(head).removesuffix(b"}") + b',"results":'


def _read_leniently(record: Record, readers: Sequence[FeatureReader]) -> list[float]:
    """A record's row, with infinity for a value that cannot be read."""
    row = []
    for reader in readers:
        try:
            row.append(reader.read(record.get(reader.feature.name)))
        except ValueError:
            row.append(math.inf)
    return row


def _encode_for_log(record: Record, number: int) -> bytes:
    """A record as the JSON that the log keeps. Refuses one that could not be read back."""
    with suppress(ValueError, RecursionError):
        data = msgspec.json.encode(record)
        bracket_count = data.count(b"[") + data.count(b"{")  # a cheap upper bound on the depth
        if bracket_count <= MAX_KEPT_DEPTH or _nesting_depth(record) <= MAX_KEPT_DEPTH:
            return data
    raise InvalidInput(
        "invalid_record",
        f"Record {number} cannot be kept: it has text that is not Unicode, or over {MAX_KEPT_DEPTH} levels.",
        parts={"record": number, "limit": MAX_KEPT_DEPTH},
        at=pointer("records", number),
    )


def _nesting_depth(value: object) -> int:
    if isinstance(value, dict):
        return 1 + max(map(_nesting_depth, value.values()), default=0)
    if isinstance(value, list):
        return 1 + max(map(_nesting_depth, value), default=0)
    return 0


def _encode_warnings(notices: list[Notice]) -> bytes:
    """The members of an answer that follow its results. `warning_details` is sent only with warnings."""
    if not notices:
        return _NO_WARNINGS
    members = msgspec.json.encode(warning_fields(notices))[1:-1]  # without the object's braces
    return b"," + members
