"""Running one of a ``ModelAdmin``'s own views, without rendering its page.

The admin has no public way to do this. ``test_admin_views.py`` fails if Django changes a name that is used for it.
"""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from http import HTTPStatus
from types import MethodType
from typing import Any, NoReturn

from django.conf import settings
from django.contrib.admin import AdminSite, ModelAdmin
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import Http404, HttpResponseBase, HttpResponseForbidden, HttpResponseNotFound
from django.urls import ResolverMatch, get_resolver, get_urlconf, set_urlconf

from handrail.db.statements import counting_writes
from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_looks import only_looking
from handrail.entities.policies.admin_requests import AdminRequest, absolute, routed_copy
from handrail.entities.policies.admin_shortcuts import option_values
from handrail.entities.policies.admin_urls import Route, is_admin_view, layers_of, rebuilt_view, resolved, urls_with
from handrail.entities.policies.overrides import overrides
from handrail.tools import AccessError, Context, ToolError

_FORM_VIEWS = ("changeform_view", "_changeform_view", "render_change_form")
_VIEWS = {
    "add": ("add_view", *_FORM_VIEWS),
    "change": ("change_view", *_FORM_VIEWS),
    "delete": ("delete_view", "_delete_view", "render_delete_form"),
    "changelist": ("changelist_view",),
}
"""For each page, the methods in which a site can put a rule that no hook tells of."""
_KNOWN_PACKAGES = {
    *("django", "adminsortable2", "django_fsm", "django_object_actions", "guardian", "import_export"),
    *("modeltranslation", "mptt", "nested_admin", "reversion", "simple_history", "treebeard", "unfold"),
}
"""The packages whose views hide no row and no field. So a list need not open each of its rows to find out."""
_COMPUTED = frozenset(name for name, value in vars(AdminRequest).items() if isinstance(value, cached_property))
_routes: dict[Hashable, Route] = {}


class Refused(AccessError):
    """The admin has turned this user away from a page."""


class Stop(BaseException):
    """Leaves a view early. It is no ``Exception``, so that the site's own handlers let it pass."""


class _Doorstep(AdminRequest):
    """A request that passes the decorators of the site's URLconf, and stops at ``admin_view``, which checks CSRF."""

    @property
    def csrf_processing_done(self) -> NoReturn:
        raise Stop


