"""This module finds out whether the site's middleware and second factor let a call into the admin."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from django.contrib.admin import AdminSite
from django.db.models import Model

from handrail.db.querysets import sql_of
from handrail.entities.policies.admin import AdminPolicy
from handrail.entities.policies.exposures import Exposure, exposures
from handrail.tools import AccessError, Context
from handrail.tools.base import BaseTool
from handrail.tools.middleware import has_middleware, refusal_of_page
from handrail.tools.requests import SiteRequest, share_additions
from handrail.tools.schema.json_schema import ENTITY

SECOND_FACTOR = (
    "The admin asks for a second factor, and this caller's login did not pass one. Log in to the admin with it, then "
    "make a new token there or connect again."
)
_TIME = re.compile(r"\d\d:\d\d:\d\d")
OTHER_ROWS = (
    "The site's middleware gives the admin of %s other rows than it gives this tool, as when it sets a tenant only at "
    "the admin's address. Call the entity tools directly. The site can mend this tool by setting it at every address."
)


def admin_sites() -> list[AdminSite]:
    """Return each admin site that decides on an exposed model."""
    return list(dict.fromkeys(one.policy.site for one in exposures.values() if isinstance(one.policy, AdminPolicy)))


def works_on_entities(tool: BaseTool) -> bool:
    return tool.origin.startswith(("handrail.entities.", "handrail.ui.")) or ENTITY in tool.inputs.shape.all_marks


def pages_of(tools: Iterable[BaseTool], arguments: object = None) -> list[str | None]:
    """Return the pages at which the middleware may see a call or a list of these tools, the best first.

    Whatever other admin the call then uses is checked by ``is_admitted``.
    """
    if not any(map(works_on_entities, tools)):
        return [None]
    if isinstance(arguments, Mapping):
        for name in ("type", "entity"):
            if isinstance(text := arguments.get(name), str) and (named := exposures.get(text.partition(":")[0])):
                return [page_of(named)]
    return [*(f"{site.name}:index" for site in admin_sites()), None]


def page_of(exposure: Exposure) -> str | None:
    """Return the URL name of a model's change list, or ``None`` if no admin decides on it."""
    return _changelist(exposure.policy.site, exposure.model) if isinstance(exposure.policy, AdminPolicy) else None


def _changelist(site: AdminSite, model: type[Model]) -> str:
    return f"{site.name}:{model._meta.app_label}_{model._meta.model_name}_changelist"


def has_entered(ctx: Context, site: AdminSite) -> bool:
    """Return whether the middleware has let this call through at some page of an admin site."""
    request = ctx.caller.site_request
    if request is None:
        return False
    share_additions(request.user, ctx.user)
    return any(page.partition(":")[0] == site.name and not refusal for page, refusal in request.admin_answers.items())


def is_admitted(ctx: Context, policy: AdminPolicy) -> bool:
    """Return whether this call gets as far as a model's admin. If not, a failure of the call gives the reason."""
    if not has_middleware():
        return True
    request, site, page = ctx.site_request, policy.site, _changelist(policy.site, policy.model)
    share_additions(request.user, ctx.user)
    answers = request.admin_answers
    if ctx.caller.site_request and (request.admin_page or "").partition(":")[0] != site.name:
        if page not in answers:
            answers[page] = _refusal_from_outside(ctx, policy, page)
    elif site.name not in answers and page not in answers:
        answers[page] = refusal_of_page(request, ctx.user, page)
    refusal = answers.get(page)
    reason = str(refusal) if refusal else SECOND_FACTOR if lacks_second_factor(site, request, ctx.user) else None
    if reason is not None:
        request.reasons[reason] = None
    return reason is None


def _refusal_from_outside(ctx: Context, policy: AdminPolicy, page: str) -> Exception | None:
    """Return why a call at another address may not use an admin: a guard, or a tenant that only the admin gets."""
    queries = []

    def look(asking: SiteRequest) -> None:
        queries.append(_query_of(Context(replace(ctx.caller, site_request=asking)), policy))

    if refusal := refusal_of_page(ctx.site_request, ctx.user, page, look):
        return refusal
    return None if queries == [_query_of(ctx, policy)] else AccessError(OTHER_ROWS % policy.model._meta.label_lower)


def _query_of(ctx: Context, policy: AdminPolicy) -> object:
    """Return the query for a user's rows, less its times, which may be the clock's. It is ``None`` if there is none."""
    try:
        rows = policy.rows(ctx)
        sql, parameters = sql_of(rows)
    except Exception:
        # An admin may fail for someone who has no right to it. Otherwise the call meets this error again.
        return None
    return rows.db, sql, [each for each in map(str, parameters) if not _TIME.search(each)]


def lacks_second_factor(site: AdminSite, request: SiteRequest, user: Any) -> bool:
    """Return whether a site refuses the user, and would not if django-otp had verified their login."""
    if not callable(is_verified := getattr(user, "is_verified", None)) or is_verified():
        return False
    asking = copy.copy(request)
    asking.user = copy.copy(user)
    if site.has_permission(asking):
        return False
    asking.user.is_verified = lambda: True
    return bool(site.has_permission(asking))
