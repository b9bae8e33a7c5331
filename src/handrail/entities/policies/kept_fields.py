"""The fields of a page that Django's own code builds, sorted once for each form class.

A call mostly needs no more than the class's own fields, and making the form costs as much as reading the row. The class
follows from the user's present rights, which each call asks for anew. No form and no row is kept.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from django import forms
from django.db.models import Model, QuerySet
from django.urls import get_resolver, get_urlconf
from django.utils.functional import SimpleLazyObject

from handrail.entities.fields.code_owners import is_djangos, is_handrails
from handrail.entities.fields.form_data import form_adapters, offered_rows, widget_of
from handrail.entities.fields.registry import model_fields
from handrail.entities.policies.admin_shortcuts import store
from handrail.entities.policies.exposures import Exposure
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.overrides import has_stock_init
from handrail.entities.policies.pages import Page
from handrail.tools import Context

_SORTED = ("readonly", "shown", "masked_fields", "columns", "readable", "secret", "passwords", "computed")


class Layout(NamedTuple):
    """What a ``FieldAccess`` holds, apart from its form."""

    maker: Any
    model: type[Model]
    reveal: frozenset[str]
    page_fields: tuple[str, ...]
    computer: Any
    editable: tuple[str, ...]
    """Those of a user who may change the row."""
    sorted: dict[str, Any]


layouts: dict[Hashable, Layout] = {}


def layout_key(ctx: Context, exposure: Exposure, row: Model | None) -> Hashable:
    """Return all that a stored row's layout follows from. ``row`` is ``None`` if the admin does not look at it."""
    policy: Any = exposure.policy
    _, *answers = policy._class_key(ctx, row)
    classes = (*form_adapters(), *model_fields(exposure.model), get_resolver(get_urlconf()))
    return (exposure, *answers, *policy.admin.list_editable, classes)


def keep(
    key: Hashable, page: Page, writable_fields: Callable[[], FieldAccess], key_now: Callable[[], Hashable]
) -> None:
    """Keep how a stored row's fields are sorted, if its form could be no different for another row or request."""
    maker, list_editable = type(page.form), page.computer.list_editable
    if page.admin is not None or maker.declared_fields or not maker.base_fields.keys() >= {*list_editable}:
        return
    if not all(map(_is_constant, maker.base_fields.values())) or page.form.fields.keys() != maker.base_fields.keys():
        return
    if has_stock_init(maker) and all(map(is_handrails, form_adapters())):
        fields = writable_fields()
        names = {name: _copy(getattr(fields, name)) for name in _SORTED}
        layout = Layout(
            maker, fields.model, fields.reveal, tuple(page.fields), page.computer, tuple(fields.editable), names
        )
        store(layouts, key, layout, key_now)


def _is_constant(field: forms.Field) -> bool:
    """Return whether each form's copy of a field is as the class has it."""
    if not is_djangos(type(widget_of(field))):
        return False
    rows = offered_rows(field)
    return rows is None or (type(rows).all is QuerySet.all and not getattr(field, "limit_choices_to", None))


def _copy(names: Any) -> Any:
    return names.copy() if isinstance(names, dict | set | list) else names


class KeptFields(FieldAccess):
    """The fields of a kept layout. The row's page is opened only if its form is asked for."""

    def __init__(
        self,
        layout: Layout,
        database: Callable[[], str | None],
        may_write: Callable[[], bool],
        open_page: Callable[[], FieldAccess],
    ) -> None:
        vars(self).update({name: _copy(names) for name, names in layout.sorted.items()})
        self.model, self.reveal = layout.model, layout.reveal
        self._layout, self._database, self._may_write, self._open_page = layout, database, may_write, open_page

    @cached_property
    def _opened(self) -> FieldAccess:
        return self._open_page()

    @cached_property
    def form(self) -> Any:  # type: ignore[override]
        return self._opened.form

    @cached_property
    def editable(self) -> dict[str, forms.Field]:  # type: ignore[override]
        return self._opened.editable

    @cached_property
    def page(self) -> Page:  # type: ignore[override]
        layout = self._layout
        form: Any = SimpleLazyObject(lambda: self.form)
        return Page(
            form=form, maker=layout.maker, fields=layout.page_fields, readonly=self.readonly, computer=layout.computer
        )

    @property
    def write_only(self) -> Collection[str]:
        return [name for name in self._layout.editable if name not in self.readable and self._is_writable]

    @cached_property
    def _is_writable(self) -> bool:
        return self._may_write()

    def is_editable(self, name: str) -> bool:
        return name in self._layout.editable and self._is_writable

    @property
    def database(self) -> str | None:
        return self._database()

    @property
    def has_own_init(self) -> bool:
        return False

    @property
    def is_of_new_row(self) -> bool:
        return False

    @property
    def is_of_inline(self) -> bool:
        return False

    @property
    def form_fields(self) -> Mapping[str, forms.Field]:
        return self._layout.maker.base_fields  # type: ignore[no-any-return]
