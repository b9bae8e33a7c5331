"""The rows of a long import wait in a temporary file, so that memory does not grow with their number."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

from handrail.entities.fields.rows import id_of, key_of
from handrail.entities.history.receipts import release_edits
from handrail.entities.imports.plan import LINES_AT_ONCE
from handrail.entities.policies.access import Access
from handrail.entities.writes.batches import BatchRow
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.jobs.formats import seal, unseal
from handrail.tools import Problem

_GONE = Problem((), "The site's code has deleted or hidden this row, when it saved an earlier one.")


class SpooledRows:
    """These rows are planned once, and read again for the rehearsal and for the real run. They stay locked."""

    def __init__(self, access: Access, rows: Iterable[BatchRow], file: IO[bytes]) -> None:
        self.access, self._file, self._count = access, file, 0
        entries = (
            [
                None if row.stored is None else id_of(row.stored, row.stored.pk),
                *(row.values, row.place, row.path),
                [[problem.path, problem.message, problem.data] for problem in row.problems],
            ]
            for row in rows
        )
        while True:
            with access.ctx.work.forgetting():
                if not (part := list(islice(entries, LINES_AT_ONCE))):
                    return
            file.write(seal(part) + b"\n")
            self._count += len(part)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[BatchRow]:
        ctx = self.access.ctx
        self._file.seek(0)
        for line in self._file:
            with ctx.work.forgetting():
                yield from self._rows(unseal(line.strip()))
                if ctx.parent is None:
                    # Only the later steps of a call look back at these.
                    release_edits(ctx)
                    Rehearsal.of(ctx).written.clear()

    def _rows(self, part: list[Any]) -> Iterator[BatchRow]:
        keys = {row_id: key_of(self.access.model, row_id) for row_id, *_ in part if row_id is not None}
        stored = self.access.fetch(list(keys.values())) if keys else {}
        for row_id, values, place, path, facts in part:
            problems = [Problem(tuple(at), message, data) for at, message, data in facts]
            row = None if row_id is None else stored.get(keys[row_id])
            is_gone = row_id is not None and row is None
            yield BatchRow(row, values, place, tuple(path), [_GONE] if is_gone else problems)
