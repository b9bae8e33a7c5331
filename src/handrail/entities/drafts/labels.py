"""This module makes rows' labels, and the hints that say what each handle is."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from django import forms
from django.db.models import Model, prefetch_related_objects

from handrail.entities.drafts.draft import Draft
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import id_of, is_new, reference_to, type_of
from handrail.entities.fields.secrets import MASK, json_columns, masked, revealed_in, secret_columns
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.admin_requests import absolute
from handrail.entities.policies.exposures import Exposure, exposure_of, revealed
from handrail.exceptions import Path
from handrail.tools import Context
from handrail.tools.wording import quoted

_ADDRESSES = ("admin_url", "preview_url", "url")
LABEL_LENGTH = 200
Naming = Callable[[Model], Any]
SHOWN_IN_A_LIST = 50
_LANGUAGE_FIELDS = ("language", "language_code", "lang", "locale")


class _Withheld(Exception):
    """A label has tried to read a column that is secret or not exposed."""


@cache
def _hidden_columns(model: type[Model], exposure: Exposure | None) -> list[Field]:
    """Return the columns of a model that are secret or that its exposure leaves out."""
    keys, columns, only = model._meta.pk_fields, model_fields(model), exposure.fields if exposure else None
    fields = {*(columns if only is None else only)} - secret_columns(model, revealed(model))
    fields |= {part for name in fields & columns.keys() for part in adapter_of(columns[name]).other_columns}
    return [f for f in model._meta.concrete_fields if f.name not in fields and not f.primary_key and f not in keys]


@contextmanager
def _hiding_columns(row: Model) -> Iterator[None]:
    """Take the secret and unexposed columns off a row for a while. Reading one raises ``_Withheld``."""
    hidden = _hidden_columns(row._meta.model, exposure_of(row))
    loaded, held = vars(row), row._state.fields_cache
    values = {field.attname: loaded.pop(field.attname) for field in hidden if field.attname in loaded}
    related = {field.name: held.pop(field.name) for field in hidden if field.name in held}
    for name in json_columns(row._meta.model) & loaded.keys():
        values[name], loaded[name] = loaded[name], masked(loaded[name], revealed_in(name, revealed(row)))

    def refuse(using: str | None = None, fields: Collection[str] | None = None, **kwargs: Any) -> None:
        if fields is None or any(field.attname in fields for field in hidden):
            raise _Withheld
        row._meta.model.refresh_from_db(row, using, fields, **kwargs)

    loaded["refresh_from_db"] = refuse
    try:
        yield
    finally:
        del loaded["refresh_from_db"]
        loaded.update(values)
        held.update(related)


def _may_hold_hidden(model: type[Model]) -> bool:
    return bool(_hidden_columns(model, exposure_of(model)) or json_columns(model))


def _without_hidden(row: Model, function: Callable[[Model], Any], *, may_hold_hidden: bool = True) -> Any:
    """Call a function on a row while nothing hidden is on that row or on the related rows that it reads."""
    holders = _holders(row, set()) if may_hold_hidden or row._state.fields_cache else []
    while True:
        result = _while_hiding(holders, partial(function, row)) if holders else function(row)
        # A related row that the function has just loaded still had all of its columns.
        if not row._state.fields_cache or len(now := _holders(row, set())) <= len(holders):
            return result
        holders = now


def _while_hiding(holders: Sequence[Model], function: Callable[[], Any]) -> Any:
    with ExitStack() as stack:
        for each in holders:
            stack.enter_context(_hiding_columns(each))
        return function()


def _holders(row: Model, seen: set[int]) -> list[Model]:
    """Return those that may hold something hidden, among a row and the related rows that are loaded with it."""
    seen.add(id(row))
    holders = [row] if _may_hold_hidden(row._meta.model) else []
    for related in row._state.fields_cache.values():
        if isinstance(related, Model) and id(related) not in seen:
            holders += _holders(related, seen)
    return holders


def label_of(ctx: Context, row: Model, naming: Naming = str) -> str:
    """Return a row's label, which shows nothing hidden. ``naming`` makes it for a model that is not exposed."""
    return _labeller(ctx, row._meta.model, naming)(row)


def _labeller(ctx: Context, model: type[Model], naming: Naming) -> Callable[[Model], str]:
    """Return the function that labels the rows of one model."""
    access, may_hold_hidden = access_to(ctx, model), _may_hold_hidden(model)

    def text_of(row: Model) -> str:
        return str(access.policy.label(ctx, row) if access else naming(row))

    def label(row: Model) -> str:
        try:
            text: str = _without_hidden(row, text_of, may_hold_hidden=may_hold_hidden)
        except _Withheld:
            text = ""
        except Exception:
            # A draft may lack what __str__ needs. A stored row may not.
            draft = Draft.on(row)
            stored = draft.stored if draft and draft.changes else None
            if not is_new(row) and stored is None:
                raise
            text = "" if stored is None else label_of(ctx, stored)
        text = " ".join(text[: LABEL_LENGTH * 2].split()) or reference_to(row) or f"new {type_of(row)}"
        return text if len(text) <= LABEL_LENGTH else f"{text[:LABEL_LENGTH]}…"

    return label


def addresses_of(access: Access, row: Model | None) -> Any:
    """Return a stored row's ``admin_url`` and ``url``, as far as it has them without a secret or an unexposed field."""
    if row is None:
        return {}
    links = _without_hidden(row, partial(access.policy.links, access.ctx))
    return {name: absolute(access.ctx, path) or path for name in _ADDRESSES if (path := links.get(name))}


