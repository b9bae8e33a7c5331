"""This module finds the related rows that a caller names by handle, reference or id."""

from collections.abc import Callable, Sequence
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Model, QuerySet

from handrail.entities.drafts.session import DraftSession
from handrail.entities.fields.parsing import storable
from handrail.entities.fields.rows import id_of, is_new, key_of, split_reference, type_of
from handrail.handles import is_handle
from handrail.tools import Context, InputError
from handrail.tools.wording import quoted

ME = "me"


def is_user_model(model: Any) -> bool:
    """Return whether a model is the site's user model, its proxy or its child."""
    return issubclass(model, get_user_model()._meta.concrete_model or ())


def related_key(ctx: Context, model: type[Model], value: Any) -> Any:
    """Return the primary key that a handle, a reference or an id names, or ``None``. The caller's own user is "me"."""
    if value == ME and is_user_model(model):
        return ctx.user.pk
    if isinstance(value, dict) and "ref" in value:
        value = value["ref"]
    elif isinstance(value, dict) and value.keys() == {"id"}:
        value = value["id"]
    if isinstance(value, str) and is_handle(value.strip()):
        value = DraftSession.of(ctx).resolve_one(ctx, value.strip()).instance
    if isinstance(value, Model):
        _require_kin(model, type_of(value))
        if is_new(value):
            raise InputError(f"This {type_of(value)} is not saved yet. Save it with entity_save first.")
        return value.pk
    if isinstance(value, str) and (reference := split_reference(value)):
        _require_kin(model, reference[0])
        value = reference[1]
    return key_of(model, value if isinstance(value, str | int | list | dict | float) else str(value))


def _require_kin(model: type[Model], label: str) -> None:
    """Refuse a type that is not the model, its proxy or its child."""
    concrete = model._meta.concrete_model or model
    if label != type_of(model) and not any(
        issubclass(kin, concrete) and type_of(kin) == label for kin in model._meta.apps.get_models()
    ):
        raise InputError(f"This takes a {type_of(model)}, not a {quoted(label)[1:-1]}.")


def find_related(
    ctx: Context, rows: QuerySet[Any], values: Sequence[Any], suggest: Callable[[str], str] | None = None
) -> list[Model]:
    """Return the row for each value, in one query. A missing row and a refused one get the same error."""
    keys = [related_key(ctx, rows.model, value) for value in values]
    found = {row.pk: row for row in rows.filter(pk__in=[key for key in keys if key is not None])} if keys else {}
    for value, key in zip(values, keys, strict=True):
        if key not in found:
            guess = suggest(text) if suggest and (text := _as_name(value)) else ""
            raise InputError(
                f'{quoted(value)} is not a choice. {guess}Send a reference such as "{type_of(rows.model)}:ID", a '
                "handle or an id; field_choices finds them by name."
            )
    return [found[key] for key in keys]


def _as_name(value: Any) -> str:
    """Return the row's name that a caller has sent in place of an id, if any."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if not isinstance(value, str) or is_handle(value.strip()) or not storable(value):
        return ""
    text = (split_reference(value) or ("", value))[1].strip()[:100]
    return "" if text.isdigit() else text


def related_ids(ctx: Context, model: type[Model], values: Sequence[Any]) -> list[str]:
    """Return the ids that ``values`` name, whether or not the rows exist."""
    keys = [related_key(ctx, model, value) for value in values]
    if None in keys:
        raise InputError(
            f'{quoted(values[keys.index(None)])} is not an id. Send a reference such as "{type_of(model)}:ID"; '
            "field_choices finds them by name."
        )
    return [id_of(model, key) for key in keys]
