"""Adding, changing, moving and removing blocks of every kind, and what stays untouched meanwhile."""

import json
import pickle

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.db.models import JSONField, Value
from django.test.utils import CaptureQueriesContext
from wagtail import blocks, hooks
from wagtail.models import GroupCollectionPermission

from handrail import Context, InputError, entities, tool
from tests.wagtail.blocks.pages import Article, block, document, image
from tests.wagtail.cms.models import ArticlePage, Category
from tests.wagtail.content import fresh, latest
from tests.wire import ok, ref

QUOTE = {"text": "Ahoy", "by": "Ada", "size": "m"}
TABLE = {"data": [["Day", "Time"], ["Monday", "9:00"]], "table_header_choice": "row"}
TYPED = {
    "columns": [{"type": "text", "heading": "Boat"}, {"type": "number", "heading": "Seats"}],
    "rows": [["Gull", 40]],
    "caption": "Fleet",
}
PLAIN_VALUES = {
    "heading": "Tides",
    "paragraph": "<h2>Tides</h2><p>High &amp; <b>low</b></p>",
    "text": "Two\nlines",
    "blockquote": "Ahoy",
    "html": "<aside>Raw</aside>",
    "email": "ada@example.org",
    "url": "https://example.org/",
    "code": "ABC",
    "integer": 0,
    "number": 1.5,
    "decimal": "1.50",
    "flag": True,
    "date": "2027-01-31",
    "time": "09:30:00",
    "moment": "2027-01-31T09:30:00Z",
    "size": "l",
    "sizes": ["s", "l"],
    "rule": None,
    "embed": "https://example.org/video",
    "quote": QUOTE,
    "bullets": ["One", "Two"],
    "table": TABLE,
    "typed_table": TYPED,
    "colour": "#ff8800",
}
AWKWARD = [
    {"type": "heading", "value": "  No id  "},
    {"type": "heading", "value": "  No id  "},
    block("gone", "carousel", {"slides": [1, 2]}),
    block("old", "paragraph", "<h1 class='x'>Big</h1>\n<p><strong>Fish</strong>&nbsp;&#38; chips<!-- note --></p>"),
    block("bare", "bullets", ["One", "Two"]),
    block("thin", "quote", {"text": "Ahoy", "dropped": 1}),
    block("grid", "table", {"data": [["a"]], "first_row_is_table_header": True}),
    block("route", "route", "Pier>Island"),
    block("boat", "crossing", {"boat": "gull", "leaves": "09:00", "arrives": "10:00"}),
    block("deep", "section", {"title": "Deep", "content": [{"type": "quote", "value": QUOTE}, block("x", "map", 1)]}),
]


def may_choose(user, collection):
    for permission in Permission.objects.filter(codename__in=["choose_image", "choose_document"]):
        GroupCollectionPermission.objects.create(group=user.groups.get(), collection=collection, permission=permission)


def every_kind(site):
    may_choose(site.editor, site.collection)
    picture = ref(image())
    return PLAIN_VALUES | {
        "page": f"wagtailcore.page:{site.news.pk}",
        "image": {"image": picture, "decorative": False, "alt_text": "A boat"},
        "picture": picture,
        "document": ref(document()),
        "category": ref(Category.objects.create(name="Boats")),
        "links": [{"label": "News", "page": f"wagtailcore.page:{site.news.pk}"}],
        "section": {"title": "Deep", "content": [{"id": "inner", "type": "quote", "value": QUOTE}]},
    }


def test_a_block_of_every_kind_reads_as_it_was_sent_and_wagtail_accepts_it(site):
    article, values = Article(site), every_kind(site)
    saved = article.save({"add": [{"type": type_name, "value": value} for type_name, value in values.items()]})
    assert not saved.get("adjusted")
    assert {each["type"]: each["value"] for each in article.read()} == values
    body = latest(article.page).body
    by_type = {each.block_type: each.value for each in body.stream_block.clean(body)}
    assert (by_type["colour"], by_type["image"].contextual_alt_text) == (0xFF8800, "A boat")
    assert by_type["table"]["first_row_is_table_header"] is True
    assert by_type["links"][0]["page"].pk == site.news.pk
    assert [each.block_type for each in fresh(article.page).body] == ["heading", "paragraph"]


