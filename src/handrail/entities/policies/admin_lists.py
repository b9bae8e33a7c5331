"""Opening a ``ModelAdmin``'s change list, without paying for its counts, its page of rows or its sidebar."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from django.contrib.admin import ListFilter, ModelAdmin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import unquote
from django.contrib.admin.views.main import IGNORED_PARAMS, SEARCH_VAR
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.utils.http import urlencode

from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_results import has_handled_rows, is_sites_entry, is_sites_own, spare_queries
from handrail.entities.policies.admin_urls import resolved
from handrail.entities.policies.admin_views import Visit, runs_site_code
from handrail.entities.policies.overrides import overrides
from handrail.tools import Context, InputError

_LIST_MAKERS = ("get_changelist", "get_changelist_instance", "get_search_results")


class ListPage:
    """The change list that a user gets for a query string. Making one raises if the admin turns the user away.

    ``every`` is the policy's rows. The ``search`` is only told to the view, since a default may depend on it.
    The view's page is empty, unless it has ``only`` one row.
    """

    def __init__(
        self,
        ctx: Context,
        model_admin: "ModelAdmin[Any]",
        every: QuerySet[Any],
        parameters: Mapping[str, str] | None = None,
        search: str = "",
        lifted: Sequence[str] = (),
        only: Model | None = None,
    ) -> None:
        self._asked, self._only = parameters, only
        self._ctx, self._original, self._every, self._search, self._lifted = ctx, model_admin, every, search, lifted
        self.admin = model_admin
        """The admin as its view has left it. Some views assign to ``list_display``, or keep the request."""
        self.request: HttpRequest = AdminRequest(ctx, model_admin, "changelist")
        self.rows = every
        self.is_table = True
        """False where one row's form stands in for the list."""
        self.has_default_filter = False
        self.parameters: dict[str, str] = {}
        """The query string as the site's view has passed it on, with its defaults."""
        self.filters: list[ListFilter] = []
        """The filters that run code of the site's."""
        self.ordering: Sequence[Any] | None = None
        """The order, where the site's code has made the list."""
        self.list_display: Sequence[Any] | None = None
        """The columns that the site's code has left in the list."""
        self.handles_rows = False
        """Whether the site's code handles the rows of a page, and so may drop or mask one. ``edits_of`` tells."""
        self._results: list[Any] = []
        self._edits: dict[Any, dict[str, Any] | None] = {}
        if parameters or not self._is_stock():
            self._open({**(parameters or {}), **({SEARCH_VAR: search} if search else {})})

    def _is_stock(self) -> bool:
        """Return whether Django's own code would list all of the admin's queryset."""
        model_admin = self.admin
        return not (
            overrides(model_admin, *_LIST_MAKERS)
            or runs_site_code(self._ctx, model_admin, "changelist")
            or any(map(is_sites_entry, model_admin.get_list_filter(self.request)))
        )

    def _open(self, parameters: Mapping[str, str], *, follows: bool = True) -> None:
        visit = Visit(self._ctx, self._original, "changelist")
        visit.request.GET = QueryDict(query := urlencode(parameters))
        visit.request.META = {**visit.request.META, "QUERY_STRING": query}
        self.admin = visit.admin

        def take_list(make: Callable[..., Any], request: HttpRequest) -> Any:
            with visit.apart():
                change_list = visit.notes["list"] = self._read(visit, make, request)
            if not visit.runs_unknown_code:
                visit.stop()
            # The site's view may still refuse. It goes on with the page's rows alone, so its totals cost nothing.
            self.admin, change_list.queryset = copy.copy(visit.admin), change_list.given.all()
            return change_list

        def take_form(render: Any, request: HttpRequest, context: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
            self._keep_only(None if (row := context.get("original")) is None else row.pk)
            visit.stop()

        visit.wrap("get_changelist_instance", take_list)
        visit.wrap("render_change_form", take_form)
        try:
            response = visit.run()
        except Exception:
            if "list" not in visit.notes or self._only is not None:
                raise
            # Code that draws a summary may need a row. What comes after it is then unknown until it is given one.
            self.handles_rows = True
            return
        if response is None or ("list" in visit.notes and response.status_code == HTTPStatus.OK):
            if (change_list := visit.notes.get("list")) is not None:
                self.list_display, self.handles_rows = change_list.list_display, has_handled_rows(change_list)
                self._results = [] if self._only is None else list(change_list.result_list)
            if not all(isinstance(each, Model) for each in self._results):
                raise visit.unreadable()
            return
        with visit.urls():
            is_followed = follows and "list" not in visit.notes and self._follow(visit, response, parameters)
        if not is_followed:
            raise visit.failure(response, f"list {self._original.opts.verbose_name_plural}")

    def _follow(self, visit: Visit, response: HttpResponseBase, parameters: Mapping[str, str]) -> bool:
        """Follow a redirect to this list with a default filter, or to the form of the user's only row."""
        if visit.request.messages.has_error or not response.has_header("Location"):
            return False
        target = urlsplit(urljoin(visit.request.path, response["Location"]))
        if target.path == visit.request.path:
            self._open({**dict(parse_qsl(target.query)), **parameters}, follows=False)
            return True
        match = resolved(target.path)
        name = f"{self._original.opts.app_label}_{self._original.opts.model_name}"
        if match is None or match.url_name not in (f"{name}_change", f"{name}_add"):
            return False
        self._keep_only(unquote(match.kwargs["object_id"]) if "object_id" in match.kwargs else None)
        return True

    def _keep_only(self, key: Any) -> None:
        self.is_table, self.rows = False, self._every.none() if key is None else self._every.filter(pk=key)

    def _read(self, visit: Visit, make: Callable[..., Any], request: HttpRequest) -> Any:
        """Return the ``ChangeList`` for the request that the site's view has passed on, and keep what it says."""
        self.request, self.parameters = request, dict(request.GET.items())  # type: ignore[arg-type]
        request.GET = request.GET.copy()  # type: ignore[assignment]
        for name in self._lifted:
            request.GET.pop(name, None)  # type: ignore[misc]
        root = self._root(request) if visit.runs_site_code else self._every
        root = root if self._only is None else root.filter(pk=self._only.pk)
        before = dict(vars(visit.admin))
        visit.wrap("get_queryset", lambda method, request: root.all())
        spare_queries(visit, reads_rows=self._only is not None)
        if self._search:
            visit.wrap("get_search_results", lambda method, request, rows, text: (rows, False))
        try:
            change_list = make(request)
        except IncorrectLookupParameters:
            raise InputError(
                "The admin's list does not take these filters. entity_describe lists their choices.", path="filters"
            ) from None
        finally:
            for name in {"get_queryset", "get_actions", *_LIST_MAKERS} - before.keys():
                vars(visit.admin).pop(name, None)
        rows = change_list.queryset
        self.filters = [spec for spec in change_list.filter_specs if is_sites_own(type(spec))]
        self.has_default_filter = rows.query.where != root.query.where
        # Django ends an order with the newest row first. Paging ends it with the key in its own way.
        self.ordering = terms[:-1] if (terms := rows.query.order_by)[-1:] == ("-pk",) else terms
        # A join to many rows would repeat ours, and DISTINCT ON would tie the order.
        if rows.query.distinct_fields or len(rows.query.alias_map) > max(len(root.query.alias_map), 1):
            rows = (self._every if root.query.distinct_fields else root).filter(pk__in=rows.values("pk"))
        self.rows = (rows if rows.query.standard_ordering else rows.reverse()).using(self._every.db).defer(None)
        return change_list

    def _root(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the rows that the view starts from. It may have left a note on the request for ``get_queryset``."""
        if not overrides(self._original, "get_queryset"):
            return self._every
        # A tree's list has only the roots until it is filtered. This filter keeps every row.
        filtered = copy.copy(request)
        filtered.GET = request.GET.copy()  # type: ignore[assignment]
        filtered.GET["pk__isnull"] = "False"  # type: ignore[misc]
        rows = self.admin.get_queryset(filtered).using(self._every.db)
        vars(request).update({name: value for name, value in vars(filtered).items() if name != "GET"})
        if rows.query.where != self._every.query.where:
            return rows.filter(pk__in=self._every.order_by().values("pk"))
        return self._every if rows.query.annotations.keys() == self._every.query.annotations.keys() else rows

    def edits_of(self, row: Model) -> dict[str, Any] | None:
        """Return the attributes that the view sets on a row of its page, or ``None`` if it drops the row."""
        if row.pk not in self._edits:
            page = ListPage(self._ctx, self._original, self._every, self._asked, self._search, self._lifted, only=row)
            shown = next((vars(each) for each in page._results if each.pk == row.pk), None)
            stored: dict[str, Any] = next(map(vars, page.rows), {})
            self._edits[row.pk] = shown and {
                name: value for name, value in shown.items() if name not in stored or stored[name] != value
            }
        return self._edits[row.pk]

    def defaults_on(self, names: Sequence[str]) -> Iterator[str]:
        """Yield the parameters on these fields that the view adds, and that a person could replace with their own."""
        for name, value in self.parameters.items():
            if name not in IGNORED_PARAMS and name.partition("__")[0] in names:
                other = ListPage(self._ctx, self._original, self._every, {name: f"{value}0"}, lifted=[name])
                if other.parameters.get(name) != value:
                    yield name
