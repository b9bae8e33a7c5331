"""Choosing the adapter of each block in a definition, and describing a definition without repeating its parts."""

import json
from collections import Counter
from functools import cache
from typing import Any

from wagtail import blocks
from wagtail.contrib.table_block.blocks import TableBlock
from wagtail.contrib.typed_table_block.blocks import BaseTypedTableBlock

from handrail.contrib.wagtail.blocks import fields, sequences, structs, tables
from handrail.contrib.wagtail.blocks.base import BlockAdapter, is_sites_own

# Subclasses come before their parents.
_STORED_AS_USUAL: dict[Any, type[BlockAdapter]] = {
    blocks.BaseStreamBlock: sequences.StreamBlockAdapter,
    blocks.ListBlock: sequences.ListBlockAdapter,
    blocks.BaseStructBlock: structs.StructAdapter,
    BaseTypedTableBlock: tables.TypedTableAdapter,
    TableBlock: tables.TableAdapter,
    blocks.StaticBlock: fields.StaticAdapter,
    blocks.ChooserBlock: fields.ChooserAdapter,
    blocks.RichTextBlock: fields.RichTextAdapter,
    blocks.RawHTMLBlock: fields.HTMLAdapter,
}
"""These adapters know how their block is stored, so they cannot serve a subclass that stores it otherwise."""
_WORTH_SHARING = 60


def adapter_for(block: Any) -> BlockAdapter:
    """Return the adapter of a block, with those of its children."""
    for kind, adapter in _STORED_AS_USUAL.items():
        if isinstance(block, kind):
            is_usual = not is_sites_own(block, "get_prep_value")
            # Some packages' choosers choose things that are no rows.
            is_usual = is_usual and (kind is not blocks.ChooserBlock or hasattr(block.field, "queryset"))
            return (adapter if is_usual else BlockAdapter)(block, adapter_for)
    has_field = isinstance(block, blocks.FieldBlock) and hasattr(block, "field")
    return (fields.FormFieldAdapter if has_field else BlockAdapter)(block, adapter_for)


def described(root: BlockAdapter) -> dict[str, Any]:
    """Return a definition's shape. A long one that it has several times is under ``shapes``, and named by ``like``."""
    numbers, names, uses = dict[str, int](), dict[int, str](), Counter[int]()
    shapes: list[dict[str, Any]] = []

    def shape_of(adapter: BlockAdapter) -> dict[str, int]:
        facts = adapter.describe(shape_of).items()
        shape = {key: value for key, value in facts if value or (value == 0 and value is not False)}
        if (text := json.dumps(shape)) not in numbers:
            numbers[text], names[len(shapes)] = len(shapes), adapter.block.name or adapter.kind
            shapes.append(shape)
            uses.update(_children_in(shape))
        return {"#": numbers[text]}

    shared: dict[str, Any] = {}

    @cache
    def written(number: int) -> Any:
        shape = _filled(shapes[number], written)
        if uses[number] < 2 or len(json.dumps(shape)) < _WORTH_SHARING:
            return shape
        name = names[number] if names[number] not in shared else f"{names[number]}_{number}"
        shared[name] = shape
        return {"like": name}

    return {**written(shape_of(root)["#"]), "shapes": shared}


def _children_in(value: Any) -> list[int]:
    found: list[int] = []
    _filled(value, found.append)
    return found


def _filled(value: Any, child: Any) -> Any:
    """Return a shape with ``child(number)`` in place of each child's number."""
    if not isinstance(value, dict):
        return value
    if type(value.get("#")) is int:
        return child(value["#"])
    return {key: _filled(item, child) for key, item in value.items()}
