"""The proposer's draft, after a proposal that was made from it is applied."""

from typing import Any

from handrail.entities.changes import Changes
from handrail.entities.drafts import Draft
from handrail.entities.layouts import model_fields
from handrail.entities.values import read


def settle(draft: Draft, applied: Changes, saved: Draft) -> None:
    """Take what has been applied out of the proposer's draft, and keep what they have changed since."""
    draft.key, draft.alias, draft.defaults = saved.key, saved.alias, {}
    assert saved.stored is not None
    columns = model_fields(draft.model)
    for name, change in list(draft.changes.items()):
        done = applied.get(name)
        if "change" in change:
            _settle_inline(change, done or {"add": [], "change": {}, "remove": []})
            pending = any(change[side] for side in ("add", "change", "remove"))
        elif "add" in change:
            change.pop("old", None)
            change |= {
                side: [i for i in change[side] if i not in (done or {}).get(side, ())] for side in ("add", "remove")
            }
            pending = bool(change["add"] or change["remove"])
        else:
            pending = done is None or change["new"] != done["new"]
            if name in columns and (done is not None or "old" not in change):
                change["old"] = read(columns[name], saved.stored)
        if not pending:
            del draft.changes[name]


def _settle_inline(change: dict[str, Any], done: dict[str, Any]) -> None:
    for row in map(_values, done["add"]):
        drafted = list(map(_values, change["add"]))
        if row in drafted:
            del change["add"][drafted.index(row)]
    change["remove"] = [key for key in change["remove"] if key not in done["remove"]]
    for key, row in done["change"].items():
        later = change["change"].get(key, {})
        for name in row.keys() & later.keys():
            if later[name].get("new") == row[name].get("new"):
                del later[name]
            else:
                later[name]["old"] = row[name].get("new")
    change["change"] = {key: row for key, row in change["change"].items() if row}


def _values(changes: Changes) -> dict[str, Any]:
    # Not the whole change: a proposal has its own copy of each upload.
    return {name: change.get("new", change.get("add")) for name, change in changes.items()}
