"""Turns the argument ``search`` into conditions, by the admin's own search or by its ``search_fields``."""

from contextlib import suppress
from typing import Any

from django.core.exceptions import FieldError, ValidationError
from django.db.models import Q, QuerySet
from django.utils.text import smart_split, unescape_string_literal

from handrail.entities.fields.base import FieldAdapter
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.secrets import is_json
from handrail.entities.policies.admin_search import found_by_admin
from handrail.entities.policies.list_access import fields_on
from handrail.entities.policies.related import unhidden
from handrail.entities.policies.scans import TooMany
from handrail.entities.query.conditions import conditions_of
from handrail.entities.query.filters import Condition, Group, Lookup
from handrail.entities.query.selection import Selection
from handrail.tools import InputError

MAX_SEARCH_WORDS = 12
_SEARCH_PREFIXES = {"^": "istartswith", "=": "iexact", "@": "icontains"}


def apply_search(selection: Selection, text: str) -> None:
    """Keep the rows that show every word, or quoted phrase, in a searched field."""
    words = [_unquoted(word) for word in smart_split(text)]
    if not words:
        return
    declared = {
        str(name): _search_path(str(name)) for name in selection.access.policy.search_fields(selection.access.ctx)
    }
    reached = {name: path for name, path in declared.items() if _is_followed(selection, path)}
    beyond = {
        name: among
        for name, path in declared.items()
        if name not in reached and (among := _searched_beyond(selection, path)) is not None
    }
    allowed, is_long = [*reached, *beyond], len(words) > MAX_SEARCH_WORDS
    # Each word costs a test of each search field. A query language has no such fields, and needs more words.
    if (
        not (allowed and is_long)
        and (found := found_by_admin(selection.access, selection.page, text, allowed)) is not None
    ):
        selection.keep(Group([Condition(Q(pk__in=found))]))
        return
    if is_long:
        raise InputError(f"Search for at most {MAX_SEARCH_WORDS} words.", path="search")
    paths = list(reached.values()) if allowed else _text_paths(selection)
    for word in words:
        hits = [_hit(selection, path, word) for path in paths]
        hits += [_hit_beyond(selection, declared[name], among, word) for name, among in beyond.items()]
        selection.keep(Group([hit for hit in hits if hit], any_holds=True))


def _is_followed(selection: Selection, path: list[str]) -> bool:
    """Return whether a search field is tested as a filter is. The admin's own search opens no page for an inline."""
    return selection.reaches(path) and not selection.names.is_inline(path[0])


def _searched_beyond(selection: Selection, path: list[str]) -> QuerySet[Any] | None:
    """Return the related rows that a search field may look in, where no filter could, such as translations."""
    route = fields_on(selection.access.model, "__".join(path[:-1])) or fields_on(
        selection.access.model, "__".join(path[:-2])
    )
    if len(route) < len(("relation", "field")) or not (relation := route[0]).related_model:
        return None
    if "__".join(field.name for field in route) in selection.list.related_columns:
        return unhidden(selection.access, QuerySet(relation.related_model, using=selection.queryset.db))
    if relation.concrete and selection.names.fields_with(relation.name) is None:
        return None
    return selection.list.searched_rows(route)


def _hit_beyond(selection: Selection, path: list[str], among: QuerySet[Any], word: str) -> Condition | None:
    relation = selection.access.model._meta.get_field(path[0])
    for attempt in (path[1:], path[1:-1]):
        with suppress(FieldError, ValidationError, ValueError, TypeError):
            rows = among.using(selection.queryset.db).filter(**{"__".join(attempt): word}).order_by().values("pk")
            owners = selection.every_row.filter(**{f"{relation.name}__pk__in": rows})
            reads = selection.names.reads(relation) if selection.names.fields_with(relation.name) else set()
            return Condition(Q(pk__in=owners.values("pk")), reads)
    return None


def _text_paths(selection: Selection) -> list[list[str]]:
    readable = {name: field for fields in selection.names.sampled_fields for name, field in fields.readable.items()}
    return [[name, "icontains"] for name, field in readable.items() if _is_searched(adapter_of(field))]


def _is_searched(adapter: FieldAdapter) -> bool:
    return adapter.is_text or (adapter.has_texts and "icontains" in adapter.lookups)


def _hit(selection: Selection, path: list[str], word: str) -> Condition | None:
    """Return a search field's condition, or ``None`` if the field cannot hold the word."""
    for attempt in (path, path[:-1]):
        try:
            return conditions_of(selection, [Lookup(attempt, word, ("search",))])[0]
        except TooMany as error:
            field = selection.names.target(path[0])
            if field.is_relation or not (is_json(field) or adapter_of(field).has_texts):
                raise
            if (
                hint := f"The search left out {path[0]}. {error.problems[0].message}"
            ) not in selection.access.ctx.hints:
                selection.access.ctx.hints.append(hint)
            break
        except InputError:
            continue
    return None


def _search_path(name: str) -> list[str]:
    """Split an entry of ``search_fields``, and add a lookup. ``_hit`` drops it if the entry has its own."""
    lookup = _SEARCH_PREFIXES.get(name[:1])
    return [*name[1:].split("__"), lookup] if lookup else [*name.split("__"), "icontains"]


def _unquoted(word: str) -> str:
    return unescape_string_literal(word) if len(word) > 1 and word[0] in "\"'" and word[0] == word[-1] else word
