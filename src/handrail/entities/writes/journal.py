"""A journal keeps the rows that the site's code is about to change or delete, as they were.

It listens to the SQL, since ``QuerySet.update()`` and fast deletes send no signal. Before each such statement it reads
the rows that the statement's own ``WHERE`` finds.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from django.apps import apps
from django.conf import settings
from django.db import connections
from django.db.models import Model, QuerySet

from handrail.conf import setting
from handrail.db.querysets import with_keys
from handrail.db.raw_rows import Key, Row, Table
from handrail.db.statements import Parts, Statement, before_writes, table_name
from handrail.entities.drafts.labels import labels_of
from handrail.entities.drafts.remains import Remains, TableRemains
from handrail.entities.drafts.seals import is_kept_by_site, is_tree
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of, member_ids, type_of
from handrail.entities.policies.access import access_to
from handrail.entities.policies.exposures import exposures
from handrail.tools import Context

MAX_ROWS = 10_000
MAX_BYTES = 8 * 1024 * 1024
CHECKED_FILES = 100
_UNCLEAR = "The site's code wrote to the database in a way that the history cannot record."
_current: ContextVar["Journal | None"] = ContextVar("handrail_journal", default=None)


class Journal:
    """The earlier state of what one delete, one action or the hooks of one save write.

    Statements for which ``skips`` is true are the write's own, and cost no query. ``going`` has the keys of the rows
    that a delete is expected to take. A delete without it runs none of the site's code, and edits no other row.
    """

    def __init__(
        self,
        ctx: Context,
        of: Literal["delete", "action", "hook"],
        skips: Callable[[Statement], bool] | None = None,
        *,
        going: Mapping[type[Model], set[Any]] | None = None,
    ) -> None:
        self.ctx, self.of, self._skips, self._going = ctx, of, skips, going or {}
        self._keeps_edits = of != "delete" or going is not None
        self.gap = ""
        """Why the journal is not whole, so that the write cannot be undone."""
        self.before: dict[tuple[str, Model], Model] = {}
        """The exposed rows that may have changed, as they were, by their database and themselves."""
        self.members: dict[tuple[str, Model], dict[str, list[str]]] = defaultdict(dict)
        """The earlier members of those rows' many-to-many fields, where links were written."""
        self.labels: dict[tuple[Table, Any], tuple[Model, str]] = {}
        """The deleted rows that the user could see, with their labels, by table and key."""
        self.added: list[Model] = []
        self.inserts: Counter[Table] = Counter()
        """The ``INSERT`` statements that no ``save()`` accounts for, links of exposed rows apart."""
        self._rows: dict[Table, dict[Key, Row]] = defaultdict(dict)
        self._new: set[tuple[Table, Any]] = set()
        self._size = 0
        self._missing_files: set[str] = set()
        self._left_commit_hooks = False

    def note_missing_files(self, rows: Iterable[Model]) -> None:
        """Note the files that these rows lack before their delete. They can come back whole without those."""
        fields = ((row, field) for row in rows for field in row._meta.concrete_fields if adapter_of(field).is_file)
        files = islice(filter(None, (getattr(row, field.attname) for row, field in fields)), CHECKED_FILES)
        self._missing_files = {file.name for file in files if not file.storage.exists(file.name)}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep what the block writes. A write of Handrail's inside the block has its own journal."""
        # This has Django's one documented way to learn that a block has added on_commit hooks. It leaves them be.
        from django.test import TestCase  # Only a process that writes need wait for this import.

        with ExitStack() as stack:
            stack.callback(_current.reset, _current.set(self))
            hooks = [stack.enter_context(TestCase.captureOnCommitCallbacks(using=alias)) for alias in connections]
            with before_writes(self._hear):
                yield
        self._left_commit_hooks = any(hooks)

    def _hear(self, statement: Statement) -> None:
        if _current.get() is not self or self.gap or _is_no_content(statement):
            return
        if self._skips and self._skips(statement):
            return
        with unjournaled():
            self._keep(statement)

    def _keep(self, statement: Statement) -> None:
        if (model := self._models.get(statement.table)) is None:
            if self.of == "action" or (self.of == "delete" and statement.verb != "INSERT"):
                self.gap = _UNCLEAR
            return
        table, link = Table(model, statement.alias), link_of(model)
        is_exposed = bool(link or exposed_models(model))
        if statement.verb == "INSERT":
            if link and (owners := statement.inserted(link.m2m_column_name())) is not None:
                self._keep_members(table, link, owners)
                if self.of != "delete":
                    return
            if is_exposed or self.of == "action":
                self.inserts[table] += 1
            return
        if (parts := statement.parts()) is None:
            self.gap = _UNCLEAR if is_exposed or self.of != "hook" else ""
        elif statement.verb == "DELETE" or self.of != "hook" or _matters(table, parts, is_exposed=is_exposed):
            rows = table.select(parts.where, parts.params, limit=MAX_ROWS + 1, lock=True)
            self._keep_rows(table, rows, deleting=statement.verb == "DELETE")

    @cached_property
    def _models(self) -> dict[str, Any]:
        models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
        return {table_name(m._meta.db_table): m for m in sorted(models, key=lambda model: model._meta.managed)}

    def _keep_rows(self, table: Table, rows: Sequence[Row], *, deleting: bool) -> None:
        if self._new:
            rows = [row for row in rows if (table, table.pk_of(row)) not in self._new]
        new = {key: row for row in rows if (key := table.key_of(row)) not in self._rows[table]}
        self._size += sum(len(v) if isinstance(v, str | bytes) else 8 for row in new.values() for v in row.values())
        if len(new) + sum(map(len, self._rows.values())) > MAX_ROWS or self._size > MAX_BYTES:
            self.gap = f"It wrote more than the history keeps of one write: {MAX_ROWS:,} rows, or {MAX_BYTES >> 20} MB."
            return
        self._rows[table] |= new
        if link_of(table.model) or not deleting:
            self.keep_edited(table, rows if deleting else [*new.values()])
        elif self.of != "delete":
            self._keep_labels(table, {table.pk_of(row) for row in rows})
        if deleting and rows:
            self._keep_database_cascades(table, rows)

    def keep_edited(self, table: Table, rows: Sequence[Row]) -> None:
        """Keep the exposed rows that are about to change: these, or the owners of these links."""
        if not self._keeps_edits:
            return
        if link := link_of(table.model):
            own = (row for row in rows if not any(self.is_going(table, *item) for item in row.items()))
            self._keep_members(table, link, [row[link.m2m_field_name()] for row in own])
            return
        keys = {table.pk_of(row) for row in rows} - self._going.get(table.model, set())
        for model in exposed_models(table.model):
            keys -= {row.pk for row in self._keep_instances(model, table.alias, keys)}

    def is_going(self, table: Table, name: str, value: Any) -> bool:
        """Return whether a field's value is the key of one of the delete's own rows."""
        if not (key := table.fields[name]).is_relation or not key.target_field.primary_key:
            return False
        return key.target_field.to_python(value) in self._going.get(table.target_of(key).model, ())

    def _keep_instances(self, model: type[Model], alias: str, keys: set[Any]) -> list[Model]:
        rows = with_keys(QuerySet(model, using=alias), keys)
        return [self.before.setdefault((alias, row), row) for row in rows]

    def _keep_members(self, table: Table, link: Field, owners: Sequence[Any]) -> None:
        keys = {link.model._meta.pk.to_python(key) for key in owners}
        for model in exposed_models(link.model):
            for row in self._keep_instances(model, table.alias, keys):
                keys.discard(row.pk)
                if link.name not in (members := self.members[table.alias, row]):
                    members[link.name] = member_ids(link, row)

    def _keep_labels(self, table: Table, keys: set[Any]) -> None:
        """Ask the policy about rows while they are still there. A parent's table is the last to lose a row."""
        for model in exposed_models(table.model) if keys else ():
            access = access_to(self.ctx, model)
            if access and access.rows().db == table.alias:
                rows = list(access.fetch(keys).values())
                for row, label in zip(rows, labels_of(self.ctx, rows), strict=True):
                    for part in (model._meta.concrete_model, *model._meta.get_parent_list()):
                        self.labels.setdefault((Table(part, table.alias), row.pk), (row, label))

    def _keep_database_cascades(self, table: Table, rows: Sequence[Row]) -> None:
        """From Django 6.1 a relation may leave its ``on_delete`` to the database, and no statement shows that."""
        for relation in table.model._meta.get_fields(include_hidden=True, include_parents=False):
            if operation := getattr(getattr(relation, "on_delete", None), "operation", ""):
                key, other = relation.field, Table(relation.field.model._meta.concrete_model, table.alias)
                found = other.having([key.name], {(row[key.target_field.name],) for row in rows}, lock=True)
                new = [row for row in found if other.key_of(row) not in self._rows[other]]
                self._keep_rows(other, new, deleting=operation == "CASCADE")

    def add(self, row: Model) -> None:
        """Note a new row, if it is exposed and its ``INSERT`` was not the write's own."""
        model: Any = row._meta.concrete_model
        tables = [Table(part, row._state.db or "") for part in (model, *model._meta.get_parent_list())]
        if self.inserts[tables[0]] and (exposed := exposed_as(model)):
            self.added += with_keys(QuerySet(exposed[0], using=row._state.db), [row.pk])
            self.inserts -= Counter(tables)
            self._new |= {(table, row.pk) for table in tables}
            rewritten(self.ctx).add((tables[0],))

    @property
    def is_empty(self) -> bool:
        return not (self.gap or self._rows or self.before or self.added or self.inserts)

    def compare(self) -> dict[Table, TableRemains]:
        """Read the kept rows again, and return what each table has lost. Call it once, after the block."""
        losses = {}
        for table, rows in self._rows.items():
            now, lost = table.with_keys(rows), TableRemains.of(table)
            stamps = {name for name, field in table.fields.items() if getattr(field, "auto_now", False)}
            for key, row in rows.items():
                if key not in now:
                    lost.deleted.append(row)
                elif names := [name for name in row if row[name] != now[key][name] and name not in stamps]:
                    sides = (row, table.key_names), (row, names), (now[key], names)
                    lost.altered.append([{name: side[name] for name in wanted} for side, wanted in sides])
                    rewritten(self.ctx).update((table, table.pk_of(row), name) for name in names)
            if lost.deleted:
                rewritten(self.ctx).add((table,))
            if lost.deleted or lost.altered:
                losses[table] = lost
        return losses

    def remains(self, roots: Sequence[Model], losses: dict[Table, TableRemains], *, by_site: bool) -> tuple[str, str]:
        """Return the packed remains of a delete, or else an empty text and the reason why it cannot be undone.

        ``by_site`` says that the site's own code had a part in the delete.
        """
        alias = roots[0]._state.db or ""
        if (days := setting("UNDO_DAYS")) is not None and days <= 0:
            return "", "This site keeps no deleted rows."
        if self.gap:
            return "", self.gap
        if self.of == "delete" and (self.inserts or self.added):
            return "", "The site's code added rows as it deleted this one."
        if any(table.alias != alias for table in losses):
            return "", "It deleted or changed rows in more than one database."
        if any(lost.deleted and is_tree(table.model) for table, lost in losses.items()):
            return "", "It deleted a node of a tree, which only the site's own code can give a place again."
        tables = [(table, lost.deleted) for table, lost in losses.items()]
        if by_site and (files := [file for table, rows in tables for file in files_in(table, rows)]):
            if self._left_commit_hooks:
                return "", "The site's code runs after the delete is committed, and may remove its files then."
            if not all(storage.exists(name) for storage, name in files if name not in self._missing_files):
                return "", "A file of it is no longer in storage."
        places = [[type_of(row), id_of(row, row.pk)] for row in roots]
        return Remains(
            vendor=connections[alias].vendor,
            roots=places,
            tables=[*losses.values()],
            missing_files=sorted(self._missing_files),
        ).pack(), ""


