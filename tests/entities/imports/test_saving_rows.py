"""An import matches rows by a key, finds related rows, and saves all of its rows as one change or none."""

from decimal import Decimal

import pytest

from blog.models import Article, Author, Tag
from handrail.entities.approval.decisions import approve
from handrail.entities.imports import lookups
from handrail.models import Proposal
from tests.entities.admins import fresh, staff
from tests.entities.approval.test_approval import visit
from tests.entities.imports.files import ARTICLE, SPECIMEN, counts, imported, not_imported, workbook
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Keeper, Species, Specimen

FERRY = "harbour-ferry-returns"


@pytest.fixture
def table(article, editors_article, editor):
    return (
        "Slug,Title,Body,Author,Status,Price,Tags\n"
        f'{FERRY},Harbour ferry returns,"{article.body}",{article.author},In review,4,"coast, Science"\n'
        f"{editors_article.slug},{editors_article.title},{editors_article.body},{editor.author.pk},draft,0,\n"
        f"night-buses,Night buses,They run.,{ref(editor.author)},PUBLISHED,,transport\n"
    )


def articles():
    return [
        (row.slug, row.status, row.price, row.author_id, [tag.name for tag in row.tags.all()])
        for row in Article.objects.order_by("pk")
    ]


def test_rows_are_changed_added_or_left_as_one_change_that_can_be_undone(editor, article, table):
    before = articles()
    outputs = imported(editor, ARTICLE, table, key="slug", create=True)
    assert counts(outputs) == (1, 1, 1)
    assert articles() == [
        (FERRY, "review", Decimal(4), article.author_id, ["coast", "science"]),
        before[1],
        ("night-buses", "published", Decimal(0), editor.author.pk, ["transport"]),
    ]
    assert counts(imported(editor, ARTICLE, table, key="slug", create=True)) == (0, 0, 3)
    ok(editor, "entity_undo", change=outputs["change"])
    assert articles() == before


def test_a_dry_run_gives_the_counts_and_a_sample_and_saves_nothing(editor, article, table):
    before = articles()
    outputs = imported(editor, ARTICLE, table, key=["Slug"], create=True, dry_run=True)
    assert (counts(outputs), outputs["saved"], articles()) == ((1, 1, 1), False, before)
    assert [(entry["place"], entry["ref"]) for entry in outputs["sample"]] == [
        ("line 2", ref(article)),
        ("line 6", None),
    ]
    assert {"field": "price", "old": "1.50", "new": "4.00"} in outputs["sample"][0]["changes"]


def test_an_import_that_needs_approval_is_one_proposal(editor, root, table):
    before = articles()
    with exposed(Article, write=True, approval=True):
        outputs = imported(editor, ARTICLE, table, key="slug", create=True)
        assert (counts(outputs), articles(), Proposal.objects.count()) == ((1, 1, 1), before, 1)
        approve(visit(root), Proposal.objects.get().pk)
    assert [row[:2] for row in articles()] == [(FERRY, "review"), before[1][:2], ("night-buses", "published")]


def test_every_bad_row_is_reported_at_once_with_its_line(editor, article, editors_article):
    before = articles()
    lines = [f"{FERRY},-1,", f"{editors_article.slug},2,", "nowhere,2,", f"{FERRY},3,", ",3,"]
    message = not_imported(editor, ARTICLE, "\n".join(["Prices", "slug,price,tags", *lines]))
    assert message.splitlines() == [
        "Nothing was saved.",
        "text.price: In line 3: Ensure this value is greater than or equal to 0.",
        'text: In line 5: No row that you may see has the slug "nowhere". To add it, send create.',
        f'text: In line 6: This repeats the slug "{FERRY}" of line 3. Give each row once.',
        "text.slug: In line 7: The key is empty, so this matches no row. Fill it in, or remove the line.",
    ]
    assert articles() == before


def test_very_many_bad_rows_fit_the_reply(editor, article):
    message = not_imported(editor, ARTICLE, "slug,price\n" + "".join(f"s{n},1\n" for n in range(700)))
    assert len(message) < 24_000
    assert "In line 51:" in message
    assert "more problems" in message


