"""``expect``: a save that holds only if the row is still as the caller last saw it."""

from collections.abc import Mapping
from typing import Any

from django.db.models import JSONField

from handrail.entities.changes import member_ids, with_delta
from handrail.entities.conflicts import Conflict, conflict_error, conflict_problem
from handrail.entities.cuts import is_cut
from handrail.entities.display import HIDDEN, related_links, shown
from handrail.entities.parsing import parse
from handrail.entities.references import key_of, type_of
from handrail.entities.relations import as_list, related_ids
from handrail.entities.secrets import revealed_in, same_secrets
from handrail.entities.sheets import Sheet
from handrail.entities.values import Field, encode, is_unedited, read
from handrail.tools import InputError, Problem
from handrail.tools.coercion import decoded
from handrail.tools.wording import quoted

_ADVICE = "If your change is still wanted on top of theirs, expect theirs instead."


def check_expected(sheet: Sheet, expect: Mapping[str, Any]) -> None:
    """Fail with a conflict for each field whose stored value is not the expected one."""
    draft = sheet.draft
    if draft.stored is None:
        raise InputError(
            "This entity is not saved yet, so there is nothing to expect. Leave expect out.", path="expect"
        )
    problems: list[Problem] = []
    for given, value in expect.items():
        try:
            field = sheet.layout.readable.get(sheet.spelled(given))
            if field is None:
                raise InputError("Only a stored, visible field can be expected.")
            agree, expected, theirs = _compared(sheet, field, value)
        except InputError as error:
            problems += error.under("expect", quoted(given)[1:-1]).problems
            continue
        change = draft.changes.get(field.name)
        if not agree:
            ours = expected if change is None else with_delta(expected, change) if field.many_to_many else change["new"]
            conflict = Conflict((field.name,), field, expected, theirs, ours, sheet.layout)
            problems.append(conflict_problem(sheet.ctx, draft, conflict, _ADVICE))
        elif change is not None and "old" in change and _has_same_secrets(sheet, field, change["old"], theirs):
            # The caller has shown that they know the stored value, so replacing it is no accident.
            change["old"] = member_ids(field, draft.stored) if field.many_to_many else theirs
    if problems:
        raise conflict_error(problems)


def _has_same_secrets(sheet: Sheet, field: Field, old: Any, theirs: Any) -> bool:
    """Return whether no secret key has been replaced since the draft began, which the caller could not have seen."""
    return same_secrets(old, theirs, revealed_in(field.name, sheet.layout.reveal))


def _compared(sheet: Sheet, field: Field, value: Any) -> tuple[bool, Any, Any]:
    """Whether the expected and the stored value agree, and both of them, encoded."""
    stored = sheet.draft.stored
    assert stored is not None
    if field.many_to_many:
        members = sorted(related_links(sheet.access, sheet.layout, field.name, member_ids(field, stored)))
        wanted = sorted({*related_ids(sheet.ctx, field.related_model, as_list(value))})
        return wanted == members, wanted, members
    theirs = read(field, stored)
    if field.is_relation:
        # Compared as it is shown, so that guessing cannot find the key of a hidden row.
        link = shown(sheet.access, sheet.layout, field.name, theirs)
        if value in (None, "", "null") or decoded(value) == HIDDEN:
            return link == (HIDDEN if decoded(value) == HIDDEN else None), None, theirs
        [row_id] = related_ids(sheet.ctx, field.related_model, [decoded(value)])
        expected = encode(field, key_of(field.related_model, row_id)) if field.target_field.primary_key else None
        return link is not None and link["ref"] == f"{type_of(field.related_model)}:{row_id}", expected, theirs
    if is_cut(value, theirs):
        raise InputError(
            "This text was cut short when you read it, so it cannot show a later change. Leave it out: a draft that "
            "field_edit_text makes is checked for conflicts anyway."
        )
    if isinstance(field, JSONField) and isinstance(theirs, dict | list):
        value = decoded(value)
    expected = encode(field, parse(field, value))
    # Compared as they are shown, so that guessing cannot find a secret key's value.
    return (
        is_unedited(field, *(sheet.layout.without_secrets(field.name, v) for v in (expected, theirs))),
        expected,
        theirs,
    )
