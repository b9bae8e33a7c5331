"""A short form is posted without the many inline rows and members that a draft leaves alone.

That is done only where no code of the site's could tell. At any doubt ``NeedsWholeForm`` ends the save before it has
written anything, and it starts again with everything posted.
"""

import copy
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any

from django.db import router, transaction
from django.db.models import Model
from django.forms import ModelMultipleChoiceField
from django.http import QueryDict

from handrail.db.querysets import keyed, sql_of
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import InlineChange, MembersChange
from handrail.entities.drafts.draft import drafted_members
from handrail.entities.fields.base import Field
from handrail.entities.fields.code_owners import is_djangos
from handrail.entities.fields.form_data import widget_of
from handrail.entities.fields.rows import key_of, member_ids
from handrail.entities.forms.columns import unique_sets
from handrail.entities.forms.idle_inlines import are_valid
from handrail.entities.policies import inline_access
from handrail.entities.policies.base import Form, Formset
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.model_code import has_link_receivers, model_runs_site_code, row_runs_site_code
from handrail.entities.policies.site_code import forms_reach_site_code, save_runs_site_code
from handrail.entities.policies.unread_members import UnreadMembers, hiding_members


class NeedsWholeForm(BaseException):
    """Leaves the admin's view. It is no ``Exception``, so that the site's own handlers let it pass."""