@contextmanager
def unjournaled() -> Iterator[None]:
    """Keep Handrail's own writes out of the journal of a hook or an action that they run inside."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def is_in_action() -> bool:
    """Return whether the running code is that of an action."""
    return (journal := _current.get()) is not None and journal.of == "action"


def note_added(row: Model) -> None:
    """Tell the current journal, if any, that ``save()`` has inserted a row. The statement does not give its key."""
    if (journal := _current.get()) is not None and journal.inserts:
        journal.add(row)


def rewritten(ctx: Context) -> set[tuple[Any, ...]]:
    """Return what the site's code has written in this call: ``(table, pk, field)``, and ``(table,)`` for whole rows."""
    return ctx.work.once(rewritten, set)


def exposed_models(model: Any) -> list[type[Model]]:
    """Return the exposed models that keep their rows in this model's table, children before their parents."""
    found = [exposure.model for exposure in exposures.values() if issubclass(exposure.model, model)]
    return sorted(found, key=lambda each: (each._meta.proxy, -len(each._meta.get_parent_list())))


def exposed_as(model: Any) -> list[type[Model]]:
    """Return the exposed ones among a concrete model and its proxies."""
    return [each for each in exposed_models(model) if each._meta.concrete_model is model]


def link_of(model: Any) -> Field | None:
    """Return the exposed many-to-many field for which Django has made this model."""
    if not (owner := model._meta.auto_created) or not exposed_models(owner):
        return None
    return next((f for f in model_fields(owner).values() if f.many_to_many and f.remote_field.through is model), None)


def files_in(table: Table, rows: Sequence[Row]) -> Iterator[tuple[Any, str]]:
    """Yield the storage and the name of each file of these rows."""
    for name, field in table.fields.items():
        if adapter_of(field).is_file:
            yield from ((field.storage, row[name]) for row in rows if row.get(name))


def _is_no_content(statement: Statement) -> bool:
    """Return whether a statement writes to Handrail's own tables, the admin's log, the sessions or a cache."""
    table = statement.table
    if table.startswith("handrail_") or table == "django_session":
        return True
    if table in ("django_admin_log", "django_content_type"):
        return statement.verb == "INSERT"
    return any(cache.get("LOCATION") == table for cache in settings.CACHES.values())


def _matters(table: Table, parts: Parts, *, is_exposed: bool) -> bool:
    """Return whether a hook's ``UPDATE`` may edit an exposed row, or reset a relation to a row that it deletes."""
    fields = [field for field in table.fields.values() if field.column.lower() in parts.columns]
    if is_exposed:
        return not all(map(is_kept_by_site, fields))
    return len(fields) == 1 and fields[0].is_relation
