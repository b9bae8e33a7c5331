"""Writing a draft to its row."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from django.db import IntegrityError, OperationalError
from django.db.models import Model

from handrail.db.querysets import with_keys
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import InlineChange
from handrail.entities.drafts.session import DraftSession
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import columns_of, copy_of, key_of
from handrail.entities.forms.conflicts import refuse_conflicts
from handrail.entities.forms.editing import set_values
from handrail.entities.forms.translations import forms_of
from handrail.entities.forms.validation import Validated
from handrail.entities.policies.base import Policy
from handrail.entities.policies.overrides import overrides
from handrail.entities.writes.bulk_saves import save_without_view
from handrail.entities.writes.change_set import ChangeSet, Receipt
from handrail.entities.writes.deletions import inline_deletion
from handrail.entities.writes.effects import Effects, OwnStatements
from handrail.entities.writes.gate import Gate, approval_gate, checking
from handrail.entities.writes.journal import Journal
from handrail.entities.writes.plain_writes import attempt, save_plainly
from handrail.entities.writes.proposals import frozen_save, propose, writes_of_save
from handrail.entities.writes.recording import Adjustments, Recorder
from handrail.entities.writes.rehearsals import NeedsRehearsal, Rehearsal
from handrail.tools import AccessError, Context, InputError, ToolError
from handrail.tools.pipeline import logger


def save_draft(bound: BoundDraft, secrets: Mapping[str, Any] | None = None, *, advice: str = "") -> Receipt:
    """Save a draft whose row is locked and freshly read. ``advice`` replaces the usual one in a conflict."""
    ctx, draft, secrets = bound.ctx, bound.draft, secrets or {}
    # 1. Permission. It is asked about the stored row, so a draft cannot unlock itself.
    bound.require_write()
    if draft.stored is not None and not draft.changes and not secrets:
        return Receipt(saved=False)
    if draft.stored is None:
        ctx.work.join(bound.access.rows().db)
    elif not secrets and (saved := save_without_view(bound)) is not None:
        # None of the site's code had a part in this save, so the steps below would have come to the same.
        _show_saved(bound, saved)
        return ChangeSet.of(ctx).receipt()

    with approval_gate(ctx) as gate:
        with _database_errors(bound), ExitStack() as watching:
            # 2. Locks and conflicts.
            watching.enter_context(checking(ctx))
            bound.lock_inline_rows()
            forms = forms_of(bound)
            forms.require_writable()
            refuse_conflicts(ctx, draft, bound.fields, bound.inlines, advice=advice)
            # 3. Validation (DraftForms), approval (_Save.admit) and the site's hooks, all inside the admin's view.
            save = _Save(bound, secrets, gate, watching)
            row = forms.submit(secrets, save.admit)
        # 4. History.
        if row is not None:
            visible = _through_policy(bound, row)
            save.record(_read_again(bound, row, visible))
            ChangeSet.of(ctx).keep_last_row(ctx, visible)
        elif Rehearsal.of(ctx).is_followed:
            with attempt(ctx):
                save_plainly(bound, save.validated)

    # 5. A save that needs approval has been rolled back, and becomes a proposal.
    if gate.is_holding:
        warning = save.deletion.warning if save.deletion else ""
        propose(ctx, frozen_save(bound, secrets, save.columns, warning), gate.touched)
    return Receipt(saved=False) if ctx.work.dry_run else ChangeSet.of(ctx).receipt()


class _Save:
    """The steps just before and just after the site's hooks, and what the first keeps for the second."""

    def __init__(self, bound: BoundDraft, secrets: Mapping[str, Any], gate: Gate, watching: ExitStack) -> None:
        self.bound, self.secrets, self.gate, self.watching = bound, secrets, gate, watching

    def admit(self, validated: Validated) -> bool:
        """Return whether the valid forms are saved now. If they need approval, the gate leaves the view instead."""
        bound, self.validated = self.bound, validated
        _return_under_their_ids(bound, validated)
        self.deletion = inline_deletion(bound, validated)
        # A proposal shows the columns as they are now, before the site's hooks change them.
        self.columns = columns_of(validated.form.instance)
        self.watching.close()
        if not self.gate.admits(writes_of_save(bound, validated)):
            return False
        if Rehearsal.of(bound.ctx).is_left_out and (self.deletion or validated.form.files):
            raise NeedsRehearsal  # A delete has hooks of its own, and storage has no transaction.
        self.recorder, self.adjustments = Recorder(bound, validated, self.secrets), Adjustments(bound, validated)
        self.watching.enter_context(_files_removed_on_rollback(bound.ctx, validated))
        own = OwnStatements(bound, validated.form.instance, self.deletion.expected if self.deletion else ())
        self.journal = Journal(bound.ctx, "hook", own)
        self.watching.enter_context(self.journal.watching())
        if self.deletion:
            self.watching.enter_context(self.deletion.watching())
        return True

    def record(self, stored: Model) -> None:
        if self.deletion and self.deletion.took_more:
            self.recorder.irreversible = "It removed inline rows, and the site's own code deleted others with them."
        if not self.journal.is_empty:
            (effects := Effects(self.journal)).record_hooks(stored)
            self.recorder.irreversible = self.recorder.irreversible or effects.irreversible
        self.recorder.record(stored)
        self.adjustments.record(stored)
        _show_saved(self.bound, stored)


