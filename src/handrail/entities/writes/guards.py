"""These signal receivers keep a tool's ordinary ORM calls in step with its drafts."""

from collections.abc import Collection
from typing import Any

from django.db.models import Model
from django.db.models.signals import m2m_changed, post_save, pre_save

from handrail.entities.drafts.changes import MembersChange
from handrail.entities.drafts.draft import Draft, is_expression
from handrail.entities.drafts.session import DraftSession, watch_loading
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import CACHE, columns_of, detached, key_of, type_of
from handrail.entities.forms.conflicts import refuse_conflicts
from handrail.entities.policies.exposures import exposed, exposure_of, exposures
from handrail.entities.writes.journal import note_added
from handrail.tools import Context, ToolError
from handrail.tools.pipeline import current


def connect() -> None:
    pre_save.connect(_before_save)
    post_save.connect(_after_save)
    exposed.connect(_watch)
    for exposure in exposures.values():
        _watch(exposure.model)


def _watch(sender: type[Model], **kwargs: Any) -> None:
    watch_loading(sender)
    for field in model_fields(sender).values():
        if field.many_to_many:
            m2m_changed.connect(_on_members_change, sender=field.remote_field.through)


def _current_draft(instance: Model) -> tuple[Context, Draft] | None:
    ctx = current.get()
    draft = ctx and Draft.on(instance)
    return (ctx, draft) if ctx and draft and draft in DraftSession.of(ctx).drafts else None


def _violation(ctx: Context, message: str) -> ToolError:
    # The call fails even if the tool catches this.
    DraftSession.of(ctx).violation = error = ToolError(message)
    return error


def _before_save(instance: Model, **kwargs: Any) -> None:
    if (found := _current_draft(instance)) is None:
        return
    ctx, draft = found
    if draft.inherited and not ctx.writes:
        raise _violation(ctx, 'A read tool called .save() on a draft. It must be declared operation="write".')
    if draft.inherited and exposure_of(draft.model):
        raise _violation(
            ctx,
            f"The tool called .save() on a {type_of(draft.model)} with unsaved changes from an earlier call, which "
            "would skip their validation. It must use entities.save(ctx, instance).",
        )
    if draft.inherited:
        # The tool may have set a conflicting field again, or refreshed the instance and so hidden the draft.
        draft.collect(saving=True)
        refuse_conflicts(ctx, draft)
    instance._state.handrail_saving = draft  # type: ignore[attr-defined]


def _after_save(
    instance: Model,
    created: bool = False,
    update_fields: Collection[str] | None = None,
    using: str | None = None,
    **kwargs: Any,
) -> None:
    """Note what a save wrote. Some packages send this signal themselves, with fewer arguments."""
    if created:
        note_added(instance)
    state = vars(instance._state)
    known, draft = state.get("handrail"), state.pop("handrail_saving", None)
    if known is None:
        return
    written = [
        field
        for field in instance._meta.concrete_fields
        if update_fields is None or field.name in update_fields or field.attname in update_fields
    ]
    if isinstance(known, dict):
        values = columns_of(instance)
        state["handrail"] = known | {
            field.attname: values[field.attname] for field in written if field.attname in values
        }
    elif isinstance(draft, Draft):
        _note_save(draft, written, using)
    elif created:
        # A copy of a row has none of the members that were drafted for the original.
        vars(instance).pop(CACHE, None)


def _note_save(draft: Draft, written: list[Field], using: str | None) -> None:
    instance, fields, inherited = draft.instance, model_fields(draft.model), draft.inherited
    row = draft.model._base_manager.using(using).get(pk=instance.pk)
    draft.saved_raw = True
    for field in written:
        draft.changes.pop(field.name, None)
        if is_expression(vars(instance).get(field.attname)):
            setattr(instance, field.attname, detached(getattr(row, field.attname)))
    draft.saved(row)
    draft.note_seen(written)
    for name, change in MembersChange.among(draft.changes).items():
        if name in fields and fields[name].many_to_many:
            del draft.changes[name]
            getattr(instance, name).remove(*(key_of(fields[name].related_model, member) for member in change.remove))
            getattr(instance, name).add(*(key_of(fields[name].related_model, member) for member in change.add))
    draft.inherited = inherited and bool(draft.changes)


def _on_members_change(sender: type[Model], instance: Model, reverse: bool, **kwargs: Any) -> None:
    """Refuse ``article.tags.add()`` and its like on a draft. It would skip the policy and the form."""
    found = None if reverse else _current_draft(instance)
    if found is None or found[1].saved_raw or not found[0].writes or not exposure_of(instance):
        return
    field: Field = next(f for f in instance._meta.many_to_many if getattr(f.remote_field, "through", None) is sender)
    if sender._meta.auto_created and not field.remote_field.symmetrical:
        raise _violation(
            found[0],
            f"The tool changed {field.name} through its manager, which a draft cannot hold. It must use "
            f'entities.set_value(ctx, instance, "{field.name}", {{"add": [...], "remove": [...]}}).',
        )
