"""A schema compiled for walking a value beside it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from handrail.tools.errors import Path
from handrail.tools.schemas import MARK, Schema

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def kind_of(value: object) -> str | None:
    """A value's JSON type, or ``None`` for any other Python object."""
    if kind := _KINDS.get(type(value)):
        return kind
    return "array" if isinstance(value, list | tuple) else "object" if isinstance(value, Mapping) else None


class Shape:
    """One position in a schema. Children are compiled on first use, so a recursive type is no trouble."""

    def __init__(self, schema: Schema, root: "Shape | None" = None) -> None:
        self.schema = schema
        self.root = root or self
        self._named: dict[str, Shape] = {}
        self.type: str | None = schema.get("type")
        self.marks = {key: value for key, value in schema.items() if key.startswith(MARK)}
        self.required = frozenset(schema.get("required", ()))

    def _child(self, schema: Schema) -> "Shape":
        if "$ref" not in schema:
            return Shape(schema, self.root)
        root, name = self.root, schema["$ref"].rpartition("/")[2]
        if name not in root._named:
            root._named[name] = Shape(root.schema["$defs"][name], root)
        return root._named[name]

    @cached_property
    def options(self) -> list["Shape"]:
        """The members of a union, or this shape alone."""
        members = self.schema.get("anyOf") or self.schema.get("oneOf")
        return [option for member in members for option in self._child(member).options] if members else [self]

    @cached_property
    def properties(self) -> dict[str, "Shape"]:
        return {name: self._child(child) for name, child in self.schema.get("properties", {}).items()}

    @cached_property
    def others(self) -> "Shape | None":
        """The shape under any key that is not a property; ``None`` where no such key belongs."""
        extra = self.schema.get("additionalProperties", "properties" not in self.schema)
        extra = next(iter(self.schema.get("patternProperties", {}).values()), extra)
        return None if extra is False else self._child({} if extra is True else extra)

    @cached_property
    def _items(self) -> list["Shape"]:
        return [self._child(child) for child in (*self.schema.get("prefixItems", ()), self.schema.get("items", {}))]

    def item(self, index: int) -> "Shape":
        return self._items[min(index, len(self._items) - 1)]

    @cached_property
    def choices(self) -> list[Any]:
        return [self.schema["const"]] if "const" in self.schema else list(self.schema.get("enum", ()))

    @cached_property
    def is_open(self) -> bool:
        """Whether any value goes here."""
        return self.options == [self] and not (self.type or self.choices or self.marks)

    @cached_property
    def is_text(self) -> bool:
        """Whether free text goes here, which is never reinterpreted."""
        return any(
            option.is_open
            or (
                option.type == "string"
                and not (option.choices or option.marks)
                and option.schema.get("format") in (None, "password", "path")
            )
            for option in self.options
        )

    @cached_property
    def kinds(self) -> frozenset[str | None]:
        """The JSON types that go here as they are."""
        if any(option.is_open for option in self.options):
            return frozenset([*_KINDS.values(), "array", "object"])
        kinds = {"string" if option.marks else option.type for option in self.options}
        kinds |= {kind_of(choice) for option in self.options for choice in option.choices}
        return frozenset(kinds | {"integer"} if "number" in kinds else kinds)

    @cached_property
    def reach(self) -> list["Shape"]:
        """Every shape at or under this one."""
        found, seen = [self], {self}
        for shape in found:
            children = {*shape.options, *shape.properties.values()}
            children.update(shape._items if shape.type == "array" else ())
            children.update([shape.others] if shape.type == "object" and shape.others else ())
            found.extend(children - seen)
            seen |= children
        return found

    @cached_property
    def all_marks(self) -> frozenset[str]:
        return frozenset(mark for shape in self.reach for mark in shape.marks)

    def container(self, value: Any, kind: str) -> "Shape | None":
        """The option that describes a list or mapping: the only one of its kind, or the one that it fits."""
        options = [option for option in self.options if option.type == kind and not option.marks]
        if len(options) > 1:
            options = [option for option in options if option._fits(value)][:1]
        return options[0] if options else None

    def _fits(self, value: Any) -> bool:
        if self.type == "array":
            return all(kind_of(item) in self.item(index).kinds for index, item in enumerate(value))
        tags = [(name, child) for name, child in self.properties.items() if child.choices and name in value]
        return (
            self.required <= value.keys()
            and (self.others is not None or value.keys() <= self.properties.keys())
            and all(value[name] in child.choices for name, child in tags)
        )

    def replace(self, value: Any, mark: str, change: Callable[[Any, Path, "Shape"], Any], path: Path = ()) -> Any:
        """A copy of ``value`` with ``change(item, path, shape)`` applied wherever the schema has ``mark``."""
        if mark not in self.all_marks:
            return value
        kind = kind_of(value)
        shape = self.container(value, kind) if kind in ("array", "object") else None
        if shape is None:
            marked = any(mark in option.marks for option in self.options)
            return change(value, path, self) if marked and not (value is None and "null" in self.kinds) else value
        if kind == "array":
            return [shape.item(index).replace(item, mark, change, (*path, index)) for index, item in enumerate(value)]
        return {
            key: child.replace(item, mark, change, (*path, key))
            if (child := shape.properties.get(key, shape.others))
            else item
            for key, item in value.items()
        }
