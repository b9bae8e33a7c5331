"""The adapter of ``StructBlock``."""

from collections.abc import Iterator
from typing import Any

from handrail import InputError, Problem, entities
from handrail.contrib.wagtail.blocks.base import (
    NEW,
    BlockAdapter,
    Edit,
    EditText,
    Line,
    decoded,
    inside,
    problems_under,
    under,
)
from handrail.contrib.wagtail.blocks.sequences import ListBlockAdapter, SequenceAdapter


class StructAdapter(BlockAdapter):
    """Serves a block with named children. A change keeps the children that it leaves out."""

    kind = "struct"

    def __init__(self, block: Any, adapter_for: Any) -> None:
        super().__init__(block, adapter_for)
        self.children: dict[str, BlockAdapter] = {name: adapter_for(each) for name, each in block.child_blocks.items()}

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"fields": {name: shape_of(child) for name, child in self.children.items()}}

    def _stored(self, data: Any) -> dict[str, Any]:
        if isinstance(data, int) and "image" in self.children:
            return {"image": data}  # An ImageBlock reads what an ImageChooserBlock has stored.
        return data if isinstance(data, dict) else {}

    def _members(self, data: Any) -> Iterator[tuple[str, BlockAdapter, Any]]:
        """Yield each child with its data. One that was defined after the block was saved has its default."""
        stored = self._stored(data)
        return (
            (name, child, stored[name] if name in stored else child.default()) for name, child in self.children.items()
        )

    def show(self, data: Any) -> Any:
        return {name: child.show(value) for name, child, value in self._members(data)}

    def whole(self, sent: Any) -> Any:
        return self.show({}) | sent if isinstance(sent := decoded(sent), dict) else sent

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        sent, data = decoded(sent), dict(self._stored(old))
        if not isinstance(sent, dict):
            raise InputError(f"Send an object. Its keys are: {', '.join(self.children)}.")
        for name in sent.keys() - self.children.keys():
            if sent[name] != data.get(name, NEW):
                raise InputError(f"There is no such key. The keys are: {', '.join(self.children)}.", path=name)
        if old is NEW:
            # The editor starts a list with one blank item, which would be no use here.
            data = self._stored(self.default())
            lists = {name: child for name, child in self.children.items() if isinstance(child, ListBlockAdapter)}
            data |= {name: [] for name, child in lists.items() if data.get(name) == [child.item.default()]}
        for name, child, value in self._members(data):
            if name in sent:
                with under(name):
                    new = child.write(sent[name], NEW if old is NEW else value, edit)
                data |= {name: new} if name in data or new != value else {}
        return data

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {
            name: child.edit_texts(data[name], edit) for name, child in self.children.items() if name in data
        }

    def meaning(self, data: Any) -> Any:
        return {name: child.meaning(value) for name, child, value in self._members(data)}

    def merge_edits(self, base: Any, ours: Any, theirs: Any) -> entities.Merged:
        """Merge the blocks inside this one. If both sides have changed its own values, they conflict."""
        data, clashes, edited = dict(self._stored(theirs)), list[str](), set[str]()
        our_own = {}
        for (name, child, old), (*_, mine), (*_, other) in zip(*map(self._members, (base, ours, theirs)), strict=True):
            merged = child.merge(old, mine, other)
            data |= {name: merged.data} if merged.data != other else {}
            if isinstance(child, SequenceAdapter | StructAdapter):
                clashes += inside(name, merged.conflicts)
            elif not child.is_alike(mine, other):
                our_own[name] = mine
                edited |= {side for side, new in (("ours", mine), ("theirs", other)) if not child.is_alike(old, new)}
        if len(edited) < 2:
            return entities.Merged(data, clashes)
        return entities.Merged(data | our_own, [""])

    def text(self, data: Any) -> str:
        return "; ".join(filter(None, (child.text(value) for _, child, value in self._members(data))))

    def lines(self, data: Any, other: Any) -> Iterator[Line]:
        for name, child, value in self._members(data):
            for key, path, labels, text in child.lines(value, self._stored(other).get(name, NEW)):
                yield Line((name, *key), (name, *path), (str(child.block.label), *labels), text)

    def problems_in(self, key: Any, error: Any, data: Any, edit: Edit) -> Iterator[Problem]:
        if key not in self.children:
            return super().problems_in(key, error, data, edit)
        return problems_under([key], self.children[key].problems(error, self._stored(data).get(key), edit))

    def step(self, shown: Any, step: str) -> tuple[BlockAdapter, Any]:
        if step not in self.children:
            raise InputError(f"The block has no such key. Its keys are: {', '.join(self.children)}.")
        return self.children[step], shown[step]
