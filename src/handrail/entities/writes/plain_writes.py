"""A plain write skips ``save()``, hooks and signals. It lets the rest of a rehearsal see a row."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import get_user_model
from django.core.files import File
from django.db import connections
from django.db.models import DEFERRED, Model, QuerySet

from handrail.db.transactions import is_deadlock
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Changes, MembersChange
from handrail.entities.drafts.session import DraftSession
from handrail.entities.fields.rows import columns_of, copy_of, key_of, reference_to
from handrail.entities.forms.validation import Validated, drafted_forms
from handrail.entities.policies.base import Form
from handrail.entities.writes.cascades import removals, writes_of_deletion
from handrail.entities.writes.change_set import Write
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import Context
from handrail.tools.pipeline import logger


@contextmanager
def attempt(ctx: Context) -> Iterator[None]:
    """Wrap plain writes. A failure is only noted, since the real write may succeed with the site's hooks."""
    state = Rehearsal.of(ctx)
    state.is_writing = True
    try:
        with ctx.work.atomic():
            yield
    except Exception as error:
        if is_deadlock(error):
            raise
        logger.debug("A row could not be written without the site's hooks", exc_info=error)
        state.gap = "One of their rows cannot be written without that code."
    finally:
        state.is_writing = False


def _save_form(ctx: Context, alias: str, stored: Model | None, form: Form, changes: Changes, **links: Any) -> Model:
    """Write a valid form's row and the drafted members. ``links`` holds an inline row's key to its parent."""
    row: Model = copy_of(form.instance)
    model = type(row)
    # Only a file's name is written, so that nothing reaches the storage.
    values = {name: value.name if isinstance(value, File) else value for name, value in columns_of(row).items()}
    if stored is None:
        required = {field.attname: ctx.user.pk for field in _unset_users(form) if not field.null}
        # The site's code mostly fills in a unique text that is left empty, such as a slug.
        for field in model._meta.concrete_fields:
            if field.unique and values.get(field.attname) == "":
                values[field.attname] = uuid.uuid4().hex[: field.max_length]
        vars(row).update(values | required | links)
        row._state.fields_cache = {}
        _insert(alias, row)
    else:
        before = columns_of(stored)
        if altered := {name: value for name, value in values.items() if value != before.get(name, value)}:
            QuerySet(model, using=alias).filter(pk=stored.pk).update(**altered)
    for field in model._meta.many_to_many:
        if isinstance(change := changes.get(field.name), MembersChange):
            _save_members(alias, row, field, change)
    return row


def _insert(alias: str, row: Model) -> None:
    """Insert a row into its table and those of its parents. ``bulk_create`` refuses a model with a parent."""
    model: Any = row._meta.concrete_model
    if not model._meta.parents:
        QuerySet[Any](model, using=alias).bulk_create([row])
        return
    for parent, link in model._meta.parents.items():
        part = parent(*(vars(row).get(field.attname, DEFERRED) for field in parent._meta.concrete_fields))
        _insert(alias, part)
        vars(row).update(columns_of(part) | {link.attname: part.pk})
    row._state.adding = False
    values = {field: field.pre_save(row, True) for field in model._meta.local_concrete_fields if not field.generated}
    values = {field: value for field, value in values.items() if not hasattr(value, "as_sql")}
    _execute(alias, "INSERT INTO {table} ({columns}) VALUES ({values})", values)


def _execute(alias: str, sql: str, values: dict[Any, Any]) -> None:
    connection = connections[alias]
    quote = connection.ops.quote_name
    table, columns = next(iter(values)).model._meta.db_table, ", ".join(quote(field.column) for field in values)
    with connection.cursor() as cursor:
        cursor.execute(
            sql.format(table=quote(table), columns=columns, values=", ".join(["%s"] * len(values))),
            [field.get_db_prep_save(value, connection) for field, value in values.items()],
        )


def _unset_users(form: Form) -> list[Any]:
    """Return the empty foreign keys to a user that the form lacks. ``save_model`` mostly sets them to the caller."""
    return [
        field
        for field in form.instance._meta.concrete_fields
        if field.related_model is get_user_model() and field.name not in form.fields
        if getattr(form.instance, field.attname) is None
    ]


def _save_members(alias: str, row: Model, field: Any, change: MembersChange) -> None:
    through, member = field.remote_field.through, f"{field.m2m_reverse_field_name()}_id"
    links: QuerySet[Any] = QuerySet(through, using=alias)
    owner = {f"{field.m2m_field_name()}_id": row.pk}
    added, removed = ([key_of(field.related_model, each) for each in side] for side in (change.add, change.remove))
    links.bulk_create([through(**owner, **{member: key}) for key in added], ignore_conflicts=True)
    for link in links.filter(**owner, **{f"{member}__in": removed}):
        _delete(link)


def apply_writes(writes: Iterable[Write]) -> None:
    """Delete rows and reset the relations to them."""
    deleted: list[Model] = []
    for write in writes:
        assert write.row is not None
        if write.verb == "delete":
            deleted.append(write.row)
        else:
            QuerySet(write.model, using=write.row._state.db).filter(pk=write.row.pk).update(**write.values)
    # The dependent rows go first, for the databases that check each statement.
    for row in reversed(deleted):
        _delete(row)


def _delete(row: Model) -> None:
    """Delete one row from its own table. Django's ``delete()`` cannot be told to send no signal."""
    keys = {key: getattr(row, key.attname) for key in row._meta.pk_fields}
    _execute(row._state.db or "", "DELETE FROM {table} WHERE ({columns}) = ({values})", keys)


def save_plainly(bound: BoundDraft, validated: Validated) -> None:
    """Write a valid draft and its inline rows without any hook, and mark the draft as saved."""
    ctx, draft, alias = bound.ctx, bound.draft, bound.access.rows().db
    for _, found in removals(bound, draft.changes):
        apply_writes(writes_of_deletion(found))
    row = _save_form(ctx, alias, draft.stored, validated.form, draft.changes)
    written: dict[int, Model] = {}
    for stored, form, changes, path in drafted_forms(bound, validated):
        if path:
            formset: Any = validated.inlines[str(path[0])]
            key, is_inner = getattr(formset, "fk", None), bound.inlines[str(path[0])].outer is not None
            parent = written.get(id(formset.instance), formset.instance) if is_inner else row
            links = {key.attname: getattr(parent, key.target_field.attname)} if key else {}
            written[id(form.instance)] = _save_form(ctx, alias, stored, form, changes, **links)
    Rehearsal.of(ctx).last_row = row
    if draft not in DraftSession.of(ctx).drafts:
        return
    rows: QuerySet[Any] = QuerySet(draft.model, using=alias).filter(pk=row.pk)
    if draft.stored is None:
        state = Rehearsal.of(ctx)
        state.new_rows.add(str(reference_to(row)))
        if not bound.access.fetch([row.pk]):
            # The site probably shows its users only their own rows.
            rows.update(**{field.attname: ctx.user.pk for field in _unset_users(validated.form)})
            if not bound.access.fetch([row.pk]):
                state.gap = "Without that code, one of their new rows is hidden from you."
    saved = rows.get()
    ctx.work.on_rollback(draft.restorer())
    draft.changes = {}
    draft.saved(saved)
    draft.apply()
