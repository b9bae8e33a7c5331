"""This module alone reads and writes the stored JSON of drafts, history entries and proposals.

A dataclass is stored as an object of its attributes, less those that are unset,
so renaming an attribute here or in ``changes.py`` changes the format. Sensitive values go into one token.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from cryptography.fernet import InvalidToken
from django.db.models import Model

from handrail.entities.drafts.changes import (
    UNSET,
    Change,
    Changes,
    FieldChange,
    InlineChange,
    MembersChange,
    SecretChange,
    ValueChange,
)
from handrail.entities.drafts.encryption import is_sensitive, may_label_with_encrypted
from handrail.entities.fields.secrets import secret_columns
from handrail.entities.policies.exposures import exposures, revealed
from handrail.handles.store import cipher, dumps
from handrail.tools import ToolError

FORMAT = 1
UNREADABLE = "Its values were encrypted with a SECRET_KEY that the site no longer has."
MAY_NOT_UNDO = " It may not be possible to undo this."
"""The end of the note of a proposed action, or of a delete that may not come back whole."""
_SECRET = {"secret": True}
_BY_FIELD = ("changes", "cleaned", "defaults", "inputs")
_LEFT_OUT_IF_EMPTY = frozenset(
    {"going", "seals", "secret_keys", "former_names", "states", "inputs", "reversal", "attributes"}
)
_KINDS = {"change": InlineChange, "add": MembersChange, "new": ValueChange, "old": FieldChange}
"""The first of these keys that a stored change has tells its kind. With none, it is a secret."""
Json = dict[str, Any]


class UnknownFormat(ToolError):
    """A later release of Handrail has stored this record."""


@dataclass(kw_only=True)
class Record:
    """The base of all stored records."""

    db: str | None
    changes: Changes = field(default_factory=dict)
    key: str | None = None
    """Names the secret key of the record's fingerprints. Release 0.1 stored none."""
    former_names: dict[str, str] = field(default_factory=dict)
    """What migrations have renamed since those were taken."""
    encrypted: str | None = None
    """The token with the sensitive values, if the site no longer has its key. They then read as secrets."""


@dataclass(kw_only=True)
class StoredDraft(Record):
    """The record under an entity's handle."""

    type: str
    id: str | None
    defaults: dict[str, Any]


@dataclass(kw_only=True)
class EditData(Record):
    """The record of a history entry. ``changes`` has only what the user's form shows."""

    label: str = ""
    seals: dict[str, str | None] = field(default_factory=dict)
    """The fingerprints of an added row's other fields."""
    action: str = ""
    kept: bool = False
    """Whether a delete left its row in the table."""
    remains: str = ""
    """All that a delete took, as ``remains.py`` packs it."""
    goes_along: bool = False
    """Whether this edit is undone with the same write's last one, which is a delete or the undo of one."""
    restored: str = ""
    """For an add that undid a delete, the state of the row and its cascade."""
    by_site: bool = False
    """Whether a hook of the next entry's save or delete has made this edit."""
    is_unseen: bool = False
    """Whether the site's code wrote to a row that was hidden from the user."""
    erased: bool = False
    """Whether values have been erased from this entry, since their row was deleted."""
    reversal: dict[str, Any] = field(default_factory=dict)
    """The attributes of the ``Reversal`` that undoes this action."""


@dataclass(kw_only=True)
class ProposedWrite(Record):
    """One write of a proposal. For a delete or an action, ``changes`` and ``seen`` hold the rows' state."""

    verb: str
    type: str
    ids: list[str]
    cleaned: Changes = field(default_factory=dict)
    """What the form made of the changes, where that differs from them."""
    siblings: dict[str, list[str]] = field(default_factory=dict)
    """The rows that each inline had, of those inlines that it adds to."""
    undoes: str | None = None
    restores: str = ""
    """For an add that undoes a delete, the row's id. A later write to that row has it too, in place of ``ids``."""
    follows: bool = False
    """Whether this can be compared with its row only once the proposal's earlier writes are made."""
    handle: str | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    action: str = ""
    inputs: dict[str, Any] = field(default_factory=dict)
    """The answers to the action's form."""
    attributes: list[dict[str, Any]] = field(default_factory=list)
    """For each row, the values of the action's ``depends_on``."""
    states: list[str] = field(default_factory=list)
    """Each sealer's fingerprint of the rows. Only the first is stored, as ``seen``."""
    seen: str = ""
    note: str = ""
    touches: list[str] = field(default_factory=list)
    """Guarded types that the site's own code was found to write to."""


