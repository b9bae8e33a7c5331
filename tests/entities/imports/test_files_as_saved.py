"""A file gives the same rows however a person or a spreadsheet has saved it, or a message that names the cause."""

import datetime
import sys
import zipfile
from decimal import Decimal
from io import BytesIO

import pytest
from django.utils import timezone, translation

from handrail.entities.imports import workbooks
from tests.entities.imports.files import SPECIMEN, imported, not_imported, workbook
from tests.queries import captured_queries
from tests.zoo.models import Specimen

CLEAN = 'char,decimal,date,text\n007,1234.5,2027-01-31,Café\n0042,-0.25,2027-03-04,"a, b"\n'
HEADER = ["char", "decimal", "date", "text"]
ROWS = [
    ["007", Decimal("1234.5"), datetime.date(2027, 1, 31), "Café"],
    ["0042", Decimal("-0.25"), datetime.date(2027, 3, 4), "a, b"],
]


def stored(*names):
    return [list(row) for row in Specimen.objects.order_by("pk").values_list(*names)]


def padded(sheet):
    sheet["A2"], sheet["A3"] = 7, 42
    sheet["A2"].number_format, sheet["A3"].number_format = "000", "0000"


def with_notes(sheet):
    sheet.parent.create_sheet("Notes", 0).append(["Text", "Prices for the spring"])
    hidden = sheet.parent.copy_worksheet(sheet)
    hidden.sheet_state = "hidden"


def rewritten(content, old, new):
    """Return a workbook with a passage of its sheet's XML replaced."""
    file = BytesIO()
    with zipfile.ZipFile(BytesIO(content)) as before, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as after:
        assert old in before.read("xl/worksheets/sheet1.xml")
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new) if "sheet1" in name else before.read(name))
    return file.getvalue()


SAME = {
    "clean": CLEAN,
    "byte-order mark in a file": CLEAN.encode("utf-8-sig"),
    "byte-order mark in a text": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n").encode(),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "German": "char;decimal;date;text\n007;1.234,5;31.01.2027;Café\n0042;-0,25;04.03.2027;a, b\n",
    "French": "sep=;\nchar;decimal;date;text\n007;1\u202f234,5;31/01/2027;Café\n0042;−0,25;04/03/2027;a, b\n",
    "American": 'char,decimal,date,text\n007,"1,234.50",1/31/2027,Café\n0042,(0.25),3/4/2027,"a, b"\n',
    "tabs, month names": "char\tdecimal\tdate\ttext\n007\t1234.5\t31-Jan-2027\tCafé\n0042\t.25-\tMarch 4, 2027\ta, b",
    "midnights": CLEAN.replace("2027-01-31", "2027/01/31 00:00").replace("03-04", "03-04T00:00:00"),
    "title": "Specimens; spring\nDate,2027-01-02\n\n" + CLEAN,
    "empty rows": CLEAN.replace("Café\n", "Café\n\n,,,\n  \n") + ",,,\n\n",
    "labels": CLEAN.replace("char,decimal,date,text", "CHAR , Decimal *,Date,Text"),
    "spaces and an empty column": CLEAN.replace(",", ", ").replace("a,  b", "a, b").replace("\n", ",\n"),
    "forced text": CLEAN.replace("007", '="007"'),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "code fence": f"```csv\n{CLEAN}```",
    "workbook": workbook(HEADER, *ROWS),
    "workbook with a title and a margin": workbook(["Specimens"], [], *([None, *row] for row in (HEADER, *ROWS))),
    "workbook with padded numbers": workbook(HEADER, *ROWS, prepare=padded),
    "workbook with other sheets": workbook(HEADER, *ROWS, prepare=with_notes),
    "workbook of texts": workbook(HEADER, ["007", "1234,5", "31/1/2027", "Café"], ["0042", -0.25, "4/3/2027", "a, b"]),
    "workbook that understates its size": rewritten(workbook(HEADER, *ROWS), b"A1:D3", b"A1:A1"),
    "workbook with a formula": rewritten(
        workbook(HEADER, *ROWS), b"<v>1234.5</v>", b"<f>2469/2</f><v>1234.5000000000002</v>"
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_rows_arrive(root, name):
    outputs = imported(root, SPECIMEN, SAME[name], create=True)
    assert stored(*HEADER) == ROWS
    assert "ignored" not in outputs


def column(name, cells, delimiter=";"):
    return "\n".join([f"char{delimiter}{name}", *(f'x{delimiter}"{cell}"' for cell in cells)])


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (column("decimal", ["1,234", "2,5"]), {}, ["1.234", "2.5"]),
        (column("decimal", ["1,234", "2.5"]), {}, ["1234", "2.5"]),
        (column("decimal", ["1.234", "1.000.000"]), {}, ["1234", "1000000"]),
        (column("decimal", ["1,234"]), {"decimal_comma": True}, ["1.234"]),
        (column("decimal", ["1,234"]), {"decimal_comma": False}, ["1234"]),
        (column("decimal", ["1.234"], ","), {}, ["1.234"]),
        (
            column("decimal", ["0,125", "1'234.5", "1,23,456.5", "１２", "1.5E+2"]),
            {},
            [".125", "1234.5", "123456.5", 12, 150],
        ),
        (column("integer", ["1,234", "2,000", "12.0"]), {}, [1234, 2000, 12]),
        (column("integer", ["1,234", "2,000"]), {}, [1234, 2000]),
    ],
)
def test_a_column_or_the_caller_settles_the_decimal_mark(root, table, options, expected):
    imported(root, SPECIMEN, table, create=True, **options)
    name = "integer" if "integer" in table else "decimal"
    assert [value for [value] in stored(name)] == [*map(Decimal, expected)]


