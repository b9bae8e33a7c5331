"""The adapters of ``StreamBlock`` and ``ListBlock``, whose children are added, changed, moved and removed by id."""

import json
import re
import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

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
from handrail.contrib.wagtail.blocks.merging import merged_order, moved

OPERATIONS = frozenset({"add", "change", "move", "remove"})
_TAKES = '{"add": [{"type", "value", "after"}], "change": {id: value}, "move": {id: {"after"}}, "remove": [id]}'
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SHOWN_IDS = 20


class Child(NamedTuple):
    """One block of a sequence. ``item`` is how it is stored, which older versions of Wagtail did without an id."""

    id: str
    type: str
    value: Any
    item: Any

    @classmethod
    def made(cls, id: str, type: str, value: Any) -> "Child":
        return cls(id, type, value, {"type": type, "value": value, "id": id})

    def holding(self, value: Any) -> "Child":
        return self if value == self.value else self.made(self.id, self.type, value)


class SequenceAdapter(BlockAdapter):
    """Serves what streams and lists share. A child whose type is no longer defined is kept, and never shown."""

    children: dict[str, BlockAdapter]

    def _unpacked(self, item: Any) -> tuple[Any, str, Any]:
        """Return a stored item's id, type and value."""
        raise NotImplementedError

    def _name(self, place: int, child: Child) -> str:
        """Return how a caller names a child."""
        raise NotImplementedError

    def _from_list(self, sent: list[Any], old: list[Child], edit: Edit) -> list[Child]:
        """Return the children that a whole list stands for."""
        raise NotImplementedError

    def _all(self, data: Any) -> list[Child]:
        """Return every child. One without an id of its own gets one from its content, so it is the same each time."""
        items = [(*self._unpacked(item), item) for item in data] if isinstance(data, list) else []
        stored, children = {str(key) for key, *_ in items}, dict[str, Child]()
        for own, type_name, value, item in items:
            key = own
            if not key or str(key) in children:
                content = json.dumps([type_name, value], sort_keys=True)
                ids = (str(uuid.uuid5(uuid.NAMESPACE_OID, f"{number}{content}")) for number in count())
                key = next(each for each in ids if each not in stored and each not in children)
            children[str(key)] = Child(str(key), type_name, value, item)
        return list(children.values())

    def known(self, data: Any) -> list[Child]:
        return [child for child in self._all(data) if child.type in self.children]

    def with_unknown(self, children: list[Child], old: Any) -> list[Any]:
        """Return the data of these children, with those of ``old`` whose type is no longer defined in their places."""
        before, by_id = self._all(old), {child.id: child for child in children}
        unknown = {child.id: child for child in before if child.type not in self.children}
        ids = [child.id for child in before]
        order = (
            merged_order([key for key in ids if key not in unknown], ids, list(by_id), by_id | unknown)[0]
            if unknown
            else by_id
        )
        return [(unknown.get(key) or by_id[key]).item for key in order]

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"min": self.block.meta.min_num, "max": self.block.meta.max_num}

    def parse(self, sent: Any, old: Any, edit: Edit) -> Any:
        sent = [] if sent in (None, "") else decoded(sent)
        if isinstance(sent, list):
            return self.with_unknown(self._from_list(sent, self.known(old), edit), old)
        if not isinstance(sent, dict) or not sent.keys() <= OPERATIONS:
            raise InputError(f"Send {_TAKES}, or the whole list.")
        return self.with_unknown(self._patched(sent, self.known(old), edit), old)

    def _patched(self, sent: dict[str, Any], old: list[Child], edit: Edit) -> list[Child]:
        children, order = {child.id: child for child in old}, [child.id for child in old]
        names = {self._name(place, child): child.id for place, child in enumerate(old)}

        def find(name: Any, *path: str | int) -> str:
            if (key := names.get(str(name), str(name))) not in children:
                raise InputError(f"There is no block {str(name)[:80]}. {_listing(list(names))}", path=path)
            return key

        last_after: dict[str | None, str] = {}

        def put(key: str, place: dict[str, Any], *path: str | int) -> None:
            if "after" not in place:
                order.append(key)
                return
            after = None if place["after"] is None else find(place["after"], *path, "after")
            if after == key:
                raise InputError("A block cannot follow itself.", path=path)
            # Several blocks that follow the same one keep the order in which they were sent.
            previous = last_after.get(after, after)
            order.insert(0 if previous is None else order.index(previous) + 1, key)
            last_after[after] = key

        gone = {find(name, "remove") for name in _part(sent, "remove", list)}
        for name, value in _part(sent, "change", dict).items():
            if (child := children[find(name, "change")]).id in gone:
                raise InputError("This block is to be removed, so it cannot also be changed.", path=("change", name))
            with under(name):
                children[child.id] = child.holding(self.children[child.type].write(value, child.value, edit))
        for place, block in enumerate(_part(sent, "add", list)):
            child = self._new(block, children, edit, "add", place)
            children[child.id] = child
            put(child.id, block, "add", place)
        last_after.clear()
        for name, place in _part(sent, "move", dict).items():
            if not isinstance(place, dict) or place.keys() != {"after"}:
                raise InputError('Send {"after": id}, or {"after": null} for the first place.', path=("move", name))
            order.remove(key := find(name, "move"))
            put(key, place, "move", name)
        return [children[key] for key in order if key not in gone]

    def _new(self, block: Any, taken: Any, edit: Edit, *path: str | int) -> Child:
        with under(*path):
            if not isinstance(block, dict) or not block.keys() <= {"id", "type", "value", "after"}:
                raise InputError('Send a block as {"type": …, "value": …}.')
            if (type_name := str(block.get("type", "item"))) not in self.children:
                raise InputError(f"The types here are: {', '.join(self.children)}.", path="type")
            if not _ID.fullmatch(key := str(block.get("id") or uuid.uuid4())) or key in taken:
                raise InputError("This id is taken, or cannot be one. Leave it out.", path="id")
            edit.added[key] = path
            return Child.made(key, type_name, self.children[type_name].write(block.get("value"), NEW, edit))

    def edit_texts(self, data: Any, edit: EditText) -> Any:
        edited = [each.holding(self.children[each.type].edit_texts(each.value, edit)) for each in self.known(data)]
        return self.with_unknown(edited, data) if edited else data

    def meaning(self, data: Any) -> Any:
        return [(child.type, self.children[child.type].meaning(child.value)) for child in self.known(data)]

    def is_alike(self, left: Any, right: Any) -> bool:
        # Child by child, since most are the same data, and the meaning of rich text is slow to work out.
        lefts, rights = self.known(left), self.known(right)
        return len(lefts) == len(rights) and all(map(self._is_alike, lefts, rights))

    def _is_alike(self, left: Child, right: Child) -> bool:
        return left.type == right.type and self.children[left.type].is_alike(left.value, right.value)

    def _renamed(self, base: Any, later: Any) -> dict[str, str]:
        """Return the ids that Wagtail has since given to the children that had none."""
        old, new = ({child.id: child for child in self.known(data)} for data in (base, later))
        arrived, names = [child for key, child in new.items() if key not in old], {}
        for child in old.values():
            has_lost_its_id = child.id not in new and self._unpacked(child.item)[0] != child.id
            if has_lost_its_id and (twin := next((each for each in arrived if self._is_alike(child, each)), None)):
                names[child.id] = arrived.pop(arrived.index(twin)).id
        return names

    def merge_edits(self, base: Any, ours: Any, theirs: Any) -> entities.Merged:
        names = self._renamed(base, theirs)
        old, mine, other = ({names.get(c.id, c.id): c for c in self.known(data)} for data in (base, ours, theirs))
        kept, clashes = dict[str, Child](), list[str]()
        for key in {**mine, **other}:
            before, left, right = old.get(key), mine.get(key), other.get(key)
            if before and left and right and before.type == left.type == right.type:
                merged = self.children[left.type].merge(before.value, left.value, right.value)
                kept[key] = (
                    left if merged.data == left.value != right.value and key == left.id else right.holding(merged.data)
                )
                clashes += inside(key, merged.conflicts)
                continue
            # One side has added or removed the block, or has put another type under its id.
            is_ours, is_theirs = (
                not (self._is_alike(before, now) if before and now else before is now) for now in (left, right)
            )
            if is_ours and is_theirs and not (left and right and self._is_alike(left, right)):
                clashes.append(key)
            if winner := left if is_ours else right:
                kept[key] = winner
        order, moves = merged_order(list(old), list(mine), list(other), kept)
        return entities.Merged(self.with_unknown([kept[key] for key in order], theirs), clashes + moves)

    def text(self, data: Any) -> str:
        return "\n".join(self.children[child.type].text(child.value) for child in self.known(data))

    def lines(self, data: Any, other: Any) -> Iterator[Line]:
        children, others = self.known(data), {child.id: child for child in self.known(other)}
        ids = [child.id for child in children]
        moves = moved(*sorted([ids, list(others)]))
        for place, child in enumerate(children):
            adapter, name, twin = self.children[child.type], self._name(place, child), others.get(child.id)
            label = f"{adapter.block.label} (block {place + 1})" if self.kind == "blocks" else f"item {place + 1}"
            if child.id in moves:
                yield Line((child.id, "after"), (name,), (label, "moved"), f"place {place + 1}")
            is_same_type = twin is not None and twin.type == child.type
            if twin and self._is_alike(twin, child):
                continue
            lines = [
                line for line in adapter.lines(child.value, twin.value if twin and is_same_type else NEW) if line.text
            ]
            for key, path, labels, text in lines or ([] if is_same_type else [Line((), (), (), "(a block)")]):
                yield Line((child.id, child.type, *key), (name, *path), (label, *labels), text)

    def problems_in(self, key: Any, error: Any, data: Any, edit: Edit) -> Iterator[Problem]:
        if (child := dict(enumerate(self.known(data))).get(key)) is None:
            return super().problems_in(key, error, data, edit)
        path = edit.added.get(child.id, [self._name(key, child)])
        return problems_under(path, self.children[child.type].problems(error, child.value, edit))

    def change_at(self, step: str, sent: Any) -> Any:
        return {"change": {step: sent}}


