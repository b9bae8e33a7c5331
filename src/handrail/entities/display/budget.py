"""These transforms limit the size of a ready-made tool's reply.

A tool that has pages of its own ends them early, with ``fitting``. Outputs that are still too long are given in parts,
each in the shape of the whole. A read is called again, with a ``cursor``, for its next part. A write must not run
again, so its other parts are stored under the handle ``rest``.

Only the outermost call is shortened: ``ctx.call`` and the steps of ``run_steps`` get whole outputs.
"""

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from pydantic_core import to_json

from handrail.conf import setting
from handrail.handles.store import store_encrypted
from handrail.tools import (
    ENTITIES_AS_HANDLES,
    CallError,
    Context,
    Definition,
    Failure,
    InputError,
    Invoker,
    Problem,
    Result,
    Transform,
)
from handrail.tools.base import BaseTool
from handrail.tools.results import Outcome
from handrail.tools.schema.json_schema import Schema

SHORT = 400
"""An object's members up to this size are repeated in each of its parts, since they say what the part belongs to."""
_NOTE_ROOM = 400
_CURSOR = re.compile(r"part:(\w+):(\d{1,9}(?:\.\d{1,9})*):(.*)")
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=lambda other: None)
_IDENTIFYING = frozenset({"ref", "id", "type", "name", "field", "change"})
Position: TypeAlias = tuple[int, ...]
"""A place in a value: an index into it, an index into the item there, and so on."""


def size(value: Any) -> int:
    """Return the number of characters in ``value`` as JSON."""
    return len(_ENCODER.encode(value))


def _fits_with_ease(value: Any) -> bool:
    """Return whether ``value`` is known to fit without measuring its ``size``, which takes twice as long."""
    try:
        text = to_json(value, fallback=lambda other: None)
    except ValueError:
        return False
    # ``size`` has a space after each separator, and may spell a value with two characters more.
    return len(text) + text.count(b":") + 3 * (text.count(b",") + 1) <= _room()


def _room() -> int:
    """Return the room for outputs. The remainder of the budget is for the message and the hints."""
    return int(setting("MAX_REPLY_CHARS") * 0.95)


def fitting(ctx: Context, count: int, outputs_with: Callable[[int], Any]) -> int:
    """Return how many of a page's ``count`` items fit in the reply, which is at least one."""
    if ctx.parent is not None or count <= 1:
        return count
    if _fits_with_ease(outputs := outputs_with(count)) or size(outputs) <= _room():
        return count
    return _most(count, outputs_with, _room())


def _most(count: int, value_with: Callable[[int], Any], room: int) -> int:
    return max(1, bisect_right(range(1, min(count, room) + 1), room, key=lambda n: size(value_with(n))))


def _part(value: Any, room: int, start: Position = ()) -> tuple[Any, Position]:
    """Return as much of ``value`` as fits from ``start`` on, and where the next part starts, or ``()``.

    An item is divided only if it is too long for a part of its own.
    """
    if not isinstance(value, str | list | dict) or not value or (not start and size(value) <= room):
        return value, ()
    first, inner = (start[0], start[1:]) if start else (0, ())
    if isinstance(value, str):
        marker = f"… [cut: {len(value)} characters in all]"
        end = first + _most(len(value) - first, lambda n: value[first : first + n] + marker, room)
        return (value[first:end] + marker, (end,)) if end < len(value) else (value[first:], ())
    members = list(value.items() if isinstance(value, dict) else enumerate(value))
    repeated = {key: item for key, item in members if _is_short(item)} if isinstance(value, dict) else {}
    repeated = repeated if size(repeated) <= room // 2 else {}
    room -= size(repeated)
    taken: dict[Any, Any] = {}
    following: Position = ()
    for index, (key, item) in enumerate(members[first:], first):
        if key in repeated:
            continue
        room -= size(key) + 4 if isinstance(value, dict) else 2
        if taken and size(item) > room:
            following = (index,)
            break
        taken[key], within = _part(item, room, inner if index == first else ())
        if within:
            following = (index, *within)
            break
        room -= size(taken[key])
    return (repeated | taken if isinstance(value, dict) else list(taken.values())), following


