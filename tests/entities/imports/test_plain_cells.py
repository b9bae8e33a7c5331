"""The short ways in which an import reads plain cells give what the general ways give."""

from contextlib import suppress
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.entities.fields.registry import adapter_of
from handrail.entities.imports.lookups import comparable, is_spelling_of, parsed
from handrail.entities.imports.notations import Numbers
from handrail.entities.imports.plan import LINES_AT_ONCE
from handrail.tools import InputError
from tests.entities.imports.files import SPECIMEN, imported, not_imported
from tests.zoo.models import Specimen

NUMERALS = st.from_regex(r"-?[0-9]{1,5}([.,][0-9]{1,4})?", fullmatch=True)


@settings(max_examples=200)
@given(NUMERALS, st.none() | st.booleans(), st.booleans(), st.booleans())
def test_a_plain_number_reads_as_it_does_after_a_plus_sign(text, stated, is_whole, has_decimal_point):
    notation = Numbers(stated, is_whole=is_whole, has_decimal_point=has_decimal_point)
    readings = notation.readings(f"+{text}")
    assert notation.readings(text) == readings
    if len({*readings.values()}) == 1:
        assert notation.read(text) in readings.values()


@given(st.sampled_from(["0", "1", "1.0", "01", "1.25", "1.2500", "1e0", "125e-2", "2", "x"]), st.data())
def test_a_number_is_the_stored_one_if_they_compare_as_keys(sent, data):
    name, stored = data.draw(st.sampled_from([("big", 1), ("big", 0), ("decimal", Decimal("1.25")), ("decimal", 1)]))
    field, expected = Specimen._meta.get_field(name), False
    with suppress(InputError):
        expected = comparable(field, parsed(field, sent)) == comparable(field, stored)
    assert is_spelling_of(field, sent, stored) == expected


@given(st.text("0123456789", min_size=1, max_size=25), st.sampled_from(["big", "decimal", "float"]))
def test_digits_are_parsed_as_they_are_after_a_plus_sign(digits, name):
    parse = adapter_of(Specimen._meta.get_field(name)).parse
    assert repr(parse(digits)) == repr(parse(f"+{digits}"))


def test_a_repeated_cell_is_refused_in_each_of_its_lines(root, administer):
    administer(Specimen)
    message = not_imported(root, SPECIMEN, "char,date\na,45000\nb,2027-01-31\nc,45000\n", create=True)
    assert [f"In line {number}:" in message for number in (2, 3, 4)] == [True, False, True]


def test_a_plain_number_far_down_the_file_settles_its_column(root, administer):
    administer(Specimen)
    text = "char;decimal\na;1.234\n" + "b;7\n" * LINES_AT_ONCE
    assert 'In line 2: "1.234" is ambiguous' in not_imported(root, SPECIMEN, text, create=True)
    imported(root, SPECIMEN, text + "c;2.5\n", create=True)
    assert Specimen.objects.get(char="a").decimal == Decimal("1.234")