class StreamBlockAdapter(SequenceAdapter):
    """Serves a stream, which reads as a list of ``id``, ``type`` and ``value``."""

    kind = "blocks"

    def __init__(self, block: Any, adapter_for: Any) -> None:
        super().__init__(block, adapter_for)
        self.children = {name: adapter_for(child) for name, child in block.child_blocks.items()}

    def describe(self, shape_of: Any) -> dict[str, Any]:
        blocks = {name: shape_of(child) for name, child in self.children.items()}
        facts = {"required": self.block.required, "counts": self.block.meta.block_counts, "blocks": blocks}
        return super().describe(shape_of) | facts

    def _unpacked(self, item: Any) -> tuple[Any, str, Any]:
        return item.get("id"), item["type"], item.get("value")

    def _name(self, place: int, child: Child) -> str:
        return child.id

    def show(self, data: Any) -> Any:
        return [{"id": c.id, "type": c.type, "value": self.children[c.type].show(c.value)} for c in self.known(data)]

    def _from_list(self, sent: list[Any], old: list[Child], edit: Edit) -> list[Child]:
        ids = {str(block.get("id")) for block in sent if isinstance(block, dict)}
        left, children = {child.id: child for child in old}, dict[str, Child]()
        for place, block in enumerate(sent):
            given = block if isinstance(block, dict) else {}
            if (child := left.get(str(given.get("id")))) is None:
                spare = (each for each in left.values() if each.id not in ids and each.type == given.get("type"))
                child = next((each for each in spare if _is_sent_back(self, each, given.get("value"))), None)
            if child and given.get("type", child.type) == child.type and given.keys() <= {"id", "type", "value"}:
                with under(child.id):
                    value = self.children[child.type].write(given.get("value", child.value), child.value, edit)
                child = left.pop(child.id).holding(value)
            elif given and given.get("type") not in list(self.children) and edit.ctx is None:
                continue
            else:
                child = self._new(block, children, edit, place)
                left.pop(child.id, None)
            children[child.id] = child
        return list(children.values())

    def write(self, sent: Any, old: Any, edit: Edit) -> Any:
        if isinstance(sent, list) and isinstance(old, list):
            # Data that comes back from find and replace still has the blocks whose type is gone.
            unknown = [child.item for child in self._all(old) if child.type not in self.children]
            sent = [block for block in sent if block not in unknown]
        return super().write(sent, old, edit)

    def step(self, shown: Any, step: str) -> tuple[BlockAdapter, Any]:
        for block in shown:
            if block["id"] == step:
                return self.children[block["type"]], block["value"]
        raise InputError(f"There is no block {step[:80]}. {_listing([block['id'] for block in shown])}")


