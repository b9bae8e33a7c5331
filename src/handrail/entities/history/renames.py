"""The names that one migration operation changes, and stored changes under the new names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.apps.registry import Apps
from django.db.migrations import RenameField, RenameModel
from django.db.migrations.operations.base import Operation
from django.db.models import Model

from handrail.entities.drafts.changes import Changes, InlineChange
from handrail.entities.drafts.formats import EditData, ProposedWrite, StoredDraft
from handrail.entities.drafts.remains import Remains, TableRemains
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import type_of

REMOVED = " (removed)"
"""The suffix of a removed field or model. It tells that one from a later one of the same name."""
_NUMBERED = re.compile(r"(.*?)((?:-\d+)?)")
"""The second inline of one relation has a number after its name."""


@dataclass(frozen=True, slots=True)
class Renames:
    """A map from the names before an operation to those after it. Its methods take the earlier names."""

    types: Mapping[str, str]
    fields: Mapping[tuple[str, str], str]
    """By type and field."""
    inlines: Mapping[tuple[str, str], tuple[str, str]]
    """By the parent's type and the inline's name: the type of the inline's rows, and its name afterwards."""
    tables: Mapping[str, str]
    """For each type whose concrete model is renamed, that model's type afterwards."""

    @classmethod
    def of(cls, operation: Operation, app_label: str, before: Apps, after: Apps, *, backwards: bool) -> "Renames":
        """Compare the models that the database has before and after it runs the operation, in either direction."""
        was, now = ({type_of(model): model for model in apps.get_models()} for apps in (before, after))
        old, new = getattr(operation, "old_name", ""), getattr(operation, "new_name", "")
        old, new = (new, old) if backwards else (old, new)
        types = {label: label + REMOVED for label in was.keys() - now.keys()}
        if types and isinstance(operation, RenameModel):
            types[f"{app_label}.{old.lower()}"] = f"{app_label}.{new.lower()}"
        later = {label: now[types.get(label, label)] for label in was if types.get(label, label) in now}
        fields = {
            (label, name): new if isinstance(operation, RenameField) and name == old else name + REMOVED
            for label, model in later.items()
            for name in model_fields(was[label]).keys() - model_fields(model).keys()
        }
        inlines: dict[tuple[str, str], tuple[str, str]] = {}
        relations = {(child, key): name for _, name, child, key in _inlines(now)}
        for parent, name, child, key in _inlines(was):
            relation = types.get(child, child), fields.get((child, key), key)
            # Proxies and child models inherit a related name. The model that declares it comes first.
            inlines.setdefault((parent, name), (child, relations.get(relation, name + REMOVED)))
        tables = {label: types[table] for label, model in was.items() if (table := _table(model)) in types}
        return cls(types, fields, inlines, tables | {label: types[label] for label in types.keys() - later.keys()})

    @classmethod
    def none(cls, apps: Apps) -> "Renames":
        """Return the map that renames nothing. It still tells which type an inline's rows have."""
        inlines: dict[tuple[str, str], tuple[str, str]] = {}
        for parent, name, child, _ in _inlines({type_of(model): model for model in apps.get_models()}):
            inlines.setdefault((parent, name), (child, name))
        return cls({}, {}, inlines, {})

    def __bool__(self) -> bool:
        return bool(self.types or self.fields or any(old != new for (_, old), (_, new) in self.inlines.items()))

    def type(self, label: str) -> str:
        return self.types.get(label, label)

    def keys(self, label: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Rename the keys of anything that is kept by field."""
        return {self.fields.get((label, name), name): value for name, value in values.items()}

    def changes(self, label: str, changes: Changes) -> Changes:
        """Rename the fields and the inlines in a row's changes."""
        renamed: Changes = {}
        for name, change in changes.items():
            child, new_name = self.inline(label, name)
            if not isinstance(change, InlineChange):
                # An inline whose changes are encrypted looks like a field here.
                renamed[self.fields.get((label, name), new_name)] = change
                continue
            parts: dict[str, Any] = {
                part: {key: self.keys(child, row) for key, row in rows.items()}
                for part in ("change", "removed", "going", "seals")
                if (rows := getattr(change, part))
            }
            renamed[new_name] = replace(change, add=[self.keys(child, row) for row in change.add], **parts)
        return renamed

    def draft(self, draft: StoredDraft) -> StoredDraft:
        changes, defaults = self.changes(draft.type, draft.changes), self.keys(draft.type, draft.defaults)
        return replace(draft, type=self.type(draft.type), changes=changes, defaults=defaults)

    def edit(self, label: str, data: EditData) -> EditData:
        sealed = {self.inline(label, name)[0] for name, c in InlineChange.among(data.changes).items() if c.seals}
        # The state of a restored row covers every model that its cascade reaches.
        labels = None if data.restored else sealed | {label} if data.seals else sealed
        return replace(
            data,
            changes=self.changes(label, data.changes),
            seals=self.keys(label, data.seals),
            former_names=self.former_names(data.former_names, labels),
            remains=self.remains(data.remains),
        )

    def remains(self, packed: str) -> str:
        if (remains := Remains.unpack(packed)) is None:
            return packed
        roots = [[self.type(label), row_id] for label, row_id in remains.roots]
        renamed = replace(remains, roots=roots, tables=[self._table_remains(lost) for lost in remains.tables])
        return packed if renamed == remains else renamed.pack()

    def _table_remains(self, lost: TableRemains) -> TableRemains:
        if lost.link:
            return replace(lost, type=self.type(lost.type), link=self.fields.get((lost.type, lost.link), lost.link))
        return TableRemains(
            type=self.type(lost.type),
            kinds=self.keys(lost.type, lost.kinds),
            deleted=[self.keys(lost.type, row) for row in lost.deleted],
            altered=[[self.keys(lost.type, side) for side in sides] for sides in lost.altered],
        )

    def write(self, write: ProposedWrite) -> ProposedWrite:
        return replace(
            write,
            type=self.type(write.type),
            changes=self.changes(write.type, write.changes),
            cleaned=self.changes(write.type, write.cleaned),
            defaults=self.keys(write.type, write.defaults),
            siblings={self.inline(write.type, name)[1]: ids for name, ids in write.siblings.items()},
            touches=[self.type(label) for label in write.touches],
            # A delete's fingerprint covers every model that its cascade reaches.
            former_names=self.former_names(write.former_names),
        )

    def inline(self, label: str, name: str) -> tuple[str, str]:
        """Return the type of an inline's rows, and the inline's name afterwards."""
        stem, number = _NUMBERED.fullmatch(name).groups()  # type: ignore[union-attr]
        if (label, stem) in self.inlines:
            child, stem = self.inlines[label, stem]
            return child, stem + number
        # A generic inline is named "app-model-type field-id field".
        if len(parts := stem.split("-")) != 4:
            return "", name
        child = ".".join(parts[:2])
        parts = [*self.type(child).split("."), *(self.fields.get((child, part), part) for part in parts[2:])]
        return child, "-".join(parts) + number

    def former_names(self, earlier: Mapping[str, str], labels: set[str] | None = None) -> dict[str, str]:
        """Add these renames to the names under which a record's fingerprints were taken. ``labels`` limits them."""
        names = {old: old for old in self.types} | {f"{label}.{name}": name for label, name in self.fields}
        renamed = {}
        for path, first in (names | dict(earlier)).items():
            label = ".".join(path.split(".")[:2])
            field = path[len(label) + 1 :]
            now = ".".join(filter(None, (self.type(label), self.fields.get((label, field), field))))
            if REMOVED not in now and (labels is None or label in labels):
                renamed[now] = first
        return renamed


def _table(model: type[Model]) -> str:
    return type_of(model._meta.concrete_model or model)


def _inlines(models: Mapping[str, type[Model]]) -> Iterator[tuple[str, str, str, str]]:
    """Yield each inline that an admin could have: the parent's type, its name, its rows' type and their key's name."""
    sharing: dict[str, list[str]] = {}
    for label, model in models.items():
        for table in {_table(each) for each in (model, *model._meta.get_parent_list())}:
            sharing.setdefault(table, []).append(label)
    for child, model in sorted(models.items(), key=lambda item: len(item[1].__mro__)):
        key: Any
        for key in model._meta.concrete_fields:
            if key.is_relation and not isinstance(key.related_model, str):
                name = key.remote_field.get_accessor_name(model=model).replace("+", "")
                yield from ((parent, name, child, key.name) for parent in sharing.get(_table(key.related_model), ()))


def removed_in(changes: Changes) -> bool:
    """Whether a caller's changes include one to a field or an inline that a migration has since removed."""
    for name, change in changes.items():
        rows = [*change.add, *change.change.values()] if isinstance(change, InlineChange) else []
        if (REMOVED in name and not change.derived) or any(map(removed_in, rows)):
            return True
    return False
