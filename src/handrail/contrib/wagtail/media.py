"""The policies of images and documents, and of the collections that hold them."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import Any

from django.core.files import File
from django.db.models import Model, Q, QuerySet
from django.forms import NumberInput, modelform_factory
from django.urls import NoReverseMatch
from wagtail import hooks
from wagtail.models import Collection

from handrail import AccessError, Context, entities
from handrail.contrib.wagtail.base import UniformPages, is_admitted
from handrail.contrib.wagtail.editors import Bind
from handrail.contrib.wagtail.panels import Layout, is_same_for_all_rows
from handrail.contrib.wagtail.permissions import model_of, permission_policy
from handrail.contrib.wagtail.snippets import GenericEditor, GenericPolicy
from handrail.contrib.wagtail.visits import WagtailRequest

SEEING = ["change", "delete", "choose"]
"""With one of these permissions, a user finds a row in Wagtail's list or in its chooser."""
THUMBNAIL = "max-165x165"
"""Wagtail's own list and chooser show this rendition, so most images have it already."""
_IN_MEMORY = 1024 * 1024


class MediaEditor(GenericEditor):
    """Wagtail's views to add and to edit an image or a document. Who may only choose one gets the chooser's fields."""

    def may_refuse(self, row: Model | None) -> bool:
        return False

    def differs_by_row(self, row: Model) -> bool:
        return False

    def open(self, row: Model | None, *, brief: bool = False) -> entities.Page:
        if row is None or self.policy.permits(self.ctx, "change", row):
            return super().open(row, brief=brief)
        maker, names = modelform_factory(self.policy.model, fields=()), self.policy.fields(self.ctx, row)
        return entities.Page(form=maker(instance=row), maker=maker, fields=names, readonly=names, inlines=())

    def page_of(self, form: Any, maker: Any, layout: Layout, row: Model | None, **more: Any) -> entities.Page:
        return super().page_of(form, partial(maker, user=self.ctx.user), layout, row, **more)

    def binding(self, bind: Bind) -> type:
        keep = self._keep_until_commit

        class Binding(super().binding(bind)):  # type: ignore[misc]
            def form_valid(self, form: Any) -> Any:
                if "file" in form.changed_data and (replaced := form.initial.get("file")):
                    keep(replaced.storage, replaced.name)
                return super().form_valid(form)

        return Binding

    def _keep_until_commit(self, storage: Any, name: str) -> None:
        """Put a replaced file back if the call is rolled back. Wagtail's form deletes it at once."""
        if not storage.exists(name):
            return
        copy = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - it must outlast this method
        with storage.open(name) as stored:
            shutil.copyfileobj(stored, copy)
        self.ctx.work.on_rollback(lambda: storage.exists(name) or storage.save(name, File(copy, name)))
        self.ctx.work.afterwards(copy.close)


class ImageEditor(MediaEditor):
    """Also offers the focal point, and gives the renditions from which thumbnails are made."""

    def page_of(self, form: Any, maker: Any, layout: Layout, row: Model | None, **more: Any) -> entities.Page:
        for name, field in form.fields.items() if row else ():
            if name.startswith("focal_point_"):
                # The editor's script fills these hidden inputs in, as a person drags over the image.
                field.widget = NumberInput()
        return super().page_of(form, maker, layout, row, **more)

    def file_url(self, row: Model, name: str, url: str | None) -> str | None:
        # Only the editor links to the original.
        return url if self.policy.permits(self.ctx, "change", row) else None

    def thumbnail_source(self, row: Any, name: str) -> Any:
        # The original may be missing, or damaged. Whoever reads it next reports that.
        with suppress(OSError):
            if name == "file":
                return row.get_rendition(THUMBNAIL).file
        return super().thumbnail_source(row, name)


class DocumentEditor(MediaEditor):
    """Also asks what Wagtail asks before it serves a document, such as the privacy of its collection."""

    def file_url(self, row: Any, name: str, url: str | None) -> str | None:
        if name != "file":
            return url
        visit = WagtailRequest(self.ctx, self.policy.address("edit", row))
        # A password that was typed into a browser opens nothing here.
        visit.session = {}  # type: ignore[assignment]
        if any(hasattr(hook(row, visit), "status_code") for hook in hooks.get_hooks("before_serve_document")):
            raise AccessError("The site does not serve this document's file to you. Its collection may be private.")
        return self.policy.links(self.ctx, row).get("url")  # type: ignore[no-any-return]