def _show_saved(bound: BoundDraft, stored: Model) -> None:
    bound.draft.changes = {}
    bound.draft.saved(stored)
    bound.draft.apply()


def _return_under_their_ids(bound: BoundDraft, validated: Validated) -> None:
    """Give the inline rows that an undo brings back their earlier ids. Refuse an id that another row now has."""
    for name, formset in validated.inlines.items():
        change = bound.draft.changes.get(name)
        if isinstance(change, InlineChange) and change.keys and not (inline := bound.inlines[name]).inline.in_revision:
            keys = [key_of(inline.model, row_id) for row_id in change.keys]
            if with_keys(inline.model._base_manager.using(inline.alias), keys):
                raise InputError("Conflict: a row has the id of one that this would bring back.", path=name)
            for form, key in zip(formset.extra_forms, keys, strict=False):
                form.instance.pk = key


@contextmanager
def _database_errors(bound: BoundDraft) -> Iterator[None]:
    """Turn the database's refusal of the values into an error that a caller can act on."""
    try:
        yield
    except IntegrityError as error:
        # The form cannot see a row that another call is adding now, nor a constraint on a field that it lacks.
        logger.warning("The database refused to save a %s", bound.access.type, exc_info=error)
        raise InputError("The database refused these values: they clash with another row or a constraint.") from None
    except OperationalError as error:
        if error.args[:1] not in ((1292,), (1366,)):
            raise
        # MariaDB's columns refuse some UUIDs, and characters outside their character set.
        logger.warning("The database refused to save a %s", bound.access.type, exc_info=error)
        raise InputError("The database refused these values: a column's type cannot hold one of them.") from None


def _through_policy(bound: BoundDraft, row: Model) -> Model | None:
    """Return a saved row as the user now sees it, if that one read can serve both the history and the receipt."""
    access = bound.access
    if bound.draft not in DraftSession.of(bound.ctx).drafts or overrides(access.policy, "load", base=Policy):
        return None
    visible = access.fetch([row.pk]).get(row.pk)
    return (
        visible if visible is not None and (type(visible), visible._state.db) == (access.model, row._state.db) else None
    )


def _read_again(bound: BoundDraft, row: Model, visible: Model | None) -> Model:
    """Return a saved row as it is stored. The site's code and the database may each have changed it."""
    ctx, draft = bound.ctx, bound.draft
    rows = (
        with_keys(draft.model._base_manager.using(row._state.db), [row.pk]) if visible is None else [copy_of(visible)]
    )
    if (stored := next(iter(rows), None)) is None:
        raise ToolError("The site's own code did not save this row.")
    stored.__dict__.update(row.__dict__ | stored.__dict__)
    return bound.access.policy.load(ctx, stored)


@contextmanager
def _files_removed_on_rollback(ctx: Context, validated: Validated) -> Iterator[None]:
    """Storage has no transaction, so a file that this save puts there is taken out again if the call fails."""
    forms = [validated.form, *(form for formset in validated.formsets for form in formset.forms)]
    arriving = [
        getattr(form.instance, field.attname)
        for form in forms
        for field in form.instance._meta.concrete_fields
        if adapter_of(field).is_file and form.add_prefix(field.name) in form.files
    ]
    try:
        yield
    finally:
        for file in arriving:
            if file and file._committed:
                ctx.work.on_rollback(partial(file.storage.delete, file.name))


def set_value(ctx: Context, instance: Model, field: str, value: Any) -> None:
    """Draft what an assignment cannot, such as an inline, with the checks of ``field_set_value``."""
    if not ctx.writes:
        raise AccessError('Only a tool with operation="write" or "trigger" can change a draft.')
    with checking(ctx):
        set_values(BoundDraft.of(ctx, instance), {field: value})
