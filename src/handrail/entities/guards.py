"""Signal receivers that keep a tool's ordinary ORM calls in step with its drafts."""

from typing import Any

from django.db.models import ManyToManyField, Model
from django.db.models.signals import m2m_changed, post_init, post_save, pre_save

from handrail.entities.changes import member_ids, set_members, with_delta
from handrail.entities.conflicts import refuse_conflicts
from handrail.entities.drafts import Draft
from handrail.entities.exposures import exposed, exposure_of, exposures
from handrail.entities.layouts import model_fields
from handrail.entities.references import id_of, key_of, type_of
from handrail.entities.rows import columns_of
from handrail.entities.workspace import Workspace
from handrail.tools import Context, ToolError
from handrail.tools.pipeline import current


def connect() -> None:
    pre_save.connect(_before_save)
    post_save.connect(_after_save)
    exposed.connect(_watch)
    for exposure in exposures.values():
        _watch(exposure.model)


def watch_loading(model: type[Model]) -> None:
    """Note each instance's values as a write tool loads it, to tell its changes from a colleague's later ones."""
    post_init.connect(_after_init, sender=model)


def _watch(sender: type[Model], **kwargs: Any) -> None:
    watch_loading(sender)
    for field in sender._meta.many_to_many:
        if isinstance(field, ManyToManyField):
            m2m_changed.connect(_before_members_change, sender=field.remote_field.through)


def _after_init(instance: Model, **kwargs: Any) -> None:
    ctx = current.get()
    if ctx is not None and ctx.writes:
        instance._state.handrail = columns_of(instance)  # type: ignore[attr-defined]


def _in_hand(instance: Model) -> tuple[Context, Draft] | None:
    ctx = current.get()
    draft = ctx and Draft.on(instance)
    return (ctx, draft) if ctx and draft and draft in Workspace.of(ctx).drafts else None


def _violation(ctx: Context, message: str) -> ToolError:
    # Kept, so that the call fails even if the tool catches this.
    Workspace.of(ctx).violation = error = ToolError(message)
    return error


def _before_save(instance: Model, **kwargs: Any) -> None:
    if (found := _in_hand(instance)) is None:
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
    if draft.inherited and draft.stored is not None:
        refuse_conflicts(ctx, draft)
    instance._state.handrail_saving = draft  # type: ignore[attr-defined]


def _after_save(instance: Model, update_fields: frozenset[str] | None, using: str, **kwargs: Any) -> None:
    state = vars(instance._state)
    if isinstance(state.get("handrail"), dict):
        del state["handrail"]
    draft = state.pop("handrail_saving", None)
    if not isinstance(draft, Draft):
        return
    fields = model_fields(draft.model)
    written = [
        field
        for field in draft.model._meta.concrete_fields
        if update_fields is None or update_fields & {field.name, field.attname}
    ]
    draft.saved_raw = True
    for name in [field.name for field in written]:
        draft.changes.pop(name, None)
    draft.saved(draft.model._base_manager.using(using).get(pk=instance.pk))
    draft.inherited = bool(draft.changes)
    draft.note_saved(written)
    for name in [name for name in draft.changes if name in fields and fields[name].many_to_many]:
        change, related = draft.changes.pop(name), fields[name].related_model
        getattr(instance, name).remove(*(key_of(related, member) for member in change["remove"]))
        getattr(instance, name).add(*(key_of(related, member) for member in change["add"]))


def _before_members_change(
    sender: type[Model], instance: Model, action: str, pk_set: set[Any] | None, **kwargs: Any
) -> None:
    """Turn ``article.tags.add()``, ``remove()`` and ``set()`` into drafted changes, as an assignment is."""
    found = _in_hand(instance) if action.startswith("pre_") and not kwargs["reverse"] else None
    if found is None or found[1].saved_raw or not found[0].writes or not exposure_of(instance):
        return
    ctx, draft = found
    field = next(f for f in instance._meta.many_to_many if getattr(f.remote_field, "through", None) is sender)
    if not sender._meta.auto_created:
        return
    change = draft.changes.get(field.name)
    # Django does not say what clear() removes, nor what add() was given that the database has already.
    if pk_set is None or (action == "pre_add" and change and change["remove"] and draft.inherited):
        raise _violation(
            ctx,
            f"A draft cannot follow this change to {field.name}. The tool must use entities.set_value().",
        )
    stored, ids = member_ids(field, draft.stored), [id_of(field.related_model, key) for key in sorted(pk_set)]
    delta = {"add": ids, "remove": []} if action == "pre_add" else {"add": [], "remove": ids}
    draft.collect()
    set_members(draft.changes, field.name, stored, with_delta(with_delta(stored, change), delta))
    draft.apply()
    # Django writes what is left in this set.
    pk_set.clear()