def test_one_call_adds_changes_moves_and_removes(site):
    article = Article(site, *(block(key, "heading", key.upper()) for key in "abcd"))
    new = [{"type": "heading", "value": text, "after": "a"} for text in ("One", "Two")]
    article.save({"add": new, "change": {"b": "Bee"}, "move": {"d": {"after": None}}, "remove": ["c"]})
    assert [each["value"] for each in article.stored] == ["D", "A", "One", "Two", "Bee"]


@pytest.mark.parametrize("values", [{"title": "New"}, {"body": {"add": [{"type": "rule"}]}}], ids=["title", "block"])
def test_untouched_blocks_keep_every_byte(site, values):
    article = Article(site, *AWKWARD)
    article.save(**values)
    assert article.content["title"] == values.get("title", "Ferry returns")
    assert json.dumps(article.stored[: len(AWKWARD)]) == json.dumps(AWKWARD)


def test_blocks_of_a_lost_type_are_kept_from_a_page_without_a_draft(site):
    ArticlePage.objects.filter(pk=site.article.pk).update(body=Value(AWKWARD, JSONField()))
    ok(site.editor, "entity_save", entity=ref(site.article), values={"title": "New"})
    assert json.loads(fresh(site.article).latest_revision.content["body"]) == AWKWARD


def test_a_block_of_a_lost_type_is_kept_when_it_is_the_only_one(site):
    (article := Article(site, AWKWARD[2])).save(title="New")
    assert article.stored == [AWKWARD[2]]


def test_a_list_that_is_sent_back_changes_only_what_differs(site):
    article = Article(site, *AWKWARD)
    shown = article.read()
    assert "carousel" not in json.dumps(shown)
    assert not article.save(shown)["saved"]
    shown[1]["value"] = "Second"
    article.save(shown)
    assert article.stored == [AWKWARD[0], block(shown[1]["id"], "heading", "Second"), *AWKWARD[2:]]
    assert [each["id"] for each in article.read()] == [each["id"] for each in shown]


def test_a_path_reaches_any_depth_and_leaves_the_rest_of_the_block(site):
    article = Article(site, *AWKWARD)
    inner = article.read(path="deep.content")[0]["id"]
    entity = article.ref
    for path, value in {
        f"deep.content.{inner}.by": "Ben",
        "bare.1": "Deux",
        "thin.by": "Cy",
        "grid.data.0.0": "b",
    }.items():
        entity = ok(site.editor, "field_set_value", entity=entity, field="body", path=path, value=value)["entity"]
        assert article.read(entity, path=path) == value
    ok(site.editor, "entity_save", entity=entity)
    stored = {each.get("id"): each["value"] for each in article.stored}
    assert stored["deep"]["content"] == [block(inner, "quote", QUOTE | {"by": "Ben"}), block("x", "map", 1)]
    assert stored["thin"] == {"text": "Ahoy", "dropped": 1, "by": "Cy"}
    assert stored["bare"][0] == "One"
    assert list(next(each.value for each in latest(article.page).body if each.id == "bare")) == ["One", "Deux"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"change": {"q": {"by": "x" * 41}}}, "values.body.q.by: Ensure this value has at most 40"),
        ({"change": {"q": {"text": ""}}}, "values.body.q.text: This field is required."),
        ({"change": {"q": {"size": "huge"}}}, "The choices are: s, m, l."),
        ({"change": {"q": {"author": "Ada"}}}, "values.body.q.author: There is no such key. The keys are: text, by"),
        ({"change": {"z": "x"}}, "There is no block z. The ids here are: q, r."),
        ({"change": {"r": "Pier>Bay"}}, "values.body.r: The site's own code stores this block"),
        ({"add": [{"type": "poem"}]}, "values.body.add.0.type: The types here are: heading,"),
        ({"add": [{"type": "links", "value": [{"label": "a"}, {}]}]}, "values.body.add.0.1.label: This field is req"),
        ({"add": [{"type": "links", "value": [{"label": "a"}] * 4}]}, "add.0: The maximum number of items is 3"),
        ({"add": [{"type": "embed", "value": "https://example.org/"}] * 3}, "Embed: The maximum number of items is 2"),
        ({"add": [{"type": "date", "value": "01/02/2027"}]}, "add.0: Write the date as ISO 8601"),
        ({"add": [{"type": "flag", "value": "no"}]}, "Send true or false."),
        ({"add": [{"type": "colour", "value": "orange"}]}, "add.0: This value does not fit the block."),
        ({"add": [{"type": "table", "value": [["a"], []]}]}, "add.0.data: Every row needs the same number"),
        ({"add": [{"type": "typed_table", "value": TYPED | {"rows": [["", 1]]}}]}, "add.0.rows.0.0: This field is"),
        (
            {"add": [{"type": "crossing", "value": {"boat": "Gull", "leaves": "10:00", "arrives": "09:00"}}]},
            "values.body.add.0.arrives: It cannot arrive before it leaves.",
        ),
        ({"move": {"q": {"after": "q"}}}, "A block cannot follow itself."),
        ({"insert": []}, 'Send {"add":'),
    ],
)
def test_a_bad_value_is_refused_with_its_path(site, body, message):
    assert message in Article(site, block("q", "quote", QUOTE), block("r", "route", "Pier>Island")).refusal(body)