class ShortForm:
    """What one save of a draft leaves out. With ``is_wanted`` false, that is nothing."""

    def __init__(self, bound: BoundDraft, *, is_wanted: bool, idle: Collection[str] = ()) -> None:
        self.bound = bound
        self.rows: dict[str, dict[str, Model]] = {}
        """The stored rows that each inline leaves out, by id."""
        self.members: dict[str, list[Any]] = {}
        """The keys of the members that a form starts from, for each field whose members have been looked at."""
        self._partial: list[Field] = []
        """The fields for which those are not all the members."""
        self._watched: set[str] = set()
        if is_wanted and (stored := bound.draft.stored) is not None:
            self._leave_out_members(stored)
            inlines = (each for each in bound.all_inlines.values() if each.name not in idle)
            self.rows = {each.name: rows for each in inlines if (rows := self._spare_rows(each))}

    def _leave_out_members(self, stored: Model) -> None:
        fields, changes, is_heard = self.bound.fields, MembersChange.among(self.bound.draft.changes), False
        field: Field
        for field in stored._meta.many_to_many:
            name, change = field.name, changes.get(field.name, MembersChange([], []))
            is_plain = type(fields.form.fields.get(name)) is ModelMultipleChoiceField
            is_unread = is_plain and type(fields.form.initial.get(name)) is UnreadMembers
            # The admin would undo what a receiver for an earlier field does to this one.
            if is_unread and not is_heard and (name in fields.readable or name not in changes):
                removed = [key_of(field.related_model, each) for each in change.remove]
                staying = fields.form.initial[name].queryset().exclude(pk__in=removed).order_by()
                keys = list(staying.values_list("pk", flat=True)[: inline_access.MANY + 1])
                if len(keys) <= inline_access.MANY:
                    self.members[name] = keys
                elif self._are_members_unseen and field.remote_field.through._meta.auto_created:
                    # One member that stays is enough for a field that requires any.
                    joined = member_ids(field, stored, among=change.add)
                    self.members[name] = [keys[0], *(key_of(field.related_model, each) for each in joined)]
                    self._partial.append(field)
            is_heard = is_heard or (name in changes and has_link_receivers(field))

    @cached_property
    def _are_members_unseen(self) -> bool:
        bound = self.bound
        return not (
            forms_reach_site_code(bound.access, bound.draft.stored)
            or row_runs_site_code(bound.access.model)
            or any(model_runs_site_code(inline.model) for inline in bound.all_inlines.values())
        )

    def _spare_rows(self, inline: InlineAccess) -> dict[str, Model]:
        """Return the rows that the draft leaves alone, if they are known to be valid and no code needs their forms."""
        access, stored = self.bound.access, self.bound.draft.stored
        if not inline.has_many_plain_forms or forms_reach_site_code(access, stored):
            return {}
        model, change = inline.model, InlineChange.among(self.bound.draft.changes).get(inline.name, InlineChange())
        if model_runs_site_code(model) or model._meta.parents or model._meta.is_composite_pk:
            return {}
        touched = {*change.change, *change.remove}
        rows = {key: row for key, row in inline.rows.items() if key not in touched}
        if not rows or len(inline.rows) < inline.formset.min_num:
            return {}
        if not inline.inline.can_change:
            # Such rows are not validated, but Django reads their data where ``watch`` would notice.
            return {} if save_runs_site_code(access, stored) else rows
        return rows if are_valid(inline, [*rows.values()]) else {}

    def watch(self, data: QueryDict) -> None:
        """Have ``NeedsWholeForm`` raised if a hook of the admin reads what is left out from ``request.POST``."""
        if (self.rows or self._partial) and save_runs_site_code(self.bound.access, self.bound.draft.stored):
            self._watched |= {*self.rows, *(field.name for field in self._partial)}
            data.__class__, vars(data)["left_out"] = _WatchedData, self._watched

    def stop_watching(self) -> None:
        """Call this once the admin's hooks have made the forms, which now read the data themselves."""
        self._watched.clear()

    def make_form(self, make: Callable[[], Form]) -> Form:
        """Return the row's bound form, which has not loaded the members that are left out."""
        if not (self.rows or self._partial):
            return make()
        assert isinstance(make, partial)
        with hiding_members(make.keywords["instance"], self._partial):
            form: Form = make()
        # A widget is given all the data, and ``formfield_for_dbfield`` may have put in any widget or field.
        readers = (widget_of(field).value_from_datadict for field in form.fields.values())
        if not all(map(is_djangos, readers)):
            raise NeedsWholeForm
        for field in self._partial:
            if not _is_plain_choice(form.fields.get(field.name), self.bound.fields.form.fields[field.name]):
                raise NeedsWholeForm
        return form

    def narrow(self, inline: InlineAccess, formset: Formset) -> None:
        """Keep a bound formset from loading the rows that are left out."""
        if left_out := self.rows.get(inline.name):
            if formset.form.base_fields.keys() != inline.formset.form.base_fields.keys():
                raise NeedsWholeForm
            posted = [row.pk for key, row in inline.rows.items() if key not in left_out]
            formset.queryset = formset.queryset.filter(keyed(inline.model, posted))  # type: ignore[union-attr]

    def require_no_duplicates(self, inline: InlineAccess, formset: Formset) -> None:
        """Raise ``NeedsWholeForm`` if a posted row repeats one that is left out, which only a formset may see."""
        if not (left_out := self.rows.get(inline.name)) or not formset.forms:
            return
        formset.is_valid()
        for names in unique_sets(inline.model):
            columns = [inline.model._meta.get_field(name).attname for name in names]  # type: ignore[union-attr]
            posted = [[getattr(form.instance, name) for name in columns] for form in formset.forms]
            posted = [values for values in posted if None not in values]
            if posted and any([getattr(row, name) for name in columns] in posted for row in left_out.values()):
                raise NeedsWholeForm

    def complete(self, form: Form) -> None:
        """Have the valid form tell all the members to an approval rule, and save only those that join or leave."""
        if not self._partial:
            return
        changes, stored, save = MembersChange.among(self.bound.draft.changes), self.bound.draft.stored, form.save
        assert stored is not None
        chosen = {field: form.cleaned_data[field.name] for field in self._partial}
        for field in chosen:
            form.cleaned_data[field.name] = drafted_members(
                field, stored, changes.get(field.name, MembersChange([], []))
            )

        def save_members() -> None:
            for field in form.instance._meta.many_to_many:
                if field in chosen and field.name in changes:
                    _save_difference(field, form.instance, chosen[field], changes[field.name])
                elif field not in chosen and field.name in form.cleaned_data:
                    field.save_form_data(form.instance, form.cleaned_data[field.name])

        def save_form(commit: bool) -> Any:
            assert not commit, "The admin's own save_form leaves the members to save_related."
            row = save(commit=False)
            form.save_m2m = save_members  # type: ignore[method-assign]
            return row

        form.save = save_form  # type: ignore[method-assign, assignment]

    def settled_members(self) -> set[str]:
        """Return the many-to-many fields in which the save is known to change nothing but the drafted members."""
        bound = self.bound
        if not self._partial or InlineChange.among(bound.draft.changes) or model_runs_site_code(bound.access.model):
            return set()
        return {field.name for field in self._partial}

    def settled_rows(self) -> dict[str, dict[str, Model]]:
        """Return the rows of a drafted inline that the save is known to leave as they are."""
        drafted = InlineChange.among(self.bound.draft.changes)
        # A removal may cascade to the other rows, and two inlines may have the same ones.
        if len(drafted) != 1 or any(change.remove or name not in self.rows for name, change in drafted.items()):
            return {}
        return {} if model_runs_site_code(self.bound.access.model) else self.rows


