"""Running an admin action."""

from collections.abc import Sequence

from django.db.models import Model

from handrail.db.querysets import keyed
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.drafts.states import states_of_rows
from handrail.entities.fields.rows import id_of, reference_to
from handrail.entities.policies.access import Access
from handrail.entities.policies.base import Action
from handrail.entities.writes.change_set import Write, note
from handrail.entities.writes.gate import approval_gate
from handrail.entities.writes.proposals import propose
from handrail.entities.writes.rehearsals import Rehearsal
from handrail.tools import AccessError, InputError
from handrail.tools.wording import nearest, quoted


def allowed_action(access: Access, name: str, rows: Sequence[Model]) -> Action:
    for row in rows:
        if not access.can("change", row):
            raise AccessError(f"You may not change {reference_to(row)}, so the action did not run.")
    actions = access.policy.actions(access.ctx)
    if name not in actions:
        raise InputError(f"There is no action {quoted(name)}. {nearest(name, actions, 'actions')}", path="action")
    return actions[name]


def act(access: Access, name: str, rows: Sequence[Model]) -> list[str]:
    """Run an action on locked rows, and return its messages."""
    ctx, action = access.ctx, allowed_action(access, name, rows)
    messages = [f"Dry run: {name} would run on {len(rows)} rows."] if ctx.work.dry_run else []
    with approval_gate(ctx) as gate:
        if gate.admits(Write("action", access.model, row, action=name) for row in rows):
            for row in rows:
                note(ctx, row, "action", irreversible="An admin action cannot be undone.", action=action.description)
            messages.extend(action.run(access.rows().filter(keyed(access.model, [row.pk for row in rows]))))
        elif Rehearsal.of(ctx).is_followed:
            Rehearsal.of(ctx).gap = "Their action did not run."
    if gate.is_holding:
        propose(ctx, frozen_action(access, name, rows), gate.touched)
    return messages


def frozen_action(access: Access, name: str, rows: Sequence[Model]) -> ProposedWrite:
    return ProposedWrite(
        verb="action",
        type=access.type,
        ids=[id_of(row, row.pk) for row in rows],
        db=rows[0]._state.db,
        action=name,
        states=states_of_rows(rows),
        note=f"Runs the action “{access.policy.actions(access.ctx)[name].description}”. It cannot be undone.",
    )
