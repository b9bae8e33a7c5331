"""A field that is read for many rows at once reads as its adapter does for each."""

import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.db import models
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail.entities import FieldAdapter, adapter_of
from handrail.entities.fields.columns import read_column, show_column
from tests.entities.fields.test_field_types import rows
from tests.zoo.models import Specimen

ODD_VALUES = [
    {},
    {"datetime": datetime.datetime.max.replace(tzinfo=datetime.UTC), "decimal": Decimal("1E+2"), "float": float("inf")},
    {"datetime": datetime.datetime(2027, 3, 28, 2, 30, tzinfo=ZoneInfo("Europe/Berlin")), "keeper_id": "a", "id": 7},
    {"datetime": "2027-01-31T09:30:00Z", "decimal": 1.5, "integer": "7", "char": 7, "boolean": 1, "keeper_id": 7},
    {"date": datetime.datetime(2027, 1, 31, 23, tzinfo=datetime.UTC), "uuid": "0" * 32, "float": 1, "id": "7"},
]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.lists(st.builds(dict.__or__, rows, st.sampled_from(ODD_VALUES)), max_size=3),
    st.sampled_from(["UTC", "Europe/Berlin", "America/St_Johns"]),
    st.booleans(),
)
def test_a_column_holds_what_the_adapter_gives_for_each_row(settings, values, zone, use_tz):
    settings.USE_TZ = use_tz
    specimens = [Specimen(**each) for each in values]
    with timezone.override(zone):
        for field in Specimen._meta.concrete_fields:
            if not field.generated:
                data = list(map(adapter_of(field).read, specimens))
                assert repr(read_column(field, specimens)) == repr(data)
                assert repr(show_column(field, specimens)) == repr(list(map(adapter_of(field).show, data)))


@pytest.mark.parametrize("method", ["get", "read", "read_many", "encode", "show"])
def test_an_adapters_own_method_is_asked(method):
    field = models.CharField()
    field.set_attributes_from_name("char")
    own = {method: lambda self, given: ["own"] if method == "read_many" else "own"}
    field.handrail_adapter = type("Own", (FieldAdapter,), own)(field)
    assert show_column(field, [Specimen(char="stored")]) == ["own"]


def test_a_fields_own_to_python_is_asked():
    class Upper(models.CharField):
        def to_python(self, value):
            return value.upper()

    field = Upper()
    field.set_attributes_from_name("char")
    assert show_column(field, [Specimen(char="stored")]) == ["STORED"]