def _is_plain_choice(field: Any, unbound: Any) -> bool:
    """Return whether a bound form's field asks nothing of its members but that the page offers each."""
    return (
        type(field) is ModelMultipleChoiceField
        and not (field.validators or field.disabled or field.to_field_name)
        and not any(callable(getattr(ModelMultipleChoiceField, name, None)) for name in vars(field).keys() - {"widget"})
        and sql_of(field.queryset) == sql_of(unbound.queryset)  # type: ignore[arg-type]
    )


def _save_difference(field: Field, row: Model, chosen: Any, change: MembersChange) -> None:
    """Make the calls, and so send the signals, that the manager's ``set()`` would."""
    manager, alias = getattr(row, field.name), router.db_for_write(field.remote_field.through, instance=row)
    added, removed = ({key_of(field.related_model, each) for each in side} for side in (change.add, change.remove))
    with transaction.atomic(using=alias, savepoint=False):
        present = {*manager.using(alias).filter(pk__in=added | removed).order_by().values_list("pk", flat=True)}
        manager.remove(*removed & present)
        manager.add(*(member for member in chosen if member.pk in added and member.pk not in present))


class _WatchedData(QueryDict):
    """Form data that raises ``NeedsWholeForm`` when it is asked for what is left out, or for everything."""

    left_out: set[str]
    """The names of the many-to-many fields, and the prefixes of the inlines. It is emptied when the watch ends."""

    def _note(self, key: Any) -> None:
        if any(f"{key}-".startswith(f"{name}-") for name in self.left_out):
            raise NeedsWholeForm

    def __getitem__(self, key: Any) -> Any:
        self._note(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._note(key)
        return super().__contains__(key)

    def getlist(self, key: Any, default: Any = None) -> Any:
        self._note(key)
        return super().getlist(key, default)

    def _note_all(self) -> None:
        if self.left_out:
            raise NeedsWholeForm

    # Django's other methods that read all the data go through one of the next three.

    def __iter__(self) -> Any:
        self._note_all()
        return super().__iter__()

    def keys(self) -> Any:
        self._note_all()
        return super().keys()

    def lists(self) -> Any:
        self._note_all()
        return super().lists()

    def copy(self) -> Any:
        """Return a copy that is watched too. The admin gives one to each formset."""
        twin = QueryDict(mutable=True)
        for key, values in super().lists():
            twin.setlist(key, copy.deepcopy(values))
        twin.__class__, vars(twin)["left_out"] = _WatchedData, self.left_out
        return twin
