"""Erasing the values of deleted rows from history, proposals and drafts.

Nothing listens to the site's deletes. The records are read instead, and their rows are looked up.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, NamedTuple

from django.apps import apps
from django.db import connections
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from handrail.conf import setting
from handrail.entities.drafts.changes import Changes, InlineChange, uploads_in
from handrail.entities.drafts.formats import (
    EditData,
    ProposedWrite,
    StoredDraft,
    UnknownFormat,
    data_of,
    read_draft,
    rewritten,
    writes_in,
)
from handrail.entities.drafts.remains import Remains, undo_deadline
from handrail.entities.drafts.session import ENTITY_KIND
from handrail.entities.drafts.tables import records, table
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import ids_among, type_of
from handrail.entities.history.reading import of_earlier_rows
from handrail.entities.history.renames import REMOVED, Renames
from handrail.handles.storage import PREFIX

BATCH = 200
_REASON = "A row of it has been deleted, and its values erased."


class Place(NamedTuple):
    """Where a row is or was: its concrete model's type, its id and its database."""

    type: str
    id: str
    db: str | None

    @classmethod
    def of(cls, label: str, row_id: str, db: str | None) -> "Place":
        model = _model(label)
        return cls(type_of(model._meta.concrete_model or model) if model else label, row_id, db)


