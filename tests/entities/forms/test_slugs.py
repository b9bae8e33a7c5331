"""A prepopulated slug is the one that the admin's page makes."""

import unicodedata

import pytest
from django import forms
from django.contrib.admin import ModelAdmin

from blog.models import Article
from handrail.entities.forms.slugs import urlify
from tests.admin.conftest import URLCONF
from tests.browsers import log_in
from tests.entities.admins import inline, new, save
from tests.servers import serve
from tests.vault.models import Case, Clue, Reading

TITLES = [
    "Größe Łódź",
    "Щука и ёж: Їжак, Ђорђе",
    "ΟΔΟΣ της Θεσσαλονίκης",
    "İstanbul'da ılık ŞEKER",
    "Tiếng Việt 東京 2020 مرحبا",
    "გამარჯობა नमस्ते ½ ² ﬁn",
    " -Cafe\u0301 ©\u00a0_a_ -- b\ufeffc\x85d 😀 𝒜 - ",
    "Щ" * 70,
]


def slug_of(user, title):
    author = user.author.pk
    save(user, new(user, Article, title=title, body="Text.", author=author))
    return Article.objects.get(title=title.strip()).slug


def test_letters_are_spelled_as_on_the_page(editor):
    assert slug_of(editor, "Größe Łódź") == "grosse-lodz"


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (forms.SlugField(allow_unicode=True, max_length=11), "größe-łódź"),
        (forms.CharField(), "grosse-lodz-0-" + "x" * 36),
    ],
)
def test_the_form_field_gives_the_length_and_the_alphabet(root, administer, field, expected):
    form = type("Form", (forms.ModelForm,), {"text": field})
    sources = {"text": ["char", "integer", "email"]}
    administer(Reading, ModelAdmin, form=form, fields=["text", *sources["text"]], prepopulated_fields=sources)
    save(root, new(root, Reading, char="Größe Łódź", integer=0, email="x" * 60 + "@example.org"))
    assert Reading.objects.get().text == expected


def test_an_inlines_slug_is_made_in_the_same_way(root, administer):
    administer(Case, fields=["title"], inlines=[inline(Clue, prepopulated_fields={"informant": ["text"]})])
    save(root, new(root, Case, title="Case", clues={"add": [{"text": "Größe Łódź"}]}))
    assert Clue.objects.get().informant == "grosse-lodz"


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_a_browser_makes_the_same_slugs(editor, page):
    editor.set_password("editor")
    editor.save()
    # Every character of the first two planes that had its meaning before any Python or browser that is in use.
    known = [chr(code) for code in range(0x20000) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")]
    texts = TITLES + ["a" + "".join(known[start : start + 20]) for start in range(0, len(known), 20)]
    with serve(urlconf=URLCONF) as site:
        log_in(page, site.url, "editor")
        for title in TITLES:
            page.goto(f"{site.url}/admin/blog/article/add/")
            page.fill("[name=title]", title)
            page.locator("[name=title]").blur()
            assert slug_of(editor, title) == page.input_value("[name=slug]")
        for options in ([7, False], [7, True], [120, False], [120, True]):
            slugs = page.evaluate("([texts, options]) => texts.map(text => URLify(text, ...options))", [texts, options])
            assert [urlify(text, options[0], allow_unicode=options[1]) for text in texts] == slugs
