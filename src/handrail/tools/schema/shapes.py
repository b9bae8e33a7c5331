"""A shape is a schema, compiled so that a value can be walked beside it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from handrail.exceptions import Path
from handrail.tools.schema.json_schema import MARK, Schema

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def kind_of(value: object) -> str | None:
    """Return a value's JSON type, or ``None`` for any other Python object."""
    if kind := _KINDS.get(type(value)):
        return kind
    return "array" if isinstance(value, list | tuple) else "object" if isinstance(value, Mapping) else None


class Shape:
    """A shape is one position in a schema. Children are compiled on first use, which allows recursive types."""

    def __init__(self, schema: Schema, root: "Shape | None" = None) -> None:
        self.schema = schema
        self.root = root or self
        self._named: dict[str, Shape] = {}
        self._merged: dict[tuple[Shape, ...], Shape] = {}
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
        """Return the members of a union, or this shape alone."""
        members = self.schema.get("anyOf") or self.schema.get("oneOf")
        return [option for member in members for option in self._child(member).options] if members else [self]

    @cached_property
    def properties(self) -> dict[str, "Shape"]:
        return {name: self._child(child) for name, child in self.schema.get("properties", {}).items()}

    @cached_property
    def others(self) -> "Shape | None":
        """Return the shape under any key that is not a property; ``None`` where no such key belongs."""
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
        """Return whether any value goes here."""
        return self.options == [self] and not (self.type or self.choices or self.marks)

    @cached_property
    def is_text(self) -> bool:
        """Return whether free text goes here, which is never reinterpreted."""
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
        """Return the JSON types that go here as they are."""
        if any(option.is_open for option in self.options):
            return frozenset([*_KINDS.values(), "array", "object"])
        kinds = {"string" if option.marks else option.type for option in self.options}
        kinds |= {kind_of(choice) for option in self.options for choice in option.choices}
        return frozenset(kinds | {"integer"} if "number" in kinds else kinds)

    @cached_property
    def plain_types(self) -> frozenset[type]:
        """Return the types of single values that can mean nothing else here."""
        has_choices = any(option.choices for option in self.options)
        fits = {"string": self.is_text, "integer": not has_choices, "number": not has_choices}
        return frozenset(known for known, kind in _KINDS.items() if kind in self.kinds and fits.get(kind, True))

    @cached_property
    def reach(self) -> list["Shape"]:
        """Return every shape at or under this one."""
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

    @cached_property
    def has_ambiguous_union(self) -> bool:
        """Return whether an object under this shape could be more than one member of a union."""
        return any(
            sum(any(inner.properties for inner in option.reach) for option in shape.options) > 1 for shape in self.reach
        )

    def container(self, value: Any, kind: str) -> "Shape | None":
        """Return the option that a list or mapping fits best. Options that fit equally well are merged."""
        options = [option for option in self.options if option.type == kind and not option.marks]
        if len(options) < 2:
            return options[0] if options else None
        mismatches = [option._mismatches(value) for option in options]
        best = tuple(option for option, misfit in zip(options, mismatches, strict=True) if misfit == min(mismatches))
        if best not in self._merged:
            self._merged[best] = best[0] if len(best) == 1 else Shape(_merge_options(best), self.root)
        return self._merged[best]

    def _mismatches(self, value: Any) -> tuple[int, ...]:
        """Count the things in ``value`` that do not fit, the most telling kind first."""
        if self.type == "array":
            return (sum(not self.item(index)._takes(item) for index, item in enumerate(value)),)
        known = [(child, item) for key, item in value.items() if (child := self.properties.get(key, self.others))]
        wrong = [child for child, item in known if not child._takes(item)]
        tags = sum(len(child.choices) == 1 for child in wrong)
        return tags, len(value) - len(known), len(self.required - value.keys()), len(wrong)

    def _takes(self, value: Any) -> bool:
        if self.choices:
            return str(value).casefold() in (str(choice).casefold() for choice in self.choices) or value in self.choices
        return kind_of(value) in self.kinds

    def replace(self, value: Any, mark: str, change: Callable[[Any, Path, "Shape"], Any], path: Path = ()) -> Any:
        """Return a copy of ``value`` with ``change(item, path, shape)`` applied wherever the schema has ``mark``."""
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


def _merge_options(options: tuple[Shape, ...]) -> Schema:
    """Return one list or object that takes, in each place, what any of ``options`` takes there."""

    def either(children: Iterable[Shape | None]) -> Schema | bool:
        members = [child.schema for child in children if child is not None]
        return {"anyOf": members} if members else False

    if options[0].type == "array":
        *first, rest = [either(o.item(index) for o in options) for index in range(max(len(o._items) for o in options))]
        return {"type": "array", "prefixItems": first, "items": rest}
    names = dict.fromkeys(name for option in options for name in option.properties)
    return {
        "type": "object",
        "properties": {name: either(o.properties.get(name, o.others) for o in options) for name in names},
        "required": [name for name in names if all(name in option.required for option in options)],
        "additionalProperties": either(option.others for option in options),
    }
