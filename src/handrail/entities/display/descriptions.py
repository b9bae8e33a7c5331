"""This module describes a form's fields for ``entity_describe``."""

from collections.abc import Mapping
from typing import Any

from django.utils.html import strip_tags

from handrail.entities.fields.form_data import choices_of, kind_of
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import type_of
from handrail.entities.policies.computed import Computed
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess

SHOWN_CHOICES = 30


def described_fields(fields: FieldAccess, inlines: Mapping[str, InlineAccess] | None = None) -> list[dict[str, Any]]:
    described = [
        described_field(fields, name) for name in fields.shown if name in fields.readable or name in fields.editable
    ]
    described += [described_computed(name, computed) for name, computed in fields.computed.items()]
    return described + [_inline(inline) for inline in (inlines or {}).values() if inline.visible]


def described_computed(name: str, computed: Computed) -> dict[str, Any]:
    return {"name": name, "type": "computed", "writable": False, "label": computed.label}


def fixed_choices(fields: FieldAccess, name: str) -> list[dict[str, Any]] | None:
    field, column = fields.editable.get(name), fields.readable.get(name)
    choices = choices_of(field) if field else column.flatchoices if column and not column.is_relation else None
    return [{"value": _json(key), "label": str(label)} for key, label in choices] if choices else None


def _json(key: Any) -> Any:
    key = getattr(key, "value", key)
    return key if isinstance(key, bool | int | None) else str(key)


def described_field(fields: FieldAccess, name: str) -> dict[str, Any]:
    column, field = fields.columns.get(name), fields.editable.get(name)
    source: Any = field or column
    label = str((field.label if field else source.verbose_name) or name)
    choices = fixed_choices(fields, name) or []
    related = getattr(column, "related_model", None) or getattr(getattr(field, "queryset", None), "model", None)
    facts = {
        "label": label if label.casefold() != name.replace("_", " ") else None,
        "required": field is not None and field.required,
        # The admin adds advice about the keyboard to a many-to-many field's help.
        "help": strip_tags(str((column if column and column.many_to_many else source).help_text))[:500],
        "to": related and type_of(related),
        "choices": choices[:SHOWN_CHOICES],
        "more_choices": len(choices) > SHOWN_CHOICES,
        "max_length": None if choices else getattr(source, "max_length", None),
        "decimal_places": getattr(source, "decimal_places", None),
    }
    facts |= adapter_of(column).describe() if column else {"type": kind_of(field) or "text"}
    kind = "password" if name in fields.secret else facts["type"]
    return {"name": name, "type": kind, "writable": field is not None} | {
        k: v for k, v in facts.items() if v and k != "type"
    }


def _inline(inline: InlineAccess) -> dict[str, Any]:
    allowed = {"add": inline.can_add, "change": inline.can_change, "remove": inline.can_delete}
    return {
        "name": inline.inline.name,
        "type": "inline",
        "writable": inline.writable,
        "can": [verb for verb, yes in allowed.items() if yes],
        **({"max_rows": inline.formset.max_num} if inline.can_add else {}),
        "fields": described_fields(inline.any_row, inline.inner()),
    }
