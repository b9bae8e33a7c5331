"""A proposal as one person may see it, and whether it is theirs to decide."""

from collections.abc import Sequence
from typing import Any

from handrail.conf import setting
from handrail.entities.access import Access, access_to
from handrail.entities.acting import allowed_action
from handrail.entities.approval.proposals import Frozen, writes_in
from handrail.entities.changes import Change, Changes, uploads_in
from handrail.entities.deleting import cascade
from handrail.entities.encryption import UNREADABLE
from handrail.entities.exposures import exposures
from handrail.entities.history.reading import sheets_of, without_unseen_rows
from handrail.entities.layouts import Layout
from handrail.entities.migrating.renames import removed_in
from handrail.entities.references import key_of
from handrail.entities.related import accepted_rows
from handrail.entities.reviews import Section, section, without_past_values
from handrail.entities.sheets import Sheet
from handrail.entities.values import decode
from handrail.tools import AccessError, CallError, Context, InputError


def access_for(ctx: Context, label: str) -> Access | None:
    return access_to(ctx, exposures[label].model) if label in exposures else None


def sheets_for(ctx: Context, writes: Sequence[Frozen], *, locked: bool = False) -> list[list[Sheet]] | None:
    """The sheets of each write's rows, or ``None`` if this user may not see them all."""
    found = sheets_of(ctx, [(write["type"], row_id) for write in writes for row_id in write["ids"]], locked=locked)
    sheets = []
    for write in writes:
        access = access_for(ctx, write["type"])
        if access is None or any((write["type"], row_id) not in found for row_id in write["ids"]):
            return None
        if not _is_same_database(access, write) or (not write["ids"] and not access.can("add")):
            return None
        sheets.append(
            [found[write["type"], row_id] for row_id in write["ids"]] or [Sheet.apart(access, None, write["changes"])]
        )
    return sheets


def _is_same_database(access: Access, write: Frozen) -> bool:
    """A policy may give each user a database of their own, where the same id is another row."""
    return write.get("db") in (None, access.rows().db)


def may_see(ctx: Context, proposal: Any) -> bool:
    """Its proposer may, a superuser may, and so may whoever sees all of its rows and could add its new ones."""
    if proposal.user_id == ctx.user.pk or getattr(ctx.user, "is_superuser", False):
        return True
    writes = writes_in(proposal)
    sheets = sheets_for(ctx, writes)
    try:
        return sheets is not None and all(
            write["ids"] or (own[0].access.can("view") and _may_write(write, own))
            for write, own in zip(writes, sheets, strict=True)
        )
    except CallError:
        return False


def sections_of_proposal(ctx: Context, proposal: Any) -> list[Section]:
    """The frozen diff, for a user who ``may_see`` it."""
    writes = writes_in(proposal)
    found = sheets_of(ctx, [(write["type"], row_id) for write in writes for row_id in write["ids"]])
    # Whoever can approve must see all of it. To others it shows no more than its rows do.
    in_full = proposal.user_id == ctx.user.pk or refusal(ctx, proposal) is None
    sections = []
    for write in writes:
        verb, label, note = write["verb"], write["type"], write.get("note", "")
        note += "".join(f" The site's own code will also write to {other}." for other in write.get("touches", ()))
        access = access_for(ctx, label)
        if access and not _is_same_database(access, write):
            access = None
        new = Sheet.apart(access, None, write["changes"]) if access and not write["ids"] and access.can("add") else None
        changes = write["changes"] | write.get("cleaned", {})
        for sheet in [found.get((label, row_id)) for row_id in write["ids"]] or [new]:
            if access is None or sheet is None:
                sections.append(Section(verb, label, None, "A row that is gone, or hidden from you", [], note.strip()))
            elif in_full:
                sections.append(section(sheet, verb, changes, note.strip()))
            else:
                # What a delete takes with it may be hidden from this user.
                shown = section(sheet, verb, without_unseen_rows(sheet, changes), note * (verb == "action"))
                sections.append(shown if proposal.state == "waiting" else without_past_values(sheet, shown))
    return sections


