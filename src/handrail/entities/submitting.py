"""One row's form, filled in as a person would: the drafted values, and everything else as it stands."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.db.models import Model
from django.db.models.fields.files import FieldFile
from django.forms.models import InlineForeignKeyField
from django.utils.text import slugify

from handrail.entities.binding import keep_moment, post
from handrail.entities.changes import Changes, with_delta
from handrail.entities.layouts import Layout
from handrail.entities.policies import Form, Submission
from handrail.entities.references import id_of, key_of
from handrail.entities.rows import detached
from handrail.entities.uploads import open_upload
from handrail.entities.values import decode
from handrail.tools import InputError, Problem
from handrail.tools.errors import Path

_UNSET = object()


class RowForm:
    """``fill`` writes the form data, ``attach`` takes the form bound to it, and ``restore`` follows validation."""

    def __init__(self, user: Any, layout: Layout, stored: Model | None, changes: Changes, path: Path = ()) -> None:
        self.user, self.layout, self.stored, self.changes, self.path = user, layout, stored, changes, path
        self.form: Form
        self._values: dict[str, Any] = {}
        self._kept: dict[str, list[Any]] = {}
        self._cleaned: dict[str, Any] = {}
        self._touched = {*changes}

    def unwritable(self) -> Iterator[Problem]:
        """The drafted fields that the user may not write, now that it comes to saving."""
        for name in self.changes:
            if name not in self.layout.editable or name in self.layout.secret:
                known = name in self.layout.readable
                yield Problem(
                    (*self.path, name) if known else self.path,
                    f"The draft changes {name if known else 'a field'}, which you may not change. Nothing was saved. "
                    f"Drop {'that' if known else 'the'} change{'' if known else 's'} with entity_discard.",
                )

    def fill(
        self,
        submission: Submission,
        prefix: str | None = None,
        *,
        given: Mapping[str, Any] | None = None,
        prepopulated: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """``given`` holds Python values that are not part of the draft: passwords, and a new row's defaults."""
        unbound, given = self.layout.form, given or {}
        self._touched |= given.keys()
        for name, field in unbound.fields.items():
            if name in self.layout.shown or (prefix and field.widget.is_hidden):
                self._values[name] = given[name] if name in given else self._value(name, field)
        for name, sources in (prepopulated or {}).items():
            if name in self._values and not self._values[name]:
                slug = slugify(
                    " ".join(str(self._values.get(source) or "") for source in sources),
                    allow_unicode=getattr(unbound.fields[name], "allow_unicode", False),
                )
                self._values[name] = slug[: getattr(unbound.fields[name], "max_length", None)].rstrip("-")
                self._touched.add(name)
        for name, value in self._values.items():
            key, field = f"{prefix}-{name}" if prefix else name, unbound.fields[name]
            if not isinstance(field, forms.FileField):
                post(submission.data, key, field, value)
            elif "upload" in self.changes.get(name, ()):
                submission.files[key] = self._file(name)
            elif name in self.changes and not value:
                submission.data[f"{key}-clear"] = "on"

    def _file(self, name: str) -> Any:
        try:
            return open_upload(self.user, self.changes[name]["upload"], self.changes[name]["new"])
        except InputError as error:
            raise error.under(*self.path, name) from None

    def _value(self, name: str, field: forms.Field) -> Any:
        change, column = self.changes.get(name), self.layout.columns.get(name)
        initial = self.layout.form.initial.get(name, _UNSET)
        if initial is _UNSET or callable(initial):
            initial = self.layout.form[name].initial
        if column is not None and column.many_to_many and isinstance(field, forms.ModelMultipleChoiceField):
            return self._members(name, field, initial or [])
        if change is None:
            return initial
        return change["new"] if column is None else decode(column, change["new"])

    def _members(self, name: str, field: "forms.ModelMultipleChoiceField[Any]", initial: Any) -> list[Any]:
        rows: Any = field.queryset
        ids = [id_of(rows.model, member.pk if isinstance(member, Model) else member) for member in initial]
        keys = [key_of(rows.model, member) for member in with_delta(ids, self.changes.get(name))]
        if not keys or not (rows.query.has_filters() or field.to_field_name):
            return keys
        # The admin would drop the members that its widget does not offer. Nobody has asked for that.
        offered = dict(rows.filter(pk__in=keys).values_list("pk", field.to_field_name or "pk"))
        self._kept[name] = [key for key in keys if key not in offered and id_of(rows.model, key) in ids]
        return [offered.get(key, key) for key in keys if key not in self._kept[name]]

    def attach(self, form: Form) -> None:
        """The fields changed here are this form's own copies."""
        self.form = form
        for name, field in form.fields.items():
            if name not in self._values or isinstance(field, InlineForeignKeyField):
                continue
            field.show_hidden_initial = False
            field.has_changed = lambda *values, touched=name in self._touched: touched  # type: ignore[method-assign]
            keep_moment(field, self._values[name])
            if self._kept.get(name) or (self.stored is not None and name in self.layout.secret - self._touched):
                field.required = False
            if isinstance(field, forms.FileField) and name in self.changes and "upload" not in self.changes[name]:
                # A tool has put a file in storage itself, or the field is to be cleared.
                column = self.layout.columns.get(name)
                form.initial[name] = column and FieldFile(form.instance, column, self.changes[name]["new"])
            field.clean = self._cleaner(name, field.clean)  # type: ignore[method-assign]

    def _cleaner(self, name: str, clean: Any) -> Any:
        def watched(*args: Any) -> Any:
            cleaned = clean(*args)
            if kept := self._kept.get(name):
                keys = [*kept, *(row.pk for row in cleaned)]
                cleaned = cleaned.model._base_manager.using(cleaned.db).filter(pk__in=keys)
            self._cleaned[name] = detached(cleaned)
            return cleaned

        return watched

    def restore(self) -> None:
        """Forms strip whitespace and turn "" into null. Undo that where nobody, not even the site, meant a change."""
        for name, cleaned in self._cleaned.items():
            column, change = self.layout.columns.get(name), self.changes.get(name)
            if column is None or column.is_relation or isinstance(self.form.fields[name], forms.FileField):
                continue
            if change is None:
                # A form that starts from something other than the stored value has changed it on purpose.
                if self.stored is None or name in self._touched or self._values[name] != getattr(self.stored, name):
                    continue
            elif not change.get("exact"):
                continue
            if getattr(self.form.instance, name) == cleaned:
                setattr(self.form.instance, name, detached(self._values[name]))
                self.form.cleaned_data[name] = getattr(self.form.instance, name)

    def problems(self) -> Iterator[Problem]:
        layout = self.layout
        for name, messages in self.form.errors.items():
            if name == NON_FIELD_ERRORS:
                yield Problem(self.path, " ".join(map(str, messages)))
            elif name in layout.readable or name in layout.editable:
                untouched = self.stored is not None and name not in self._touched
                note = " You have not changed this field, but the form needs it right." if untouched else ""
                yield Problem((*self.path, name), " ".join(map(str, messages)) + note)
            else:
                yield Problem(
                    self.path, "A field that is hidden from you is not valid. A person must mend it in the admin."
                )
