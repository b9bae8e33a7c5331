"""Rich text in blocks and in fields: its features, its links, and finding and replacing in it."""

import pytest

from tests.wagtail.blocks.pages import Article, block, document, image
from tests.wagtail.blocks.test_editing import AWKWARD, TYPED, may_choose
from tests.wire import ok, refused

OLD = '<h1 class=\'x\'>Big fish</h1>\n<p data-block-key="a1"><a href="/fish">Fish</a>&nbsp;&#38; <b>fish</b></p>'


@pytest.fixture(params=["field", "block"])
def text(request, site):
    """Reads and writes one rich text with the default features."""

    class Text(Article):
        def __init__(self, source=""):
            super().__init__(site, block("p", "paragraph", source), intro=source)
            self.field = "intro" if request.param == "field" else "body"

        def values(self, source):
            return {"intro": source} if self.field == "intro" else {"body": {"change": {"p": source}}}

        @property
        def source(self):
            return self.content["intro"] if self.field == "intro" else self.stored[0]["value"]

    return Text


def test_links_and_embeds_are_kept(site, text):
    may_choose(site.editor, site.collection)
    source = (
        f'<p><a linktype="page" id="{site.news.pk}">News</a><br/><a linktype="document" id="{document().pk}">Times</a>'
        f'</p><embed embedtype="image" alt="A boat" format="left" id="{image().pk}"/><ul><li>One<ol><li>Two</li></ol>'
        '</li></ul><embed embedtype="media" url="https://example.org/?a=1&amp;b=2"/>'
    )
    (article := text()).save(**article.values(source))
    assert article.source == source


def test_markup_is_stored_as_wagtail_needs_it(site, text):
    article = text()
    for sent, stored in {
        f"<P>a < b<BR><a id={site.news.pk} linktype='page'>x</a></P>": (
            f'<p>a &lt; b<br/><a linktype="page" id="{site.news.pk}">x</a></p>'
        ),
        "One\n\nTwo": "<p>One</p><p>Two</p>",
    }.items():
        article.save(**article.values(sent))
        assert article.source == stored


def test_what_the_editor_cannot_hold_is_refused_with_the_reason(site, text):
    article = text("<p>Old</p>")
    for source, reason in {
        "<p>a</p><script>alert(1)</script>": "<script> is not among this text's features",
        "<h1>a</h1>": "It takes only: <p> <br>",
        "<p>a<!-- b --></p>": "A comment is not among",
        '<p onclick="x()">a</p>': "cannot keep onclick on <p>",
        '<p><a href="/" target="_blank">a</a></p>': 'exactly these attributes: <a href="URL">',
        '<p><a href="jav&#9;ascript:x()">a</a></p>': "An address is relative",
        '<p><a linktype="page" id="9999">a</a></p>': "no page that you may choose",
        f'<embed embedtype="image" id="{image().pk}" format="left" alt=""/>': "no image that you may choose",
        "<p><b>a</p></b>": "Close <b> first",
        "<p>a</script></p>": "</script> is out of place",
        "<p>a": "<p> is never closed",
        "<li>a</li>": "belongs directly inside a list",
        "<ul><li><p>a</p></li></ul>": "cannot keep <p> inside <li>",
    }.items():
        assert reason in article.refusal(**article.values(source))


def test_each_text_has_its_own_features(site):
    article = Article(site)
    assert "<i> is not among" in article.refusal(teaser="<p><i>a</i></p>")
    assert "<h2> is not among" in article.refusal({"add": [{"type": "plain", "value": "<h2>a</h2>"}]})


def test_a_rewritten_text_keeps_its_old_markup_and_the_keys_of_its_paragraphs(text):
    article = text(OLD)
    shown = article.read(field=article.field, path="p" if article.field == "body" else "")
    assert "data-block-key" not in shown
    article.save(**article.values(f"{shown}<p>More</p>"))
    assert article.source == f"{OLD}<p>More</p>"
    assert "<h1" in article.refusal(**article.values(f"{shown}<h1 class='x'>Another</h1>"))


def test_replacing_a_passage_never_alters_markup(site, text):
    article = text(OLD)
    arguments = {"entity": article.ref, "field": article.field}
    assert (
        "not in the field"
        in refused("input", site.editor, "field_edit_text", find="href", replace="", **arguments).message
    )
    draft = ok(site.editor, "field_edit_text", find="fish", replace="<cod>", all=True, **arguments)
    ok(site.editor, "entity_save", entity=draft["entity"])
    assert article.source == OLD.replace("Big fish", "Big &lt;cod&gt;").replace(">fish<", ">&lt;cod&gt;<")


def test_an_untouched_field_keeps_what_the_editor_would_rewrite(site):
    (article := Article(site, intro=f" {OLD} ")).save(title="New")
    assert article.content["intro"] == f" {OLD} "


def test_find_and_replace_reaches_every_free_text_and_nothing_else(site):
    def blocks(word):
        typed = TYPED | {"rows": [{"values": [word, 1]}], "caption": word}
        return [
            block("a", "section", {"title": word, "content": [block("b", "quote", {"text": f"A {word}"})]}),
            block("c", "bullets", [block("d", "item", word), "Other"]),
            block("e", "html", f'<i title="gull">{word}</i><script>gull()</script>'),
            block("f", "typed_table", typed),
            block("g", "url", "https://example.org/gull"),
            *[each for each in AWKWARD if each.get("id") != "boat"],
        ]

    article = Article(site, *blocks("gull"))
    values = {"body": {"find": "gull", "replace": "tern"}}
    ok(site.editor, "entity_update_many", type="cms.articlepage", all=True, values=values)
    assert article.stored == blocks("tern")


def test_a_change_to_one_block_can_be_a_replacement(site):
    article = Article(site, block("p", "paragraph", OLD), block("h", "heading", "Big"))
    assert "has that text 2 times" in article.refusal({"change": {"p": {"find": "fish", "replace": "cod"}}})
    article.save({"change": {"p": {"find": "Big", "replace": "Small"}}})
    assert [each["value"] for each in article.stored] == [OLD.replace("Big", "Small"), "Big"]