def test_no_odd_value_crashes_a_block(site):
    adapter = entities.adapter_of(ArticlePage._meta.get_field("body"))
    article = Article(site)
    odd = [None, "", "x", -1, 1e300, True, [], [[]], [{}], {}, {"add": 1}, {"rows": [1]}, {"ref": []}, "\x00"]

    @tool(permission=lambda user: True, operation="read")
    def attempt(ctx: Context) -> int:
        """Count the refusals."""
        refusals = 0
        for type_name in adapter.field.stream_block.child_blocks:
            for value in odd:
                try:
                    adapter.show(adapter.resolve(ctx, None, {"add": [{"type": type_name, "value": value}]}, []))
                except InputError:
                    refusals += 1
        return refusals

    assert attempt.run(article.user, {}).ok


def test_an_untouched_invalid_block_is_named_when_the_form_refuses_it(site):
    article = Article(site, block("long", "quote", QUOTE | {"by": "x" * 41}), block("h", "heading", "Old"))
    assert "At long.by: Ensure this value has at most 40" in article.refusal({"change": {"h": "New"}})


def test_an_incomplete_draft_can_be_edited_elsewhere(site):
    article = Article(site, block("blank", "heading", ""), block("h", "heading", "Old"))
    article.save({"change": {"h": "New"}})
    assert [each["value"] for each in article.stored] == ["", "New"]


def test_what_a_sites_block_tidies_is_stored_and_reported(site):
    article = Article(site)
    saved = article.save(
        {"add": [{"type": "crossing", "value": {"boat": "gull", "leaves": "9:00", "arrives": "10:00"}}]}
    )
    assert article.stored[0]["value"]["boat"] == "GULL"
    assert "GULL" in json.dumps(saved["adjusted"])


def test_only_rows_that_the_chooser_offers_can_be_chosen(site):
    private = site.collection.add_child(name="Private")
    public = fresh(site.collection).add_child(name="Public")
    may_choose(site.editor, public)
    hidden, offered = image("Plans", collection=private), image(collection=public)
    article = Article(site, block("i", "image", {"image": hidden.pk, "decorative": False, "alt_text": "Old"}))

    def adding(type_name, value):
        return {"add": [{"type": type_name, "value": value}]}

    assert article.refusal(adding("picture", ref(hidden))) == article.refusal(adding("picture", 9999))
    assert "no image that you may choose" in article.refusal(adding("picture", hidden.pk))
    assert "no page that you may choose" in article.refusal(adding("page", site.root.pk))
    assert "takes a wagtailimages.image" in article.refusal(adding("picture", ref(site.news)))
    with hooks.register_temporarily(
        "construct_page_chooser_queryset", lambda pages, request: pages.exclude(slug="news")
    ):
        assert "no page that you may choose" in article.refusal(adding("page", ref(site.news)))
    article.save(adding("picture", ref(offered)) | {"change": {"i": {"image": ref(hidden), "alt_text": "New"}}})
    assert [each["value"] for each in article.stored] == [
        {"image": hidden.pk, "decorative": False, "alt_text": "New"},
        offered.pk,
    ]


