"""An export has the rows that a list would, with whole values, in a file that is safe to open."""

import datetime
import io
import json
import tracemalloc
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog.models import Article, Author, Tag
from handrail.entities.display import cells
from handrail.entities.query import exports, related_rows
from tests.exports import Readable, browser_of, csv_rows, exported, fetch
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Shift, Specimen

ARTICLES, TAGS, SPECIMENS = ({"type": label} for label in ("blog.article", "blog.tag", "zoo.specimen"))
FORMULAS = ["=1+1", "+49 30", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "'=1"]


@pytest.fixture(autouse=True)
def _site_url(settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}


def sheet_of(user, **arguments):
    return list(openpyxl.load_workbook(io.BytesIO(exported(user, format="xlsx", **arguments))).active.iter_rows())


def test_it_has_the_matching_rows_in_order_with_the_chosen_columns(editor, article, editors_article):
    query = {
        **ARTICLES,
        "filters": {"status": "draft"},
        "order": ["price"],
        "fields": ["price", "author__name", "tags"],
    }
    assert ok(editor, "entity_export", **query)["count"] == 2
    assert [list(row.items()) for row in csv_rows(exported(editor, **query))] == [
        [("id", str(row.pk)), ("price", price), ("author__name", row.author.name), ("tags", tags)]
        for row, price, tags in [(editors_article, "0.00", ""), (article, "1.50", f"coast ({ref(article.tags.get())})")]
    ]
    assert len(csv_rows(exported(editor, **ARTICLES, search="ferry"))) == 1


def test_json_has_the_values_of_a_list(editor, article):
    [item] = ok(editor, "entity_list", **ARTICLES)["items"]
    assert json.loads(exported(editor, **ARTICLES, format="json")) == [{"id": str(article.pk), **item["values"]}]


def test_no_text_or_list_is_cut(editor, article):
    Article.objects.update(body='A "long", line\r\n' * 3000)
    Tag.objects.bulk_create(Tag(name=f"tag {n}") for n in range(150))
    article.tags.set(Tag.objects.all())
    [row] = csv_rows(exported(editor, **ARTICLES))
    assert row["body"] == Article.objects.get().body
    assert [cells.reference_in(line) for line in row["tags"].split("\n")] == [*map(ref, Tag.objects.order_by("pk"))]


def test_without_a_match_there_is_still_a_header(editor, tags):
    assert exported(editor, **TAGS, search="none", fields=["name"]) == b"\xef\xbb\xbfid,name\r\n"
    assert json.loads(exported(editor, **TAGS, search="none", format="json")) == []


def test_a_user_gets_only_their_own_rows_and_fields(contributor, article, editors_article):
    [row] = csv_rows(exported(contributor, **ARTICLES))
    assert (row["title"], "notes" in row) == (article.title, False)
    refused("input", contributor, "entity_export", **ARTICLES, fields=["notes"])


def test_a_field_that_one_row_hides_is_marked_there(root, administer, article, editors_article):
    administer(Article, get_fields=lambda self, request, row=None: ["title", *(["notes"] * (row == editors_article))])
    rows = csv_rows(exported(root, **ARTICLES, order=["id"]))
    assert [row["notes"] for row in rows] == [cells.HIDDEN_CELL, editors_article.notes]


def test_a_composite_key_is_an_id(root):
    Shift.objects.create(day="2027-01-31", post="gate", name="Early")
    with exposed(Shift, policy=Readable):
        assert json.loads(csv_rows(exported(root, type="zoo.shift"))[0]["id"]) == ["2027-01-31", "gate"]