def labels_of(ctx: Context, rows: Sequence[Model], naming: Naming = str) -> list[str]:
    """Return each row's label."""
    labellers = {model: _labeller(ctx, model, naming) for model in {row._meta.model for row in rows}}
    is_one_model = len(labellers) == 1
    return for_each(rows, labellers.popitem()[1] if is_one_model else lambda row: labellers[row._meta.model](row))


def without_secrets(row: Model, compute: Naming) -> Any:
    """Return what the site's code computes for a row, or the mask where it would read a hidden column."""
    try:
        return _without_hidden(row, compute)
    except _Withheld:
        return MASK


def for_each(rows: Sequence[Model], compute: Naming) -> list[Any]:
    """Return a result for each row. A relation that one row's follows is then fetched for all the rest at once."""
    labels, followed = [], set[str]()
    for position, row in enumerate(rows):
        labels.append(compute(row))
        if row._state.fields_cache and (paths := {*_followed(row, "", 3)} - followed):
            followed |= paths
            prefetch_related_objects(list(rows[position + 1 :]), *sorted(paths))
    return labels


def _followed(row: Model, prefix: str, depth: int) -> Iterator[str]:
    for name, related in row._state.fields_cache.items():
        if related is not None and hasattr(type(row), name):
            yield prefix + name
            if depth:
                yield from _followed(related, f"{prefix}{name}__", depth - 1)


def refs_of(ctx: Context, rows: Sequence[Model]) -> list[str | None]:
    """Return each row's reference, under the type that its policy gives it."""
    accesses = {model: access_to(ctx, model) for model in {row._meta.model for row in rows}}
    refs: list[str | None] = []
    for row in rows:
        if (access := accesses[row._meta.model]) is None or (key := row.pk) is None or row._state.adding:
            refs.append(reference_to(row))
        else:
            model = access.policy.type_of(ctx, row)
            kind = access.type if model is access.model else type_of(model)
            refs.append(f"{kind}:{key if type(key) is int else id_of(row, key)}")
    return refs


def links_to(ctx: Context, rows: Sequence[Model], field: forms.Field | None = None) -> list[dict[str, Any]]:
    """Return each row's ``ref`` and ``label``. The form's ``field`` may tell less than ``__str__`` does."""
    labels = labels_of(ctx, rows, getattr(field, "label_from_instance", str))
    return [{"ref": ref, "label": label} for ref, label in zip(refs_of(ctx, rows), labels, strict=True)]


def visible_columns(ctx: Context, draft: Draft) -> Collection[str]:
    if access := access_to(ctx, draft.model):
        fields = access.fields_like(draft.stored)
        return fields.readable.keys() | ((fields.masked_fields | fields.secret) & fields.editable.keys())
    return model_fields(draft.model).keys() - secret_columns(draft.model)


def pending_of(ctx: Context, draft: Draft) -> list[str]:
    """Return the names of the drafted fields that the user may see."""
    if not draft.changes:
        return []
    columns, visible = model_fields(draft.model), visible_columns(ctx, draft)
    return [name for name in draft.changes if name in visible or name not in columns]


def hints_for(ctx: Context, outputs: Sequence[tuple[Path, Draft]]) -> Iterator[str]:
    """Yield a hint for each entity, or for each list of them."""
    groups: dict[str, list[Draft]] = defaultdict(list)
    for path, draft in outputs:
        groups[".".join(map(_step, path)).removesuffix(".*")].append(draft)
    for name, drafts in groups.items():
        if len(drafts) == 1:
            yield f"{drafts[0].handle} (output {name}) is {_facts(ctx, drafts[0])}. {_usage(drafts)}"
        else:
            facts = "; ".join(_facts(ctx, draft) for draft in drafts[:SHOWN_IN_A_LIST])
            if (rest := len(drafts) - SHOWN_IN_A_LIST) > 0:
                facts += f"; and {rest} more"
            yield f"Output {name} holds {len(drafts)} handles, in this order: {facts}. {_usage(drafts)}"


def _step(step: str | int) -> str:
    # A mapping's key may be anyone's text.
    return "*" if isinstance(step, int) else step if step.isidentifier() else quoted(step)


def hint_for_unreturned(ctx: Context, draft: Draft) -> str:
    return f"{draft.handle} is {_facts(ctx, draft)}. {_usage([draft])}"


def _facts(ctx: Context, draft: Draft) -> str:
    options = draft.model._meta
    parents = [options.proxy_for_model] if options.proxy_for_model else list(options.parents)
    kind = type_of(draft.model) + (f" (a subtype of {type_of(parents[0])})" if parents else "")
    if not draft.is_visible:
        return f"a {kind} that you may not see"
    facts = [f"{kind} {'unsaved' if draft.key is None else 'id ' + id_of(draft.model, draft.key)}"]
    languages = [name for name in _LANGUAGE_FIELDS if name in draft.instance.__dict__]
    if languages and getattr(draft.instance, languages[0]) and languages[0] in visible_columns(ctx, draft):
        facts.append(f"language {quoted(str(getattr(draft.instance, languages[0])))}")
    facts.append(quoted(label_of(ctx, draft.instance)))
    if pending := pending_of(ctx, draft):
        facts.append(f"with unsaved changes to {', '.join(pending)}")
    return ", ".join(facts)


def _usage(drafts: Sequence[Draft]) -> str:
    usage = f"Pass {'it' if len(drafts) == 1 else 'one'} wherever a tool takes that entity."
    if any((draft.changes or draft.key is None) and exposure_of(draft.model) for draft in drafts):
        usage += " Nothing is saved until entity_save."
    return usage
