"""This transform turns handles and references into instances, and instances into handles."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.labels import SHOWN_IN_A_LIST, hint_for_unreturned, hints_for
from handrail.entities.drafts.session import DraftSession, as_stored, watch_loading
from handrail.entities.fields.rows import split_reference, type_of
from handrail.entities.policies.exposures import exposure_of
from handrail.exceptions import Path
from handrail.handles import is_handle
from handrail.tools import ENTITIES_AS_HANDLES, Context, Definition, Invoker, Transform
from handrail.tools.base import BaseTool
from handrail.tools.schema.json_schema import ENTITY, Schema, described, rewrite
from handrail.tools.schema.shapes import Shape
from handrail.tools.wording import quoted

_STEP = re.compile(r"[$@{ ]*(steps\W)?\d+\W+entity[ }]*")
"""The ways in which a model guesses at an earlier step's output."""
_LEAVES = frozenset({str, int, bool, float, type(None)})


class Entities(Transform):
    order = 300

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        for shape in tool.outputs.shape.reach:
            if ENTITY in shape.marks:
                watch_loading(shape.marks[ENTITY])
        declared = ENTITY in tool.inputs.shape.all_marks | tool.outputs.shape.all_marks
        return declared or tool.outputs.has_open_values or bool(tool.inputs.context_names)

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        as_handles = ENTITIES_AS_HANDLES in invoker.capabilities

        def describe(schema: Schema, *, output: bool) -> Schema:
            return rewrite(schema, lambda node: _describe(node, as_handles, output) if ENTITY in node else node)

        return replace(
            definition,
            input_schema=describe(definition.input_schema, output=False),
            output_schema=describe(definition.output_schema, output=True),
        )

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        shape = ctx.tool.inputs.shape
        given: list[Any] = []
        shape.replace(arguments, ENTITY, lambda value, path, at: given.append(value))
        if not given:
            return arguments
        session = DraftSession.of(ctx)
        found = session.resolve(ctx, filter(None, map(entity_name, given)), locked=ctx.writes)
        carried = session.adopt(ctx, [value for value in given if isinstance(value, Model) and Draft.on(value)])
        drafts = [*carried, *(draft for draft in found.values() if isinstance(draft, Draft))]
        session.take_inputs(ctx, drafts)
        if changed := [draft for draft in drafts if draft.changes and draft.stored is not None]:
            ctx.as_stored = partial(as_stored, changed)

        def resolve(value: Any, path: Path, at: Shape) -> Any:
            models = tuple(option.marks[ENTITY] for option in at.options if ENTITY in option.marks)
            draft = found.get(entity_name(value) or "")
            if isinstance(draft, Draft):
                if isinstance(draft.instance, models):
                    return draft.instance
                ctx.refuse(
                    path, f"This is a {type_of(draft.model)}, and a {' or '.join(map(_name, models))} is needed."
                )
            elif draft is not None and (is_handle(entity_name(value)) or not at.is_text):
                ctx.refuse(path, draft)
            elif not isinstance(value, Model) and all(ENTITY in o.marks or o.type == "null" for o in at.options):
                ctx.refuse(path, _wrong_form(value, models[0]))
            return value

        resolved: dict[str, Any] = shape.replace(arguments, ENTITY, resolve)
        return resolved

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        assert ctx.tool is not None
        session = DraftSession.of(ctx)
        session.settle(ctx)
        places: list[tuple[Path, Model]] = []
        if ENTITY in ctx.tool.outputs.shape.all_marks or _may_hide_instances(ctx.tool):
            _find(outputs, (), places)
        if not places and not session.drafts:
            return outputs
        returned = {Draft.on(instance) for _, instance in places}
        if ENTITIES_AS_HANDLES in ctx.invoker.capabilities:
            drafts = session.adopt(ctx, [instance for _, instance in places])
            for (path, _), draft in zip(places, drafts, strict=True):
                _put(outputs, path, session.handle_of(draft))
            if ctx.parent is None:
                ctx.hints += hints_for(ctx, [(path, draft) for (path, _), draft in zip(places, drafts, strict=True)])
            returned = {*drafts}
        if ctx.parent is None:
            if ctx.writes:
                self._mention_the_rest(ctx, session, returned)
            session.flush()
        return outputs

    def _mention_the_rest(self, ctx: Context, session: DraftSession, returned: set[Draft | None]) -> None:
        """Add a hint for each changed entity that the tool did not return."""
        as_handles = ENTITIES_AS_HANDLES in ctx.invoker.capabilities
        named = {*session.named.values()}
        rest = [
            draft
            for draft in session.drafts
            if draft.changes and draft not in returned and (as_handles or draft in named) and draft.is_current
        ]
        for position, draft in enumerate(rest):
            had_handle = draft.written is not None
            session.handle_of(draft)
            if position < SHOWN_IN_A_LIST or not had_handle:
                ctx.hints.append(hint_for_unreturned(ctx, draft))


def _may_hide_instances(tool: BaseTool) -> bool:
    """Return whether outputs of no declared type may hold an instance. Those of the ready-made reads are JSON."""
    is_json = tool.operation == "read" and tool.origin.startswith("handrail.entities.catalogue.")
    return tool.outputs.has_open_values and not is_json


def entity_name(value: Any) -> str | None:
    """Return a handle or a reference in its usual spelling, or ``None``."""
    if not isinstance(value, str):
        return None
    if is_handle(value.strip()):
        return value.strip()
    parts = split_reference(value)
    return parts and ":".join(parts)


def _name(model: type[Model]) -> str:
    return "entity" if model is Model else type_of(model)


def _example(model: type[Model], row_id: object) -> str | None:
    if model is Model:
        return f"app.model:{row_id}"
    return f"{type_of(model)}:{row_id}" if exposure_of(model) else None


def _wrong_form(value: Any, model: type[Model]) -> str:
    text = str(value)
    if _STEP.fullmatch(text):
        return f'{quoted(value)} does not name an entity. In run_steps, write {{"$from": "0.entity"}} for an output.'
    if split_reference(f"{text}:ID") and ":" not in text:
        return f'{quoted(value)} has no id. Pass one row, as "{text.lower()}:ID", or start one with entity_new.'
    is_id = isinstance(value, int | str) and not text.startswith("handle:")
    example = _example(model, text[:60] if is_id and value != "" else "ID")
    reference = f", or a reference such as {quoted(example)}" if example else ""
    return f'{quoted(value)} does not name an entity. Pass the whole "handle:…" from an earlier call{reference}.'


def _describe(node: Schema, as_handles: bool, output: bool) -> Schema:
    model = node[ENTITY]
    name = "an entity" if model is Model else f"a {_name(model)}"
    if not as_handles:
        return described(node, f"The model instance of {name}.")
    example = _example(model, "ID")
    reference = f', or a reference "{example}"' if example else ""
    sentence = f"Handle of {name}." if output else f"Pass the handle of {name} from an earlier call{reference}."
    if model is Model:
        # Nearly every ready-made tool has one, so each word counts in the list of tools.
        sentence = "A handle." if output else f"A handle{reference}."
    return described({**node, "type": "string"}, sentence)


def _find(value: Any, path: Path, places: list[tuple[Path, Model]]) -> None:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if type(item) in _LEAVES:
            continue
        if isinstance(item, dict | list):
            _find(item, (*path, key), places)
        elif isinstance(item, Model):
            places.append(((*path, key), item))


def _put(outputs: Any, path: Path, handle: str) -> None:
    for step in path[:-1]:
        outputs = outputs[step]
    outputs[path[-1]] = handle
