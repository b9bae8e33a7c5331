"""A row and its unsaved changes."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.files import File
from django.db import models
from django.db.models import Model, Q
from django.db.models.expressions import DatabaseDefault

from handrail.entities.changes import Changes, set_column
from handrail.entities.layouts import model_fields
from handrail.entities.references import id_of, is_new, key_of, type_of
from handrail.entities.rows import columns_of, copy_of
from handrail.entities.uploads import PendingFile, store_upload
from handrail.entities.values import Field, decode, encode, read, same
from handrail.handles.store import dumps
from handrail.tools import ToolError

FORMAT = 1
_UNLOADED = object()


class Draft:
    """``stored`` is the row as the database has it, and ``instance`` what a tool sees: that row with ``changes``."""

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
        self.instance: Model
        self.is_visible = True
        self.is_locked = False
        self.inherited = False
        """Whether it holds changes from an earlier call."""
        self.saved_raw = False
        self._baseline: dict[str, Any] = {}
        self._prefetched: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled or deep-copied instance must not carry its draft, and with it the user, into a cache.
        return (type(None), ())

    @classmethod
    def load(cls, user: Any, handle: str, data: bytes) -> "Draft | None":
        """``None`` if the site no longer has the model."""
        state = json.loads(data)
        try:
            model = apps.get_model(state["type"])
        except LookupError:
            return None
        draft = cls(user, model, None if state["id"] is None else key_of(model, state["id"]), state["db"])
        draft.changes, draft.defaults = state["changes"], state["defaults"]
        draft.handle, draft.written = handle, data
        return None if draft.key is None and state["id"] is not None else draft

    def dump(self) -> bytes:
        row_id = None if self.key is None else id_of(self.model, self.key)
        state = {"type": type_of(self.model), "id": row_id, "db": self.alias}
        return dumps({"format": FORMAT, **state, "changes": self.changes, "defaults": self.defaults})

    @staticmethod
    def on(instance: Model) -> "Draft | None":
        """The draft that ``instance`` stands for. A copy stands for none, nor does an instance with a new key."""
        draft = getattr(instance._state, "handrail", None)
        return draft if isinstance(draft, Draft) and draft.instance is instance and draft.is_current else None

    @property
    def is_current(self) -> bool:
        return is_new(self.instance) if self.key is None else self.instance.pk == self.key and not is_new(self.instance)

    def attach(self, instance: Model, baseline: Mapping[str, Any]) -> None:
        """Follow ``instance``. Where it differs from ``baseline``, a tool has changed it."""
        self.instance, self._baseline = instance, dict(baseline)
        self._prefetched = instance.__dict__.setdefault("_prefetched_objects_cache", {})
        instance._state.handrail = self  # type: ignore[attr-defined]

    def rebase(self, stored: Model | None) -> None:
        """Stand on a freshly read row."""
        self.stored = stored
        self.apply()

    def apply(self) -> None:
        """Make the instance show the stored row with the changes."""
        fresh = self.model() if self.stored is None else copy_of(self.stored)
        fields = model_fields(self.model)
        values = {name: {"new": value} for name, value in self.defaults.items()} | self.changes
        for name, change in values.items():
            # A field may have changed its type since. The save then refuses it, and it can still be discarded.
            with suppress(ValidationError, KeyError):
                self._show(fresh, fields[name], change)
        instance = getattr(self, "instance", fresh)
        if instance is not fresh:
            instance.__dict__.update({"_prefetched_objects_cache": {}} | fresh.__dict__)
            for field in instance._meta.concrete_fields:
                if field.attname not in fresh.__dict__:
                    instance.__dict__.pop(field.attname, None)
        self.attach(instance, columns_of(instance))

    def _show(self, row: Model, field: Field, change: Mapping[str, Any]) -> None:
        if "upload" in change:
            row.__dict__[field.attname] = PendingFile(self.user, change["upload"], change["new"])
        elif not field.many_to_many:
            setattr(row, field.attname, decode(field, change["new"]))
        elif self.stored is not None:
            related = field.related_model
            added, removed = ([key_of(related, member) for member in change[side]] for side in ("add", "remove"))
            members = Q(pk__in=getattr(self.stored, field.name).values("pk")) | Q(pk__in=added)
            drafted = related._default_manager.using(self.stored._state.db).filter(members).exclude(pk__in=removed)
            row.__dict__.setdefault("_prefetched_objects_cache", {})[field.name] = drafted

    def collect(self) -> None:
        """Take into the changes whatever a tool has done to the instance."""
        if not self.is_current:
            return
        loaded = self.instance.__dict__
        # refresh_from_db() replaces this cache. It also puts the stored values back, which is no request to discard.
        refreshed = loaded.get("_prefetched_objects_cache") is not self._prefetched
        field: Field
        for field in self.model._meta.concrete_fields:
            value, before = loaded.get(field.attname, _UNLOADED), self._baseline.get(field.attname, _UNLOADED)
            if field.is_relation and field.is_cached(self.instance):
                value = self._related_key(field, value)
            if value is before or value is _UNLOADED or field.generated or isinstance(value, DatabaseDefault):
                continue
            # A save stamps these itself, whatever they hold.
            if not getattr(field, "auto_now", False) and not (
                self.key is None and getattr(field, "auto_now_add", False)
            ):
                self._collect(field, value, before, refreshed=refreshed)
        self.attach(self.instance, columns_of(self.instance))
        if refreshed:
            self.apply()

    def _collect(self, field: Field, value: Any, before: Any, *, refreshed: bool) -> None:
        if hasattr(value, "resolve_expression"):
            raise ToolError(f"A draft cannot hold a database expression. The tool must give {field.name} a value.")
        new, notes = encode(field, value), {}
        if (content := _unsaved_file(field, value)) is not None:
            content.seek(0)
            data = content.read()
            notes["upload"] = store_upload(self.user, new, data.encode() if isinstance(data, str) else data)
            self.instance.__dict__[field.attname] = PendingFile(self.user, notes["upload"], new)
        elif before is not _UNLOADED and same(field, new, encode(field, before)):
            return
        if refreshed and not notes and self.stored is not None and same(field, new, read(field, self.stored)):
            return
        drafted_before = field.name in self.changes
        set_column(self.changes, field, self.stored, new, **notes)
        if self.stored is not None and before is not _UNLOADED and not drafted_before and field.name in self.changes:
            # The tool decided on the value that it read, which a colleague may have replaced since.
            self.changes[field.name]["old"] = encode(field, before)

    def _related_key(self, field: Field, value: Any) -> Any:
        related = field.get_cached_value(self.instance)
        if related is None or field.remote_field.parent_link:
            return value
        if is_new(related):
            raise ToolError(f"{field.name} is set to an entity that is not saved. Save that one first.")
        return getattr(related, field.target_field.attname) if value is None else value

    def saved(self, row: Model) -> None:
        """The changes are now the row's own."""
        self.key, self.alias, self.defaults, self.inherited = row.pk, row._state.db, {}, False
        self.stored = copy_of(row)

    def note_saved(self, fields: Iterable[Field]) -> None:
        """A tool has written these fields of the instance itself, so their values are no longer changes."""
        values = columns_of(self.instance)
        self._baseline |= {field.attname: values[field.attname] for field in fields if field.attname in values}

    def restorer(self) -> Callable[[], None]:
        """A function that puts this draft back as it is now."""
        state = {**self.__dict__, "changes": copy.deepcopy(self.changes)}
        values, adding = dict(self.instance.__dict__) | columns_of(self.instance), self.instance._state.adding
        files = {name: value for name, value in self.instance.__dict__.items() if isinstance(value, File)}

        def restore() -> None:
            self.__dict__.update(state)
            self.instance.__dict__.clear()
            self.instance.__dict__.update(values | files)
            self.instance._state.adding, self.instance._state.fields_cache = adding, {}

        return restore


def _unsaved_file(field: Field, value: Any) -> Any:
    """The file that a tool has assigned, unless it is in storage or in the draft already."""
    if not isinstance(field, models.FileField) or not isinstance(value, File) or getattr(value, "_committed", False):
        return None
    content = value.file if isinstance(value, models.fields.files.FieldFile) else value
    return None if isinstance(content, PendingFile) else content
