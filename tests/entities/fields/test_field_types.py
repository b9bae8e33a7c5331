"""Every field type survives a draft, a save, and a save that does not touch it."""

import datetime
import json
from decimal import Decimal

import pytest
from django.utils import translation
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail import ANY_USER, tool
from handrail.entities.fields.secrets import is_secret_name
from tests.wire import ok, ref, refused
from tests.zoo.models import Keeper, Specimen

texts = st.text(st.characters(codec="utf-8", exclude_characters="\x00"), max_size=20)
moments = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(9000, 1, 1), timezones=st.just(datetime.UTC))  # noqa: DTZ001
# Hypothesis also draws the source's own strings, such as "Token". A secret key reads as a mask.
keys = texts.filter(lambda key: not is_secret_name(key))
documents = st.recursive(
    st.booleans() | st.integers(-(2**40), 2**40) | texts,
    lambda inner: st.lists(inner | st.none(), max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
NULLABLE = {
    "big": st.integers(-(2**63), 2**63 - 1),
    "date": st.dates(),
    "datetime": moments,
    "decimal": st.decimals(Decimal("-99999999.9999"), Decimal("99999999.9999"), places=4),
    "duration": st.timedeltas(datetime.timedelta(days=-9999), datetime.timedelta(days=9999)),
    "float": st.floats(allow_nan=False, allow_infinity=False),
    "integer": st.integers(-(2**31), 2**31 - 1),
    "ip": st.ip_addresses(v=4).map(str) | st.just("2001:db8::1"),
    "json": documents,
    "maybe": st.booleans(),
    "nullable_char": texts,
    "positive": st.integers(0, 32000),
    "time": st.times(),
    "uuid": st.uuids(version=4),
}
EDITABLE = {name: values | st.none() for name, values in NULLABLE.items()} | {
    "boolean": st.booleans(),
    "char": texts,
    "email": st.sampled_from(["", "a@example.org"]),
    "slug": st.sampled_from(["", "a-b_c"]),
    "text": texts | st.just(" two\r\nlines\n"),
    "url": st.sampled_from(["", "https://example.org/a?b=c"]),
}
rows = st.fixed_dictionaries(EDITABLE | {"binary": st.binary(max_size=20), "file": st.sampled_from(["", "a/b.txt"])})
shared_database = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=25
)
scratch = {}


@tool(permission=ANY_USER, operation="write")
def assign(specimen: Specimen) -> Specimen:
    """Assign the test's values."""
    for name, value in scratch["values"].items():
        setattr(specimen, name, value)
    return specimen


@tool(permission=ANY_USER, operation="read")
def observe(specimen: Specimen) -> None:
    """Note the values that a tool sees."""
    scratch["seen"] = exact(specimen, scratch["values"])


def exact(row, names):
    """Values in a form where true differs from 1."""
    values = {name: getattr(row, name) for name in names}
    comparable = {"json": lambda v: json.dumps(v, sort_keys=True), "binary": bytes, "file": lambda v: v.name}
    return {name: comparable[name](value) if name in comparable else value for name, value in values.items()}


@shared_database
@given(rows)
def test_every_field_type_survives_a_draft_unchanged(root, values):
    scratch["values"] = values
    handle = ok(root, assign, specimen=ref(Specimen.objects.create(binary=b"")))["result"]
    ok(root, observe, specimen=handle)
    assert scratch["seen"] == exact(Specimen(**values), values)


@shared_database
@given(rows, st.sampled_from(["en", "de", "fr", "ar"]))
def test_a_save_keeps_every_untouched_field_to_the_byte(root, settings, values, language):
    settings.USE_THOUSAND_SEPARATOR = True
    specimen = Specimen.objects.create(**values)
    with translation.override(language):
        ok(root, "entity_save", entity=ref(specimen), values={"slug": "edited"})
    assert exact(Specimen.objects.get(pk=specimen.pk), values) == exact(specimen, values) | {"slug": "edited"}


@shared_database
@given(st.fixed_dictionaries(EDITABLE), st.sampled_from(["UTC", "Europe/Berlin"]))
def test_values_that_are_read_can_be_written_to_another_row(root, settings, values, zone):
    settings.TIME_ZONE = zone
    source, target = Specimen.objects.create(**values), Specimen.objects.create()
    shown = ok(root, "entity_load", type="zoo.specimen", id=source.pk)["values"]
    ok(root, "entity_save", entity=ref(target), values={name: shown[name] for name in values})
    # The form strips what is typed into it, as the admin's does.
    typed = {name: values[name] and values[name].strip() for name in ("char", "text", "nullable_char")}
    expected = exact(source, values) | typed | {"nullable_char": typed["nullable_char"] or None}
    assert exact(Specimen.objects.get(pk=target.pk), values) == expected


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        ("integer", " 42 ", 42),
        ("integer", 42.0, 42),
        ("integer", "", None),
        ("decimal", 1.1, Decimal("1.1")),
        ("decimal", "1.500000", Decimal("1.5")),
        ("boolean", "True", True),
        ("char", 12, "12"),
        ("char", "null", "null"),
        ("json", "[1]", "[1]"),
        ("datetime", "2027-01-31 09:30", datetime.datetime(2027, 1, 31, 8, 30, tzinfo=datetime.UTC)),
        ("datetime", "2026-10-25T02:30:00+01:00", datetime.datetime(2026, 10, 25, 1, 30, tzinfo=datetime.UTC)),
    ],
)
def test_ordinary_spellings_mean_what_they_say(root, settings, field, typed, meant):
    settings.TIME_ZONE = "Europe/Berlin"
    specimen = Specimen.objects.create(integer=1)
    ok(root, "entity_save", entity=ref(specimen), values={field: typed})
    assert getattr(Specimen.objects.get(), field) == meant


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("integer", 3.7),
        ("integer", True),
        ("integer", "1,234"),
        ("integer", 10**30),
        ("decimal", "1.23456"),
        ("float", "NaN"),
        ("char", 1.10),
        ("char", ["a"]),
        ("char", "a\x00"),
        ("char", "\ud800"),
        ("date", "01/02/2027"),
        ("date", 2027),
        ("datetime", "2026-10-25 02:30"),
        ("duration", "90"),
        ("duration", "P999999999D"),
        ("boolean", "maybe"),
        ("email", "nobody"),
        ("next_positive", 1),
    ],
)
def test_a_wrong_or_ambiguous_value_is_refused_at_once(root, settings, field, typed):
    settings.TIME_ZONE = "Europe/Berlin"
    failure = refused("input", root, "field_set_value", entity=ref(Specimen.objects.create()), field=field, value=typed)
    assert field in failure.message


def test_a_relation_to_another_column_takes_and_shows_the_rows_own_id(root):
    keeper, specimen = Keeper.objects.create(code="k1"), Specimen.objects.create()
    ok(root, "entity_save", entity=ref(specimen), values={"keeper": keeper.pk, "friends": [ref(keeper)]})
    values = ok(root, "entity_load", type="zoo.specimen", id=specimen.pk)["values"]
    link = {"ref": ref(keeper), "label": "Keeper k1"}
    assert (values["keeper"], values["friends"], Specimen.objects.get().keeper_id) == (link, [link], "k1")