@dataclass(slots=True)
class _Read:
    """A stored text, and what it has been read as."""

    text: str
    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled instance must not carry decrypted values into a cache or a queue.
        return (type(None), ())


T = TypeVar("T")
R = TypeVar("R", bound=Record)
_OPTIONS = attrgetter(*(each.name for each in fields(ValueChange) if each.name not in ("old", "new")))
_NO_OPTIONS = _OPTIONS(ValueChange(None))
"""Most changes have nothing but their values, and a bulk save stores one for each cell."""
_DATACLASSES = (Change, Record)
_PLAIN = frozenset({str, int, bool, type(None)})


def read_draft(data: bytes) -> StoredDraft:
    return _read(StoredDraft, _decrypted(_loads(data)))


def dump_draft(model: type[Model], draft: StoredDraft, written: bytes | None) -> bytes:
    """Return ``written`` if it holds this draft already, since encrypting gives other bytes each time."""
    data = dumps({"format": FORMAT} | _stored(model, draft))
    if written and data != written and dumps(as_json(read_draft(written))) == dumps(as_json(draft)):
        return written
    return data


def data_of(edit: Any) -> EditData:
    """Return the record of an edit. Callers share it, so do not alter it."""
    return _read_once(edit, read_edit)


def _read_once(row: Any, read: Callable[[Any], T]) -> T:
    """Return what ``read`` makes of an edit or a proposal. It is kept on the instance, until that has other data."""
    kept = vars(row).get("_record")
    if kept is None or kept.text != row.data:
        kept = row._record = _Read(row.data, read(row))
    return kept.value  # type: ignore[no-any-return]


def read_edit(edit: Any) -> EditData:
    """Return the record of an edit, or of a row of its values, and do not keep it."""
    data = _read(EditData, _decrypted(_loads(edit.data)))
    if not data.label:
        # An edit of release 0.1 has its label only in the column, and made it with the row's secrets in reach.
        model = exposures[edit.type].model if edit.type in exposures else None
        is_unsafe = model is not None and secret_columns(model, revealed(model))
        data.label = f"{edit.type}:{edit.row_id}" if is_unsafe or not edit.label else edit.label
    return data


def edit_columns(model: type[Model], data: EditData) -> dict[str, str]:
    """Return the ``data`` and ``label`` columns of an edit."""
    stored = _stored(model, data)
    return {"data": json.dumps({"format": FORMAT} | stored), "label": stored.get("label", "")}


def writes_in(proposal: Any) -> list[ProposedWrite]:
    """Return the writes of a proposal. Callers share them, so do not alter them."""
    return _read_once(proposal, _read_writes)


def _read_writes(proposal: Any) -> list[ProposedWrite]:
    return [_read(ProposedWrite, _decrypted(write)) for write in _loads(proposal.data)["writes"]]


def dump_writes(writes: Iterable[ProposedWrite]) -> str:
    return json.dumps({"format": FORMAT, "writes": [_stored(exposures[write.type].model, write) for write in writes]})


def identity_of(write: ProposedWrite, seen: str) -> Json:
    """Return what makes two writes the same one. Every stored proposal's digest depends on this staying as it is."""
    own = {"action": ["action"], "delete": []}.get(write.verb, ["defaults", "siblings"])
    names = ["verb", "type", "ids", "db", "changes", "note", "touches", "undoes", *own]
    names += [name for name in ("inputs", "restores") if getattr(write, name)]
    rest = {"seen": seen, "cleaned": None, "handle": None if write.ids else write.handle}
    if write.verb in ("action", "delete"):
        rest["note"] = f"{write.note.removesuffix(MAY_NOT_UNDO)} It cannot be undone."  # As release 0.1 wrote it.
    return as_json({name: getattr(write, name) for name in names}) | rest  # type: ignore[no-any-return]