class Erasure:
    """Erases, from the records that it is given, the rows that are gone and that no undo can bring back."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """How many edits, proposals and drafts have lost values."""

    @cached_property
    def _inlines(self) -> Renames:
        return Renames.none(apps)

    def covers(self, place: Place, parent: str | None = None) -> bool:
        """Return whether a row is erased if it is gone. An inline's row comes with its ``parent``'s type."""
        return True

    def keeps(self, remains: Remains, db: str | None) -> bool:
        """Return whether the remains of a delete that is not yet too old may stay."""
        return True

    def gone(self, places: Iterable[Place], replaced: Collection[Place] = ()) -> set[Place]:
        found = missing(places) | {*replaced}
        return found and found - self._restorable

    @cached_property
    def _restorable(self) -> set[Place]:
        return {
            Place(*place, db)
            for remains, db in recent_remains()
            if self.keeps(remains, db)
            for place in remains.places()
        }

    def edits(self, edits: Sequence[Any]) -> None:
        stored = {edit: data for edit, data in _readable(data_of, edits) if not data.erased or data.changes}
        places = {edit: Place.of(edit.type, edit.row_id, data.db) for edit, data in stored.items()}
        own = {edit: place for edit, place in places.items() if self.covers(place)}
        inline = {p for edit, data in stored.items() for p in self._inline_places(edit.type, data.changes, data.db)}
        gone = self.gone({*own.values(), *inline})
        earlier = {edit for edit, is_so in zip(own, of_earlier_rows(list(own)), strict=True) if is_so}
        replaced = self.gone((), {own[edit] for edit in earlier})
        erased: dict[Any, set[tuple[str, str]]] = defaultdict(set)
        updated = []
        for edit, data in stored.items():
            is_gone = edit in own and own[edit] in (replaced | gone if edit in earlier else gone)
            # A label may quote a related row. While its own row is there, it is made from that.
            drops_label = is_gone or self._drops_label(places[edit])
            rewrite = partial(self._edit, edit, gone, is_gone=is_gone, drops_label=drops_label)
            if replace(rewrite(data), label=data.label) != data:
                self.counts["edits"] += 1
                erased[edit.change].add((edit.type, edit.row_id))
            if (text := rewritten(EditData, edit.data, rewrite)) or (drops_label and edit.label):
                edit.data, edit.label = text or edit.data, "" if drops_label else edit.label
                edit.row_id = _plain_id(edit.type, edit.row_id) if is_gone else edit.row_id
                updated.append(edit)
        table("Edit").bulk_update(updated, ["data", "label", "row_id"], batch_size=20)
        # A proposal has no id for a row that it adds or brings back.
        for proposal in table("Proposal").filter(Q(change__in=erased) | Q(undoes__in=erased)) if erased else ():
            rows = erased[proposal.change] | erased[proposal.undoes]
            self._proposal(proposal, gone, partial(_is_among, rows))

    def _drops_label(self, place: Place) -> bool:
        return True

    def _edit(self, edit: Any, gone: set[Place], data: EditData, *, is_gone: bool, drops_label: bool) -> EditData:
        if is_gone:
            kept = {name: getattr(data, name) for name in ("db", "action", "kept", "by_site", "is_unseen")}
            return EditData(erased=True, **kept)
        changes, deadline = self._without_rows(edit.type, data.changes, data.db, gone), undo_deadline()
        remains = Remains.unpack(data.remains) if data.remains and (deadline is None or edit.at > deadline) else None
        return replace(
            data,
            changes=changes,
            erased=data.erased or changes != data.changes,
            label="" if drops_label else data.label,
            remains=data.remains if remains and self.keeps(remains, data.db) else "",
        )

    def proposals(self, proposals: Sequence[Any]) -> None:
        stored, places = dict(_readable(writes_in, proposals)), set[Place]()
        for write in (write for writes in stored.values() for write in writes):
            places |= {*self._places_of(write), *self._inline_places(write.type, write.changes, write.db)}
        gone = self.gone(places)
        for proposal in stored if gone else ():
            self._proposal(proposal, gone, lambda write: not gone.isdisjoint(self._places_of(write)))

    def _places_of(self, write: ProposedWrite) -> list[Place]:
        ids = [*write.ids, *filter(None, [write.restores])]
        return [place for row_id in ids if self.covers(place := Place.of(write.type, row_id, write.db))]

    def _proposal(self, proposal: Any, gone: set[Place], is_gone: Callable[[ProposedWrite], bool]) -> None:
        def rewrite(write: ProposedWrite) -> ProposedWrite:
            if not is_gone(write):
                return replace(write, changes=self._without_rows(write.type, write.changes, write.db, gone))
            ids = [_plain_id(write.type, row_id) for row_id in write.ids]
            return ProposedWrite(verb=write.verb, type=write.type, ids=ids, db=write.db, action=write.action)

        if (text := rewritten(ProposedWrite, proposal.data, rewrite)) is None:
            return
        targets, files = proposal.targets, set[str]()
        for write in writes_in(proposal):
            files |= _files(write.changes) - _files((left := rewrite(write)).changes)
            for row_id in {*write.ids} - {*left.ids}:
                targets = targets.replace(f"\n{write.type}:{row_id}\n", "\n")
        rows = table("Proposal").filter(pk=proposal.pk)
        rows.update(data=text, targets=targets, reason=_REASON)
        if proposal.state == "waiting":
            rows.filter(status="waiting").update(status="withdrawn", decided_at=timezone.now())
        table("Handle").filter(pk__in=files).delete()
        self.counts["proposals"] += 1

    def drafts(self, handles: Sequence[Any]) -> None:
        stored = dict(_readable(lambda handle: read_draft(bytes(handle.data)), handles))
        own = {h: Place.of(d.type, d.id, d.db) for h, d in stored.items() if d.id is not None}
        own = {handle: place for handle, place in own.items() if self.covers(place)}
        gone = self.gone(
            {*own.values(), *(p for d in stored.values() for p in self._inline_places(d.type, d.changes, d.db))}
        )

        def rewrite(draft: StoredDraft) -> StoredDraft:
            return replace(draft, changes=self._without_rows(draft.type, draft.changes, draft.db, gone))

        for handle, draft in stored.items() if gone else ():
            if own.get(handle) in gone:
                table("Handle").filter(pk__in={handle.pk, *_files(draft.changes)}).delete()
                # Its proposals from before it was saved do not have the row's id.
                for proposal in table("Proposal").filter(targets__contains=f"\n{PREFIX}{handle.pk}\n"):
                    self._proposal(proposal, gone, lambda write, key=handle.pk: write.handle == f"{PREFIX}{key}")  # type: ignore[misc]
            elif data := rewritten(StoredDraft, bytes(handle.data), rewrite):
                table("Handle").filter(pk=handle.pk, data=handle.data).update(data=data)
                table("Handle").filter(pk__in=_files(draft.changes) - _files(rewrite(draft).changes)).delete()
            else:
                continue
            self.counts["drafts"] += 1

    def _inline_type(self, label: str, name: str) -> str:
        """Return the type of an inline's rows. An inner inline is named ``outer.id.inner``."""
        for part in name.split(".")[::2]:
            label = self._inlines.inline(label, part)[0]
        return label

    def _inline_places(self, label: str, changes: Changes, db: str | None) -> Iterator[Place]:
        for name, change in InlineChange.among(changes).items():
            child = self._inline_type(label, name) or name
            for row_id in {*(change.keys or ()), *change.change, *change.remove}:
                if self.covers(place := Place.of(child, row_id, db), label):
                    yield place

    def _without_rows(self, label: str, changes: Changes, db: str | None, gone: set[Place]) -> Changes:
        """Return changes without the inline rows that are gone."""
        left = dict(changes)
        for name, change in InlineChange.among(changes).items():
            if not (ids := {place.id for place in self._inline_places(label, {name: change}, db) if place in gone}):
                continue
            parts: dict[str, Any] = {
                part: {key: row for key, row in rows.items() if key not in ids}
                for part in ("change", "going", "removed", "seals")
                if (rows := getattr(change, part))
            }
            if change.keys:
                added = {key: row for key, row in change.added.items() if key not in ids}
                parts |= {"keys": [*added], "add": [*added.values()]}
            left[name] = replace(change, remove=[key for key in change.remove if key not in ids], **parts)
        return left


