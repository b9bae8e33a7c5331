"""The language tabs of django-parler's admin. Each is a page of its own, whose form edits one translation."""

from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import Http404

from handrail.entities.fields.form_data import new_submission, register_form, widget_of
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.translations import TRANSLATIONS, TranslationsAdapter
from handrail.entities.policies.admin_requests import absolute
from handrail.entities.policies.admin_views import Refused, Visit
from handrail.entities.policies.pages import Page
from handrail.tools import AccessError, Context, InputError, ToolError

_HOOKS = (
    *("change_view", "changeform_view", "render_change_form", "get_queryset", "get_object", "get_form", "get_fields"),
    *("get_fieldsets", "get_exclude", "has_view_permission", "has_change_permission", "has_view_or_change_permission"),
)
"""The methods with which a site can show less on one tab than on another."""


def translations_of(model: type[Model]) -> TranslationsAdapter | None:
    adapter = adapter_of(field) if (field := model_fields(model).get(TRANSLATIONS)) else None
    return adapter if isinstance(adapter, TranslationsAdapter) else None


def language_of(page: Page) -> str | None:
    return getattr(page.form, "language_code", None)


def offer_translations(page: Page, model: type[Model], open_tab: Callable[[str], Page]) -> None:
    """Add the field ``translations`` to a page that has tabs, unless one of them hides a part of its value."""
    adapter = translations_of(model)
    if adapter is None or "language_tabs" not in page.context or not _shows_all(page, adapter):
        return
    if _has_own_hooks(page.admin):
        try:
            others = adapter.read(page.form.instance).keys() - {language_of(page)}
            if not all(_shows_all(open_tab(code), adapter) for code in others):
                return
        except (AccessError, ToolError):
            return
    if not page.form.fields.keys().isdisjoint(adapter.form_fields):
        page.form.fields[TRANSLATIONS] = forms.JSONField(required=False)
    vars(page.form)["shows_translations"] = True


def _with_translations(form: Any, shown: Sequence[str]) -> Sequence[str]:
    return [*shown, TRANSLATIONS] if getattr(form, "shows_translations", False) else shown


register_form(_with_translations)


def _shows_all(page: Page, adapter: TranslationsAdapter) -> bool:
    widgets = [widget_of(field) for name, field in page.form.fields.items() if name in adapter.form_fields]
    is_masked = any(widget.is_hidden or isinstance(widget, forms.PasswordInput) for widget in widgets)
    return bool(adapter.form_fields) and {*adapter.form_fields} <= {*page.fields} and not is_masked


def _has_own_hooks(admin: Any) -> bool:
    classes = [each for each in type(admin).__mro__ if each.__module__.partition(".")[0] not in ("django", "parler")]
    return any(name in vars(each) for each in (admin, *classes) for name in _HOOKS)


class TranslationRemoval:
    """The removal of one translation through the admin's view. Making it fails if that view would refuse."""

    def __init__(self, ctx: Context, admin: Any, adapter: TranslationsAdapter, row: Model, code: str) -> None:
        submission = new_submission()
        submission.data["post"] = "yes"
        self.visit, self.row, self.code = Visit(ctx, admin, "change", row, submission), row, code
        request = self.visit.request
        own = list(self._rows(inlines=False))
        if not all(admin.has_delete_permission(request, translation) for translation in own):
            raise self._refusal()
        if adapter.holds_more(row, code) or list(self._rows(inlines=admin.delete_inline_translations)) != own:
            link = absolute(ctx, self.visit.address) or self.visit.address
            raise InputError(
                "Removing this translation would also remove files, relations or translations of inline rows. "
                f"A person must do it in the admin: {link}?{admin.query_language_key}={code}",
                path=(TRANSLATIONS, code),
            )

    def _rows(self, *, inlines: bool) -> Iterator[Model]:
        admin: Any = self.visit.admin
        for rows in admin.get_translation_objects(self.visit.request, self.code, obj=self.row, inlines=inlines):
            yield from rows

    def _refusal(self) -> Refused:
        return Refused(f"The admin does not let you remove the translation {self.code}.")

    def run(self) -> None:
        admin: Any = self.visit.admin
        try:
            with self.visit.urls():
                response = admin.delete_translation(self.visit.request, quote(str(self.row.pk)), self.code)
        except (PermissionDenied, Http404):
            raise self._refusal() from None
        if response.status_code != HTTPStatus.FOUND or any(self._rows(inlines=False)):
            raise self._refusal()