def test_objects_set_only_their_own_keys_and_take_what_a_save_takes(editor, article, editors_article, tags):
    rows = [
        {"id": article.pk, "price": {"add": 1}, "tags": {"add": ["science"]}},
        {"id": ref(editors_article), "notes": None, "sources": [{"title": "Minutes", "url": "https://example.org"}]},
    ]
    assert counts(imported(editor, ARTICLE, rows)) == (0, 2, 0)
    assert articles()[0][2:] == (Decimal("2.50"), article.author_id, ["coast", "science"])
    assert (fresh(article).notes, fresh(editors_article).notes) == ("Check the fares.", "")
    assert editors_article.sources.get().title == "Minutes"
    assert 'Did you mean "price"' in not_imported(editor, ARTICLE, [{"id": article.pk, "prize": 1}])


def test_an_empty_cell_clears_a_field(editor, article):
    imported(editor, ARTICLE, f"slug,notes,tags\n{FERRY},,")
    assert (fresh(article).notes, article.tags.count()) == ("", 0)


def test_headers_are_mapped_by_label_or_by_columns_and_the_others_are_named(editor, article):
    text = f"Code,Hero description,Preis,Shelf,updated_at,ID,Notes\n{FERRY},A ferry,3,B4,2020-01-01,99,x"
    outputs = imported(editor, ARTICLE, text, key="Code", columns={"Code": "slug", "preis": "price", "Notes": ""})
    assert outputs["ignored"] == ["Shelf", "updated_at", "ID"]
    assert (fresh(article).hero_alt, fresh(article).price, fresh(article).notes) == ("A ferry", 3, article.notes)


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("slug,prices\na,1", {}, 'Did you mean "price"'),
        ("slug,shelf\na,1", {}, 'No column sets a field. Map the headers "shelf"'),
        ("slug,price,Price\na,1,2", {}, "both set price"),
        ("slug,price\na,1", {"columns": {"cost": "price"}}, 'columns: There is no header "cost"'),
        ("slug,cost\na,1", {"columns": {"cost": "prize"}}, 'columns.cost: There is no field "prize"'),
        ("title,price\na,1", {}, "key: Name the column that identifies each row"),
        ("title,price\na,1", {"key": "slug"}, 'key: The rows have no column "slug"'),
        ("tags,price\na,1", {"key": "tags"}, "cannot identify a row"),
        ("id,title\n1,a", {"create": True}, "key: Say what identifies a row"),
        ("id,title\n999,a", {"create": True, "key": "id"}, "leave its id empty"),
        ("id,title\nx,a", {}, '"x" is not an id'),
    ],
)
def test_a_table_that_does_not_say_what_to_do_is_refused(editor, article, text, arguments, words):
    assert words in not_imported(editor, ARTICLE, text, **arguments)


def test_exactly_one_source_is_needed(editor):
    for sources in ({}, {"text": "a", "rows": [{"a": 1}]}):
        assert "exactly one" in refused("input", editor, "entity_import", type=ARTICLE, **sources).message


def test_a_key_may_have_several_columns_and_must_match_one_row(editor, article, editors_article):
    Article.objects.update(title="Twin")
    assert "The key is ambiguous" in not_imported(editor, ARTICLE, "title,price\nTwin,9", key="title")
    imported(editor, ARTICLE, f"title,author,price\nTwin,{article.author},9", key=["title", "author"])
    assert [row[2] for row in articles()] == [9, 0]


def test_a_key_keeps_its_leading_zeros_and_its_letter_case(root):
    rows = [Specimen.objects.create(char=char) for char in ("7", "007", "a")]
    assert counts(imported(root, SPECIMEN, "char,integer\n007,1\nA,2", key="char", create=True)) == (1, 1, 0)
    assert [fresh(row).integer for row in rows] == [None, 1, None]


def test_a_code_that_has_lost_its_leading_zeros_neither_adds_a_row_nor_replaces_the_code(root):
    row = Specimen.objects.create(char="0042")
    assert '"0042", and this lacks' in not_imported(root, SPECIMEN, "char,integer\n42,1", key="char", create=True)
    assert '"0042", and this lacks' in not_imported(root, SPECIMEN, workbook(["id", "char"], [row.pk, 42]))
    assert counts(imported(root, SPECIMEN, [{"id": row.pk, "char": "42"}])) == (0, 1, 0)


