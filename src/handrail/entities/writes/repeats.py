"""A caller that has lost a reply sends its write again. An ``idempotency_key`` makes that safe."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from cryptography.fernet import InvalidToken
from django.db.models import Model
from django.utils import timezone
from pydantic_core import to_jsonable_python

from handrail.db.raw_rows import Table
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.seals import sealers
from handrail.entities.drafts.session import DraftSession
from handrail.entities.drafts.tables import table
from handrail.entities.fields.rows import reference_to
from handrail.entities.writes.change_set import ChangeSet
from handrail.entities.writes.origins import origin_of, place_of
from handrail.handles.store import cipher, dumps
from handrail.jobs.starting import hold_key, is_job
from handrail.tools import Context, Definition, InputError, Invoker, Outcome, Result, ToolError, Transform
from handrail.tools.base import BaseTool
from handrail.tools.pipeline import Answered

KEY = "idempotency_key"
KEY_LENGTH = 200
KEY_HOURS = 24
RECENT_MINUTES = 10
_ENTITY = "$entity"


@dataclass(frozen=True, slots=True)
class _Claim:
    """The key that a running call has taken, and the fingerprint of its request."""

    slot: Any
    request: str


class Repeats(Transform):
    """Gives each ready-made write the argument ``idempotency_key``, and tells of a repeat that has none.

    The key and the result are stored in the write's own transaction, so either both or neither outlive a crash. A
    parallel repeat waits at the key's row until the first call has ended.
    """

    order = 80

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return tool.operation != "read" and tool.origin.startswith("handrail.entities.catalogue.")

    def definition(self, definition: Definition, invoker: Invoker) -> Definition:
        schema = definition.input_schema
        properties = schema.get("properties", {}) | {KEY: {"type": "string", "maxLength": KEY_LENGTH}}
        return replace(definition, input_schema={**schema, "properties": properties})

    def arguments(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        from handrail.notes import Slot

        assert ctx.tool is not None
        key = _key(arguments.pop(KEY, None))
        if key is not None and is_job(ctx):
            return arguments  # The call that made the job has taken the key.
        try:
            request = [ctx.tool.name, to_jsonable_python(arguments, bytes_mode="base64", fallback=_name_of)]
        except ValueError:
            return arguments  # No tool takes these, and the next step says why.
        if key is None:
            if ctx.parent is None and "saved" in ctx.tool.outputs.shape.properties:
                ChangeSet.of(ctx).attribution["request"] = sealers()[0].fingerprint([ctx.user.pk, request])[:32]
        elif not (ctx.work.dry_run or str(arguments.get("dry_run")).lower() in ("true", "1")):
            slot, request = Slot(KEY, ctx.user.pk, key), request + place_of(origin_of(ctx))
            if not slot.claim(KEY_HOURS * 3600):
                raise Answered(_first_result(ctx, slot.read(), request))
            hold_key(ctx, slot.key)
            ctx.work.once((self, ctx), lambda: _Claim(slot, sealers()[0].fingerprint(request)))
        return arguments

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        if ctx.parent is None and (notice := _notice_of_repeat(ChangeSet.of(ctx))):
            ctx.hints.insert(0, notice)
            return outputs | {"notices": [notice, *outputs.get("notices", ())]}
        return outputs

    def outcome(self, ctx: Context, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Result) and (claim := ctx.work.made((self, ctx))):
            outputs = to_jsonable_python(outcome.outputs, fallback=lambda value: _stored(ctx, value))
            kept = [claim.request, outputs, outcome.message, outcome.meta, list(outcome.hints)]
            # It may hold the values of encrypted fields.
            claim.slot.fill(cipher().encrypt(dumps(kept)).decode())
        return outcome


def erase_first_results() -> int:
    """Erase the result of every key, and count them. The keys stay taken, so that a repeat still runs nothing."""
    notes, count = table("Note"), 0
    for key, data in notes.exclude(data=None).values_list("key", "data").iterator(chunk_size=100):
        # A note's key is a hash. These are known by their encryption, which no other note has.
        with suppress(InvalidToken):
            cipher().decrypt(bytes(data).strip(b'"'))
            count += notes.filter(key=key).update(data=None)
    return count


def _key(given: Any) -> str | None:
    if given in (None, "", "null"):
        return None
    if isinstance(given, bool) or not isinstance(given, str | int) or len(str(given)) > KEY_LENGTH:
        raise InputError(f"Send a text of at most {KEY_LENGTH} characters, such as a new UUID.", path=KEY)
    return ascii(str(given))


def _name_of(value: Any) -> Any:
    return reference_to(value) if isinstance(value, Model) else str(value)


def _stored(ctx: Context, value: Any) -> Any:
    """Return the JSON for an output that only a Python caller gets, such as an instance."""
    if not isinstance(value, Model):
        return str(value)
    if (draft := Draft.on(value)) is None or (draft.stored is not None and not draft.changes):
        return {_ENTITY: reference_to(value)}
    handle = (session := DraftSession.of(ctx)).handle_of(draft)
    session.flush()
    return {_ENTITY: handle}


def _first_result(ctx: Context, kept: str | None, request: list[Any]) -> Result[dict[str, Any]]:
    def revived(value: dict[str, Any]) -> Any:
        is_entity = value.keys() == {_ENTITY}
        return DraftSession.of(ctx).resolve_one(ctx, value[_ENTITY]).instance if is_entity else value

    try:
        data = cipher().decrypt(kept or "").decode(errors="surrogatepass")
    except InvalidToken:
        raise ToolError(f"A call with this {KEY} has been made, but its result is gone. Nothing ran again.") from None
    if json.loads(data)[0] not in (sealer.fingerprint(request) for sealer in sealers()):
        raise InputError("An earlier call with other arguments has used this key. Send a new key.", path=KEY)
    _, outputs, message, meta, hints = json.loads(data, object_hook=revived)
    return Result(
        outputs, message, meta, hints=[f"This is the first result for this {KEY}. Nothing ran again.", *hints]
    )


def _notice_of_repeat(change_set: ChangeSet) -> str:
    """Return a warning if this call has just repeated a recent change or proposal."""
    if not (request := change_set.attribution.get("request")) or not (change_set.proposed or change_set.written):
        return ""
    name, column = ("Proposal", "id") if change_set.proposed else ("Edit", "change")
    rows = table(name)
    # Nearly always the call's own edits are the only ones, and counting them takes a tenth of the time.
    if not change_set.proposed and Table(rows.model, rows.db).count_having("request", request) <= change_set.written:
        return ""
    recent = rows.filter(request=request, at__gt=timezone.now() - timedelta(minutes=RECENT_MINUTES))
    others = recent.exclude(**{column: change_set.id}).order_by("-at").values_list(column, flat=True)[:1]
    # A proposal that equals a waiting one is not stored again.
    if not others or (change_set.proposed and not recent.filter(id=change_set.id).exists()):
        return ""
    earlier = f"{'proposal' if change_set.proposed else 'change'} {others[0]}"
    return (
        f"This repeats the {earlier} of the last {RECENT_MINUTES} minutes, and both stand. To retry a write safely, "
        f"send it with an {KEY}."
    )
