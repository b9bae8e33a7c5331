"""This module defines ``Draft``."""

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.files import File
from django.db.models import Model, Q, QuerySet
from django.db.models.expressions import DatabaseDefault
from django.db.models.fields.files import FieldFile

from handrail.entities.drafts.changes import Change, Changes, MembersChange, ValueChange, merge_parts, set_column
from handrail.entities.drafts.formats import StoredDraft, dump_draft, read_draft
from handrail.entities.drafts.uploads import PendingFile, store_upload
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import (
    CACHE,
    MUTABLE,
    columns_of,
    copy_of,
    holds_members,
    id_of,
    is_new,
    key_of,
    type_of,
)
from handrail.tools import ToolError

_UNLOADED = object()


class Draft:
    """A row and its unsaved changes. ``stored`` is the database's row, and ``instance`` that row with ``changes``."""

    def __init__(self, user: Any, model: type[Model], key: Any, alias: str | None = None) -> None:
        self.user = user
        self.model = model
        self.key = key
        """``None`` until the row exists."""
        self.alias = alias
        self.changes: Changes = {}
        self.defaults: dict[str, Any] = {}
        """A new row's computed defaults, such as a UUID, which must not differ from call to call."""
        self.handle: str | None = None
        self.written: bytes | None = None
        """What the handle table holds."""
        self.stored: Model | None = None
        self.is_visible = True
        self.is_locked = False
        self.inherited = False
        """Whether it holds changes from an earlier call."""
        self.saved_raw = False
        self._first_changes: Changes = {}
        self._baseline: dict[str, Any] = {}
        self._prefetched: dict[str, Any]
        """The instance's cache of prefetched rows, which holds the drafted many-to-many members."""
        self.reloads: list[dict[str, Any]] = []
        """The columns of each copy of the row that has been loaded since ``attach``, as ``refresh_from_db`` does."""

    @cached_property
    def instance(self) -> Model:
        """The row with the changes. Until ``apply`` or ``attach`` is called, it is made only if someone asks for it."""
        instance = self._built(self._first_changes)
        self.attach(instance, columns_of(instance))
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled or deep-copied instance must not carry its draft, and with it the user, into a cache.
        return (type(None), ())

    @classmethod
    def load(cls, user: Any, handle: str, data: bytes) -> "Draft | None":
        """Return a stored draft, or ``None`` if its model or its encryption key is gone."""
        if (state := read_draft(data)).encrypted:
            return None
        try:
            model = apps.get_model(state.type)
        except LookupError:
            return None
        draft = cls(user, model, None if state.id is None else key_of(model, state.id), state.db)
        draft.changes, draft.defaults = state.changes, state.defaults
        draft.handle, draft.written = handle, data
        return None if draft.key is None and state.id is not None else draft

    def dump(self) -> bytes:
        row_id = None if self.key is None else id_of(self.model, self.key)
        state = StoredDraft(
            type=type_of(self.model), id=row_id, db=self.alias, changes=self.changes, defaults=self.defaults
        )
        return dump_draft(self.model, state, self.written)

    @staticmethod
    def on(instance: Model) -> "Draft | None":
        """Return an instance's draft. A copy has none, nor does an instance with a new key."""
        draft = getattr(instance._state, "handrail", None)
        return draft if isinstance(draft, Draft) and draft.instance is instance and draft.is_current else None

    @property
    def is_current(self) -> bool:
        return is_new(self.instance) if self.key is None else self.instance.pk == self.key and not is_new(self.instance)

    def attach(self, instance: Model, baseline: Mapping[str, Any]) -> None:
        """Follow ``instance``. Where it differs from ``baseline``, a tool has changed it."""
        self.instance, self._baseline = instance, dict(baseline)
        self._prefetched, self.reloads = vars(instance).setdefault(CACHE, {}), []
        instance._state.handrail = self  # type: ignore[attr-defined]

    def begin(self, stored: Model | None, changes: Changes) -> None:
        """Give a new draft its row and its first changes."""
        self.stored, self.changes = stored, changes
        if changes:
            if stored is not None:
                merge_parts(changes, stored)
            self._first_changes = dict(changes)

    def rebase(self, stored: Model | None) -> None:
        """Apply the changes to a freshly read row."""
        self.stored = stored
        if stored is not None and self.changes:
            merge_parts(self.changes, stored)
        self.apply()

    def apply(self) -> None:
        """Make the instance show the stored row with the changes."""
        fresh = self._built({name: ValueChange(value) for name, value in self.defaults.items()} | self.changes)
        instance = vars(self).get("instance", fresh)
        if instance is not fresh:
            _keep_held(instance, vars(fresh), fresh._state.fields_cache)
            instance.__dict__.update({CACHE: {}} | fresh.__dict__)
            for field in instance._meta.concrete_fields:
                if field.attname not in fresh.__dict__:
                    instance.__dict__.pop(field.attname, None)
        self.attach(instance, columns_of(instance))

    def _built(self, changes: Changes) -> Model:
        row = self.model() if self.stored is None else copy_of(self.stored)
        for name, change in changes.items():
            self._show(row, name, change)
        return row

    def _show(self, row: Model, name: str, change: Change) -> None:
        # A field may have changed its type since. The save then refuses it, and it can still be discarded.
        with suppress(ValidationError, KeyError):
            field = model_fields(self.model)[name]
            if isinstance(change, ValueChange) and change.upload:
                row.__dict__[field.attname] = PendingFile(self.user, change.upload, change.new)
            elif isinstance(change, ValueChange) and not field.many_to_many:
                adapter_of(field).set(row, adapter_of(field).decode(change.new))
            elif isinstance(change, MembersChange) and field.many_to_many and self.stored is not None:
                if holds_members(field, self.stored):
                    return
                vars(row).setdefault(CACHE, {})[name] = drafted_members(field, self.stored, change)

    def collect(self, *, saving: bool = False) -> None:
        """Add to the changes what a tool has set on the instance. ``saving`` skips database expressions."""
        if not self.is_current:
            return
        loaded = self.instance.__dict__
        if refreshed := self._refreshed():
            self._undo_refresh(refreshed)
        for field in model_fields(self.model).values():
            if field.many_to_many:
                continue
            value, before = loaded.get(field.attname, _UNLOADED), self._baseline.get(field.attname, _UNLOADED)
            if (adapter := adapter_of(field)).other_columns:
                vars(earlier := copy_of(self.instance)).update(self._baseline)
                value, before = adapter.get(self.instance), adapter.get(earlier)
            if field.is_relation and field.is_cached(self.instance):
                value = self._related_key(field, value)
            if value is before or value is _UNLOADED or field.generated or isinstance(value, DatabaseDefault):
                continue
            # A save stamps these itself, whatever they hold.
            stamped = getattr(field, "auto_now", False) or (self.key is None and getattr(field, "auto_now_add", False))
            if not stamped and not (saving and is_expression(value)):
                self._collect(field, value, _UNLOADED if is_expression(before) else before)
        self.attach(self.instance, columns_of(self.instance))

    def _refreshed(self) -> set[str]:
        """Return the fields that ``refresh_from_db()``, which sends no signal, has read again since ``attach``."""
        loaded, fields = vars(self.instance), model_fields(self.model)
        if loaded.get(CACHE) is not self._prefetched:  # Without ``fields``, it replaces this cache.
            return {*fields}
        names = {name for name in self.changes.keys() & fields.keys() if fields[name].many_to_many} - {*loaded[CACHE]}
        for columns in self.reloads:
            # With ``fields``, it loads a copy of the row with those columns, and takes over their very objects.
            is_partial = len(columns) < len(self.model._meta.concrete_fields)
            if is_partial or all(loaded.get(name, _UNLOADED) is value for name, value in columns.items()):
                names |= {field.name for field in self.model._meta.concrete_fields if field.attname in columns}
        return names - {field.name for field in self.model._meta.pk_fields}

    def _undo_refresh(self, names: set[str]) -> None:
        """Show the draft again in these fields. A refresh is neither a change nor a request to discard one."""
        loaded, earlier = self.instance.__dict__, self.stored
        if earlier is None:
            return
        # The tool may have updated the row itself, which is the usual reason to refresh.
        latest = self.model._base_manager.using(earlier._state.db).filter(pk=self.key).first() or earlier
        self.stored = copy_of(earlier)
        for field in self.model._meta.concrete_fields:
            setattr(self.stored, field.attname, getattr(latest, field.attname))
        for name, field in model_fields(self.model).items():
            if name not in names:
                continue
            if field.many_to_many:
                reloaded = True
            elif field.concrete and field.attname in loaded and not is_expression(loaded[field.attname]):
                value = adapter_of(field).read(self.instance)
                reloaded = any(adapter_of(field).same(value, adapter_of(field).read(row)) for row in (earlier, latest))
                if name not in self.changes:
                    self.note_seen([field], self.instance if reloaded else latest)
            else:
                continue
            if reloaded and name in self.changes:
                self._show(self.instance, name, self.changes[name])
                self.note_seen([field])

    def _collect(self, field: Field, value: Any, before: Any) -> None:
        if is_expression(value):
            raise ToolError(f"A draft cannot hold a database expression. The tool must give {field.name} a value.")
        change = ValueChange(new := adapter_of(field).encode(value))
        if (content := _unsaved_file(field, value)) is not None:
            content.seek(0)
            data = content.read()
            change.upload = store_upload(self.user, new, data.encode() if isinstance(data, str) else data)
            self.instance.__dict__[field.attname] = PendingFile(self.user, change.upload, new)
        elif before is not _UNLOADED and adapter_of(field).same(new, adapter_of(field).encode(before)):
            return
        drafted_before = field.name in self.changes
        set_column(self.changes, field, self.stored, change)
        if self.stored is not None and before is not _UNLOADED and not drafted_before:
            # The tool decided on the value that it read, which a colleague may have replaced since.
            change.old = adapter_of(field).encode(before)

    def _related_key(self, field: Field, value: Any) -> Any:
        related = field.get_cached_value(self.instance)
        if related is None or field.remote_field.parent_link:
            return value
        if is_new(related):
            raise ToolError(f"{field.name} is set to an entity that is not saved. Save that one first.")
        return getattr(related, field.target_field.attname) if value is None else value

    def saved(self, row: Model) -> None:
        """Note that the draft was saved as this row."""
        self.key, self.alias, self.defaults, self.inherited = row.pk, row._state.db, {}, False
        self.stored = copy_of(row)

    def note_seen(self, fields: Iterable[Field], row: Model | None = None) -> None:
        """Mark the present values of these fields as no new change."""
        values = columns_of(self.instance if row is None else row)
        names = [name for field in fields for name in (field.attname, *adapter_of(field).other_columns)]
        self._baseline |= {name: values[name] for name in names if name in values}

    def restorer(self) -> Callable[[], None]:
        """Return a function that puts this draft back as it is now."""
        held, related = dict(self.instance.__dict__), dict(self.instance._state.fields_cache)
        state = {**self.__dict__, "changes": copy.deepcopy(self.changes)}
        values, adding = held | columns_of(self.instance), self.instance._state.adding
        files = {name: value for name, value in held.items() if isinstance(value, File)}

        def restore() -> None:
            self.__dict__.update(state)
            self.instance.__dict__.clear()
            self.instance.__dict__.update(values | files | _unchanged(held, values))
            self.instance._state.adding, self.instance._state.fields_cache = adding, dict(related)
            self.reloads = []

        return restore


