"""Checking that a stored row holds the values that a caller expects."""

from collections.abc import Mapping
from typing import Any

from handrail.entities.display.cuts import is_cut
from handrail.entities.display.values import HIDDEN, related_links, shown
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import (
    UNSET,
    FieldChange,
    ValueChange,
    with_delta,
)
from handrail.entities.drafts.conflicts import Conflict
from handrail.entities.drafts.relations import related_ids
from handrail.entities.fields.base import Field
from handrail.entities.fields.parsing import as_list
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import key_of, member_ids
from handrail.entities.fields.secrets import revealed_in, same_secrets
from handrail.entities.forms.conflicts import Report, conflict_error, report
from handrail.tools import InputError, Problem
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import quoted

_ADVICE = (
    "If you have sent this call before, it may have been applied: read the row, and do not repeat a change that it "
    "already has. Otherwise, to make your change on top of their value, send that value in expect."
)


def check_expected(bound: BoundDraft, expect: Mapping[str, Any]) -> None:
    """Fail with a conflict for each field whose stored value is not the expected one."""
    draft = bound.draft
    if draft.stored is None:
        raise InputError(
            "This entity is not saved yet, so there is nothing to expect. Leave expect out.", path="expect"
        )
    problems: list[Problem | Report] = []
    for given, value in expect.items():
        try:
            field = bound.fields.readable.get(bound.resolve_field_name(given))
            if field is None:
                raise InputError("Only a stored, visible field can be expected.")
            agree, expected, theirs = _compared(bound, field, value)
        except InputError as error:
            problems += error.under("expect", quoted(given)[1:-1]).problems
            continue
        change = FieldChange.among(draft.changes).get(field.name)
        if not agree:
            ours = (
                change.new if isinstance(change, ValueChange) else with_delta(expected, change) if change else expected
            )
            conflict = Conflict((field.name,), field, expected, theirs, ours, bound.fields)
            problems.append(report(bound.ctx, draft, conflict, _ADVICE))
        elif change and change.old is not UNSET and _has_same_secrets(bound, field, change.old, theirs):
            # The caller has shown that they know the stored value, so replacing it is no accident.
            change.old = member_ids(field, draft.stored) if field.many_to_many else theirs
    if problems:
        raise conflict_error(problems)


def _has_same_secrets(bound: BoundDraft, field: Field, old: Any, theirs: Any) -> bool:
    """Return whether no secret key has been replaced since the draft began, which the caller could not have seen."""
    return same_secrets(old, theirs, revealed_in(field.name, bound.fields.reveal))


def _compared(bound: BoundDraft, field: Field, value: Any) -> tuple[bool, Any, Any]:
    """Whether the expected and the stored value agree, and both of them, encoded."""
    stored = bound.draft.stored
    assert stored is not None
    if field.many_to_many:
        members = sorted(related_links(bound.access, bound.fields, field.name, member_ids(field, stored)))
        wanted = sorted({*related_ids(bound.ctx, field.related_model, as_list(value))})
        return wanted == members, wanted, members
    theirs = adapter_of(field).read(stored)
    if field.is_relation:
        # Compared as it is shown, so that guessing cannot find the key of a hidden row.
        link = shown(bound.access, bound.fields, field.name, theirs)
        if value in (None, "", "null") or decoded(value) == HIDDEN:
            return link == (HIDDEN if decoded(value) == HIDDEN else None), None, theirs
        [row_id] = related_ids(bound.ctx, field.related_model, [decoded(value)])
        expected = (
            adapter_of(field).encode(key_of(field.related_model, row_id)) if field.target_field.primary_key else None
        )
        return link not in (None, HIDDEN) and link["ref"].partition(":")[2] == row_id, expected, theirs
    if is_cut(value, theirs):
        raise InputError(
            "This text was cut short when you read it, so it cannot show a later change. Leave it out: a draft that "
            "field_edit_text makes is checked for conflicts anyway."
        )
    if adapter_of(field).kind == "json" and isinstance(theirs, dict | list):
        value = decoded(value)
    expected = adapter_of(field).encode(adapter_of(field).parse(value))
    # Compared as they are shown, so that guessing cannot find a secret key's value.
    return (
        adapter_of(field).is_unedited(*(bound.fields.without_secrets(field.name, v) for v in (expected, theirs))),
        expected,
        theirs,
    )