class ListBlockAdapter(SequenceAdapter):
    """Serves a list, which reads as its plain values. A caller names an item by its position, from 0."""

    kind = "list"

    def __init__(self, block: Any, adapter_for: Any) -> None:
        super().__init__(block, adapter_for)
        self.item: BlockAdapter = adapter_for(block.child_block)
        self.children = {"item": self.item}

    def describe(self, shape_of: Any) -> dict[str, Any]:
        return super().describe(shape_of) | {"of": shape_of(self.item)}

    def _unpacked(self, item: Any) -> tuple[Any, str, Any]:
        if isinstance(item, dict) and item.get("type") == "item" and item.keys() >= {"id", "value"}:
            return item["id"], "item", item["value"]
        return None, "item", item

    def _name(self, place: int, child: Child) -> str:
        return str(place)

    def show(self, data: Any) -> Any:
        return [self.item.show(child.value) for child in self.known(data)]

    def _from_list(self, sent: list[Any], old: list[Child], edit: Edit) -> list[Child]:
        """Keep each item that is sent back. The other values replace the other items, in their order."""
        left, values = list(old), [self._unpacked(each)[2] for each in sent]
        found: dict[int, Child] = {}
        for place, value in enumerate(values):
            if child := next((each for each in left if _is_sent_back(self, each, value)), None):
                found[place] = left.pop(left.index(child))
        for place, value in enumerate(values):
            if place not in found and left:
                with under(place):
                    found[place] = left[0].holding(self.item.write(self.item.whole(value), left.pop(0).value, edit))
            elif place not in found:
                found[place] = self._new({"value": value}, (), edit, place)
        return [found[place] for place in range(len(values))]

    def step(self, shown: Any, step: str) -> tuple[BlockAdapter, Any]:
        if step not in map(str, range(len(shown))):
            raise InputError(f"This is a list of {len(shown)}, whose positions start at 0.")
        return self.item, shown[int(step)]


def _is_sent_back(sequence: SequenceAdapter, child: Child, sent: Any) -> bool:
    return bool(sent == child.value or sent == sequence.children[child.type].show(child.value))


def _part(sent: dict[str, Any], name: str, kind: type) -> Any:
    """Return one operation's list or object. One item stands for a list of it."""
    part = decoded(sent.get(name))
    if part is None or part in ([], {}):
        return kind()
    if kind is list and not isinstance(part, list):
        return [part]
    if not isinstance(part, kind):
        raise InputError("Send an object whose keys are blocks' ids.", path=name)
    return part


def _listing(ids: list[str]) -> str:
    more = f" and {len(ids) - _SHOWN_IDS} more" if len(ids) > _SHOWN_IDS else ""
    return f"The ids here are: {', '.join(ids[:_SHOWN_IDS]) or 'none'}{more}."
