"""An inline's rows and fields, as one user may read and write them."""

import copy
import re
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

from django.db import router
from django.db.models import Model
from django.forms import BaseInlineFormSet
from django.forms.formsets import DELETION_FIELD_NAME

from handrail.entities.fields.rows import copy_of, id_of
from handrail.entities.fields.secrets import revealed_in
from handrail.entities.policies.base import Form, Formset, Inline
from handrail.entities.policies.exposures import exposure_of, revealed
from handrail.entities.policies.field_access import FieldAccess, overrides_init
from handrail.entities.policies.overrides import has_stock_init
from handrail.entities.policies.pages import Page
from handrail.tools import AccessError

MANY = 10
"""Past this many inline rows or members, it pays to find out whether a save can spare work for each."""


class InlineAccess:
    """One inline of a row's page. It is ``visible`` unless the exposure's ``fields`` leaves it out.

    An inline inside the row ``key`` of an ``outer`` one has its path as its name, such as ``lessons.3.exercises``.
    """

    def __init__(
        self,
        inline: Inline,
        parent: Model,
        *,
        visible: bool,
        writable: bool,
        outer: "InlineAccess | None" = None,
        key: str = "",
        alike: dict[str, tuple[Hashable, FieldAccess]] | None = None,
    ) -> None:
        self._alike = {} if alike is None else alike
        """The last answer of ``like`` for each inline. The pages of one model share it for a call."""
        self.inline, self.outer, self.key = inline, outer, key
        self.name: str = f"{outer.name}.{key}.{inline.name}" if outer else inline.name
        self.visible = visible
        self.can_add = writable and inline.can_add
        self.can_change = writable and inline.can_change
        self.can_delete = writable and inline.can_delete
        self._parent, self._is_page_writable = parent, writable
        self._inner: dict[str, dict[str, InlineAccess]] = {}
        self._single_forms: dict[str, Form] = {}

    def inner(self, key: str = "new") -> "dict[str, InlineAccess]":
        """Return the inlines inside a row, by their own names. Any key but a stored row's gives those of a new row."""
        if self.inline.inner is None:
            return {}
        if key not in self._inner:
            row, exposure = self.rows.get(key), exposure_of(self.model)
            only = exposure.fields if exposure else None
            self._inner[key] = {
                inline.name: InlineAccess(
                    inline,
                    self.model() if row is None else copy_of(row),
                    visible=self.visible and (only is None or inline.name in only),
                    writable=self._is_page_writable,
                    outer=self,
                    key=key,
                )
                for inline in self.inline.inner(row)
            }
        return self._inner[key]

    def visible_inner(self, key: str = "new") -> "dict[str, InlineAccess]":
        return {name: inline for name, inline in self.inner(key).items() if inline.visible}

    def innermost(self, path: str) -> "InlineAccess":
        """Return the inline that holds the end of a path such as ``lessons.3.exercises.7.name``."""
        rest = path.removeprefix(f"{self.name}.")
        keys = {match[1] for name in self.inner() if (match := re.match(rf"(.+?)\.{re.escape(name)}(\.|$)", rest))}
        for key in sorted({*keys, rest.partition(".")[0]}, key=len) if self.inline.inner and path != self.name else ():
            for inline in self.visible_inner(key).values():
                if f"{path}.".startswith(f"{inline.name}."):
                    return inline.innermost(path)
        return self

    @property
    def writable(self) -> bool:
        return self.visible and (self.can_add or self.can_change or self.can_delete)

    def require(self, *, add: object, change: object, remove: object) -> None:
        for verb, wanted, allowed in (
            ("add", add, self.can_add),
            ("change", change, self.can_change),
            ("remove", remove, self.can_delete),
        ):
            if wanted and not allowed:
                raise AccessError(f"You may not {verb} rows of {self.name}.")

    def require_removable(self, row_id: str, form: "Form | None" = None) -> None:
        """Fail if the site protects this row by disabling, hiding or dropping its form's delete box."""
        box = (self.form(row_id) if form is None else form).fields.get(DELETION_FIELD_NAME)
        if box is None or box.disabled or box.widget.is_hidden or box.widget.attrs.get("disabled"):
            raise AccessError(f"You may not remove row {row_id} of {self.name}.")

    @cached_property
    def formset(self) -> Formset:
        return self.inline.formset(self._parent, None)

    @property
    def model(self) -> type[Model]:
        assert self.formset.model is not None
        return self.formset.model

    @property
    def alias(self) -> str:
        """The database that the rows are written to."""
        return getattr(self.formset.get_queryset(), "_db", None) or router.db_for_write(self.model)

    @cached_property
    def rows(self) -> dict[str, Any]:
        """The stored rows, by id: in the formset's order, unless that would tell of a field that is not shown."""
        rows = self.formset.get_queryset()
        ordering = getattr(getattr(rows, "query", None), "order_by", None) or self.model._meta.ordering or ()
        plain = {name for name, field in self.any_row.readable.items() if not field.is_relation}
        is_open = all(isinstance(name, str) and name.removeprefix("-") in {*plain, "pk", "id"} for name in ordering)
        return {id_of(row, row.pk): row for row in (rows if is_open else sorted(rows, key=lambda row: row.pk))}

    @cached_property
    def forms(self) -> dict[str, Form]:
        """The stored rows' forms, by id, in the formset's order."""
        return {id_of(form.instance, form.instance.pk): form for form in self.formset.initial_forms}

    @cached_property
    def has_plain_forms(self) -> bool:
        """Whether Django's own code builds each row's form, without regard to the others."""
        formset = self.formset
        return type(formset).__bases__ == (BaseInlineFormSet,) and has_stock_init(formset.form)

    @property
    def has_many_plain_forms(self) -> bool:
        return self.has_plain_forms and len(self.formset.get_queryset()) > MANY

    @property
    def keys(self) -> list[str]:
        """The stored rows' ids, in the formset's order."""
        if self.has_plain_forms:
            return [id_of(row, row.pk) for row in self.formset.get_queryset()]
        return list(self.forms)

    def form(self, row_id: str) -> Form:
        """Return one stored row's form, if possible without building the others."""
        if "forms" in vars(self) or not self.has_many_plain_forms:
            return self.forms[row_id]
        if row_id not in self._single_forms:
            self._single_forms[row_id] = self._single_form(self.rows[row_id])
        return self._single_forms[row_id]

    def _single_form(self, row: Model) -> Form:
        single: Any = copy.copy(self.formset)
        vars(single).pop("forms", None)
        single.get_queryset, single.extra, single.min_num = lambda: [row], 0, 0
        return single.forms[0]  # type: ignore[no-any-return]

    def like(self, row: Model) -> FieldAccess:
        """Return the fields of some stored row, perhaps of another parent, whose plain form is like this row's."""
        key = type(self.formset), (*self.inline.fields,), (*self.inline.readonly,), self.can_change
        if (known := self._alike.get(self.name)) is None or known[0] != key:
            known = self._alike[self.name] = key, self._fields_of(self._single_form(row), writable=self.can_change)
        return known[1]

    @cached_property
    def new_row(self) -> FieldAccess:
        return self._fields_of(self.formset.empty_form, writable=self.can_add)

    @cached_property
    def any_row(self) -> FieldAccess:
        """The fields of the rows in general."""
        fields = self._fields_of(self.formset.empty_form, writable=self.can_add or self.can_change)
        for row in map(self.row, self.forms) if overrides_init(fields.form) else ():
            for name in row.masked_fields | row.secret:
                fields.readable.pop(name, None)
        return fields

    def forget(self) -> None:
        """Read the rows again when they are next needed."""
        for name in ("formset", "rows", "forms"):
            vars(self).pop(name, None)
        self._inner, self._single_forms = {}, {}

    def row(self, row_id: str) -> FieldAccess:
        return self._fields_of(self.form(row_id), writable=self.can_change)

    def _fields_of(self, form: Form, *, writable: bool) -> FieldAccess:
        exposure = exposure_of(self.model)
        only = exposure.fields if exposure else None
        reveal = revealed_in(self.inline.name, revealed(self._parent)) | revealed(self.model)
        inline = self.inline
        page = Page(form=form, maker=type(form), fields=inline.fields, readonly=inline.readonly, computer=inline.admin)
        return FieldAccess(page, form.instance._meta.model, only=only, writable=writable, reveal=reveal)


class VisibleInlines(Mapping[str, InlineAccess]):
    """The visible inlines of a page. It lists the outer ones, and also finds an inner one by its path."""

    def __init__(self, inlines: Mapping[str, InlineAccess]) -> None:
        self._outer = {name: inline for name, inline in inlines.items() if inline.visible}

    def __iter__(self) -> Iterator[str]:
        return iter(self._outer)

    def __len__(self) -> int:
        return len(self._outer)

    def __getitem__(self, name: str) -> InlineAccess:
        inline = self._outer.get(name) or self.holding(name)
        if inline is None or inline.name != name:
            raise KeyError(name)
        return inline

    def holding(self, path: str) -> InlineAccess | None:
        """Return the innermost inline on a dotted path, if that leads into one."""
        name, dot, _ = path.partition(".")
        return self._outer[name].innermost(path) if dot and name in self._outer else None
