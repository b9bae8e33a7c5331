"""This module validates what a function returns against its return type."""

import copy
import dataclasses
import re
import types
import uuid
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from typing import Annotated, Any, Union, get_args, get_origin

from django.db.models import Model, QuerySet
from django.utils.functional import Promise
from pydantic import ValidationError
from pydantic_core import CoreConfig, SchemaSerializer, to_json

from handrail.exceptions import DefinitionError
from handrail.tools.json_text import encoded, lazy_text
from handrail.tools.results import Result
from handrail.tools.schema.json_schema import ENTITY, NUMERAL
from handrail.tools.schema.problems import BrokenOutput
from handrail.tools.schema.records import Record, record_of
from handrail.tools.schema.shapes import Shape, kind_of

_LIMITS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "enum", "const"}
_LIMITS |= {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_LIMIT_ERRORS = re.compile("_than|too_|multiple_of|pattern_mismatch|literal_error")


class Outputs(Record):
    """A record's fields are the outputs. Any other type is the one output ``result``."""

    def __init__(self, hints: Mapping[str, Any]) -> None:
        if "return" not in hints:
            raise DefinitionError("It has no return type. Declare its outputs, such as `-> str`, or `-> None`.")
        declared = hints["return"]
        if declared is Result:
            raise DefinitionError("`Result` needs the type of its outputs, such as `Result[str]` or `Result[None]`.")
        super().__init__(record_of({"result": _without_result(declared)}), "serialization")
        inner = self.schema["properties"]["result"]
        self.is_record = inner.get("type") == "object" and "properties" in inner
        if self.is_record:
            body = {key: value for key, value in inner.items() if key != "description"}
            self.schema = body | ({"$defs": self.schema["$defs"]} if "$defs" in self.schema else {})
            self.shape = Shape(self.schema)
        self.has_open_values = any(shape.is_open for shape in self.shape.reach)
        # Values of no declared type follow the serializer's own settings, under which NaN would turn into null.
        settings = CoreConfig(ser_json_inf_nan="constants", ser_json_bytes="base64")
        self._serializer = SchemaSerializer(self.adapter.core_schema, settings)
        self._has_limited_models = self.has_models and any(_LIMITS & shape.schema.keys() for shape in self.shape.reach)
        self._stray_null = _stray_null(self.shape) if self.has_models else None
        # In a union, an entity's serializer takes any value, and would write all of a subclass's fields.
        self._has_loose_unions = any(
            sum(option.type != "null" for option in shape.options) > 1
            and ENTITY in shape.all_marks
            and any(inner.properties for inner in shape.reach)
            for shape in self.shape.reach
        )

    def dump(self, value: Any, as_json: bool) -> dict[str, Any]:
        """Validate what the function returned, and give it as a dictionary. Model instances stay as they are."""
        validate = self.adapter.validator.validate_python
        try:
            try:
                valid = validate({"result": value}, by_name=True)
            except ValidationError:
                # Lazy text and its like are rare, so they are looked for only when something does not fit.
                valid = validate({"result": _resolve_lazy(value)}, by_name=True)
            if self._has_limited_models:
                self._check_limits(valid)
            outputs = self._json(valid) if as_json else self._dump(valid)
            result: dict[str, Any] = outputs["result"] if self.is_record else outputs
            text = encoded(outputs, lambda instance: 0)
            if self._has_loose_unions or (self._stray_null and b"null" in text and self._stray_null.search(text)):
                result = _as_declared(self.shape, result, prune=self._has_loose_unions)
        except ValueError as error:
            # This goes to the log, and the value may be a secret.
            raise BrokenOutput(re.sub("input_value=.*, input_type=", "input_type=", str(error))) from None
        return result

    def _check_limits(self, valid: Any) -> None:
        """Validate pydantic models again, since their fields may have been assigned after they were made."""
        try:
            self.adapter.validator.validate_python(self._dump(valid, round_trip=True), by_name=True)
        except ValidationError as error:
            # Its own validators and aliases may not take what it dumps, which says nothing about its values.
            if any(_LIMIT_ERRORS.search(found["type"]) for found in error.errors()):
                raise

    def _dump(self, valid: Any, mode: str = "python", fallback: Any = None, round_trip: bool = False) -> Any:
        return self._serializer.to_python(
            valid, mode=mode, by_alias=True, round_trip=round_trip, warnings="error", fallback=fallback
        )

    def _json(self, valid: Any) -> Any:
        instances: dict[str, Model] = {}

        def placeholder(value: object) -> object:
            if isinstance(value, QuerySet):
                return list(value)
            if not isinstance(value, Model):
                return lazy_text(value)
            instances[token := uuid.uuid4().hex] = value
            return token

        outputs = self._dump(valid, "json", placeholder)
        return _restore_instances(outputs, instances) if instances else outputs


def _without_result(hint: Any) -> Any:
    origin, members = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return Union[tuple(map(_without_result, members))]  # noqa: UP007 - the members are known only now
    if origin is Annotated:
        return Annotated[_without_result(members[0]), *members[1:]]
    # A `type` statement keeps what it stands for here.
    value: Any = getattr(origin or hint, "__value__", None)
    if get_origin(value) is Result:
        return _without_result(value[members] if members else value)
    return members[0] if origin is Result else hint


def _stray_null(shape: Shape) -> re.Pattern[bytes]:
    """Return a pattern for a null whose name does not always allow one. It spares most outputs a walk."""
    named = [pair for inner in shape.reach for pair in inner.properties.items()]
    nullable = {name for name, _ in named} - {name for name, child in named if "null" not in child.kinds}
    return re.compile(rb"null" + b"".join(b"(?<!%b:null)" % re.escape(to_json(name)) for name in nullable) + rb"[,}\]]")


def _as_declared(shape: Shape, value: Any, *, prune: bool) -> Any:
    """Refuse a ``None`` that pydantic let out of a model. ``prune`` also drops undeclared fields."""
    kind = kind_of(value)
    if value is None and "null" not in shape.kinds and shape.all_marks <= {ENTITY, NUMERAL}:
        raise ValueError(f"None does not fit {shape.schema}")
    inner = shape.container(value, kind) if kind in ("array", "object") else None
    if inner is None or any(option.is_open for option in shape.options):
        return value
    if kind == "array":
        items = [_as_declared(inner.item(index), item, prune=prune) for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    children = ((key, item, inner.properties.get(key, inner.others)) for key, item in value.items())
    return {
        key: _as_declared(child, item, prune=prune) if child else item
        for key, item, child in children
        if (not _is_omitted(child, item) if child else not prune)
    }


def _is_omitted(shape: Shape, value: Any) -> bool:
    """Return whether the field is left out, as ``name: str = None`` allows."""
    return value is None and "null" not in shape.kinds and shape.schema.get("default", ...) is None


def _restore_instances(value: Any, instances: Mapping[str, Model]) -> Any:
    if isinstance(value, dict):
        if not instances.keys().isdisjoint(value):
            raise ValueError("an entity cannot be a mapping's key")
        return {key: _restore_instances(item, instances) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_instances(item, instances) for item in value]
    return instances.get(value, value) if isinstance(value, str) else value


def _resolve_lazy(value: Any) -> Any:
    if isinstance(value, Promise):
        return str(value)
    if isinstance(value, Mapping):
        return {_resolve_lazy(key): _resolve_lazy(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_resolve_lazy, value))
    if isinstance(value, QuerySet | KeysView | ValuesView | ItemsView | tuple):
        return list(map(_resolve_lazy, value))
    if isinstance(value, memoryview):
        return bytes(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, _resolve_lazy(getattr(value, field.name)))
    if hasattr(value, "__next__"):
        raise ValueError("an iterator gave a value that does not fit the declared type")
    return value
