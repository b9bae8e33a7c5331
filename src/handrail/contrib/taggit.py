"""django-taggit: tags are a list of names, although they are linked rows and the form takes them as one text."""

import copy
import json
from collections.abc import Collection, Sequence
from typing import Any

from django import forms
from django.db import models
from django.db.models import Model, Prefetch, Q, prefetch_related_objects
from django.http import QueryDict

from handrail import InputError, entities

_NAME = entities.adapter_of(models.TextField())


class TagsAdapter(entities.ListAdapter):
    """Serves ``TaggableManager``. The form saves the tags, so a draft's instance has the stored ones until then."""

    lookups = ("exact", "in", "isnull", "iexact", "contains", "icontains", "startswith", "istartswith")

    def describe(self) -> dict[str, Any]:
        # The field's own advice is for the page's text box.
        return {"type": self.kind} | ({"help": None} if "comma-separated" in str(self.field.help_text) else {})

    def get(self, row: Model) -> Any:
        return self.decode(self.field.value_from_object(row))

    def set(self, row: Model, value: Any) -> None:
        pass

    def read_many(self, rows: Sequence[Model]) -> list[Any]:
        twins: list[Any] = [copy.copy(row) for row in rows]
        stored = [twin for twin in twins if twin.pk is not None]
        prefetch_related_objects(stored, Prefetch(self.field.name, to_attr="handrail_tags"))
        return [self.encode(getattr(twin, "handrail_tags", ())) for twin in twins]

    def decode(self, data: Any) -> Any:
        from taggit.utils import parse_tags

        # Release 0.1 drafted the text of the page's box.
        return parse_tags(data) if isinstance(data, str) else [getattr(tag, "name", tag) for tag in data or ()]

    def complete(self, sent: Any, current: Any) -> Any:
        if isinstance(sent, str) and not sent.lstrip().startswith(("[", "{")) and sent != "null":
            sent = self.decode(sent)
        names = self.parse(super().complete(sent, current))
        most = self.field.related_model._meta.get_field("name").max_length
        for name in names:
            if most and len(name) > most:
                raise InputError(f"A tag has at most {most} characters, and {json.dumps(name[:30])}… has {len(name)}.")
            if '"' in name and self.decode(self._text([name])) != [name]:
                raise InputError(
                    f"The site's form would split or alter the tag {json.dumps(name)}. Leave out its quotes."
                )
        return names

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        names = self.decode(value)
        if isinstance(form_field, forms.ModelMultipleChoiceField):
            tags = self.field.related_model._default_manager.filter(name__in=names)
            keys = {tag.name: str(form_field.prepare_value(tag)) for tag in tags}
            # No row has an empty key, so the form refuses a name that is no tag.
            data.setlist(name, [keys.get(each, "") for each in names])
        elif getattr(form_field.widget, "allow_multiple_selected", False):
            data.setlist(name, names)
        else:
            data[name] = self._text(names)

    def _text(self, names: Sequence[str]) -> str:
        from taggit.utils import edit_string_for_tags

        return str(edit_string_for_tags([self.field.related_model(name=name) for name in names]))

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        parts = parts[1:] if parts and parts[0] == "name" else parts
        if len(parts) == 1 and parts[0] in self.lookups and parts[0] not in entities.ListAdapter.lookups:
            return self._rows_with(_NAME.compare(self.item_path(), parts, sent))
        return super().filter(parts, sent)

    def item_path(self) -> str:
        return f"{self.field.name}__name"

    def has_any(self, items: Sequence[str]) -> Q:
        return self._rows_with(Q(**{f"{self.item_path()}__in": items}))

    def is_empty(self) -> Q:
        return ~self._rows_with(Q(**{f"{self.item_path()}__isnull": False}))

    def _rows_with(self, condition: Q) -> Q:
        return Q(pk__in=models.QuerySet(self.field.model).filter(condition).values("pk"))


entities.register_field("taggit.managers.TaggableManager", TagsAdapter)