def test_an_image_block_can_join_one_that_was_stored_as_a_plain_key(site):
    may_choose(site.editor, site.collection)
    boat = image()
    article = Article(site, block("old", "image", boat.pk))
    article.save({"add": [{"type": "image", "value": {"image": ref(boat), "alt_text": "A boat"}}]})
    assert [each.value.contextual_alt_text for each in latest(article.page).body] == ["Boat", "A boat"]


def test_a_load_lists_every_block_and_cuts_none_in_half(site):
    long = [block(f"p{n}", "paragraph", f'<p data-block-key="k{n}">{f"Word{n} " * 300}</p>') for n in range(9)]
    article = Article(site, *long, block("last", "heading", "End"))
    shown = ok(site.editor, "entity_load", entity=article.ref)["values"]["body"]
    assert [each["id"] for each in shown] == [each["id"] for each in article.stored]
    assert (shown[0]["value"], shown[-1]["value"]) == (f"<p>{'Word0 ' * 300}</p>", "End")
    assert shown[8]["value"].startswith("Word8 Word8")
    assert len(json.dumps(shown)) < 7500
    assert "cut short" in article.refusal(shown)
    article.save({"change": {"p8": article.read(path="p8").replace("Word8", "Start", 1)}})
    assert article.stored[8]["value"] == long[8]["value"].replace("Word8", "Start", 1)


def test_a_load_makes_no_query_for_a_block(site):
    def queries(count):
        article = Article(site, *(block(f"b{n}", "page", site.news.pk) for n in range(count)))
        ok(site.editor, "entity_load", entity=article.ref)
        with CaptureQueriesContext(connection) as made:
            ok(site.editor, "entity_load", entity=article.ref)
        return sum("wagtailcore_" in query["sql"] for query in made)

    assert queries(0) == queries(20) > 0


def test_a_description_has_every_block_and_each_shared_shape_once(site):
    described = ok(site.editor, "entity_describe", type="cms.articlepage")
    assert "cursor" not in described
    [body] = [each for each in described["fields"] if each["name"] == "body"]
    assert list(body["blocks"]) == list(ArticlePage._meta.get_field("body").stream_block.child_blocks)
    assert body["blocks"]["quote"] == body["blocks"]["section"]["fields"]["content"]["blocks"]["quote"]
    quote = body["shapes"][body["blocks"]["quote"]["like"]]["fields"]
    assert quote["by"] == {"type": "text", "max_length": 40}
    assert quote["size"]["choices"] == {"s": "Small", "m": "Medium", "l": "Large"}
    assert body["blocks"]["plain"]["tags"] == '<p> <br> <b> <a href="URL"> <a linktype="page" id="ID">'
    assert body["blocks"]["integer"]["min_value"] == 0
    assert body["blocks"]["route"]["type"] == "read_only"


def test_a_description_grows_with_the_kinds_of_block_and_not_with_their_nesting():
    inner = blocks.CharBlock(help_text="The innermost block, which the field has 4,096 times.")
    for _ in range(12):
        inner = blocks.StructBlock([("left", blocks.ListBlock(inner)), ("right", blocks.ListBlock(inner))])
    field = type(ArticlePage._meta.get_field("body"))([("tree", inner)])
    assert len(json.dumps(entities.adapter_of(field).describe())) < 4000


def test_a_sites_tool_that_edits_blocks_in_place_drafts_just_those(site):
    @tool(permission=lambda user: True, operation="write")
    def sign(ctx: Context, page: ArticlePage) -> None:
        """Read every block, and sign the first quote."""
        assert pickle.dumps(page.body)
        {each.id: each.value for each in page.body}["thin"]["by"] = "Ben"
        entities.save(ctx, page)

    article = Article(site, *AWKWARD)
    ok(site.editor, sign, page=article.ref)
    assert article.stored == [*AWKWARD[:5], block("thin", "quote", AWKWARD[5]["value"] | {"by": "Ben"}), *AWKWARD[6:]]
