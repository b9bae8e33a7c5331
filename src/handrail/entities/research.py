"""``search`` and ``fetch``, in the shape that ChatGPT's research asks of a server.

Each takes one text and answers with one block of JSON, so it has no hints and no ``cursor``.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.catalogue.finding import Search
from handrail.entities.catalogue.questions import entity_search
from handrail.entities.catalogue.reading import entity_load
from handrail.entities.display.budget import fitting
from handrail.entities.display.cuts import SHOWN_TEXT
from handrail.entities.display.values import drafted_value, drafted_values
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.labels import addresses_of, label_of
from handrail.entities.drafts.session import DraftSession
from handrail.entities.fields.rows import reference_to, split_reference
from handrail.entities.policies.access import Access
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.searching import SEARCHED_TYPES, search_types, searchable
from handrail.tools import Context, InputError, Tool
from handrail.tools.schema.signatures import Signature


class Source(TypedDict):
    id: str
    title: str
    url: str


class Results(TypedDict):
    results: list[Source]


class Document(Source):
    text: str
    metadata: dict[str, str]


def search(ctx: Context, query: Search) -> Results:
    """Find the site's records by a few words, such as a name or a number. Every word must match, so send few."""
    found = search_types(searchable(ctx)[:SEARCHED_TYPES], query)
    results = [Source(id=hit.link["ref"], title=hit.link["label"], url=_url(hit.access, hit.row)) for hit in found.hits]
    ctx.hints.clear()
    return Results(results=results[: fitting(ctx, len(results), lambda count: results[:count])])


def fetch(ctx: Context, id: str) -> Document:
    """Read the whole of a record, by an id that search gave."""
    if (reference := split_reference(id)) is None:
        raise InputError('Send an id that search gave, such as "blog.article:42".', path="id")
    access = access_by_type(ctx, reference[0], "id")
    access.require("view")
    try:
        draft = DraftSession.of(ctx).resolve_one(ctx, id.strip())
    except InputError as error:
        raise error.under("id") from None
    bound, row = BoundDraft(ctx, access, draft), draft.instance
    lines = [
        f"{name}: {drafted_value(bound, name) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in drafted_values(bound).items()
    ]
    # The longest come last, so that a cut takes nothing else.
    text = "\n".join(sorted(lines, key=lambda line: len(line) if len(line) > SHOWN_TEXT else 0))
    source = Source(id=reference_to(row) or id, title=label_of(ctx, row), url=_url(access, draft.stored))

    def document(length: int) -> Document:
        marker = f"… [cut: {len(text)} characters in all]" if length < len(text) else ""
        return Document(**source, text=text[:length] + marker, metadata={"type": access.type})

    ctx.hints.clear()
    return document(fitting(ctx, len(text), document))


def _url(access: Access, row: Model | None) -> str:
    """Return the address to cite. The admin's page comes first, since the site may not show the row."""
    addresses: dict[str, str] = unless_broken(access.ctx, access.model, partial(addresses_of, access, row), {})
    return addresses.get("admin_url") or addresses.get("url") or ""


def _in_place_of(base: Tool, function: Callable[..., Any]) -> Tool:
    """Return a tool that is switched off with ``base``. It is not registered, since a site may use its name."""
    variant = base.variant(name=function.__name__, description=function.__doc__)
    return replace(variant, signature=Signature(function, Context))


RESEARCH_TOOLS = (_in_place_of(entity_search, search), _in_place_of(entity_load, fetch))
