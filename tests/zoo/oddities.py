"""Fields as packages ship them, for which Handrail has no adapter of their own."""

import base64
import enum
import pickle

from django import forms
from django.core.exceptions import ValidationError
from django.db import models


class SeveralField(models.CharField):
    """Keeps several choices between commas."""

    def to_python(self, value):
        return [item for item in value.split(",") if item] if isinstance(value, str) else value

    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def get_prep_value(self, value):
        return ",".join(value)

    def clean(self, value, row):
        return value

    def formfield(self, **kwargs):
        return forms.MultipleChoiceField(choices=self.choices, required=False)


class Gait(enum.Enum):
    WALK = 1
    TROT = 2


class GaitField(models.IntegerField):
    """Holds a plain enum, and has no member for the empty text that a new row starts with."""

    empty_strings_allowed = True
    validators = []

    def to_python(self, value):
        try:
            return value if isinstance(value, Gait) else Gait(int(value))
        except ValueError:
            raise ValidationError("This is no gait.") from None

    def from_db_value(self, value, expression, connection):
        return Gait(value)

    def get_prep_value(self, value):
        return self.to_python(value).value

    def formfield(self, **kwargs):
        field = forms.TypedChoiceField(choices=[(gait.value, gait.name) for gait in Gait], coerce=self.to_python)
        field.prepare_value = lambda value: getattr(value, "value", value)
        return field


class FlagsInput(forms.TypedMultipleChoiceField):
    def prepare_value(self, value):
        return [bit for bit, _ in self.choices if bit & value] if isinstance(value, int) else value

    def clean(self, value):
        return sum(super().clean(value))


class FlagsField(models.IntegerField):
    """Keeps several choices as the bits of a number."""

    def formfield(self, **kwargs):
        return FlagsInput(choices=[(1, "Shod"), (2, "Broken in"), (4, "For sale")], coerce=int, required=False)


class Spot:
    def __init__(self, text):
        self.row, self.box = text.split(";")[0], text.split(";")[1]


class SpotField(models.Field):
    """Holds an object that has no text of its own."""

    def get_internal_type(self):
        return "CharField"

    def from_db_value(self, value, expression, connection):
        return Spot(value)

    def get_prep_value(self, value):
        spot = value if isinstance(value, Spot) else Spot(value)
        return f"{spot.row};{spot.box}"


class PickledField(models.TextField):
    def to_python(self, value):
        return pickle.loads(base64.b64decode(value)) if isinstance(value, str) else value

    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def get_prep_value(self, value):
        return base64.b64encode(pickle.dumps(value)).decode()

    def value_to_string(self, obj):
        return self.get_prep_value(self.value_from_object(obj))


class Pony(models.Model):
    name = models.CharField(max_length=20)
    feed = SeveralField(max_length=20, choices=[("oats", "Oats"), ("hay", "Dry grass"), ("haylage", "Haylage")])
    gait = GaitField()
    flags = FlagsField(default=0)
    spot = SpotField(max_length=20, default="1;1", editable=False)
    notes = PickledField(default=dict, editable=False)

    def __str__(self):
        return self.name
