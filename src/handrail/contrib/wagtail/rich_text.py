"""The adapter of ``RichTextField``, whose value is the HTML that Wagtail stores."""

from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.http import QueryDict
from wagtail.fields import RichTextField

from handrail import Context, entities
from handrail.contrib.wagtail import markup
from handrail.contrib.wagtail.features import Features


class RichTextAdapter(entities.TextAdapter):
    """Serves rich text. It is posted as HTML, since the editor's own format would rewrite what nobody has changed."""

    kind = "rich_text"
    is_long = True

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "tags": str(Features(None, self.field.features))}

    def show(self, data: Any) -> Any:
        return data and markup.without_keys(data)

    def diff_text(self, shown: Any) -> str:
        return markup.readable(shown or "")

    def resolve(self, ctx: Context, form_field: forms.Field, sent: Any, current: Any) -> Any:
        text = self.parse(self.complete(sent, current))
        return text and Features(form_field.widget, self.field.features).accept(ctx, text, current or "")

    def edit_texts(self, data: Any, edit: Callable[[str], str]) -> Any:
        return data and markup.edit_texts(data, edit)

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        data[name] = value or ""

    def is_unedited(self, before: Any, now: Any) -> bool:
        return bool(before == now or markup.normalised(before or "") == markup.normalised(now or ""))


def fields_of_kind(form: Any, kind: Any) -> list[Any]:
    """Return the model fields of one class that a form has."""
    columns = form.instance._meta.concrete_fields if isinstance(form, forms.BaseModelForm) else ()
    return [column for column in columns if isinstance(column, kind) and column.name in form.fields]


def _take_html(form: Any, shown: Sequence[str]) -> Sequence[str]:
    for column in fields_of_kind(form, RichTextField):
        form.fields[column.name].widget.value_from_datadict = lambda data, files, name: data.get(name)
    return shown


entities.register_field(RichTextField, RichTextAdapter)
entities.register_form(_take_html)
