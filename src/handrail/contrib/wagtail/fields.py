"""Adapters for a page's place in the tree, its address, its review, and the tags that are kept in revisions."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from django import forms
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.db.models import Model, Q
from django.http import QueryDict
from django.urls import NoReverseMatch, reverse
from django.utils import translation
from wagtail.models import Site, WorkflowMixin, WorkflowState

from handrail import InputError, entities
from handrail.contrib.taggit import TagsAdapter

BasePage: Any = Site._meta.get_field("root_page").related_model
"""The model that every page type derives from. From Wagtail 8 a site may have its own."""
_BOOLEAN = models.BooleanField()


def page_id(sent: Any) -> int:
    """Return the id in a page's reference, or raise ``InputError``."""
    label, _, key = str(sent.get("ref") if isinstance(sent, dict) else sent).strip().rpartition(":")
    types = {model._meta.label_lower for model in BasePage._meta.apps.get_models() if issubclass(model, BasePage)}
    if not (key.isascii() and key.isdigit() and len(key) < 10) or (label and label.lower() not in types):
        raise InputError(f'Send the ref of a saved page, such as "{BasePage._meta.label_lower}:3", or its id.')
    return int(key)


class DerivedAdapter(entities.FieldAdapter):
    """Serves a value that is worked out from a row, and that is no attribute of it."""

    has_order = False

    def __init__(self, field: Any) -> None:
        super().__init__(field)
        field.value_from_object = self.get

    def set(self, row: Model, value: Any) -> None:
        pass


class ParentAdapter(DerivedAdapter):
    """Serves ``parent``, which the tree keeps in each page's path. Its data is the parent's ``ref`` and ``label``."""

    kind = "page"
    lookups = ("exact", "in")

    def get(self, row: Any) -> Any:
        return self.read_many([row])[0]

    def read_many(self, rows: Sequence[Any]) -> list[Any]:
        paths = [row.path[: -row.steplen] for row in rows]
        parents = {page.path: page for page in BasePage.objects.filter(path__in={*paths} - {""})}
        return [self.encode(parents.get(path)) for path in paths]

    def encode(self, value: Any) -> Any:
        if not isinstance(value, Model):
            return value or None
        page: Any = value
        return {"ref": f"{BasePage._meta.label_lower}:{page.pk}", "label": page.draft_title or page.title}

    def decode(self, data: Any) -> Any:
        return data and {**data}

    def parse(self, sent: Any) -> Any:
        # Whether the user may know of this page is for the form to say, so its title is not read here.
        return {"ref": f"{BasePage._meta.label_lower}:{page_id(sent)}"}

    def same(self, left: Any, right: Any) -> bool:
        return bool((left and left["ref"]) == (right and right["ref"]))

    def diff_text(self, shown: Any) -> str:
        return str(shown.get("label", shown["ref"])) if shown else ""

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        data[name] = str(page_id(value)) if value else ""

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        if parts and list(parts) not in (["exact"], ["in"]):
            raise InputError("parent takes a page's ref, or with __in a list of them.")
        children = Q(pk__in=[])
        for page in BasePage.objects.filter(pk__in=map(page_id, sent if isinstance(sent, list) else [sent])):
            children |= Q(path__startswith=page.path, depth=page.depth + 1)
        return children


class UrlAdapter(DerivedAdapter):
    """Serves ``url``, the address at which visitors find a live page."""

    kind = "url"
    lookups = ("exact",)

    def get(self, row: Any) -> Any:
        return row.get_full_url() if row.live and row.pk else None

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        self.require_storable(sent)
        with suppress(ValueError):
            if isinstance(sent, str) and list(parts) in ([], ["exact"]):
                return Q(live=True, url_path__in=list(_tree_paths(sent.strip())))
        raise InputError('url takes a whole address, or a path such as "/news/".')


def _tree_paths(url: str) -> Iterator[str]:
    """Yield the ``url_path`` that an address stands for under each site's root."""
    address = urlsplit(url)
    path = unquote(address.path).rstrip("/") + "/"
    for root in Site.get_site_root_paths():
        with suppress(NoReverseMatch), translation.override(root.language_code):
            start = reverse("wagtail_serve", args=[""])
            if path.startswith(start) and address.hostname in (None, urlsplit(root.root_url).hostname):
                yield root.root_path + path.removeprefix(start)


def base_type(model: type[Model]) -> ContentType:
    """Return the content type under which workflows know a model's rows."""
    return ContentType.objects.get_for_model((model, *model._meta.get_parent_list())[-1], for_concrete_model=False)


class ReviewAdapter(DerivedAdapter):
    """Serves ``in_review``, which tells whether a workflow waits for a reviewer's decision."""

    kind = "boolean"
    lookups = ("exact",)

    def get(self, row: Model) -> Any:
        return self.read_many([row])[0]

    def _waiting(self, **filters: Any) -> list[str]:
        states = WorkflowState.objects.filter(base_content_type=base_type(self.field.model), **filters)
        return list(states.filter(status=WorkflowState.STATUS_IN_PROGRESS).values_list("object_id", flat=True))

    def read_many(self, rows: Sequence[Model]) -> list[Any]:
        waiting = {*self._waiting(object_id__in=[str(row.pk) for row in rows if row.pk is not None])}
        return [str(row.pk) in waiting for row in rows]

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        if list(parts) not in ([], ["exact"]) or (wanted := entities.adapter_of(_BOOLEAN).parse(sent)) is None:
            raise InputError("in_review takes true or false.")
        return Q(pk__in=self._waiting(), _negated=not wanted)


class DraftTagsAdapter(TagsAdapter):
    """Serves ``ClusterTaggableManager``. The tags of a draft are in its revision, where no query finds them."""

    def read_many(self, rows: Sequence[Model]) -> list[Any]:
        stored = super().read_many(rows)
        return [
            self.read(row) if getattr(row, "has_unpublished_changes", False) else names
            for row, names in zip(rows, stored, strict=True)
        ]


def _page_fields(model: type[Model]) -> list[entities.FieldAdapter]:
    return [
        ParentAdapter(models.JSONField(name="parent", null=True, blank=True, editable=False)),
        UrlAdapter(models.TextField(name="url", verbose_name="live URL", null=True, blank=True, editable=False)),
    ]


def _workflow_fields(model: type[Model]) -> list[entities.FieldAdapter]:
    return [ReviewAdapter(models.BooleanField(name="in_review", default=False, editable=False))]


entities.register_extra_fields(BasePage, _page_fields)
entities.register_extra_fields(WorkflowMixin, _workflow_fields)
entities.register_field("modelcluster.contrib.taggit.ClusterTaggableManager", DraftTagsAdapter)