def rewritten(kind: type[R], text: str | bytes, rewrite: Callable[[R], R]) -> bytes | str | None:
    """Return a stored column with each of its records rewritten, or ``None`` if that changes nothing."""
    before = _loads(text)
    if kind is ProposedWrite:
        after = before | {"writes": [_rewritten(kind, write, rewrite) for write in before["writes"]]}
    else:
        after = {"format": FORMAT} | _rewritten(kind, before, rewrite)
    return None if after == before else dumps(after) if kind is StoredDraft else json.dumps(after)


def _rewritten(kind: type[R], stored: Json, rewrite: Callable[[R], R]) -> Json:
    record = _read(kind, _decrypted(stored))
    if (changed := rewrite(record)) == record:
        return stored
    if record.encrypted or "encrypted" not in stored:
        return dict(as_json(changed))
    # A migration has no model to ask, so what was encrypted stays encrypted, under its new name.
    bare = as_json(rewrite(_read(kind, stored)))
    return _encrypted(as_json(changed), lambda part, name, value: bare[part].get(name) != value, "label" not in stored)


def as_json(value: Any) -> Any:
    """Return a record, a change or a collection of them as plain JSON values."""
    if type(value) is ValueChange and _OPTIONS(value) == _NO_OPTIONS:
        return {"new": value.new} if value.old is UNSET else {"old": value.old, "new": value.new}
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else as_json(item) for key, item in value.items()}
    if isinstance(value, SecretChange):
        return dict(_SECRET)
    if isinstance(value, _DATACLASSES):
        defaults = _defaults(type(value))  # type: ignore[arg-type]
        kept = {
            name: item
            for name, item in vars(value).items()
            if item is not defaults[name] and (item or name not in _LEFT_OUT_IF_EMPTY)
        }
        return kept if isinstance(value, FieldChange) else as_json(kept)
    return [as_json(item) for item in value] if isinstance(value, list) else value


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    """Return each attribute of a dataclass with its default."""
    return {each.name: each.default for each in fields(kind)}


def _loads(text: str | bytes) -> Json:
    stored: Json = json.loads(text)
    if stored.get("format") != FORMAT:
        raise UnknownFormat(
            f"This was stored by a later release of Handrail, in format {stored.get('format')}, and this release reads "
            f"only format {FORMAT}. The site must upgrade Handrail to use it."
        )
    return stored


def _read(kind: type[T], stored: Json) -> T:
    known = _defaults(kind)  # type: ignore[arg-type]
    values = {name: value for name, value in stored.items() if name in known}
    for name in ("changes", "cleaned"):
        if name in values:
            values[name] = _changes(values[name])
    if kind is InlineChange:
        values["add"] = [_changes(row) for row in values["add"]]
        for name in values.keys() & {"change", "going", "removed"}:
            values[name] = {key: _changes(row) for key, row in values[name].items()}
    return kind(**values)


def _changes(stored: Json) -> Changes:
    return {name: _read(_kind_of(*change), change) for name, change in stored.items()}


@cache
def _kind_of(*keys: str) -> type[Change]:
    return next((kind for key, kind in _KINDS.items() if key in keys), SecretChange)


def _stored(model: type[Model], record: Record) -> Json:
    return _encrypted(
        as_json(record), lambda _, name, value: is_sensitive(model, name, value), may_label_with_encrypted(model)
    )


def _encrypted(record: Json, hides: Callable[[str, str, Any], bool], hides_label: bool) -> Json:
    """Move the hidden values into the token. In their place, the record says only that they were set."""
    moved: Json = {}
    for part in _BY_FIELD:
        if (values := record.get(part)) and (hidden := {n: v for n, v in values.items() if hides(part, n, v)}):
            moved[part], record[part] = hidden, record[part] | dict.fromkeys(hidden, _SECRET)
    if hides_label and "label" in record:
        moved["label"] = record.pop("label")
    return record | {"encrypted": cipher().encrypt(json.dumps(moved).encode()).decode()} if moved else record


def _decrypted(stored: Json) -> Json:
    if "encrypted" not in stored:
        return stored
    record = dict(stored)
    with suppress(InvalidToken):
        for part, value in json.loads(cipher().decrypt(record["encrypted"])).items():
            record[part] = record[part] | value if part in _BY_FIELD else value
        del record["encrypted"]
    return record
