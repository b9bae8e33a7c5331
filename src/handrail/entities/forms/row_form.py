"""One row's form, filled in as a person would: the drafted values, and everything else as it stands."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model, QuerySet
from django.db.models.fields.files import FieldFile

from handrail.db.querysets import may_exclude_rows
from handrail.entities.drafts.changes import Changes, ValueChange, with_delta
from handrail.entities.drafts.uploads import open_upload
from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import (
    Submission,
    adapted,
    keep_moment,
    kind_of,
    messages_of,
    offered_rows,
    post,
    takes_file,
    widget_of,
)
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import detached, id_of, key_of, member_ids
from handrail.entities.fields.secrets import redacted
from handrail.entities.forms.images import require_whole_image, require_whole_stored_image, takes_images
from handrail.entities.forms.slugs import urlify
from handrail.entities.policies.base import Form
from handrail.entities.policies.field_access import FieldAccess, lock_fields
from handrail.entities.policies.routing import may_read_elsewhere
from handrail.entities.policies.unread_members import UnreadMembers
from handrail.exceptions import Path
from handrail.tools import InputError, Problem

_UNSET = object()
_NO_CHOICE = "\x00"
"""A value that every form field refuses."""


class RowForm:
    """The form of one row in a save.

    ``fill`` writes the form data, ``attach`` takes the form that is bound to it, and ``restore`` follows validation.
    """

    def __init__(self, user: Any, fields: FieldAccess, stored: Model | None, changes: Changes, path: Path = ()) -> None:
        self.user, self.fields, self.stored, self.changes, self.path = user, fields, stored, changes, path
        self.form: Form
        self.members: Mapping[str, Sequence[Any]] = {}
        """The keys that a many-to-many field starts from, in place of its form's initial value."""
        self._values: dict[str, Any] = {}
        self._kept: dict[str, list[Any]] = {}
        self._cleaned: dict[str, Any] = {}
        self._touched = {*changes}
        self._drafted = ValueChange.among(changes)

    def unwritable(self) -> Iterator[Problem]:
        """Yield a problem for each drafted field that the user may no longer write."""
        for name in self.changes:
            if name not in self.fields.editable or name in self.fields.passwords:
                known = name in self.fields.readable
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
        defaults: Mapping[str, Any] | None = None,
        secrets: Mapping[str, Any] | None = None,
        prepopulated: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """``defaults`` and ``secrets`` hold Python values that are not part of the draft's changes."""
        unbound, given = self.fields.form, {**(defaults or {}), **(secrets or {})}
        self._touched |= {*(secrets or ())}
        for name, field in unbound.fields.items():
            if kind_of(field) == "parent" and self.stored is None:
                continue
            # The page leaves out a field that no fieldset has, and the admin then blanks its column.
            is_stored = self.stored is not None and name in self.fields.columns
            if name in self.fields.shown or (prefix and field.widget.is_hidden) or is_stored:
                self._values[name] = given[name] if name in given else self._value(name, field)
        for name, sources in (prepopulated or {}).items():
            if name in self._values and not self._values[name]:
                self._values[name] = self._slug(unbound.fields[name], sources)
                self._touched.add(name)
        for name, value in self._values.items():
            key, field = f"{prefix}-{name}" if prefix else name, unbound.fields[name]
            if not takes_file(field):
                column = self.fields.columns.get(name)
                (adapter_of(column).post if column else post)(submission.data, key, field, value)
            elif name in self._drafted:
                try:
                    self._fill_file(submission, key, name, field)
                except InputError as error:
                    raise error.under(*self.path, name) from None

    def _slug(self, field: forms.Field, sources: Sequence[str]) -> str:
        fields = self.fields.form.fields
        typed = [fields[name].prepare_value(self._values[name]) for name in sources if name in self._values]
        text = " ".join(str(value) for value in typed if value is not None)
        return urlify(text, getattr(field, "max_length", None), allow_unicode=getattr(field, "allow_unicode", False))

    def _fill_file(self, submission: Submission, key: str, name: str, field: forms.Field) -> None:
        change, column = self._drafted[name], self.fields.columns.get(name)
        if change.upload:
            submission.files[key] = file = open_upload(self.user, change.upload, change.new)
            if takes_images(field, column):
                require_whole_image(file)
        elif not self._values[name]:
            submission.data[f"{key}-clear"] = "on"
        elif takes_images(field, column) and column is not None and not change.restores:
            # A tool has put this file in storage itself.
            require_whole_stored_image(field, column.storage, change.new)

    def _value(self, name: str, field: forms.Field) -> Any:
        change, column = self._drafted.get(name), self.fields.columns.get(name)
        if isinstance(widget := widget_of(field), forms.PasswordInput) and not widget.render_value:
            return ""  # The page has it blank, and a form takes anything else for a new password.
        initial = self.fields.form.initial.get(name, _UNSET)
        if initial is _UNSET or callable(initial):
            # Asked anew for each row, since added rows share a form but not a random default.
            initial = self.fields.form.get_initial_for_field(field, name)
        if column is None:
            return initial if change is None else change.new
        if column.many_to_many:
            if name not in self.members and self._is_from_replica(column, initial):
                initial = [key_of(column.related_model, each) for each in member_ids(column, self.stored)]
            return self._members(name, field, column, self.members.get(name, initial) or [])
        if change is None:
            return initial
        value = adapter_of(column).decode(change.new)
        if column.is_relation and (rows := offered_rows(field)) is not None:
            target, posted_by = (
                column.target_field.name,
                getattr(field, "to_field_name", None) or rows.model._meta.pk.name,
            )
            if posted_by != target and value is not None:
                return next(iter(rows.filter(**{target: value})), _NO_CHOICE)
        return value

    def _is_from_replica(self, column: Field, initial: Any) -> bool:
        """Return whether a form may have read its members from a replica. A save would bring old ones back."""
        if self.stored is None or not isinstance(initial, list):
            return False
        return may_read_elsewhere(column.related_model, self.stored)

    def _members(self, name: str, field: Any, column: Field, initial: Any) -> Any:
        rows, model = getattr(field, "queryset", None), column.related_model
        if rows is None and name not in self.changes:
            return list(initial) if isinstance(initial, UnreadMembers) else initial
        ids = [id_of(model, member.pk if isinstance(member, Model) else member) for member in initial]
        keys = [key_of(model, member) for member in with_delta(ids, self.changes.get(name))]
        if not keys or rows is None or not (may_exclude_rows(rows.query) or field.to_field_name):
            return keys
        # The admin would drop the members that its widget does not offer. Nobody has asked for that.
        offered = dict(rows.filter(pk__in=keys).values_list("pk", field.to_field_name or "pk"))
        self._kept[name] = [key for key in keys if key not in offered and id_of(model, key) in ids]
        return [offered.get(key, key) for key in keys if key not in self._kept[name]]

    def attach(self, form: Form, sent: Mapping[str, Any], intact: object = None) -> None:
        """Take the bound form, whose fields are its own copies.

        ``sent`` is the form data as ``fill`` left it, and ``intact`` is data that is known to equal it still.
        """
        self.form = form
        lock_fields(form, self.fields.readonly)
        adapted(form, self.fields.page.fields)
        is_altered = form.data is not intact and form.data != sent
        for name, field in form.fields.items():
            if is_altered and not takes_file(field):
                read = partial(field.widget.value_from_datadict, files=form.files, name=form.add_prefix(name))
                if read(form.data) != read(sent):  # The site's view or form has put its own value there.
                    self._values.pop(name, None)
            if name not in self._values or kind_of(field) == "parent":
                continue
            field.show_hidden_initial = False
            # A form compares cleaned text with the stored text, so it sees changes that are none and misses some.
            is_known = name not in self._touched or (self.stored is not None and name in self.fields.readable)
            if is_known and "has_changed" not in vars(field):
                field.has_changed = lambda *values, touched=name in self._touched: touched  # type: ignore[method-assign]
            keep_moment(field, self._values[name])
            if self._kept.get(name):
                field.required = False
            if takes_file(field) and name in self._drafted and not self._drafted[name].upload:
                # A tool has put a file in storage itself, or the field is to be cleared.
                column = self.fields.columns.get(name)
                form.initial[name] = column and FieldFile(form.instance, column, self._drafted[name].new)
            field.clean = self._cleaner(name, field.clean)  # type: ignore[method-assign]

    def _cleaner(self, name: str, clean: Any) -> Any:
        def watched(*args: Any) -> Any:
            try:
                cleaned = clean(*args)
            except ValidationError as error:
                if (gone := self._departed_member(name, error)) and gone in map(str, args[0]):
                    return watched([member for member in args[0] if str(member) != gone])
                if getattr(error, "code", None) != "invalid_choice" or not self._keeps_relation(name):
                    raise
                cleaned = getattr(self.stored, name)
                self._spare(name)
            if kept := self._kept.get(name):
                keys = [*kept, *(row.pk for row in cleaned)]
                cleaned = cleaned.model._base_manager.using(cleaned.db).filter(pk__in=keys)
            self._cleaned[name] = detached(cleaned)
            return cleaned

        return watched

    def _departed_member(self, name: str, error: ValidationError) -> str | None:
        """The refused member, if nobody asked for it and a colleague has deleted its row since it was read."""
        column, field = self.fields.columns.get(name), self.form.fields[name]
        if type(field).clean is not forms.ModelMultipleChoiceField.clean or getattr(field, "to_field_name", None):
            return None
        if column is None or not column.many_to_many or getattr(error, "code", None) != "invalid_choice":
            return None
        member = str((error.params or {}).get("value"))
        wanted = [*with_delta((), self.changes.get(name)), *member_ids(column, self.stored, among=[member])]
        return None if member in wanted else member

    def _keeps_relation(self, name: str) -> bool:
        """Whether the admin would clear this relation, only because its widget no longer offers the stored row."""
        column = self.fields.columns.get(name)
        if column is None or self.stored is None or name in self._touched:
            return False
        return bool(column.is_relation and column.null and not self.form.fields[name].required)

    def _spare(self, name: str) -> None:
        """Leave a field out of the model's validation, which would apply ``limit_choices_to`` again."""
        form: Any = self.form
        exclusions = form._get_validation_exclusions
        form._get_validation_exclusions = lambda: {*exclusions(), name}

    def restore(self) -> None:
        """Put back what the form has only tidied, by stripping whitespace or turning "" into null."""
        self._unmask()
        for name, cleaned in self._cleaned.items():
            column, value = self.fields.columns.get(name), self._values[name]
            if column is None or column.is_relation or not column.concrete or takes_file(self.form.fields[name]):
                continue
            if adapter_of(column).kind == "base64" and column.null and value is None and cleaned == "":
                # The model has decoded the blank input as no bytes, which is not the same as null.
                self._put_back(name, getattr(self.form.instance, name) or None)
            if getattr(self.form.instance, name) != cleaned:
                continue
            if name in self._touched or self.stored is None:
                if name in self._drafted and self._drafted[name].exact and is_same_text(column, value, cleaned):
                    self._put_back(name, value)
            elif name in self.fields.secret:
                # The form's own data stays blank, which is how it knows that no password was typed.
                setattr(self.form.instance, name, getattr(self.stored, name))
            # A form that starts from something other than the stored value has changed it on purpose.
            elif value == getattr(self.stored, name):
                self._put_back(name, value)

    def _unmask(self) -> None:
        """Give the instance the stored value where ``get_object`` put a mask and nobody has typed over it."""
        for name in (self.fields.page.masked & {*self.fields.shown}) - self._touched:
            mask, stored = getattr(self.fields.form.instance, name), getattr(self.stored, name)
            if stored and not isinstance(stored, Model) and getattr(self.form.instance, name) == mask:
                setattr(self.form.instance, name, stored)

    def _put_back(self, name: str, value: Any) -> None:
        setattr(self.form.instance, name, detached(value))
        self.form.cleaned_data[name] = getattr(self.form.instance, name)

    def taken_key(self, alias: str) -> Iterator[Problem]:
        """Yield a problem if a stored row has the new row's key, since Django's save would replace that row.

        A form checks no composite key, nor any key on a second database.
        """
        row = self.form.instance
        parts = [field.name for field in row._meta.pk_fields]
        keys = {model: getattr(row, model._meta.pk.attname) for model in (type(row), *row._meta.get_parent_list())}
        if any(key is not None and QuerySet(model, using=alias).filter(pk=key).exists() for model, key in keys.items()):
            yield Problem(self.path, f"A row with this {' and '.join(parts)} exists already. Choose another.")

    def _without_secrets(self, messages: Sequence[Any]) -> str:
        """Return a form's messages as one text. A validator may quote the value that it refuses."""
        text = " ".join(map(str, messages))
        return redacted(text, filter(None, (self.stored, self.form.instance)), self.fields.reveal)

    def problems(self) -> Iterator[Problem]:
        fields = self.fields
        for name in self.changes:
            if name not in self.form.fields or self.form.fields[name].disabled:
                yield Problem((*self.path, name), "With these values the form does not take this field. Discard it.")
        for name, errors in self.form.errors.items():
            # Some forms put a plain list in place of Django's.
            messages = list(messages_of(ValidationError([*(getattr(errors, "data", None) or errors)])))
            if name == NON_FIELD_ERRORS:
                yield Problem(self.path, self._without_secrets(messages))
            elif name in fields.readable or name in fields.editable:
                untouched = self.stored is not None and name not in self._touched
                note = " You have not changed this field, but the form needs it right." if untouched else ""
                yield Problem((*self.path, name), self._without_secrets(messages) + note)
            else:
                yield Problem(
                    self.path, "A field that is hidden from you is not valid. A person must mend it in the admin."
                )


def is_same_text(column: Field, drafted: Any, cleaned: Any) -> bool:
    """Whether the form did no more than strip a text, and the column takes it unstripped. More may be a sanitiser."""
    if not isinstance(drafted, str) or drafted.strip() != cleaned:
        return False
    try:
        column.run_validators(drafted)
    except ValidationError:
        return False
    return True