def files_of(ctx: Context, proposal: Any) -> list[Change]:
    """The uploads that a waiting proposal would save, for someone who may decide on it."""
    if proposal.user is None or refusal(ctx, proposal, approving=False):
        return []
    return [change for write in writes_in(proposal) for change in uploads_in(write["changes"])]


def refusal(ctx: Context, proposal: Any, *, approving: bool = True) -> str | None:
    """Why this person may not approve (or reject) the proposal, or ``None``. A proposer may always withdraw one."""
    own = proposal.user_id == ctx.user.pk
    if proposal.state != "waiting":
        return f"This proposal is {proposal.state} already."
    if not approving and (own or getattr(ctx.user, "is_superuser", False)):
        return None
    if own and setting("SEPARATE_APPROVER"):
        return "Someone other than the proposer must approve this."
    writes = writes_in(proposal)
    if approving and any("encrypted" in write for write in writes):
        return f"This proposal cannot be approved. {UNREADABLE}"
    sheets = sheets_for(ctx, writes)
    if sheets is None:
        return "A row of this proposal has been deleted, or you may not see it."
    if any(write["verb"] != "delete" and removed_in(write["changes"]) for write in writes):
        return "This proposal sets a field that the model no longer has, so it must be made again."
    try:
        allowed = all(_may_write(write, own_sheets) for write, own_sheets in zip(writes, sheets, strict=True))
    except AccessError:
        allowed = False
    except InputError as error:
        return error.message
    return None if allowed else "You do not have the permission to make this change yourself."


def _may_write(write: Frozen, sheets: list[Sheet]) -> bool:
    sheet, changes = sheets[0], write["changes"]
    others = [access_for(sheet.ctx, label) for label in write.get("touches", ())]
    if not all(other and other.policy.allows(sheet.ctx, "change", None) for other in others):
        return False
    if write["verb"] == "delete":
        cascade(sheet)
        return all(name in sheet.layout.readable or name in sheet.layout.secret for name in changes)
    if write["verb"] == "action":
        rows = [each.draft.instance for each in sheets]
        return write["action"] in sheet.access.policy.actions(sheet.ctx) and bool(
            allowed_action(sheet.access, write["action"], rows)
        )
    sheet.require_write()
    for name, change in changes.items():
        if "change" in change and not _may_write_inline(sheet, name, change):
            return False
    own = {name: change for name, change in changes.items() if "change" not in change}
    return _may_set(sheet.access, sheet.layout, own)


def _may_write_inline(sheet: Sheet, name: str, change: dict[str, Any]) -> bool:
    inline = sheet.inlines.get(name)
    if inline is None or (change["add"] and not inline.can_add) or (change["remove"] and not inline.can_delete):
        return False
    if not {*change["change"], *change["remove"]} <= inline.rows.keys():
        raise InputError(f"A row of {name} has been removed since this was proposed, or you may not see it.")
    return all(_may_set(sheet.access, inline.new_row, row) for row in change["add"]) and all(
        _may_set(sheet.access, inline.row(key), row) for key, row in change["change"].items()
    )


def _may_set(access: Access, layout: Layout, changes: Changes) -> bool:
    """Whether the form has these fields, and offers the related rows that they name."""
    for name, change in changes.items():
        column = layout.columns.get(name)
        if name not in layout.editable:
            return False
        if column is None or not column.is_relation:
            continue
        if column.many_to_many:
            target, keys = "pk", [key_of(column.related_model, member) for member in change["add"]]
        else:
            target, keys = column.target_field.name, [] if change["new"] is None else [decode(column, change["new"])]
        if keys and accepted_rows(access, layout, name).filter(**{f"{target}__in": keys}).values(
            "pk"
        ).distinct().count() < len(keys):
            return False
    return True
