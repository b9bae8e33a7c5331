"""What a type's list gives one user: its rows, its columns, its filters and its order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.admin import EmptyFieldListFilter, FieldListFilter
from django.contrib.admin.utils import NotRelationField, flatten_fieldsets, get_fields_from_path
from django.core.exceptions import FieldDoesNotExist
from django.db.models import Model, QuerySet

from handrail.entities.fields.base import Field
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import copy_of
from handrail.entities.fields.secrets import is_secret_key, secret_columns
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin import AdminPolicy, as_name
from handrail.entities.policies.admin_lists import ListPage
from handrail.entities.policies.admin_requests import AdminRequest
from handrail.entities.policies.admin_results import path_of
from handrail.entities.policies.admin_views import Refused
from handrail.entities.policies.computed import Computed, name_of, plain_text
from handrail.entities.policies.exposures import exposure_of, revealed
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.overrides import overrides
from handrail.tools import AccessError, ToolError


class ListFilter(NamedTuple):
    """A parameter of the change list, such as that of a ``SimpleListFilter``. Without choices it takes text."""

    label: str
    choices: list[tuple[str, str]]


class ListAccess:
    """The change list of a type whose policy is an admin. Under any other policy it adds nothing to the rows."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._policy = access.policy if isinstance(access.policy, AdminPolicy) else None
        self.refusal: Exception | None = None
        self._layouts: dict[FieldAccess, FieldAccess] = {}
        self.every = access.rows()
        """The policy's rows, with those that a default filter leaves out."""
        self.page: ListPage | None = None
        """The list as it first opens, unless the admin refuses it."""
        try:
            self.page = ListPage(access.ctx, self._policy.admin, self.every) if self._policy else None
        except (AccessError, ToolError) as refusal:
            self.refusal = refusal

    @classmethod
    def of(cls, access: Access) -> "ListAccess":
        return access.ctx.work.once((access, "list"), lambda: cls(access))

    def opened(self, parameters: Mapping[str, str], search: str, filtered: Sequence[str]) -> ListPage | None:
        """Return the list for a query, or raise the admin's refusal. A default on a ``filtered`` field gives way."""
        if self.refusal is not None:
            raise self.refusal
        if self.page is None or self._policy is None:
            return None
        lifted = [name for name in self.page.defaults_on(filtered) if name not in parameters]
        if not (parameters or search or lifted):
            return self.page
        return ListPage(self.access.ctx, self._policy.admin, self.every, parameters, search, lifted)

    def shows(self, page: ListPage, row: Model) -> bool:
        """Return whether a list whose view handles its rows keeps this one, with a label that the user may see."""
        if (edits := page.edits_of(row)) is None:
            return False
        vars(shown := copy_of(row)).update(edits)
        return str(shown) == str(row) or self.access.fields_like(row) is not self.access.closed_fields

    def rows_of(self, page: ListPage | None) -> QuerySet[Any]:
        return self.every if page is None else page.rows

    @cached_property
    def listable(self) -> QuerySet[Any]:
        """The rows that some choice of filters lists. The site's list may leave out others whatever the user asks."""
        page = self.page
        is_fixed = page and (not page.is_table or (page.has_default_filter and not (page.parameters or page.filters)))
        return self.rows_of(page if is_fixed else None)

    @cached_property
    def _table(self) -> ListPage | None:
        # A policy that names the fields itself has said all that the user sees.
        is_used = self.page and self.page.is_table and not overrides(self._policy, "fields", base=AdminPolicy)
        return self.page if is_used else None

    @cached_property
    def _displayed(self) -> dict[str, Any]:
        if (table := self._table) is None:
            return {}
        entries = table.admin.get_list_display(table.request) if table.list_display is None else table.list_display
        return {name_of(entry): entry for entry in entries}

    @property
    def _may_mask(self) -> bool:
        return self._table is not None and self._table.handles_rows

    @cached_property
    def _filter_entries(self) -> Sequence[Any]:
        return self._table.admin.get_list_filter(self._table.request) if self._table else ()

    @cached_property
    def _paths(self) -> dict[str, list[Field]]:
        """The fields on the way to each value that a column, a filter or the date hierarchy shows."""
        names = [] if self._may_mask else [name for name in self._displayed if name != "__str__"]
        names += (path_of(entry) for entry in self._filter_entries if not _tests_emptiness(entry))
        names.append((self._table and self._table.admin.date_hierarchy) or "")
        paths = {name: fields for name in names if name and (fields := fields_on(self.access.model, name))}
        return {name: fields for name, fields in paths.items() if not any(map(is_withheld, self._steps(fields)))}

    def _steps(self, fields: Sequence[Field]) -> Iterator[tuple[type[Model], str]]:
        model = self.access.model
        for field in fields:
            yield model, field.name
            model = field.related_model

    @cached_property
    def columns(self) -> dict[str, Field]:
        """The model's own fields that the list shows, or filters by, for every row."""
        own = model_fields(self.access.model)
        return {path[0].name: path[0] for path in self._paths.values() if len(path) == 1 and path[0].name in own}

    @cached_property
    def related_columns(self) -> dict[str, Field]:
        """The same of related rows, by path, such as ``author__country``."""
        paths = {name: path[-1] for name, path in self._paths.items() if len(path) > 1}
        return {name: field for name, field in paths.items() if field.concrete and not is_encrypted(field)}

    @cached_property
    def computed(self) -> dict[str, Computed]:
        """The other columns of ``list_display``. They can be read, and no filter can test them."""
        if self._table is None:
            return {}
        edits_of = self._table.edits_of if self._may_mask else None
        return {
            name: Computed(self._table.admin, entry, self.access.exposure.reveal, edits_of)
            for name, entry in self._displayed.items()
            if name != "__str__" and self._is_computed(name)
        }

    def _is_computed(self, name: str) -> bool:
        if name in self.related_columns:
            return True
        if fields := fields_on(self.access.model, name):
            # A column that the view may mask reads as the list shows it, unless the row's page shows the field.
            is_masked = self._may_mask and name not in self.fields_like(self.access.sample).readable
            return is_masked and not any(map(is_withheld, self._steps(fields)))
        is_named = name.isidentifier() and name not in ("pk", "action_checkbox")
        return is_named and not is_withheld((self.access.model, name))

    @cached_property
    def filters(self) -> dict[str, ListFilter]:
        """The filters that are not tests of a field's value, by their parameter."""
        found: dict[str, ListFilter] = {}
        for spec in self._table.filters if self._table else ():
            # A field's own filter is needed only where it may have a default to replace.
            if not isinstance(spec, FieldListFilter) or (self._has_default and spec.field_path in self._paths):
                offered = () if isinstance(spec, FieldListFilter) else getattr(spec, "lookup_choices", ())
                pairs = [choice for choice in offered if len(choice) > 1]
                choices = [(str(value), plain_text(label)) for value, label in pairs if value not in (None, "")]
                found |= {str(name): ListFilter(str(spec.title), choices) for name in spec.expected_parameters()}
        for path in map(path_of, filter(_tests_emptiness, self._filter_entries)):
            if not any(map(is_withheld, self._steps(fields_on(self.access.model, path)))):
                found[f"{path}__isempty"] = ListFilter(path, [("1", "true"), ("0", "false")])
        only = self.access.exposure.fields
        return {name: each for name, each in found.items() if only is None or name.partition("__")[0] in only}

    @property
    def _has_default(self) -> bool:
        return self.page is not None and self.page.has_default_filter

    @cached_property
    def sortable(self) -> dict[str, Field]:
        """The model's own fields that a computed column sorts by, by the column's name."""
        found, own = {}, model_fields(self.access.model)
        for name, column in self.computed.items():
            entry = column.entry
            source = entry if callable(entry) else getattr(column.admin, name, getattr(self.access.model, name, None))
            order = getattr(getattr(source, "fget", source), "admin_order_field", None)
            if isinstance(order, str) and order in own and not is_withheld((self.access.model, order)):
                found[name] = own[order]
        plain = {name: field for name, field in found.items() if not field.is_relation and not is_encrypted(field)}
        return {name: field for name, field in plain.items() if adapter_of(field).has_order}

    def ordering(self, page: ListPage | None) -> Sequence[Any]:
        """Return the order of the list."""
        if page is None or page.ordering is None or overrides(self._policy, "ordering", base=AdminPolicy):
            return self.access.policy.ordering(self.access.ctx)
        is_reversed = not self.access.policy.rows(self.access.ctx).query.standard_ordering
        return [as_name(term, reverse=is_reversed) for term in page.ordering]

    def fields_like(self, row: Model | None) -> FieldAccess:
        """Return what a row shows in the list: the fields of its change page, if that opens, and the columns."""
        try:
            return self.with_columns(self.access.fields_like(row))
        except Refused:
            return self.with_columns(self.access.closed_fields)

    def with_columns(self, fields: FieldAccess) -> FieldAccess:
        """Return a change form's layout with the list's columns added. Its secrets stay secret."""
        if fields not in self._layouts:
            added = {n: f for n, f in self.columns.items() if n not in fields.readable and n not in fields.secret}
            self._layouts[fields] = fields.also_reading(added) if added else fields
        return self._layouts[fields]

    def searched_rows(self, route: Sequence[Field]) -> QuerySet[Any] | None:
        """Return the related rows that a search field may look in, where it leads to models that are not exposed.

        It is ``None`` where the admin hides the field from this user: in an inline, or in the related model's admin.
        """
        relation, name, model = route[0], route[1].name, route[0].related_model
        if self.page is None or is_encrypted(route[-1]) or any(map(is_withheld, self._steps(route))):
            return None
        if any(exposure_of(field.related_model) for field in route[:-1]):
            return None
        model_admin, request = self.page.admin, self.page.request
        if not relation.concrete and any(inline.model is model for inline in model_admin.inlines):
            for inline in model_admin.get_inline_instances(request):
                if inline.model is model and name in flatten_fieldsets(inline.get_fieldsets(request)):
                    return inline.get_queryset(request)
            return None
        if not model_admin.admin_site.is_registered(model):
            return model._base_manager.all()  # type: ignore[no-any-return]
        related = model_admin.admin_site.get_model_admin(model)
        request = AdminRequest(self.access.ctx, related, "changelist")
        return related.get_queryset(request) if related.has_view_or_change_permission(request) else None


def fields_on(model: type[Model], path: str) -> list[Field]:
    """Return the fields on a path such as ``author__name``, or none if it does not lead to a field."""
    with suppress(FieldDoesNotExist, NotRelationField):
        return list(get_fields_from_path(model, path))
    return []


def is_withheld(field: tuple[type[Model], str]) -> bool:
    """Return whether a name on a model is that of a secret, or is left out of ``expose(fields=...)``."""
    model, name = field
    if (exposure := exposure_of(model)) and exposure.fields is not None and name not in exposure.fields:
        return True
    if name == "password" and hasattr(model, "set_password"):
        return True
    is_field = name in model_fields(model)
    return name in secret_columns(model, revealed(model)) if is_field else is_secret_key(name, revealed(model))


def _tests_emptiness(entry: Any) -> bool:
    """Return whether an entry of ``list_filter`` tells only if its field has a value."""
    return isinstance(entry, tuple | list) and isinstance(entry[1], type) and issubclass(entry[1], EmptyFieldListFilter)
