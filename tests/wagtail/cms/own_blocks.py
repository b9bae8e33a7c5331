"""Block classes as a site or a package writes them."""

from django import forms
from django.core.exceptions import ValidationError
from wagtail import blocks


class Colour(blocks.FieldBlock):
    """Stores a number, and people type it as #ff8800."""

    field = forms.RegexField(r"^#[0-9a-f]{6}$")

    def value_for_form(self, value):
        return "" if value is None else f"#{value:06x}"

    def value_from_form(self, value):
        return int(value[1:], 16) if value else None


class Route(blocks.StructBlock):
    """Stores its children as one text."""

    start = blocks.CharBlock()
    end = blocks.CharBlock()

    def get_prep_value(self, value):
        return f"{value['start']}>{value['end']}"

    def to_python(self, value):
        return super().to_python(dict(zip(("start", "end"), value.split(">"), strict=True)))

    def bulk_to_python(self, values):
        return [self.to_python(value) for value in values]


class Crossing(blocks.StructBlock):
    """Has a rule of its own, and tidies one value."""

    boat = blocks.CharBlock()
    leaves = blocks.TimeBlock()
    arrives = blocks.TimeBlock()

    def clean(self, value):
        value = super().clean(value)
        if value["leaves"] and value["arrives"] and value["arrives"] < value["leaves"]:
            raise blocks.StructBlockValidationError({"arrives": ValidationError("It cannot arrive before it leaves.")})
        value["boat"] = value["boat"].upper()
        return value
