"""Choosing the few writes of a large proposal whose checks tell whether a person may make all of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.db.querysets import keyed
from handrail.entities.drafts.changes import Changes, MembersChange, ValueChange
from handrail.entities.drafts.formats import ProposedWrite
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import key_of
from handrail.entities.policies.access import Access
from handrail.entities.policies.lookups import access_for
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.tools import Context


def samples_of(ctx: Context, writes: Sequence[ProposedWrite]) -> Sequence[ProposedWrite]:
    """Return writes to check in place of these, and never to apply. At any doubt they are the same ones.

    Where none of the site's code runs in a save, every row that a user sees has the same rights and the same form. So
    one add and one change can stand for the rest, if they set every field and name every related row that any does.
    """
    if len(writes) < 2 or not all(map(_sets_only_values, writes)) or len({(w.type, w.db) for w in writes}) > 1:
        return writes
    access = access_for(ctx, writes[0].type)
    groups = [group for verb in ("add", "change") if (group := [write for write in writes if write.verb == verb])]
    if access is None or not all(_are_alike(access, group) for group in groups):
        return writes
    merged = [_merged(access, group) for group in groups]
    return writes if None in merged else [each for each in merged if each]


def _sets_only_values(write: ProposedWrite) -> bool:
    is_plain = write.verb in ("add", "change") and not (write.follows or write.restores or write.touches)
    return is_plain and {*map(type, write.changes.values())} <= {ValueChange}


def _are_alike(access: Access, writes: Sequence[ProposedWrite]) -> bool:
    """Return whether the user sees the row of each write, and no code of the site's can tell those rows apart."""
    if not (keys := {key_of(access.model, row_id) for write in writes for row_id in write.ids}):
        return access.can("add") and not save_runs_site_code(access, None)
    if None in keys or not (access.can("view") and access.views_all):
        return False
    first = next(iter(access.fetch([key_of(access.model, writes[0].ids[0])]).values()), None)
    if first is None or save_runs_site_code(access, first):
        return False
    return keys == {*access.rows().filter(keyed(access.model, keys)).order_by().values_list("pk", flat=True)}


def _merged(access: Access, writes: Sequence[ProposedWrite]) -> ProposedWrite | None:
    """Return the first write with a change for each field that any of them sets."""
    relations = {name: field for name, field in model_fields(access.model).items() if field.is_relation}
    changes: Changes = {}
    related: dict[str, set[Any]] = defaultdict(set)
    for write in writes:
        changes |= write.changes
        for name in write.changes.keys() & relations.keys():
            related[name].add(write.changes[name].sides[1])
    for name, keys in related.items():
        if not relations[name].target_field.primary_key:
            return None
        changes[name] = MembersChange([str(key) for key in keys - {None}], [])
    return replace(writes[0], changes=changes)
