"""This module finds the models that Wagtail's admin edits, and gives each its policy."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db.models import Model
from wagtail.models import Collection, Locale, get_page_models

from handrail import DefinitionError, entities
from handrail.contrib.wagtail.fields import BasePage
from handrail.contrib.wagtail.media import CollectionPolicy, media_policies
from handrail.contrib.wagtail.pages import PagePolicy, TreePolicy
from handrail.contrib.wagtail.permissions import model_of
from handrail.contrib.wagtail.snippets import LocalePolicy, RedirectPolicy, SnippetPolicy
from handrail.contrib.wagtail.viewsets import ModelViewSetPolicy, viewset_of


def policies() -> Iterator[tuple[type[Model], type[entities.Policy]]]:
    """Yield each model with its policy."""
    for model in get_page_models():
        yield model, TreePolicy if model is BasePage else PagePolicy
    yield Locale, LocalePolicy
    yield Collection, CollectionPolicy
    yield from ((model_of(policy.kind), policy) for policy in media_policies())
    if apps.is_installed("wagtail.snippets"):
        from wagtail.snippets.models import get_snippet_models

        names = [app.name for app in apps.get_app_configs()]
        if not apps.ready and names.index("handrail") < names.index("wagtail.snippets"):
            raise DefinitionError('Put "handrail" after "wagtail.snippets" in INSTALLED_APPS, to find every snippet.')
        yield from ((model, SnippetPolicy) for model in get_snippet_models())
    if apps.is_installed("wagtail.contrib.redirects"):
        from wagtail.contrib.redirects.models import Redirect

        yield Redirect, RedirectPolicy


def expose(model: type[Model], **options: Any) -> None:
    policy = dict(policies()).get(model)
    if policy is None and not (isinstance(model, type) and viewset_of(model)):
        raise DefinitionError(
            f"{model!r} is not a page type, a snippet, an image, a document, or a model of yours with a ModelViewSet "
            "and without revisions. Use handrail.entities.expose() for it."
        )
    entities.expose(model, **{"policy": policy or ModelViewSetPolicy, **options})


def expose_all(**options: Any) -> None:
    if unfit := sorted(options.keys() & {"fields", "policy", "reveal", "site"}):
        raise DefinitionError(f"{unfit[0]} is about one model. Pass it to wagtail.expose(), before expose_all().")
    for model, policy in dict(policies()).items():
        if not entities.is_exposed(model):
            entities.expose(model, policy=policy, **options)