@pytest.mark.parametrize(("day_first", "month"), [(True, 4), (False, 3)])
def test_the_caller_settles_the_order_of_a_date(root, day_first, month):
    imported(root, SPECIMEN, column("date", ["03/04/2027"]), create=True, day_first=day_first)
    assert Specimen.objects.get().date.month == month


def test_times_short_years_and_words_in_the_sites_language_are_read(root):
    year = timezone.now().year
    with translation.override("de"):
        text = f"datetime;time;date;maybe\n1/31/{year % 100} 2:05 PM;12:30 am;3. März 2027;FALSCH"
        imported(root, SPECIMEN, text, create=True)
    moment = timezone.make_aware(datetime.datetime(year, 1, 31, 14, 5))  # noqa: DTZ001
    assert stored("datetime", "time", "date", "maybe") == [
        [moment, datetime.time(0, 30), datetime.date(2027, 3, 3), False]
    ]


def test_a_workbooks_own_types_are_read(root):
    moment = datetime.datetime(2027, 1, 31, 9, 30)  # noqa: DTZ001
    names = ["datetime", "time", "duration", "maybe", "float", "integer", "char", "json"]
    cells = [moment, moment.time(), datetime.timedelta(hours=30), True, 0.1, 12.0, 4006381333931, 5]
    imported(root, SPECIMEN, workbook(names, cells), create=True)
    assert stored(*names) == [[timezone.make_aware(moment), *cells[1:6], "4006381333931", 5]]


def two_sheets(sheet):
    sheet.parent.copy_worksheet(sheet)