def test_a_primary_key_that_people_type_is_given_to_a_new_row(root, administer):
    administer(Species)
    Species.objects.create(id="ara", name="Macaw")
    assert counts(imported(root, "zoo.species", "id,name\nara,Ara\nbubo,Owl", key="id", create=True)) == (1, 1, 0)
    assert dict(Species.objects.values_list("id", "name")) == {"ara": "Ara", "bubo": "Owl"}


def test_an_ambiguous_label_is_refused_unless_the_row_has_that_one_already(editor, article, editors_article):
    twin = Author.objects.create(name=article.author.name, bio="The other one")
    assert counts(imported(editor, ARTICLE, f"slug,author\n{FERRY},{twin}")) == (0, 0, 1)
    message = not_imported(editor, ARTICLE, f"slug,author\n{editors_article.slug},{twin}")
    assert all(words in message for words in ("ambiguous", ref(twin), ref(article.author)))
    text = f"slug,Writer\n{editors_article.slug},The other one"
    imported(editor, ARTICLE, text, columns={"Writer": "author__bio"})
    assert fresh(editors_article).author == twin


def test_a_text_that_is_one_rows_id_and_anothers_label_is_ambiguous(editor, article, tags):
    Tag.objects.create(name=str(tags[1].pk))
    assert "ambiguous" in not_imported(editor, ARTICLE, f"slug,tags\n{FERRY},{tags[1].pk}")


def test_a_label_may_have_a_comma_or_look_like_a_reference(editor, article):
    for name in ("rail, light", "example.org: news"):
        Tag.objects.create(name=name)
    imported(editor, ARTICLE, f'slug,tags\n{FERRY},"Rail, light"')
    assert articles()[0][4] == ["rail, light"]
    imported(editor, ARTICLE, f'slug,tags\n{FERRY},"rail, light; example.org: news"')
    assert articles()[0][4] == ["example.org: news", "rail, light"]


def test_a_unique_field_finds_a_row_where_there_are_too_many_labels_to_read(root, administer, monkeypatch):
    administer(Keeper)
    keepers = [Keeper.objects.create(code=code) for code in ("007", "K2", "K3")]
    monkeypatch.setattr(lookups, "SCANNED_CHOICES", 2)
    imported(root, SPECIMEN, "keeper,friends\n007,K2|K3", create=True)
    assert (Specimen.objects.get().keeper, [*Specimen.objects.get().friends.order_by("pk")]) == (
        keepers[0],
        keepers[1:],
    )
    assert "too many to find one by its label" in not_imported(root, SPECIMEN, "keeper\nKeeper K2", create=True)


def test_a_contributor_reaches_only_their_own_rows_and_fields(contributor, article, editors_article):
    assert "No row that you may see" in not_imported(contributor, ARTICLE, f"slug,price\n{editors_article.slug},1")
    assert "may not change status" in not_imported(contributor, ARTICLE, f"slug,status\n{FERRY},published")
    outputs = imported(contributor, ARTICLE, f"slug,status,price,notes\n{FERRY},Draft,2,Mine")
    assert (outputs["ignored"], fresh(article).price, fresh(article).notes) == (["notes"], 2, article.notes)


def test_adding_and_changing_each_need_their_permission(db):
    row = Specimen.objects.create(char="a")
    text, arguments = "char,integer\na,1\nb,2", {"key": "char", "create": True}
    assert "add line 3" in not_imported(staff("change_specimen"), SPECIMEN, text, "access", **arguments)
    adder = staff("add_specimen", "view_specimen")
    assert "change line 2" in not_imported(adder, SPECIMEN, text, "access", **arguments)
    assert (Specimen.objects.get(), fresh(row).integer) == (row, None)
    assert counts(imported(staff("add_specimen"), SPECIMEN, text, create=True)) == (2, 0, 0)


def test_keys_and_relations_are_matched_without_a_query_for_each_row(root, administer):
    administer(Keeper)
    keepers = Keeper.objects.bulk_create(Keeper(code=f"K{n}") for n in range(300))
    for n, keeper in enumerate(keepers):
        Specimen.objects.create(char=f"c{n}", keeper=keeper).friends.add(keepers[0])

    def queries(count):
        text = "char,keeper,friends\n" + "".join(f"c{n},{'keeper ' * (n % 2)}K{n},K0\n" for n in range(count))
        with captured_queries() as captured:
            assert counts(imported(root, SPECIMEN, text, key="char")) == (0, 0, count)
        return len(captured)

    queries(2)
    assert queries(300) == queries(4)
