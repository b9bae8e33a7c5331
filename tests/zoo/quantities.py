"""A field of two columns, as a package would ship it, and its adapter. It uses only Handrail's public names."""

from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from django import forms
from django.db import models
from django.db.models import Q

from handrail import InputError, entities

UNITS = [("kg", "kg"), ("lb", "lb")]


class Weight(NamedTuple):
    amount: Decimal
    unit: str


class WeightWidget(forms.MultiWidget):
    def decompress(self, value):
        return [None, None]


class WeightFormField(forms.MultiValueField):
    def __init__(self, **kwargs):
        parts = [forms.DecimalField(min_value=0, decimal_places=2), forms.ChoiceField(choices=UNITS)]
        super().__init__(parts, widget=WeightWidget([part.widget for part in parts]), **kwargs)

    def compress(self, parts):
        return Weight(*parts) if parts else None


class WeightDescriptor:
    def __init__(self, name):
        self.name = name

    def __get__(self, row, owner=None):
        amount = None if row is None else vars(row)[self.name]
        return None if amount is None else Weight(amount, vars(row)[f"{self.name}_unit"])

    def __set__(self, row, value):
        if isinstance(value, Weight):
            value, vars(row)[f"{self.name}_unit"] = value
        vars(row)[self.name] = value


class WeightField(models.DecimalField):
    """Keeps its amount in its own column, and its unit in ``NAME_unit``."""

    def contribute_to_class(self, cls, name, **kwargs):
        super().contribute_to_class(cls, name, **kwargs)
        if cls.__module__ != "__fake__":
            cls.add_to_class(f"{name}_unit", models.CharField(max_length=2, default="kg", editable=False))
        setattr(cls, name, WeightDescriptor(name))

    def to_python(self, value):
        return super().to_python(value.amount if isinstance(value, Weight) else value)

    def clean(self, value, row):
        return value

    def formfield(self, **kwargs):
        return WeightFormField(required=not self.blank)


class WeightAdapter(entities.FieldAdapter):
    kind = "weight"
    has_order = False

    @property
    def other_columns(self):
        return [f"{self.field.name}_unit"]

    def describe(self):
        return {"type": self.kind, "units": [unit for unit, _ in UNITS]}

    def encode(self, value):
        return None if value is None else {"amount": f"{value.amount:.2f}", "unit": value.unit}

    def decode(self, data):
        return None if data is None else Weight(Decimal(data["amount"]), data["unit"])

    def parse(self, sent):
        try:
            return self.decode(sent)
        except (InvalidOperation, KeyError, TypeError):
            raise InputError('Send a weight as {"amount": "1.50", "unit": "kg"}.') from None

    def diff_text(self, shown):
        return "" if shown is None else "{amount} {unit}".format(**shown)

    def filter(self, parts, sent, reveal=()):
        if list(parts) not in ([], ["gte"], ["lte"]):
            raise InputError("A weight takes the lookups gte and lte, or none.")
        name, weight = self.field.name, self.parse(sent)
        return Q(**{"__".join([name, *parts]): weight.amount, f"{name}_unit": weight.unit})


entities.register_field(WeightField, WeightAdapter)


class Sack(models.Model):
    name = models.CharField(max_length=20)
    weight = WeightField(max_digits=8, decimal_places=2, null=True, blank=True)

    def __str__(self):
        return f"{self.name}, {self.weight.unit if self.weight else 'empty'}"
