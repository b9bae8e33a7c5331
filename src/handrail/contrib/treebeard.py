"""django-treebeard: a node has ``parent`` and ``previous_sibling``, where its form has a position and another node."""

from collections.abc import Iterator, Sequence
from typing import Any

from django import forms
from django.db import models
from django.db.models import Model

from handrail import entities

_POSITION, _NODE = "treebeard_position", "treebeard_ref_node"


class NeighbourAdapter(entities.FieldAdapter):
    """Serves a node's relation to another, which no column holds. The form makes the move."""

    kind, has_order, lookups = "relation", False, ()

    def get(self, row: Model) -> Any:
        return _neighbour(row, self.field.name)

    def set(self, row: Model, value: Any) -> None:
        pass

    def encode(self, value: Any) -> Any:
        return entities.adapter_of(self.field.target_field).encode(getattr(value, "pk", value))

    def decode(self, data: Any) -> Any:
        return entities.adapter_of(self.field.target_field).decode(data)


def _neighbour(row: Model, name: str) -> Any:
    if row._state.adding:
        return None
    tree: Any = type(row)._default_manager
    node = tree.get_parent(row, update=True) if name == "parent" else tree.get_prev_sibling(row)
    return None if node is None else node.pk


def _names(model: Any) -> tuple[str, ...]:
    return ("parent",) if getattr(model, "node_order_by", None) else ("parent", "previous_sibling")


def _neighbours(model: type[Model]) -> Iterator[entities.FieldAdapter]:
    # The older releases, which Wagtail uses, have another interface.
    for name in _names(model) if hasattr(model._default_manager, "get_parent") else ():
        yield NeighbourAdapter(models.ForeignKey(model, models.DO_NOTHING, name=name, null=True, blank=True))


def _adapt(form: Any, shown: Sequence[str]) -> Sequence[str]:
    if _NODE not in form.fields or _POSITION not in form.fields or not {_NODE, _POSITION} <= {*shown}:
        return shown
    names = _names(form._meta.model)
    for name in names:
        form.fields[name] = forms.ModelChoiceField(form.fields[_NODE].queryset, required=False)
        form.fields[name].disabled = form.fields[_NODE].disabled
        # The admin's log names the two inputs that the page has.
        form.fields[name].has_changed = lambda *values: False
        form.initial[name] = _neighbour(form.instance, name)
    if form.is_bound:
        _place(form)
    return [*(name for name in shown if name not in (_NODE, _POSITION)), *names]


def _place(form: Any) -> None:
    """Put the position and the node that the two values stand for into the form's data."""
    tree, data = type(form.instance)._default_manager, form.data
    parent, sibling = (data.get(form.add_prefix(name)) or None for name in ("parent", "previous_sibling"))
    position, node = "sorted-child" if form.is_sorted else "first-child", parent
    if sibling is not None and (found := form.fields[_NODE].queryset.filter(pk=sibling).first()) is not None:
        if str(getattr(tree.get_parent(found), "pk", "")) == str(parent or ""):
            position, node = "right", sibling
        elif str(sibling) != str(form.initial["previous_sibling"]):
            form.fields["previous_sibling"].validators.append(_refuse_sibling)
    data[form.add_prefix(_POSITION)], data[form.add_prefix(_NODE)] = position, node or ""


def _refuse_sibling(node: Model) -> None:
    raise forms.ValidationError("This node has another parent. Set parent too.")


entities.register_extra_fields("treebeard.models.Node", _neighbours)
entities.register_form(_adapt)
