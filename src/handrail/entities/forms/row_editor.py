"""Setting one field of one row, with the checks that one value allows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.files import File
from django.db import models
from django.db.models import Model

from handrail.db.querysets import on_primary
from handrail.entities.display.cuts import OVERWRITE, is_cut, is_page_of, is_part_of
from handrail.entities.display.values import related_links
from handrail.entities.drafts.changes import (
    UNSET,
    Changes,
    MembersChange,
    ValueChange,
    first_members,
    set_column,
    set_members,
    with_delta,
)
from handrail.entities.drafts.conflicts import seals_of
from handrail.entities.drafts.relations import find_related, related_ids
from handrail.entities.drafts.seals import key_id
from handrail.entities.drafts.uploads import check_size, open_upload, store_upload
from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import (
    choices_of,
    clean_alone,
    kind_of,
    messages_of,
    new_submission,
    offered_rows,
    takes_file,
)
from handrail.entities.fields.parsing import (
    as_list,
    choose,
    from_base64,
    number,
    storable,
)
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import copy_of, id_of, member_ids
from handrail.entities.fields.secrets import (
    MASK,
    is_json,
    masked,
    redacted,
    refuse_mask,
    revealed_in,
    secrets_in,
    unmasked,
)
from handrail.entities.forms.images import require_whole_image, takes_images
from handrail.entities.forms.row_form import RowForm
from handrail.entities.policies.access import Access
from handrail.entities.policies.faults import faults_of
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import accepted_rows
from handrail.entities.query.choices import refuse_if_for_other_rows, suggestion
from handrail.handles import is_handle
from handrail.tools import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import listed, quoted

_TWINS: dict[str, Field] = {
    "boolean": models.BooleanField(),
    "datetime": models.DateTimeField(),
    "date": models.DateField(),
    "time": models.TimeField(),
    "duration": models.DurationField(),
}
"""A form's own field reads its value as this column would, and not in a locale's way."""
_ON_PURPOSE = f'To lose the remainder on purpose, send {{"{OVERWRITE}": your value}}.'


class RowEditor:
    """Writes into the changes of one row: the entity's own, or a row of one of its inlines."""

    def __init__(self, access: Access, fields: FieldAccess, stored: Model | None, changes: Changes) -> None:
        self.access, self.ctx, self.fields, self.stored, self.changes = (access, access.ctx, fields, stored, changes)

    def require_editable(self, name: str) -> forms.Field:
        fields = self.fields
        if not fields.is_editable(name):
            raise InputError(
                f"You may not change {name}. The fields that you may: {listed(fields.editable) or 'none'}."
            )
        if name in fields.passwords:
            raise InputError("A password is never kept in a draft. Pass it in the values of entity_save.")
        return fields.form_fields[name]

    def set(self, name: str, value: Any, *, exact: bool = False) -> None:
        field, column = self.require_editable(name), self.fields.columns.get(name)
        wrapped = decoded(value)
        if is_meant := isinstance(wrapped, dict) and wrapped.keys() == {OVERWRITE}:
            value = wrapped[OVERWRITE]
        if name in self.fields.secret:
            refuse_mask(decoded(value))  # It was never read, and refusing a part of it would confirm a guess.
        elif not takes_file(field):
            self._refuse_cut(name, column, value, is_meant=is_meant or exact)
        try:
            if takes_file(field):
                self._set_file(name, field, column, decoded(value))
            elif column is None:
                self._set_form_value(name, field, value)
            elif column.many_to_many:
                self._set_members(column, decoded(value), is_meant=is_meant)
            elif column.is_relation:
                self._set_relation(field, column, decoded(value))
            else:
                self._set_column(field, column, value, exact=exact)
        except ValidationError as error:
            raise InputError(
                redacted(" ".join(messages_of(error)), filter(None, [self.stored]), self.fields.reveal)
            ) from None

    def current(self, column: Field) -> Any:
        """The encoded value that the draft shows."""
        if isinstance(change := self.changes.get(column.name), ValueChange):
            return change.new
        return self.fields.start(column, self.fields.form.instance if self.stored is None else self.stored)

    def _refuse_cut(self, name: str, column: Field | None, value: Any, *, is_meant: bool) -> None:
        """Refuse a value that was read cut short, since saving it would lose the remainder."""
        current = stored = None
        advice = "Read all of it with field_get_value, and send all of it."
        if column is None:
            current = self.changes[name].sides[1] if name in self.changes else self.fields.form[name].value()
        elif column.many_to_many:
            advice = 'Send only the difference, as {"add": [], "remove": []}.'
        elif not column.is_relation and (name in self.changes or self.stored is not None):
            current, stored = (
                self.current(column),
                None if self.stored is None else adapter_of(column).read(self.stored),
            )
        if column is not None and adapter_of(column).is_text and not self.fields.is_of_inline:
            advice = "Change a part of it with field_edit_text."
        if column is not None and adapter_of(column).form_fields:
            value = adapter_of(column).complete(value, current)  # It keeps the parts that are left out.
        if isinstance(current, dict | list):
            value = decoded(value)
        # They are compared as they are shown, so that a refusal says nothing about a secret.
        reveal = revealed_in(name, self.fields.reveal)
        current, stored = masked(current, reveal), masked(stored, reveal)
        if is_cut(value, current):
            raise InputError(f"This value was cut short when you read it. {advice}")
        if column is not None and (adapter_of(column).has_parts or adapter_of(column).is_text):
            is_meant = is_meant or adapter_of(column).is_relative(value)
            current, stored = (data and adapter_of(column).show(data) for data in (current, stored))
        if is_meant or value == stored:
            return
        # A diff shows the stored value cut, too.
        if is_part_of(value, current) or (
            stored != current and is_part_of(value, stored) and not is_part_of(current, stored)
        ):
            raise InputError(
                f"This is only a part of the present value, as a read that was cut short shows it. {advice} "
                f"{_ON_PURPOSE}"
            )

    def _set_column(self, field: forms.Field, column: Field, value: Any, *, exact: bool) -> None:
        adapter = adapter_of(column)
        is_calculation = adapter.is_relative(value)
        if (is_calculation or exact) and isinstance(earlier := self.changes.get(column.name), ValueChange):
            # This builds on our own value, so it is no decision to replace a colleague's.
            earlier.seen = UNSET
        value = adapter.resolve(self.ctx, field, value, self.current(column))
        if (choices := choices_of(field)) is not None and kind_of(field) != "list":
            value = choose(choices, value) if value != "null" or "null" in dict(choices) else None
        elif choices is not None and adapter.kind not in ("list", "json") and isinstance(decoded(value), list):
            # The form field makes one value of several choices, such as the bits of a number.
            value = adapter.encode(field.clean([choose(choices, item) for item in as_list(value)]))
        secret_keys: list[str] = []
        if is_json(column) and column.name not in self.fields.secret:
            value, secret_keys = self._with_kept_secrets(column, value)
        new = adapter.encode(adapter.parse(value))
        cleaned = clean_alone(field, adapter.decode(new), adapter.post)
        if (
            not adapter.other_columns
            and type(cleaned) is type(adapter.decode(new))
            and cleaned not in column.empty_values
        ):
            column.run_validators(cleaned)
        is_stored = self.stored is not None and new == adapter.read(self.stored)
        if adapter.is_text and not exact and not is_stored and (cleaned or "") == (new or "").strip():
            new = adapter.encode(adapter.parse(cleaned))
        change = ValueChange(new, exact=exact, secret_keys=secret_keys)
        set_column(self.changes, column, self.stored, change)
        if self.stored is not None and (column.name in self.fields.secret or secret_keys):
            # Were the stored secret no change, the reply would tell a right guess from a wrong one.
            self.changes.setdefault(column.name, replace(change, old=adapter.read(self.stored)))

    def _with_kept_secrets(self, column: Field, value: Any) -> tuple[Any, list[str]]:
        """Return a JSON value with the secrets that its masks stand for, and the secret keys that it sets."""
        reveal, source = revealed_in(column.name, self.fields.reveal), self.current(column)
        earlier = ValueChange.among(self.changes).get(column.name, ValueChange(None))
        keys = {key for key, item in secrets_in(value, reveal) if item != MASK}
        if (
            self.stored is not None
            and earlier.old is not UNSET
            and (stored := adapter_of(column).read(self.stored)) != earlier.old
        ):
            # A colleague may have replaced a secret, which the draft's copy must not put back.
            source = None if earlier.secret_keys else stored
        else:
            keys |= {key for key, _ in secrets_in(value, reveal) if key in earlier.secret_keys}
        return unmasked(value, source, reveal), sorted(keys)

    def _find(self, name: str, values: list[Any]) -> list[Model]:
        """The rows that the form takes as it stands, or else once it has the draft: choices may follow other values."""
        rows = accepted_rows(self.access, self.fields, name)
        with suppress(InputError):
            return find_related(self.ctx, rows, values)
        if not self.fields.is_of_inline:
            submission = new_submission()
            RowForm(self.ctx.user, self.fields, self.stored, self.changes).fill(submission)
            instance = None if self.stored is None else copy_of(self.stored)
            field = self.fields.page.maker(submission.data, submission.files, instance=instance).fields.get(name)
            if (offered := offered_rows(field)) is not None:
                rows = on_primary(offered)
            refuse_if_for_other_rows(self.access, name, rows, values)
        return find_related(self.ctx, rows, values, partial(suggestion, self.access, self.fields, name))

    def _set_relation(self, field: forms.Field, column: Field, value: Any) -> None:
        if value is None or value in ("", "null"):
            new = field.clean(None) and None
        else:
            [row] = self._find(column.name, [value])
            new = adapter_of(column.target_field).read(row)
            if kind_of(field) != "relation":
                clean_alone(field, new)
        set_column(self.changes, column, self.stored, ValueChange(new))

    def _set_members(self, column: Field, value: Any, *, is_meant: bool) -> None:
        whole = not isinstance(value, dict) or "ref" in value
        if not whole and (unknown := value.keys() - {"add", "remove"}):
            raise InputError(f'Send a list, or {{"add": [], "remove": []}}. There is no {quoted(min(unknown))}.')
        added = [id_of(row, row.pk) for row in self._find(column.name, as_list(value if whole else value.get("add")))]
        earlier = MembersChange.among(self.changes).get(column.name, MembersChange([], []))
        named = [] if whole else related_ids(self.ctx, column.related_model, as_list(value.get("remove")))
        if whole or self.stored is None or earlier.old is not UNSET:
            stored = first_members(self.fields, column, self.stored)
        else:
            stored = member_ids(column, self.stored, among=[*added, *named, *earlier.named])
        members = with_delta(stored, earlier)
        # A member that the user is not shown, or that the form does not offer, stays.
        removable = (
            related_links(self.access, self.fields, column.name, members) if whole or value.get("remove") else {}
        )
        if whole and not is_meant and is_page_of({*added}, list(removable)):
            raise InputError(
                f"These are only some of the {len(removable)} members, as a read that was cut short shows them. Send "
                f'only the difference, as {{"add": [], "remove": []}}. {_ON_PURPOSE}'
            )
        if (whole or value.get("remove")) and (fault := faults_of(self.ctx).get(column.related_model)):
            # Its rows then read as hidden, so a member that was to go would stay.
            raise fault
        named = list(removable) if whole else named
        if not whole and (both := {*added} & {*named}):
            raise InputError(f"{quoted(min(both))} is in both add and remove. Send it in one.")
        removed = [member for member in {*named} - {*added} if member in removable or member not in stored]
        set_members(self.changes, column.name, stored, with_delta(members, MembersChange(added, removed)), whole=whole)

    def _set_file(self, name: str, field: forms.Field, column: Field | None, value: Any) -> None:
        change = ValueChange("")
        if value is None or value in ("", "null"):
            field.clean(None)
            has_file = column and self.stored is not None and adapter_of(column).read(self.stored)
            if has_file and not isinstance(field.widget, forms.ClearableFileInput):
                raise InputError("This file can be replaced, but not cleared.")
        else:
            handle, file_name = self._upload(value)
            file = open_upload(self.ctx.user, handle, file_name)
            change = ValueChange(file.name, upload=handle)
            cleaned = field.clean(file)
            if takes_images(field, column):
                require_whole_image(file)
            if column is not None:
                column.run_validators(cleaned)
        if column is None:
            self.changes[name] = change
        else:
            set_column(self.changes, column, self.stored, change)

    def _upload(self, value: Any) -> tuple[str, str | None]:
        """Return the handle of the file, and its name if the caller gave it another."""
        if isinstance(value, File):
            return store_upload(self.ctx.user, value.name or "", value.read()), None
        parts = value if isinstance(value, dict) else {"handle": str(value).strip()}
        name = parts.get("name")
        if parts.keys() <= {"name", "handle"} and is_handle(parts.get("handle")) and isinstance(name, str | None):
            return parts["handle"], name
        if parts.keys() == {"name", "base64"} and isinstance(name, str) and isinstance(parts["base64"], str):
            check_size(len(parts["base64"]) // 2)
            return store_upload(self.ctx.user, name, from_base64(parts["base64"])), None
        raise InputError(
            'A file field takes the handle from file_upload_link, {"name": "photo.jpg", "base64": "…"} for a small '
            "file, or null to clear it."
        )

    def _set_form_value(self, name: str, field: forms.Field, value: Any) -> None:
        """A field that the form has and the model does not."""
        kind = kind_of(field)
        several = kind in ("list", "many_to_many")
        values = as_list(value) if several else [] if value in (None, "") else [value]
        if kind in ("relation", "many_to_many"):
            rows = self._find(name, values)
            values = [str(field.prepare_value(row)) for row in rows]
        elif (choices := choices_of(field)) is not None:
            values = [str(choose(choices, item)) for item in values]
        elif twin := _TWINS.get(kind):
            values = [adapter_of(twin).encode(adapter_of(twin).parse(item)) for item in values]
        elif kind in ("integer", "decimal", "number"):
            values = [str(number(item)) for item in values]
        elif not storable(values) or any(isinstance(v, dict | list) for v in values if kind != "json"):
            raise InputError("Send one plain value here.")
        new = values if several else next(iter(values), None)
        clean_alone(field, new)
        earlier, change = self.changes.get(name), ValueChange(new)
        if name in self.fields.masked_fields and self.stored is not None:
            now = seals_of(name, self.stored)
            if isinstance(earlier, ValueChange) and earlier.seal and earlier.seen not in now:
                change.seal, change.key = earlier.seal, earlier.key
            else:
                change.seal, change.key = now[0], key_id()
        self.changes[name] = change