def is_expression(value: Any) -> bool:
    return hasattr(value, "resolve_expression")


def _unchanged(held: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the lists and dictionaries in ``held`` that ``values`` has copies of."""
    return {
        name: value
        for name, value in held.items()
        if name != CACHE and isinstance(value, MUTABLE) and _alike(value, values.get(name))
    }


def _alike(left: Any, right: Any) -> bool:
    """Compare as JSON does, where true is not 1."""
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_alike(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_alike, left, right))
    return bool(left == right)


def _keep_held(instance: Model, values: dict[str, Any], cache: dict[str, Any]) -> None:
    """Carry over the objects that still fit ``values``: a tool that holds one may go on to change it."""
    values.update(_unchanged(vars(instance), values))
    fields = model_fields(type(instance))
    for name, related in instance._state.fields_cache.items():
        key = fields.get(name)
        if related is None:
            continue
        if key is None or getattr(related, key.target_field.attname) == values.get(key.attname):
            cache[name] = related


def _unsaved_file(field: Field, value: Any) -> Any:
    """Return the file that a tool has assigned, unless it is in storage or in the draft already."""
    if not adapter_of(field).is_file or not isinstance(value, File) or getattr(value, "_committed", False):
        return None
    content = value.file if isinstance(value, FieldFile) else value
    return None if isinstance(content, PendingFile) else content


def drafted_members(field: Any, stored: Model, change: MembersChange) -> QuerySet[Any]:
    """Return a query for the members that a stored row has after a change."""
    related = field.related_model
    added, removed = ([key_of(related, member) for member in side] for side in (change.add, change.remove))
    members = Q(pk__in=getattr(stored, field.name).values("pk")) | Q(pk__in=added)
    rows: QuerySet[Any] = related._default_manager.using(stored._state.db)
    return rows.filter(members).exclude(pk__in=removed)
