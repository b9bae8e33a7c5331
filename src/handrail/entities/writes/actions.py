"""Running an admin action."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from django.db.models import Model
from pydantic_core import to_jsonable_python

from handrail.db.querysets import keyed
from handrail.entities.drafts.formats import MAY_NOT_UNDO, ProposedWrite
from handrail.entities.drafts.labels import labels_of
from handrail.entities.drafts.states import states_of_rows
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.fields.rows import id_of, reference_to
from handrail.entities.fields.secrets import secrets_in
from handrail.entities.policies.access import Access
from handrail.entities.policies.base import Action, ActionResult, Reversal
from handrail.entities.policies.faults import unless_broken
from handrail.entities.writes.buttons import button_actions
from handrail.entities.writes.change_set import Write, note
from handrail.entities.writes.downloads import HOURS, download_url
from handrail.entities.writes.effects import Effects
from handrail.entities.writes.gate import approval_gate
from handrail.entities.writes.journal import Journal
from handrail.entities.writes.proposals import propose
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.handles.storage import is_handle
from handrail.tools import AccessError, Context, InputError, Problem
from handrail.tools.wording import nearest, quoted


class Acted(NamedTuple):
    """An action's messages, and the address of the file that it answered with."""

    messages: list[str]
    url: str | None = None
    reversals: Mapping[Any, Reversal] = {}


def offered_actions(access: Access, row: Model | None) -> Mapping[str, Action]:
    """Return the actions that the user may run on this row, or on the type."""
    can_change = access.can("change", row)
    if not (can_change or (row is not None and access.exposure.write)):
        return {}
    actions = {
        name: action
        for name, action in access.policy.actions(access.ctx).items()
        if (can_change if action.refusal is None else not action.refusal(row))
    }
    if row is not None and can_change:
        hint = "The row's change page failed, so its buttons are not among the actions."
        none: dict[str, Action] = {}
        buttons = unless_broken(access.ctx, access.model, lambda: button_actions(access, row), none, hint)
        actions |= {name: action for name, action in buttons.items() if name not in actions}
    return actions


def allowed_action(access: Access, name: str, rows: Sequence[Model]) -> Action:
    actions = access.policy.actions(access.ctx)
    refusal = actions[name].refusal if name in actions and access.exposure.write else None
    for row in rows:
        if refusal is None and not access.can("change", row):
            raise AccessError(f"You may not change {reference_to(row)}, so the action did not run.")
        if refusal is not None and (reason := refusal(row)):
            raise AccessError(f"You cannot run {name} on {reference_to(row)}. {reason}")
    if name in actions:
        return actions[name]
    if name not in (actions := offered_actions(access, rows[0])):
        raise InputError(f"There is no action {quoted(name)}. {nearest(name, actions, 'actions')}", path="action")
    if len(rows) > 1:
        raise InputError(f"{name} is a button on the page of one row. Use run_steps for several.", path="entities")
    return actions[name]


def act(access: Access, name: str, rows: Sequence[Model], inputs: Mapping[str, Any] | None = None) -> Acted:
    """Run an action on locked rows, or propose that. ``inputs`` answer the form that it may ask with."""
    ctx, action = access.ctx, allowed_action(access, name, rows)
    _check_inputs(action, inputs or {})
    acted = Acted([f"Dry run: {name} would run on {len(rows)} rows."] if ctx.work.dry_run else [])
    with approval_gate(ctx) as gate:
        if gate.admits(Write("action", access.model, row, action=name) for row in rows):
            chosen = dict(zip(rows, labels_of(ctx, rows), strict=True))
            with (journal := Journal(ctx, "action")).watching():
                acted = _run(access, action, rows, inputs)
            if all(row.pk in acted.reversals for row in rows):
                for row, label in chosen.items():
                    reversal = to_jsonable_python(asdict(acted.reversals[row.pk]))
                    note(ctx, row, "action", label=label, action=action.description, reversal=reversal)
            else:
                Effects(journal).record_action(chosen, action.description)
        elif Rehearsal.of(ctx).is_followed:
            Rehearsal.of(ctx).gap = "Their action did not run."
    if gate.is_holding:
        propose(ctx, frozen_action(access, name, action, rows, inputs or {}), gate.touched)
    return acted


def attributes_of(row: Model, names: Iterable[str]) -> dict[str, Any]:
    """Return these attributes of a row, as they are stored in a proposal or in the history."""
    return {name: to_jsonable_python(getattr(row, name)) for name in names}


def require_reversible(access: Access, row: Model, reversal: Reversal) -> None:
    """Fail unless the row is as an action left it, and the user may run the one that takes it back."""
    if attributes_of(row, reversal.unchanged) != reversal.unchanged:
        raise InputError(f"{reference_to(row)} has changed since, and an undo never overwrites a later change.")
    allowed_action(access, reversal.action, [row])


def _check_inputs(action: Action, inputs: Mapping[str, Any]) -> None:
    """Refuse what can be known to be wrong without running the action."""
    if action.inputs is None and inputs:
        raise InputError("This action takes no inputs.", path="inputs")
    known = action.inputs or ()
    if missing := [e["name"] for e in known if e.get("required") and not e.get("default") and e["name"] not in inputs]:
        message = f"This action needs {', '.join(missing)}. Its inputs are: {json.dumps(known, ensure_ascii=False)}"
        raise InputError(problems=[Problem(("inputs",), message, {"inputs": known})])


def _run(access: Access, action: Action, rows: Sequence[Model], inputs: Mapping[str, Any] | None) -> Acted:
    ctx, chosen = access.ctx, access.rows().filter(keyed(access.model, [row.pk for row in rows]))
    if inputs:
        inputs = {name: _opened(ctx, name, value) for name, value in inputs.items()}
    result = action.run(chosen) if action.inputs is None else action.run(chosen, inputs)
    if not isinstance(result, ActionResult):
        return Acted([*result])
    if result.file is None:
        return Acted([*result.messages], reversals=result.reversals)
    url = download_url(ctx, result.file, access.type)
    told = f"The user can download {result.file.name} for {HOURS} hours, after logging in to the admin: {url}"
    return Acted([*result.messages, told], url, result.reversals)


def _opened(ctx: Context, name: str, value: Any) -> Any:
    """Return an input's value, or the file that it is the handle of."""
    try:
        return open_upload(ctx.user, value) if is_handle(value) else value
    except InputError as error:
        raise error.under("inputs", name) from None


def frozen_action(
    access: Access, name: str, action: Action, rows: Sequence[Model], inputs: Mapping[str, Any]
) -> ProposedWrite:
    if any(secrets_in(dict(inputs))) or any(map(is_handle, inputs.values())):
        raise AccessError(
            "This needs approval, and a secret or a file cannot wait for it. A person must run the action in the admin."
        )
    return ProposedWrite(
        verb="action",
        type=access.type,
        ids=[id_of(row, row.pk) for row in rows],
        db=rows[0]._state.db,
        action=name,
        inputs=dict(inputs),
        attributes=[attributes_of(row, action.depends_on) for row in rows if action.depends_on],
        states=states_of_rows(rows),
        note=f"Runs the action “{action.description}”.{MAY_NOT_UNDO}",
    )
