"""Asking the view behind an autocomplete widget which rows it offers. The view runs here, never over the network."""

import json
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

from asgiref.sync import async_to_sync, iscoroutinefunction
from django.contrib.admin.widgets import AutocompleteMixin
from django.core.exceptions import PermissionDenied
from django.http import Http404, QueryDict
from django.urls import NoReverseMatch, Resolver404, ResolverMatch, get_script_prefix, resolve

from handrail.entities.policies.admin_requests import AdminRequest
from handrail.tools import Context, InputError

MOST_PAGES = 1000
_ADDRESSES = ("data-ajax--url", "data-autocomplete-light-url")
"""The attributes in which Select2 and django-autocomplete-light tell their scripts of the view."""
_UNREADABLE = (
    "This field takes its choices from an autocomplete that no tool can read. Find the row with entity_list, or ask "
    "a person to choose it in the admin."
)


class _Attributes(HTMLParser):
    """Collects the attributes of every tag in some HTML."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.found: dict[str, str] = {}
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found |= {name: value for name, value in attrs if value}


class Autocomplete:
    """The view that a widget's script would ask, and the query that it would send. It answers in Select2's format."""

    def __init__(self, ctx: Context, path: str, match: ResolverMatch, query: QueryDict) -> None:
        self.ctx, self.path, self.match, self.query = ctx, path, match, query

    @classmethod
    def of(cls, ctx: Context, widget: Any) -> "Autocomplete | None":
        """Return the autocomplete of a widget, or ``None`` if the widget lists its choices itself."""
        if isinstance(widget, AutocompleteMixin):
            return cls._of_admin(ctx, widget)
        if not (getattr(widget, "url", None) or hasattr(widget, "get_url") or widget.attrs.keys() & {*_ADDRESSES}):
            return None
        # Some widgets register themselves with their view as they are drawn.
        attributes = _Attributes(widget.render("value", None, {"id": "value"})).found
        address = next(filter(None, map(attributes.get, _ADDRESSES)), None) or getattr(widget, "url", None)
        if not address:
            return None
        parts = urlsplit(str(address))
        if parts.netloc:
            raise InputError(_UNREADABLE)
        try:
            match = resolve("/" + unquote(parts.path).removeprefix(get_script_prefix()))
        except Resolver404:
            raise InputError(_UNREADABLE) from None
        query = QueryDict(parts.query, mutable=True)
        if "data-field_id" in attributes:
            query["field_id"] = attributes["data-field_id"]
        if constants := {each.dst: each.val for each in getattr(widget, "forward", ()) if hasattr(each, "val")}:
            query["forward"] = json.dumps(constants)
        return cls(ctx, parts.path, match, query)

    @classmethod
    def _of_admin(cls, ctx: Context, widget: Any) -> "Autocomplete":
        """Return the admin's own autocomplete, which serves even on a site that has no URLs."""
        site, options, query = widget.admin_site, widget.field.model._meta, QueryDict(mutable=True)
        query.update(
            {"app_label": options.app_label, "model_name": options.model_name, "field_name": widget.field.name}
        )
        match = ResolverMatch(site.autocomplete_view, (), {}, "autocomplete", ["admin"], [site.name])
        try:
            return cls(ctx, widget.get_url(), match, query)
        except NoReverseMatch:
            return cls(ctx, "/autocomplete/", match, query)

    def pages(self, search: str) -> Iterator[list[str]]:
        """Yield the values on each page that the view offers for a search. A refusal offers none."""
        for page in range(1, MOST_PAGES + 1):
            try:
                response = self._respond(search, page)
            except (PermissionDenied, Http404):
                return
            if response.status_code != HTTPStatus.OK:
                return
            try:
                answer = json.loads(response.content)
                items = [item for group in answer["results"] for item in group.get("children", [group])]
                values = [str(item["id"]) for item in items if not item.get("create_id")]
                has_more = answer.get("pagination", answer).get("more")
            except (ValueError, LookupError, TypeError, AttributeError):
                raise InputError(_UNREADABLE) from None
            yield values
            if not (has_more and values):
                return
        raise InputError("This field's autocomplete offers too many rows. Narrow them with search.")

    def _respond(self, search: str, page: int) -> Any:
        request: Any = AdminRequest(self.ctx, None, "autocomplete")  # type: ignore[arg-type]
        request.path = request.path_info = self.path
        request.resolver_match, request.GET = self.match, self.query.copy()
        for name, value in {"q": search, "term": search, "page": str(page)}.items():
            request.GET[name] = value
        view: Callable[..., Any] = self.match.func
        view = async_to_sync(view) if iscoroutinefunction(view) else view
        return view(request, *self.match.args, **self.match.kwargs)
