"""The fingerprint of the rows that a proposal deletes or acts on, which tells later whether they have changed."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from django.apps import apps
from django.db.models import Model

from handrail.entities.drafts.seals import Sealer, is_unfilled, sealers

_EACH = "each row"
"""The key of a short fingerprint for each of an action's rows. These only name the rows that have changed."""


def states_of_rows(rows: Sequence[Model], altered: Sequence[Model] | None = None) -> list[str]:
    """Return a state from each sealer. A delete gives the rows that it alters too, of which only the keys count."""
    return [
        json.dumps(
            _parts(sealer, rows, altered or ())
            | {"": _whole_states(sealer, rows, altered or ())[altered is not None]}
            | ({_EACH: [_short(sealer, row) for row in rows]} if altered is None and len(rows) > 1 else {}),
            sort_keys=True,
        )
        for sealer in sealers()
    ]


def whole_of(state: str) -> str:
    """Return one fingerprint of a state, by which a repeated call finds its proposal."""
    return json.loads(state)[""] if state.startswith("{") else state


def is_in_state(state: str, former_names: Mapping[str, str], rows: Sequence[Model], altered: Sequence[Model]) -> bool:
    """Return whether the rows are as they were, apart from fields that a migration has removed or added unfilled."""
    ways = sealers(former_names)
    if not state.startswith("{"):
        return any(state in _whole_states(sealer, rows, altered) for sealer in ways)
    existing = set(_names(ways[0]))
    then = {name: part for name, part in json.loads(state).items() if name in existing}
    return any(_parts(sealer, rows, altered, then) == then for sealer in ways)


def changed_rows(state: str, former_names: Mapping[str, str], rows: Sequence[Model]) -> list[Model]:
    """Return those of the rows that may be the cause when ``is_in_state`` is false."""
    then, ways = set(json.loads(state).get(_EACH, ()) if state.startswith("{") else ()), sealers(former_names)
    return [row for row in rows if then.isdisjoint(_short(sealer, row) for sealer in ways)]


def _short(sealer: Sealer, row: Model) -> str:
    return _whole_states(sealer, [row], ())[1][:12]


def _parts(
    sealer: Sealer, rows: Sequence[Model], altered: Sequence[Model], known: Collection[str] | None = None
) -> dict[str, str]:
    """Return a fingerprint for each model and each field, so that a migration of one spoils no other."""
    facts: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        if owner := row._meta.auto_created:
            # The names in a link table follow those of its field and models, so the field stands for it.
            field = next(f for f in _fields(owner) if f.many_to_many and f.remote_field.through is type(row))
            ends = field.m2m_field_name(), field.m2m_reverse_field_name()
            facts[_path(sealer, owner, field)].append([row.serializable_value(end) for end in ends])
            continue
        facts[sealer.type_of(row)].append(row.pk)
        for field in row._meta.concrete_fields:
            name = _path(sealer, row, field)
            if field.editable and (known is None or name in known or not is_unfilled(row, field)):
                facts[name].append([row.pk, sealer.value_of(row, field)])
    for row in altered:
        facts[sealer.type_of(row)].append({"altered": row.pk})
    return {
        name: sealer.fingerprint([name, sorted(json.dumps(item, sort_keys=True, default=str) for item in items)])[:32]
        for name, items in facts.items()
    }


def _fields(model: Any) -> list[Any]:
    return [*(field for field in model._meta.concrete_fields if field.editable), *model._meta.many_to_many]


def _path(sealer: Sealer, model: Any, field: Any) -> str:
    return f"{sealer.type_of(model)}.{sealer.name_of(model, field)}"


def _names(sealer: Sealer) -> Iterator[str]:
    """Yield the name of every part that a state could have with today's models."""
    model: Any
    for model in apps.get_models():
        yield sealer.type_of(model)
        yield from (_path(sealer, model, field) for field in _fields(model))


def _whole_states(sealer: Sealer, rows: Sequence[Model], altered: Sequence[Model]) -> tuple[str, str]:
    """Return one fingerprint of all the rows, for an action and for a delete. Release 0.1 stored only this."""
    contents = [
        {sealer.name_of(row, f): sealer.value_of(row, f) for f in row._meta.concrete_fields if f.editable}
        for row in rows
    ]
    facts = [sealer.fingerprint([sealer.type_of(row), row.pk, own]) for row, own in zip(rows, contents, strict=True)]
    facts += [f"{sealer.type_of(row)}:{row.pk}" for row in altered]
    return sealer.fingerprint(contents), sealer.fingerprint(sorted(facts))