class MediaPolicy(GenericPolicy):
    """The rules of a model whose permissions go by collection, and by who uploaded a row."""

    kind: str
    in_chooser: Sequence[str]
    """The fields that Wagtail's chooser shows or searches."""

    def base_form(self) -> Any:
        return getattr(import_module(f"wagtail.{self.kind}s.forms"), f"get_{self.kind}_base_form")()

    @classmethod
    def rules(cls) -> Any:
        return permission_policy(cls.kind)

    def permits(self, ctx: Context, action: str, row: Any = None) -> bool:
        if row is None:
            return bool(self.rules().user_has_permission(ctx.user, action))
        return bool(self.rules().user_has_permission_for_instance(ctx.user, action, row))

    def rows(self, ctx: Context) -> QuerySet[Any]:
        if not is_admitted(ctx):
            return self.model._default_manager.none()
        rows: QuerySet[Any] = self.rules().instances_user_has_any_permission_for(ctx.user, SEEING)
        return rows.select_related("collection", "uploaded_by_user")

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        actions = SEEING if verb == "view" else [verb]
        return is_admitted(ctx) and any(self.permits(ctx, action, row) for action in actions)

    def why_not(self, ctx: Context, verb: str, row: Any) -> str:
        return "In its collection you may only choose it." if row and self.allows(ctx, "view", row) else ""

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return [*self.in_chooser, *(["file_size"] if self.permits(ctx, "change", row) else [])]

    def is_uniform(self, ctx: Context) -> bool:
        if not (type(self.rules()).__module__.startswith("wagtail.") and is_same_for_all_rows(None, self.base_form())):
            return False
        if ctx.user.is_superuser or not self.permits(ctx, "change"):
            return True
        changeable = self.rules().instances_user_has_permission_for(ctx.user, "change")
        return not self.rows(ctx).exclude(pk__in=changeable.values("pk")).exists()

    def ordering(self, ctx: Context) -> Sequence[Any]:
        return ["-created_at"]

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        return {"admin_url": self.address("edit", row)} if self.permits(ctx, "change", row) else {}


class ImagePolicy(MediaPolicy):
    """The rules of images."""

    kind, namespace, pages_class = "image", "wagtailimages", ImageEditor
    in_chooser = ("title", "file", "description", "collection", "tags", "width", "height", "created_at")

    def search_fields(self, ctx: Context) -> Sequence[str]:
        return ["title", "description", "tags__name"]


class DocumentPolicy(MediaPolicy):
    """The rules of documents."""

    kind, namespace, pages_class = "document", "wagtaildocs", DocumentEditor
    in_chooser = ("title", "file", "collection", "tags", "created_at")

    def search_fields(self, ctx: Context) -> Sequence[str]:
        return ["title", "tags__name"]

    def links(self, ctx: Context, row: Any) -> dict[str, str]:
        with suppress(NoReverseMatch):  # A site need not serve documents.
            return super().links(ctx, row) | {"url": row.url}
        return super().links(ctx, row)


def media_policies() -> list[type[MediaPolicy]]:
    """Return the policy of each kind of media that the site has installed."""
    return [policy for policy in (ImagePolicy, DocumentPolicy) if model_of(policy.kind)]


class CollectionPolicy(entities.Policy):
    """Lets a user read the collections in which they have a permission, to choose one or to filter by it."""

    pages_class = UniformPages

    def rows(self, ctx: Context) -> QuerySet[Any]:
        known = Q(pk__in=[])
        for policy in media_policies() if is_admitted(ctx) else ():
            known |= Q(pk__in=policy.rules().collections_user_has_any_permission_for(ctx.user, SEEING).values("pk"))
        return Collection.objects.filter(known)  # type: ignore[no-any-return]

    def allows(self, ctx: Context, verb: str, row: Any) -> bool:
        if verb != "view" or not is_admitted(ctx):
            return False
        return any(policy.rules().user_has_any_permission(ctx.user, SEEING) for policy in media_policies())

    def fields(self, ctx: Context, row: Any) -> Sequence[str]:
        return ["name", "depth"]

    def ordering(self, ctx: Context) -> Sequence[Any]:
        return ["path"]