REFUSED = [
    (column("date", ["03/04/2027"]), ["line 2", '"03/04/2027" is ambiguous', "2027-04-03 or 2027-03-04", "day_first"]),
    (column("date", ["31/01/2027", "01/31/2027", "03/04/2027"]), ["line 4", "ambiguous"]),
    (column("date", ["31/02/2027"]), ["line 2", "2027-01-31"]),
    (column("date", [f"31/01/{(timezone.now().year + 25) % 100:02}"]), ["century"]),
    (column("date", ["46418"]), ["serial number"]),
    (column("date", ["2027-01-31 09:30"]), ["line 2"]),
    (column("decimal", ["1,234", "7"], ","), ["line 2", '"1,234" is ambiguous', "1.234 or 1234", "decimal_comma"]),
    (column("decimal", ["1.234"]), ["ambiguous"]),
    (column("integer", ["1,000"]), ["ambiguous"]),
    (column("integer", ["1.000"], ","), ["ambiguous"]),
    (column("decimal", ["n/a", "NaN", "12 €"]), ["line 2", "line 3", "line 4", "not a number"]),
    (column("text", ["4.00638E+12"]), ["has rounded this code"]),
    (column("json", ["plain", "NaN", "1e999"]), ["line 2", "line 3", "line 4", "not JSON"]),
    ("char,decimal\nx,1,5", ["line 2", "3 cells, and the header has 2"]),
    ("char,decimal\nx,1\ny", ["line 3", "1 cells"]),
    ('char,text\nx,a\ny,"b\nz,c', ["from line 3 on", "quotation mark"]),
    (CLEAN + "Total,1234.25,,", ["line 4", "row of totals"]),
    (CLEAN.encode("cp1252"), ["Caf\ufffd", "CSV UTF-8"]),
    ("char,text\n\n", ["only a header"]),
    (" \n", ["empty"]),
    ("Nom,Prix\nx,1", ['"Nom", "Prix"', "columns", "big, boolean"]),
    (workbook(["char", "decimal"], ["x", "#N/A"]), ["row 2", "#N/A"]),
    (workbook(["char", "decimal"], ["x", "=1+1"]), ["row 2", "no saved result"]),
    (workbook(["char"], [1234567890123456789]), ["15 digits"]),
    (workbook(["char", "date"], ["x", 46418]), ["serial number"]),
    (workbook(HEADER, *ROWS, prepare=two_sheets), ['"Sheet", "Sheet Copy"']),
    (workbook(HEADER, *ROWS)[:-100], ["damaged"]),
    (rewritten(workbook(HEADER, *ROWS), b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), ["damaged"]),
]


@pytest.mark.parametrize(("table", "words"), REFUSED, ids=[f"{n}-{words[-1]}" for n, (_, words) in enumerate(REFUSED)])
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(root, table, words):
    message = not_imported(root, SPECIMEN, table, create=True)
    assert [word for word in words if word not in message] == [], message
    assert not Specimen.objects.exists()


def test_too_many_rows_are_refused_before_any_is_looked_up(root):
    with captured_queries(MAX_LIST_LENGTH=1000) as queries:
        message = not_imported(root, SPECIMEN, "id,char\n" + "1,x\n" * 1001)
    assert "1000 rows (MAX_LIST_LENGTH)" in message
    assert not any("zoo_specimen" in query["sql"] and "WHERE" in query["sql"] for query in queries)


def test_a_workbook_that_unpacks_to_too_much_is_refused(root):
    file = BytesIO(workbook(HEADER, *ROWS))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/media/large.bin", bytes(workbooks.MAX_UNPACKED_BYTES))
    assert "may unpack to" in not_imported(root, SPECIMEN, file.getvalue(), create=True)


def test_a_sheet_that_spans_too_many_cells_is_refused(root):
    def stretch(sheet):
        sheet["XFD1"].number_format = sheet["A1048576"].number_format = "0.0"

    assert "may span" in not_imported(root, SPECIMEN, workbook(HEADER, *ROWS, prepare=stretch), create=True)


def test_without_the_extra_a_workbook_is_refused_with_its_name(root, monkeypatch):
    content = workbook(HEADER, *ROWS)
    monkeypatch.setitem(sys.modules, "defusedxml", None)
    assert "django-handrail[sheets]" in not_imported(root, SPECIMEN, content, "runtime", create=True)
