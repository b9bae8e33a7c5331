"""The registry gives each model field its adapter, and lists the fields that hold a model's values."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from django.db import models
from django.db.models import Model

from handrail.entities.fields.base import Field, FieldAdapter, PickleAdapter
from handrail.exceptions import DefinitionError


class LinkedValue(models.Field):
    """Stands in for a many-to-many field that its adapter reads as one value, as tags are a list of names.

    It is no relation and has no column, so the rest of Handrail treats it as any other value that a form saves.
    """

    def __init__(self, field: Field) -> None:
        super().__init__(field.verbose_name, blank=field.blank, editable=field.editable, help_text=field.help_text)
        self.model, self.through, self.handrail_adapter = field.model, field.remote_field.through, adapter_of(field)
        self.set_attributes_from_name(field.name)

    def get_attname_column(self) -> tuple[str, None]:
        return self.name, None

    def value_from_object(self, obj: Model) -> Any:
        return self.handrail_adapter.get(obj)


_adapters: dict[str, type[FieldAdapter]] = {}
_extras: dict[str, Callable[[Any], Iterable[FieldAdapter]]] = {}


def register_field(field_class: type | str, adapter: type[FieldAdapter]) -> None:
    """Use ``adapter`` for model fields of this class, and for its subclasses that have no adapter of their own.

    A class that may not be installed can be named by the dotted path of its definition.
    """
    if not (isinstance(field_class, str) or (isinstance(field_class, type) and issubclass(field_class, models.Field))):
        raise DefinitionError(f"register_field() takes a model field class first, not {field_class!r}.")
    if not (isinstance(adapter, type) and issubclass(adapter, FieldAdapter)):
        raise DefinitionError(f"{adapter!r} is not an adapter class. Subclass handrail.entities.FieldAdapter.")
    _adapters[field_class if isinstance(field_class, str) else _path(field_class)] = adapter
    adapter_of.cache_clear()
    model_fields.cache_clear()


def register_extra_fields(model_class: type | str, adapters: Callable[[Any], Iterable[FieldAdapter]]) -> None:
    """Give the models that derive from this class further fields, which a form saves and no column holds.

    ``adapters(model)`` gives one adapter for each, made from a named model field that belongs to no model.
    """
    _extras[model_class if isinstance(model_class, str) else _path(model_class)] = adapters
    model_fields.cache_clear()


def _extra_fields(model: type[Model]) -> Iterator[Field]:
    for adapters in filter(None, map(_extras.get, map(_path, model.__mro__))):
        for adapter in adapters(model):
            field = adapter.field
            field.set_attributes_from_name(field.name)
            field.model, field.column, field.concrete, field.handrail_adapter = model, None, False, adapter
            yield field


@cache
def adapter_of(field: Field) -> FieldAdapter:
    """Return the adapter of a model field."""
    if own := getattr(field, "handrail_adapter", None):
        return own  # type: ignore[no-any-return]
    if _path(type(field)) not in _adapters and any("pickle" in kind.__name__.lower() for kind in type(field).__mro__):
        return PickleAdapter(field)
    adapter = _registered(field.output_field if getattr(field, "generated", False) else field) or FieldAdapter
    return adapter.for_field(field)


def _registered(field: Field) -> type[FieldAdapter] | None:
    return next(filter(None, map(_adapters.get, map(_path, type(field).__mro__))), None)


def _path(field_class: type) -> str:
    return f"{field_class.__module__}.{field_class.__qualname__}"


@cache
def model_fields(model: type[Model]) -> dict[str, Field]:
    """Return the fields that hold a row's own values, by name: its columns and many-to-many fields. Do not alter it."""
    options = model._meta
    links = filter(_registered, options.many_to_many)
    fields = [*options.concrete_fields, *(f if adapter_of(f).kind == "many_to_many" else LinkedValue(f) for f in links)]
    parts = {name for field in fields for name in adapter_of(field).other_columns}
    own = {field.name: field for field in fields if field.name not in parts}
    return own | {field.name: field for field in _extra_fields(model) if field.name not in own}