class TestCells:
    @pytest.fixture(autouse=True)
    def _admin(self, administer):
        administer(Specimen)

    def test_in_csv_a_formula_gets_an_apostrophe_and_a_negative_number_does_not(self, root):
        Specimen.objects.bulk_create(Specimen(text=text, decimal=-1, integer=-2) for text in [*FORMULAS, "'tis"])
        rows = csv_rows(exported(root, **SPECIMENS, order=["id"]))
        assert [row["text"] for row in rows] == [*(f"'{text}" for text in FORMULAS), "'tis"]
        assert (rows[0]["decimal"], rows[0]["integer"]) == ("-1.0000", "-2")

    def test_in_xlsx_text_is_typed_as_text(self, root):
        texts = [*FORMULAS, "#N/A", "007", "a\x0bb\r\nc", "_x000D_"]
        Specimen.objects.bulk_create(Specimen(text=text) for text in texts)
        found = [row[1] for row in sheet_of(root, **SPECIMENS, order=["id"], fields=["text"])[1:]]
        assert [(cell.data_type, cells.from_xlsx_text(cell.value)) for cell in found] == [("s", t) for t in texts]

    @pytest.mark.parametrize(
        ("name", "value", "cell"),
        [
            ("decimal", Decimal("-1.25"), -1.25),
            ("integer", 7, 7),
            ("big", 2**53 - 1, "9007199254740991"),
            ("float", 0.1 + 0.2, "0.30000000000000004"),
            ("boolean", False, False),
            ("date", datetime.date(2027, 1, 31), datetime.datetime.fromisoformat("2027-01-31")),
            ("date", datetime.date(1850, 1, 31), "1850-01-31"),
            ("json", "1", '"1"'),
            ("json", 1, "1"),
            ("integer", None, None),
        ],
    )
    def test_in_xlsx_a_value_has_its_type_where_that_loses_nothing(self, root, name, value, cell):
        Specimen.objects.create(**{name: value})
        found = sheet_of(root, **SPECIMENS, fields=[name])[1][1].value
        assert (found, type(found)) == (cell, type(cell))

    def test_a_text_that_no_cell_holds_is_refused_and_not_cut(self, root):
        Specimen.objects.create(text="x" * 32_768)
        response = fetch(browser_of(root), ok(root, "entity_export", **SPECIMENS, format="xlsx")["url"])
        assert (response.status_code, "Export as CSV" in response.text) == (409, True)


@given(st.lists(st.sampled_from([*"'=+-@\t\r\n a_\x0b", "x000D", "_x005F_"])).map("".join))
def test_reading_a_cell_gives_the_text_back(text):
    assert cells.from_csv_text(cells.as_csv_text(text)) == text == cells.from_xlsx_text(cells.as_xlsx_text(text))
    assert not cells.as_csv_text(text).lstrip().startswith(tuple("=+-@"))


class TestManyRows:
    @pytest.fixture(autouse=True)
    def _small_batches(self, monkeypatch):
        monkeypatch.setattr(exports, "BATCH_ROWS", 20)

    def names(self, count, length=0):
        Tag.objects.all().delete()
        return [
            tag.name for tag in Tag.objects.bulk_create(Tag(name=f"{n:04}".ljust(length, "x")) for n in range(count))
        ]

    @pytest.mark.parametrize("limit", [0, 20, 30, 99])
    def test_each_row_comes_once_up_to_the_limit(self, editor, limit):
        names = self.names(45)[::-1][: limit or None]
        query = {**TAGS, "order": ["-name"], "limit": limit}
        assert [row["name"] for row in csv_rows(exported(editor, **query))] == names
        assert ok(editor, "entity_export", **query)["count"] == len(names)

    def test_a_policy_that_is_asked_row_by_row_gives_an_exact_count(self, root, administer):
        names = self.names(45)[::2]
        administer(
            Tag,
            has_view_permission=lambda self, request, row=None: row is None or row.name in names,
            has_change_permission=lambda self, request, row=None: False,
        )
        assert ok(root, "entity_export", **TAGS)["count"] == len(names)
        assert [row["name"] for row in csv_rows(exported(root, **TAGS, order=["name"]))] == names

    def test_rows_with_many_related_rows_are_read_a_few_at_a_time(self, editor, article, editors_article, monkeypatch):
        monkeypatch.setattr(related_rows, "MAX_RELATED_ROWS", 1)
        rows = json.loads(exported(editor, type="blog.author", fields=["articles__title"], format="json"))
        assert {row["id"]: row["articles__title"] for row in rows} == {
            str(author.pk): [author.articles.get().title] for author in Author.objects.all()
        }

    def test_past_the_limit_it_is_refused_when_asked_for_and_when_fetched(self, editor, settings):
        settings.HANDRAIL = settings.HANDRAIL | {"MAX_EXPORT_ROWS": 30}
        self.names(30)
        url = ok(editor, "entity_export", **TAGS)["url"]
        self.names(31)
        assert "at most 30" in refused("input", editor, "entity_export", **TAGS).message
        assert "at most 30" in fetch(browser_of(editor), url).text

    @pytest.mark.parametrize("format", ["csv", "xlsx", "json"])
    def test_memory_does_not_grow_with_the_rows(self, root, administer, format):
        administer(Specimen, fields=["text"])
        url, browser = ok(root, "entity_export", **SPECIMENS, format=format)["url"], browser_of(root)

        def peak_after_adding(count):
            Specimen.objects.bulk_create(Specimen(text=f"{n} " + "x" * 30_000) for n in range(count))
            tracemalloc.start()
            try:
                assert sum(map(len, fetch(browser, url).streaming_content))
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

        few, many = peak_after_adding(45), peak_after_adding(160)
        assert many - few < 160 * 30_000 / 3
