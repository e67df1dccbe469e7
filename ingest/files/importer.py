"""Imports one file: cuts it into records, interprets them, commits them and keeps count."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from history.errors import HistoryError
from history.journal.chain import TamperingError
from history.journal.epochs import Restore
from history.journal.observations import Observation, Span
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.files.batches import Batches, Rejection
from ingest.files.buffer import ReadBuffer
from ingest.files.cutting.formats import ADVICE, format_of, pieces
from ingest.files.decoding import BrokenStreamError, RefusedFileError, bounded_lines, utf8_chunks
from ingest.files.interpreting.clock import Clock, Misdated
from ingest.files.interpreting.dumps import ListDating
from ingest.files.interpreting.epochs import FileEpochs
from ingest.files.interpreting.exports import read_export
from ingest.files.interpreting.interpreter import ForeignRecordError, Interpreter
from ingest.files.records import Damage, DamagedRecordError, ListEdge, Noise, Record, WatchLine
from store.postgres.database import Database
from store.recording.recorded import covered_until, recorded_restores
from store.recording.recorder import record

# A file that begins with this many records of no known sort is itself of another sort.
_MOST_FOREIGN = 100
_LATE_RESTORE = (
    "etcd was restored here, but later history is on record already, so what the restore rolled back may be "
    "out of order. To mend that, import everything into an empty store, oldest first"
)


class Import:
    """Its counts say what was committed, even after `read` has raised."""

    def __init__(
        self, database: Database, cluster: str, rules: Rules, report: Callable[[Damage], None]
    ) -> None:
        self.skipped = self.damaged = 0
        self.format = ""
        self.clock = Clock()
        # The kinds that the file covers in only some namespaces.
        self.filtered_kinds: list[str] = []
        self._database, self._cluster, self._report = database, cluster, report
        self._trimmer = Trimmer(rules)
        self._interpreter = Interpreter(self._trimmer, self.clock)
        self._batches = Batches(database, cluster, self._rejected)
        known = recorded_restores(database, cluster), covered_until(database, cluster)
        self._epochs = FileEpochs(self._batches.add, *known, self._restored)
        self._list_dating = ListDating(self._epochs.add, self.clock)
        self._exported_spans: list[Observation] = []
        # The records of no known sort that the file begins with. None once one is recognised.
        self._foreign: list[Damage] | None = []

    @property
    def new(self) -> int:
        return self._batches.new

    @property
    def known(self) -> int:
        return self._batches.known

    def read(self, file: BinaryIO, advance: Callable[[int], None] = lambda _: None) -> None:
        """Raises RefusedFileError for a file of another sort.

        On Ctrl-C, or where an export's chain breaks, it commits what it has read and then raises.
        """
        with closing(self._batches), closing(utf8_chunks(file, advance)) as chunks:
            buffer = ReadBuffer(chunks)
            try:
                self._read(buffer)
            except BrokenStreamError as error:
                self._damage(Damage(buffer.line, str(error)))
            except (KeyboardInterrupt, TamperingError):
                self._commit()
                raise
            self._commit()

    def _read(self, buffer: ReadBuffer) -> None:
        self.format = format_of(buffer)
        if self.format == "export":
            self._read_export(buffer)
        elif self.format != "empty":
            for piece in pieces(buffer, self.format):
                if isinstance(piece, (WatchLine, Record)):
                    self._read_record(piece)
                elif isinstance(piece, ListEdge):
                    self._list_dating.pass_edge(in_list=not piece.is_end)
                elif isinstance(piece, Noise):
                    self.skipped += 1
                else:
                    self._damage(piece)
        if self._foreign:
            raise _foreign_file()

    def _read_export(self, buffer: ReadBuffer) -> None:
        for observation in read_export(bounded_lines(buffer), self._trimmer):
            if self.clock.is_ahead(observation.observed_at):
                self.clock.note(Misdated(buffer.line - 1, observation.observed_at, "set aside"))
            if isinstance(observation.object, Span):
                self._exported_spans.append(observation)
            else:
                self._batches.add(buffer.line - 1, observation)

    def _read_record(self, piece: Record | WatchLine) -> None:
        try:
            observations = self._interpreter.observations(piece)
        except ForeignRecordError as error:
            self._read_foreign(Damage(piece.line, str(error)))
            return
        except DamagedRecordError as error:
            self._recognised()
            self._damage(Damage(piece.line, str(error)))
            return
        self._recognised()
        self.skipped += not observations
        for observation in observations:
            self._list_dating.add(piece.line, observation)

    def _read_foreign(self, damage: Damage) -> None:
        if self.format == "log":
            self.skipped += 1
        elif self._foreign is None:
            self._damage(damage)
        elif len(self._foreign) < _MOST_FOREIGN:
            self._foreign.append(damage)
        else:
            raise _foreign_file()

    def _recognised(self) -> None:
        if self._foreign is not None:
            for damage in self._foreign:
                self.damaged += 1
                self._report(damage)
            self._foreign = None

    def _damage(self, damage: Damage) -> None:
        self.damaged += 1
        self._interpreter.note_loss()
        self._report(damage)

    def _restored(self, line: int, restore: Restore) -> None:
        self._interpreter.coverage.holes.lose(restore.not_before, restore.at)
        if restore.except_kinds:
            self.damaged += 1
            self._report(Damage(line, _LATE_RESTORE))

    def _rejected(self, rejection: Rejection) -> None:
        self.damaged += 1
        self._interpreter.coverage.holes.lose(rejection.observed_at, rejection.observed_at)
        # Any other error's own text could quote the record.
        cause = rejection.cause
        unstored = f"the record could not be stored ({type(cause).__name__})"
        damage = Damage(rejection.line, str(cause) if isinstance(cause, DamagedRecordError) else unstored)
        try:
            self._report(damage)
        except HistoryError as error:
            # For the traceback, if `report` stops at the first damage.
            raise error from rejection.cause

    def _commit(self) -> None:
        self._list_dating.pass_edge(in_list=False)
        self._epochs.finish()
        self._batches.flush()
        # Last, so that no time is vouched for before its changes are in.
        spans = self._exported_spans or self._interpreter.coverage.spans()
        # An export does not say which of its spans an entry that was left out belongs to.
        if spans and not (self.format == "export" and self.damaged):
            record(self._database, self._cluster, spans)
            covered = (each.object for each in spans if isinstance(each.object, Span))
            self.filtered_kinds = sorted({kind for span in covered if span.filtered for kind in span.kinds})


def _foreign_file() -> RefusedFileError:
    return RefusedFileError(f"holds no Kubernetes object, watch event or line of a known log. {ADVICE}")


def import_file(database: Database, cluster: str, path: Path, rules: Rules) -> Import:
    """For a file that should be sound: the first damage raises."""

    def stop(damage: Damage) -> None:
        raise HistoryError(f"{path}:{damage.line}: {damage.reason}")

    job = Import(database, cluster, rules, stop)
    with path.open("rb") as file:
        job.read(file)
    return job