def erase_due(*, whole: bool) -> None:
    """Erase deleted rows from the records older than ``UNDO_DAYS``: from all, or from the next batch of each."""
    if (deadline := undo_deadline()) is None:
        return
    for rows, erase in tables_to_erase(Erasure()):
        is_handle = rows.model._meta.model_name == "handle"
        due = (
            {"expires_at__lte": deadline + timedelta(days=setting("HANDLE_DAYS"))}
            if is_handle
            else {"at__lte": deadline}
        )
        for batch in in_batches(rows.filter(**due)) if whole else _next_batch(rows.filter(**due)):
            erase(batch)


def tables_to_erase(erasure: Erasure) -> list[tuple[QuerySet[Any], Callable[[Sequence[Any]], None]]]:
    """Return the tables in the order of erasing. An edit is how the row of an approved proposal is known."""
    drafts = table("Handle").filter(kind=ENTITY_KIND)
    return [(table("Edit"), erasure.edits), (table("Proposal"), erasure.proposals), (drafts, erasure.drafts)]


def in_batches(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    rest = rows = rows.order_by("pk")
    while batch := list(rest[:BATCH]):
        yield batch
        rest = rows.filter(pk__gt=batch[-1].pk)


def _next_batch(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Yield the batch after the last one that any worker has taken. After the table's end comes its start."""
    notes, name = table("Note"), f"erasure {rows.model._meta.model_name}"
    last = bytes(notes.filter(key=name).values_list("data", flat=True).first() or b"").decode()
    batch = next(in_batches(rows.filter(pk__gt=last) if last else rows), [])
    if (position := str(batch[-1].pk) if len(batch) == BATCH else "") != last:
        values = {"data": position.encode(), "expires_at": timezone.now() + timedelta(days=365)}
        notes.update_or_create(key=name, defaults=values)
    yield batch


def recent_remains() -> Iterator[tuple[Remains, str | None]]:
    """Yield the remains of each delete that can still be undone, with its database."""
    deletes, deadline = records("Edit").filter(verb="delete"), undo_deadline()
    for batch in in_batches(deletes.filter(at__gt=deadline) if deadline else deletes):
        for _, data in _readable(data_of, batch):
            if remains := Remains.unpack(data.remains):
                yield remains, data.db


def missing(places: Iterable[Place]) -> set[Place]:
    """Return the places that are known to have no row. Those of a model that a migration has removed have none."""
    groups = defaultdict(set)
    for place in places:
        groups[place.type, place.db].add(place)
    found = set()
    for (label, db), group in groups.items():
        if REMOVED in label:
            found |= group
        elif (model := _model(label)) and db and db in connections:
            there = ids_among(QuerySet(model, using=db), (place.id for place in group))
            found |= {place for place in group if place.id not in there}
    return found


def _readable(read: Callable[[Any], Any], rows: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for row in rows:
        with suppress(UnknownFormat):
            yield row, read(row)


def _model(label: str) -> type[Model] | None:
    with suppress(LookupError, ValueError):
        return apps.get_model(label)
    return None


def _plain_id(label: str, row_id: str) -> str:
    """Return an id that says nothing about its row, as a counted or a random one does not. Others are erased too."""
    key: Any = (model := _model(label)) and model._meta.pk
    while key and key.is_relation:
        key = key.target_field
    is_plain = key and (adapter_of(key).stored_as == "serial" or key.get_internal_type() == "UUIDField")
    return row_id if is_plain else ""


def _is_among(rows: set[tuple[str, str]], write: ProposedWrite) -> bool:
    return any(label == write.type and (not write.ids or row_id in write.ids) for label, row_id in rows)


def _files(changes: Changes) -> set[str]:
    return {handle.removeprefix(PREFIX) for handle, _ in uploads_in(changes)}
