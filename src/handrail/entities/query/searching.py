"""One search in several types, each through its own list."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from django.db import OperationalError
from django.db.models import Model

from handrail.db.transactions import is_timeout
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.parsing import storable
from handrail.entities.policies.access import Access
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.lookups import accesses
from handrail.entities.query.listing import select
from handrail.tools import CallError, Context, InputError, ToolError

SEARCHED_TYPES = 40
FOUND_ROWS = 40
"""It is no less than ``SEARCHED_TYPES``, so each type that has a match shows one."""
FOUND_IN_A_TYPE = 10


class Hit(NamedTuple):
    """A row that a search has found, with its ``ref`` and ``label``."""

    access: Access
    row: Model
    link: dict[str, Any]


class Found(NamedTuple):
    hits: list[Hit]
    more: list[str]
    """The types that have, or may have, further matches."""
    skipped: dict[str, str]
    """Why a type could not be searched."""


def searchable(ctx: Context) -> list[Access]:
    """Return the types that the user may view. Those whose admin has a search box come first."""

    def lacks_search(access: Access) -> bool:
        return unless_broken(ctx, access.model, lambda: not access.policy.search_fields(ctx), default=True)

    viewed = [access for access in accesses(ctx) if access.probably_offers("view") or access.offers("view")]
    return sorted(viewed, key=lambda access: (lacks_search(access), access.type))


def search_types(types: Sequence[Access], text: str) -> Found:
    """Return the newest matches of each type, taking one from each in turn."""
    if not text.strip() or not storable(text):
        raise InputError("Send the words to look for, as plain text.", path="query")
    matches: dict[str, list[Hit]] = {}
    more, errors = set[str](), dict[str, CallError]()
    for access in types:
        if isinstance(outcome := _guarded(access, text), CallError):
            errors[access.type] = outcome
            continue
        matches[access.type], has_more = outcome
        more |= {access.type} if has_more else set()
    if errors and not matches and all(isinstance(error, InputError) for error in errors.values()):
        raise InputError(_reason(next(iter(errors.values()))), path="query")
    in_turn = filter(None, chain.from_iterable(zip_longest(*matches.values())))
    # A parent model's list may give a row the same ref as its own type does.
    distinct: dict[str, Hit] = {}
    for hit in in_turn:
        distinct.setdefault(hit.link["ref"], hit)
    hits = list(distinct.values())
    more |= {hit.access.type for hit in hits[FOUND_ROWS:]}
    return Found(hits[:FOUND_ROWS], sorted(more), {name: _reason(error) for name, error in errors.items()})


def _reason(error: CallError) -> str:
    return (error.problems[0].message if isinstance(error, InputError) else error.message)[:200]


def _guarded(access: Access, text: str) -> tuple[list[Hit], bool] | CallError:
    """Return one type's matches, or the reason why it has given none."""

    def ask() -> tuple[list[Hit], bool] | CallError:
        try:
            return _matches(access, text)
        except CallError as error:
            return error
        except OperationalError as error:
            if not is_timeout(error):
                raise
            return ToolError("The database took too long. Use entity_list with filters.")

    return unless_broken(access.ctx, access.model, ask, None) or ToolError("The site's code refused or failed.")


def _matches(access: Access, text: str) -> tuple[list[Hit], bool]:
    selection = select(access, {}, text)
    scan = selection.scan()
    found = selection.first(selection.queryset.order_by("-pk"), FOUND_IN_A_TYPE + 1, scan)
    rows = list({row.pk: row for row in found[:FOUND_IN_A_TYPE]}.values())
    hits = [Hit(access, row, link) for row, link in zip(rows, links_to(access.ctx, rows), strict=True)]
    return hits, len(found) > FOUND_IN_A_TYPE or scan.stopped_at is not None
