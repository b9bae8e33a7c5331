"""The policy of a model that one of the site's ``ModelViewSet`` classes edits, and that is no snippet."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import Group
from django.db.models import Model, QuerySet
from wagtail import hooks
from wagtail.admin.viewsets.model import ModelViewSet
from wagtail.models import RevisionMixin

from handrail import Context
from handrail.contrib.wagtail.snippets import ViewSetPolicy
from handrail.contrib.wagtail.visits import WagtailRequest, with_mixin


@cache
def viewset_of(model: type[Model]) -> Any:
    """Return a model's viewset, or ``None``. Users, groups and Wagtail's own models have views with other rules."""
    if issubclass(model, AbstractBaseUser | Group | RevisionMixin) or model.__module__.startswith("wagtail."):
        return None
    registered = _flattened(hook() for hook in hooks.get_hooks("register_admin_viewset"))
    return next((each for each in registered if isinstance(each, ModelViewSet) and each.model is model), None)


def _flattened(viewsets: Iterable[Any]) -> Iterator[Any]:
    for each in viewsets:
        inner = each if isinstance(each, list | tuple) else getattr(each, "registerables", None)
        yield from [each] if inner is None else _flattened(inner)


class _Listing:
    """Makes a list's view answer with its rows."""

    def get(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.get_queryset()


class ModelViewSetPolicy(ViewSetPolicy):
    """The rules of one such model. Its rows are those of the viewset's list."""

    @property
    def viewset(self) -> Any:
        return viewset_of(self.model)

    def rows(self, ctx: Context) -> QuerySet[Any]:
        rows = super().rows(ctx)
        if not self.allows(ctx, "view", None):
            return rows.none()
        visit = WagtailRequest(ctx, self.address("index"))
        listed = visit.run(with_mixin(visit.resolver_match.func, _Listing))  # type: ignore[union-attr]
        return rows.filter(pk__in=listed.order_by().values("pk")) if isinstance(listed, QuerySet) else rows.none()
