"""Finding out whether a row has been edited since it was added, before an undo deletes it."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model, Value

from handrail.entities.changes import Change, Changes, member_ids
from handrail.entities.history.seals import KEY_IS_GONE, is_automatic, is_key_gone, is_unfilled, sealers
from handrail.entities.layouts import Layout, model_fields
from handrail.entities.values import Field, is_unedited, read
from handrail.tools import InputError

_EDITED = "This was edited after the row was added, and deleting it would lose that."
_UNRECORDED = (
    "This holds a value that the history has no record of, so it counts as edited after the row was added, and "
    "deleting the row would lose that. If the row is to go all the same, use entity_delete."
)


def require_unedited(
    layout: Layout, row: Model, recorded: Changes, sealed: Mapping[str, str | None], data: Mapping[str, Any], *path: str
) -> None:
    """Fail if any field has been edited, even one that is hidden, or that the add form or the model lacked.

    ``recorded`` and ``sealed`` are what the history has of this row, and ``data`` is its whole entry.
    """
    fields, ways = model_fields(type(row)), sealers(data.get("former_names"))
    intact = {
        name: any(sealer.seal(row, field) == sealed[name] for sealer in ways)
        for name, field in fields.items()
        if sealed.get(name)
    }
    _require_key(row, intact, data.get("key"), path)
    for name, field in fields.items():
        # A column without a seal is the site's own, unless a migration has made it editable since.
        if name in intact or (name in sealed and not field.editable):
            problem = "" if intact.get(name, True) else _EDITED
        elif "add" in (then := recorded.get(name, {})) or "new" in then:
            problem = "" if _holds(row, field, then) else _EDITED
        else:
            problem = "" if _is_nobodys_work(field) or is_unfilled(row, field) else _UNRECORDED
        if problem:
            raise InputError(problem, path=(*path, name) if name in layout.readable else path)


def _require_key(row: Model, intact: Mapping[str, bool], key: str | None, path: tuple[str, ...]) -> None:
    if not intact or any(intact.values()):
        return
    # Release 0.1 did not store which key it used. But only another key can break the seal of a primary key.
    if is_key_gone(key) or (key is None and row._meta.pk.name in intact):
        raise InputError(
            f"There is no telling whether the row has changed since it was added: {KEY_IS_GONE}. If the row is to go "
            "all the same, use entity_delete.",
            path=path,
        )
    if key is None:
        raise InputError(f"Either the row was edited after it was added, or {KEY_IS_GONE}.", path=path)


def _holds(row: Model, field: Field, then: Change) -> bool:
    if field.many_to_many:
        return member_ids(field, row) == then.get("add")
    return "new" in then and is_unedited(field, then["new"], read(field, row))


def _is_nobodys_work(field: Field) -> bool:
    """Whether every row gets a value here without anyone giving one, as it gets a key, a time stamp or a UUID."""
    if field.primary_key or is_automatic(field) or getattr(field, "auto_now_add", False):
        return True
    if field.editable:
        return False
    if field.has_default():
        return callable(field.default) and field.get_default() not in field.empty_values
    return hasattr(field.db_default, "resolve_expression") and not isinstance(field.db_default, Value)