class Visit:
    """One request to an admin page: ``add``, ``change``, ``delete`` or ``changelist``. A ``submission`` is posted.

    The view runs on ``admin``, a copy of the ``ModelAdmin``, so that ``wrap`` changes nothing for anyone else.
    """

    def __init__(
        self,
        ctx: Context,
        model_admin: "ModelAdmin[Any]",
        page: str,
        row: Model | None = None,
        submission: Submission | None = None,
    ) -> None:
        self.ctx, self.original, self._page, self._row = ctx, model_admin, page, row
        self.request = AdminRequest(ctx, model_admin, page, row)
        if submission is not None:
            self.request = self.request.posting(submission)
        self.request.csrf_processing_done = True  # type: ignore[attr-defined]  # No cookie authenticates this request.
        # ``ListPage`` gives the view of a list its rows.
        is_list = page == "changelist" and submission is None
        self.admin = copy.copy(model_admin) if is_list else routed_copy(model_admin, self.request)
        self.admin.admin_site = site = copy.copy(model_admin.admin_site)
        # The sidebar asks about every model of the site, and nobody will see it.
        site.get_app_list = lambda *args, **kwargs: []  # type: ignore[method-assign]
        # There is no query string to preserve, and Django would ask for the site's host to find that out.
        self.admin._get_preserved_qsl = lambda *args: []  # type: ignore[attr-defined]
        self._error: BaseException | None = None
        self.notes: dict[str, Any] = {}
        """What the wrappers keep for their caller."""
        route = _routes.get(key := (model_admin, page, get_resolver(get_urlconf())))
        self._is_public = route.is_public if route else bool(self._path())
        if not self._is_public:
            with self.urls():
                self.request.path = self._path()
        self._route = route if route and route.is_djangos and submission is None else self._find_route()
        # A view may hand over to an admin that it makes for each request.
        if (
            route is None
            and site.is_registered(model_admin.model)
            and site.get_model_admin(model_admin.model) is model_admin
        ):
            _routes[key] = self._route

    def _path(self) -> str:
        return AdminRequest(self.ctx, self.original, self._page, self._row).path

    @cached_property
    def address(self) -> str:
        """The page's path, or an empty text if the site's URLs do not have it."""
        return self._path() if self._is_public else ""

    @cached_property
    def _match(self) -> ResolverMatch:
        with self.urls():
            match = resolved(self._path())
        assert match is not None
        return match

    def _find_route(self) -> Route:
        *decorators, method = layers_of(self._match.func)
        is_plain = len(decorators) == 1 and is_admin_view(self._match.func)
        is_usual = is_plain and getattr(method, "__name__", "") == _VIEWS[self._page][0]
        has_usual_arguments = not self._match.args and self._match.kwargs == self.request.view_arguments
        return Route(self._is_public, decorators, method, is_plain, is_djangos=is_usual and has_usual_arguments)

    @property
    def object_id(self) -> str | None:
        return (self.request.view_arguments if self._route.is_djangos else self._match.kwargs).get("object_id")

    @cached_property
    def runs_site_code(self) -> bool:
        """Whether any of the view's code is the site's own, apart from the hooks that Django's view calls."""
        return self.has_own_url or overrides(self.original, *_VIEWS[self._page])

    @property
    def runs_unknown_code(self) -> bool:
        """Whether that code is other than that of a package whose views are known to hide nothing."""
        names = _VIEWS[self._page]
        classes = type(self.original).__mro__
        packages = {_package_of(each, name) for each in classes for name in names if name in vars(each)}
        is_patched = overrides(object.__new__(ModelAdmin), *names) or not vars(self.original).keys().isdisjoint(names)
        return self.has_own_url or is_patched or not packages <= _KNOWN_PACKAGES

    @property
    def has_own_url(self) -> bool:
        return _has_own_url(self._route, self.original)

    @property
    def has_altered_admin(self) -> bool:
        """Whether the running view has set anything on its admin, or changed a list of fields in place."""
        return not _is_same(self._admin, vars(self.admin)) or self._options != option_values(self.original)

    @property
    def has_altered_request(self) -> bool:
        now = vars(self.request)
        return not _is_same(self._request, now, but=_COMPUTED) or bool(now.get("GET"))

    @property
    def has_written(self) -> bool:
        """Whether the running view, if it is sent a POST, has written to the database."""
        return bool(self._writes)

    def wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Have the view call ``wrapper(method, *arguments)`` in place of the admin's method of this name."""
        setattr(self.admin, name, partial(wrapper, getattr(self.admin, name)))

    def stop(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Leave the view from inside a wrapper. ``run`` then returns ``None``."""
        raise Stop

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Run Handrail's own code inside a wrapper. What it raises leaves the view unseen, and ``run`` raises it."""
        try:
            yield
        except Exception as error:
            self._error = error
            raise Stop from None

    def run(self, *, inner: bool = False) -> HttpResponseBase | None:
        """Return the view's response. ``inner`` runs the form view alone, where only Django's code is around it."""
        # A view may write as it is opened, to mark a row as read. Listing or describing a row must not do that.
        watch = self._rolled_back if self.request.method == "GET" else counting_writes
        self._admin, self._request = dict(vars(self.admin)), dict(vars(self.request))
        self._options = option_values(self.original)
        with self.urls(), watch() if self.runs_site_code else nullcontext() as self._writes:
            try:
                return self._respond(inner=inner)
            except Stop:
                pass
            except PermissionDenied:
                return HttpResponseForbidden()
            except Http404:
                return HttpResponseNotFound()
        if self._error is not None:
            raise self._error
        return None

    def _respond(self, *, inner: bool) -> HttpResponseBase:
        decorators, method = self._route.decorators, self._route.method
        if inner:
            return self.admin._changeform_view(self.request, self.object_id, "", None)  # type: ignore[attr-defined, no-any-return]
        if not (inspect.ismethod(method) and isinstance(method.__self__, ModelAdmin)):
            raise self.unreadable()
        is_save = self.request.method == "POST" and self._page in ("add", "change")
        if is_save and any(name.endswith("_view") and name in vars(self.original) for name in _VIEWS[self._page]):
            # A view that is set on the instance runs on the site's own admin, where nothing could stop it saving.
            raise self.unreadable()
        own = getattr(self.admin, method.__name__, None) or MethodType(method.__func__, self.admin)
        if not self.has_own_url:
            # Besides this, ``admin_view`` only checks CSRF and sets headers.
            if not self.admin.admin_site.has_permission(self.request):
                raise PermissionDenied
            if (response := own(self.request, **self.request.view_arguments)) is None:
                raise self.unreadable()
            return response  # type: ignore[no-any-return]
        match = self._match
        if self._route.is_plain:
            return self.admin.admin_site.admin_view(own)(self.request, *match.args, **match.kwargs)  # type: ignore[no-any-return]
        # The URL's decorators call the site's own admin. ``get_urls`` puts the same ones around the copy.
        view = rebuilt_view(self.admin, match.url_name)
        *rebuilt, _ = layers_of(view) if view else [None]
        if view is None or not rebuilt or decorators[-len(rebuilt) :] != rebuilt:
            raise self.unreadable()
        if len(decorators) > len(rebuilt):
            self.request.__class__ = _Doorstep
            with suppress(Stop), self._rolled_back():
                return match.func(self.request, *match.args, **match.kwargs)  # type: ignore[no-any-return]
            self.request.__class__ = AdminRequest
        return view(self.request, *match.args, **match.kwargs)  # type: ignore[no-any-return]

    def failure(self, response: HttpResponseBase | None, doing: str) -> Exception:
        """Return the error for a response that is not the expected page. ``doing`` is such as "open this row"."""
        said = " ".join(self.request.messages)
        if response is not None and response.status_code == HTTPStatus.OK and not self.request.messages.has_error:
            return self.unreadable()
        return Refused(f"The admin does not let you {doing}. {said}".strip())

    def unreadable(self) -> ToolError:
        link = f": {absolute(self.ctx, self.address) or self.address}" if self.address else "."
        return ToolError(f"The site's admin answers with a page that no tool can read, so a person must use it{link}")

    def _rolled_back(self) -> AbstractContextManager[None]:
        return only_looking(self.ctx, self.original.model)

    @contextmanager
    def urls(self) -> Iterator[None]:
        """An admin site that exists for agents alone has no URLs, and its views need them. Give it some for a while."""
        if self._is_public:
            yield
            return
        earlier = get_urlconf()
        site = self.original.admin_site
        set_urlconf(urls_with(site, (*site._registry.values(),), earlier or getattr(settings, "ROOT_URLCONF", None)))
        try:
            yield
        finally:
            set_urlconf(earlier)


def runs_site_code(ctx: Context, model_admin: "ModelAdmin[Any]", page: str, row: Model | None = None) -> bool:
    """Return ``Visit.runs_site_code``, without a visit once the page's route is known."""
    route = _routes.get((model_admin, page, get_resolver(get_urlconf()))) or Visit(ctx, model_admin, page, row)._route
    return _has_own_url(route, model_admin) or overrides(model_admin, *_VIEWS[page])


def _has_own_url(route: Route, model_admin: "ModelAdmin[Any]") -> bool:
    return not route.is_djangos or overrides(model_admin.admin_site, "admin_view", base=AdminSite)


def _is_same(before: Mapping[str, Any], now: Mapping[str, Any], but: frozenset[str] = frozenset()) -> bool:
    return now.keys() - before.keys() <= but and all(now.get(name, but) is value for name, value in before.items())


def _package_of(holder: type, name: str) -> str:
    """Return the package that has written a class's method. A decorator on an inherited one passes for its author."""
    method = vars(holder)[name]
    is_own = getattr(method, "__qualname__", "").startswith(f"{holder.__qualname__}.")
    return method.__module__.partition(".")[0] if is_own else ""
