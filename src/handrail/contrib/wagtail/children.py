"""The rows of inline panels, which are kept in their parent's revisions.

A row that has never been published has no key. While the tools work on it, it has a negative one that is made from
its content, so a key never comes to mean another row.
"""

import copy
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from django import forms
from django.forms.formsets import ORDERING_FIELD_NAME
from modelcluster.models import get_serializable_data_for_fields
from modelcluster.queryset import FakeQuerySet

from handrail import entities
from handrail.contrib.wagtail.panels import Layout


def inlines_of(form: Any, layout: Layout) -> list[entities.Inline]:
    """Return the inlines of an unbound form, or of the empty form of a formset."""
    return [_inline(name, form.formsets[name], inner) for name, inner in layout.inlines.items()]


def _inline(name: str, pattern: Any, layout: Layout) -> entities.Inline:
    position = _position_field(pattern)
    return entities.Inline(
        name=name,
        fields=[*layout.fields, *([position] if position and position not in layout.fields else [])],
        readonly=layout.readonly,
        formset=partial(_unbound_formset, name, pattern),
        can_add=True,
        can_change=True,
        can_delete=True,
        prepopulated={},
        inner=(lambda row: inlines_of(pattern.empty_form, layout)) if layout.inlines else None,
        in_revision=True,
    )


def _position_field(formset: Any) -> str | None:
    return getattr(formset.model, "sort_order_field", None) if formset.can_order else None


def _unbound_formset(name: str, pattern: Any, parent: Any, submission: object) -> Any:
    rows = FakeQuerySet(pattern.model, _keyed_rows(parent, name))
    formset = type(pattern)(instance=parent, prefix=name, queryset=rows, form_kwargs=pattern.form_kwargs)
    _adapt(formset)
    return formset


def _keyed_rows(parent: Any, name: str) -> list[Any]:
    """Return copies of a relation's rows, each with a key."""
    rows, taken = [copy.copy(row) for row in getattr(parent, name).all()], set[int]()
    for row in rows:
        if row.pk is None:
            content = get_serializable_data_for_fields(row)
            for place in (getattr(row, "sort_order_field", None), getattr(type(parent), name).field.name):
                content.pop(place, None)
            key = -1 - zlib.crc32(json.dumps(content, sort_keys=True, default=str).encode()) % 10**9
            while key in taken:
                key -= 1
            taken.add(key)
            row.pk, row._state.adding = key, False
        row._state.db = parent._state.db
    return rows


def _adapt(formset: Any) -> None:
    """Make a formset's forms take a key that no table has, and show their position as a field."""
    add_fields, position = formset.add_fields, _position_field(formset)
    key = formset.model._meta.pk

    def adapted(form: Any, index: int | None) -> None:
        add_fields(form, index)
        if isinstance(field := form.fields.get(key.name), forms.ModelChoiceField) and not key.is_relation:
            form.fields[key.name] = forms.CharField(
                initial=field.initial, required=False, empty_value=None, widget=forms.HiddenInput
            )
        if ORDERING_FIELD_NAME in form.fields:
            form.fields[ORDERING_FIELD_NAME].widget = forms.HiddenInput()
        if position and position not in form.fields:
            form.fields[position] = forms.IntegerField(required=False, min_value=0, help_text="The first row has 0.")
            if form.is_bound:
                # A form does not put a column that is not editable on its instance.
                form.fields[position].validators.append(partial(setattr, form.instance, position))
            form.initial[position] = getattr(form.instance, position)

    for index, form in enumerate(vars(formset).get("forms", ())):
        # The site's own code has built these already.
        fields = {**form.fields}
        adapted(form, index)
        form.fields.update(
            {name: field for name, field in fields.items() if name not in (key.name, ORDERING_FIELD_NAME)}
        )
    formset.add_fields = adapted


def give_keys(row: Any, inlines: Sequence[entities.Inline]) -> None:
    """Give every row of these inlines a key, at any depth. Call it before the row's form is bound."""
    for inline in inlines:
        setattr(row, inline.name, rows := _keyed_rows(row, inline.name))
        for child in rows if inline.inner else ():
            give_keys(child, list(inline.inner(child)))  # type: ignore[misc]


def bound_formsets(form: Any, inlines: Sequence[entities.Inline]) -> Iterator[Any]:
    """Yield a bound form's formsets, at any depth. It loses those that the user is not shown, whose rows then stay."""
    shown: Mapping[str, entities.Inline] = {inline.name: inline for inline in inlines}
    if hasattr(form, "formsets"):
        form.formsets = {name: formset for name, formset in form.formsets.items() if name in shown}
    for name, inline in shown.items():
        _adapt(formset := form.formsets[name])
        yield formset
        inner = list(inline.inner(None)) if inline.inner else []
        for child in formset.forms:
            yield from bound_formsets(child, inner)


def ready_to_save(formset: Any) -> None:
    """Take back the made-up keys of a valid formset, and put its rows in the order that their positions ask for."""
    for form in formset.initial_forms:
        if isinstance(form.instance.pk, int) and form.instance.pk < 0:
            form.instance.pk, form.instance._state.adding = None, True
            # Of the rows without a key, the formset keeps only those that have changed.
            form.has_changed = lambda: True
    if position := _position_field(formset):
        kept = [form for form in formset.forms if form not in formset.deleted_forms]
        wanted = {form: form.cleaned_data.get(position) for form in kept}
        moved = [form for form in kept if wanted[form] not in (None, form.initial.get(position))]
        order = [form for form in kept if form not in moved]
        for form in sorted(moved, key=wanted.__getitem__):
            order.insert(wanted[form], form)
        for place, form in enumerate(order, 1):
            form.cleaned_data[ORDERING_FIELD_NAME] = place