def _is_short(value: Any) -> bool:
    return not (isinstance(value, str | list | dict) and len(value) > SHORT) and size(value) <= SHORT


def _part_of_outputs(outputs: dict[str, Any], room: int, start: Position = ()) -> tuple[dict[str, Any], Position]:
    """Return a part of the outputs. Those in other parts are left empty, so that it fits the tool's schema."""
    empty = {name: type(value)() if isinstance(value, str | list | dict) else value for name, value in outputs.items()}
    part, following = _part(outputs, room - _NOTE_ROOM - size(list(empty)), start)
    return empty | part, following


def _parts(outputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    following: Position | None = None
    while following != ():
        part, following = _part_of_outputs(outputs, _room(), following or ())
        yield part


def _outline(value: Any) -> Any:
    """Return what a position depends on. It leaves out what differs in every call, such as a new handle or the time."""
    if isinstance(value, dict):
        return [(key, item if key in _IDENTIFYING else _outline(item)) for key, item in value.items()]
    if isinstance(value, list):
        return [_outline(item) for item in value]
    return value if isinstance(value, str) and len(value) > SHORT else None


def _digest(outputs: dict[str, Any]) -> str:
    return hashlib.sha256(ascii(_outline(outputs | {"cursor": None})).encode()).hexdigest()[:12]


def _with_texts(schema: Schema, *names: str) -> Schema:
    """Return an object's schema with these optional text properties, unless it has them."""
    known = schema.get("properties", {})
    return {**schema, "properties": known | {name: {"type": "string"} for name in names if name not in known}}


def is_ready_made(tool: BaseTool) -> bool:
    return tool.origin.startswith(("handrail.entities.catalogue.", "handrail.ui.review.entity_review"))


class ReadBudget(Transform):
    """Keeps the reply of each ready-made read within the budget, and gives the tool a ``cursor``."""

    order = 90

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return is_ready_made(tool) and tool.operation == "read"

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(
            definition,
            input_schema=_with_texts(definition.input_schema, "cursor"),
            output_schema=_with_texts(definition.output_schema, "cursor", "incomplete"),
        )

    def _given(self, ctx: Context) -> dict[str, Any]:
        """Return this call's cursor in pieces: ``digest``, ``start`` and the tool's ``own`` cursor."""
        return ctx.work.once((self, ctx), dict)

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        others = {name: value for name, value in arguments.items() if name != "cursor"}
        cursor, given = arguments.get("cursor"), self._given(ctx)
        if isinstance(cursor, str) and (match := _CURSOR.fullmatch(cursor.strip())):
            given.update(digest=match[1], start=tuple(map(int, match[2].split("."))))
            cursor = match[3]
        if cursor in (None, "", "null"):
            return others
        if "cursor" not in ctx.tool.inputs.shape.properties:
            raise InputError("This cursor is not from this tool. Leave it out to start again.", path="cursor")
        given["own"] = cursor
        return others | {"cursor": cursor}

    def outcome(self, ctx: Context, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Failure):
            return _shortened_failure(outcome) if ctx.parent is None else outcome
        outputs, given = outcome.outputs, self._given(ctx)
        start, own = given.get("start", ()), given.get("own", "")
        if not start and (ctx.parent is not None or _fits_with_ease([outputs, _words(outcome)])):
            return outcome
        if not start and (used := size(outputs)) <= _room():
            return _with_fewer_words(outcome, used)
        digest = _digest(outputs)
        if given.get("digest", digest) != digest:
            raise InputError(
                "This cursor is from a call with other arguments, or the data has changed since. Leave it out to "
                "start again.",
                path="cursor",
            )
        # The tool's own way to go on is given with the last part, so that nobody passes over the others.
        onward: dict[str, Any] = {name: outputs[name] for name in ("cursor", "next_offset") if name in outputs}
        part, following = _part_of_outputs(outputs | dict.fromkeys(onward), _room() - size([own, onward]), start)
        if following:
            onward = {
                "cursor": f"part:{digest}:{'.'.join(map(str, following))}:{own}",
                "incomplete": "This is one part of a long reply. For the next, repeat the call with this cursor.",
            }
        return _with_fewer_words(replace(outcome, outputs=part | onward))


class WriteBudget(Transform):
    """Keeps the reply of each ready-made write within the budget. It never makes a call fail."""

    order = 90

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        # Outputs with model instances cannot be stored, and they go to Python code, not to a model.
        return is_ready_made(tool) and tool.operation != "read" and ENTITIES_AS_HANDLES in invoker.capabilities

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        return replace(definition, output_schema=_with_texts(definition.output_schema, "rest", "incomplete"))

    def outcome(self, ctx: Context, outcome: Outcome) -> Outcome:
        if ctx.parent is not None:
            return outcome
        if isinstance(outcome, Failure):
            return _shortened_failure(outcome)
        if (used := size(outcome.outputs)) <= _room() and _with_fewer_words(outcome, used) is outcome:
            return outcome
        first, *rest = _parts(outcome.outputs)
        if size(words := _words(outcome)) > setting("MAX_REPLY_CHARS") - _room():
            rest += _parts(words)
        note = "This is the first part of a long reply. Do not repeat the call."
        try:
            handle = store_encrypted(ctx.user, rest)  # It may hold the values of encrypted fields.
            first |= {"rest": handle, "incomplete": f"{note} Pass rest to handle_read for the others."}
        except CallError:
            first |= {"incomplete": f"{note} The others could not be stored. Use entity_history or entity_load."}
        return _with_fewer_words(replace(outcome, outputs=first))


def _words(result: Result[dict[str, Any]]) -> dict[str, Any]:
    return {"message": str(result.message), "hints": list(result.hints)}


def _with_fewer_words(result: Result[dict[str, Any]], used: int | None = None) -> Result[dict[str, Any]]:
    """Return ``result`` with its message and hints cut to the room that its outputs leave. They take ``used``."""
    room = setting("MAX_REPLY_CHARS") - (size(result.outputs) if used is None else used)
    if size(_words(result)) <= room:
        return result
    message, _ = _part(str(result.message), room // 2)
    hints, _ = _part("\n".join(result.hints), room // 2)
    return replace(result, message=message, hints=[hints] if hints else [])


def _shortened_failure(failure: Failure) -> Failure:
    """Return ``failure`` with as many of its problems as fit, and a count of the others."""
    limit, error = setting("MAX_REPLY_CHARS"), failure.error
    if size([failure.message, failure.details()]) <= limit:
        return failure
    if not isinstance(error, InputError):
        error.message = _without_middle(error.message, _room())
        return failure
    share = limit // 8
    heading = _without_middle(error.heading, share)
    problems = [
        Problem(problem.path, _without_middle(problem.message, share), _shortened_data(problem, share))
        for problem in error.problems[: limit // 50]
    ]

    def with_first(count: int) -> Failure:
        left = len(error.problems) - count
        more = [Problem((), f"There are {left} more problems. Mend these and call again to see them.")]
        listed = problems[:count] + more if left else problems
        return replace(failure, error=InputError(heading, problems=listed, meta=error.meta))

    return with_first(_most(len(problems), lambda n: [(shown := with_first(n)).message, shown.details()], limit))


def _without_middle(message: str, room: int) -> str:
    """Return an error's message cut to fit. Its end is kept, since that says what to do."""
    if size(message) <= room:
        return message

    def ends(length: int) -> str:
        return f"{message[:length]}… [cut: {len(message)} characters in all] …{message[-length:]}"

    return ends(_most(len(message) // 2, ends, room))


def _shortened_data(problem: Problem, room: int) -> dict[str, Any]:
    """Return a problem's data, with a marker in place of each value that is too long."""
    return {
        name: value if size(value) <= room // 2 else f"[cut: {size(value)} characters in all]"
        for name, value in problem.data.items()
    }
