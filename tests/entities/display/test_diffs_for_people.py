"""A diff shows a person what the admin's own pages would: labels, local times, images and a link."""

import base64
import re
from datetime import UTC, datetime
from io import BytesIO

import PIL.Image
from django.utils import timezone

from blog.models import Article, Image
from handrail.ui.review import entity_review
from tests.entities.admins import draft, staff
from tests.ui.conftest import encoded, stored
from tests.wire import exposed, ref, run


def diff(user, row, **values):
    return run(user, entity_review, entity=draft(user, row, **values)).meta["diff"]


def sizes(html):
    found = re.findall(r'<img class="(\w+)" src="data:image/webp;base64,([^"]+)"', html)
    return [(kind, PIL.Image.open(BytesIO(base64.b64decode(data))).size) for kind, data in found]


def test_a_choice_reads_as_its_label_and_the_row_is_linked(editor, article):
    html = diff(editor, article, status="review")
    assert "<del>Draft</del><ins>In review</ins>" in html
    assert f'<a href="/admin/blog/article/{article.pk}/change/">' in html


def test_a_time_is_local_unless_that_would_hide_the_change(editor, article):
    Article.objects.update(published_at=datetime(2027, 1, 31, 8, 30, tzinfo=UTC))
    with timezone.override("Europe/Paris"):
        html = diff(editor, article, published_at="2027-07-01T12:15:00Z")
        assert "<del>Jan. 31, 2027, 9:30 a.m. CET</del><ins>July 1, 2027, 2:15 p.m. CEST</ins>" in html
        assert "09:30:20+01:00</ins>" in diff(editor, article, published_at="2027-01-31T08:30:20Z")


def test_a_paragraph_break_is_marked_and_a_browsers_line_ends_are_no_change(editor, article):
    assert "<del>¶\n¶\n</del>" in diff(editor, article, body=article.body.replace("\n\n", " "))
    Article.objects.update(body=article.body.replace("\n", "\r\n"))
    assert "¶" not in diff(editor, article, body=article.body.replace("May", "June"))


def test_a_gap_holds_the_unchanged_text_unless_that_is_very_long(editor, article):
    for words, is_held in ((100, True), (20_000, False)):
        Article.objects.update(body=(body := " ".join(f"word{n}" for n in range(words))))
        html = diff(editor, article, body=f"Start {body}")
        assert "unchanged characters" in html
        assert ("word50 word51" in html) == ("<details" in html) == is_held


def test_a_new_file_and_a_linked_image_are_shown_beside_the_old_ones(editor, article, image):
    picture = encoded(PIL.Image.new("RGB", (20, 30)))
    html = diff(editor, image, file={"name": "new.png", "base64": base64.b64encode(picture).decode()})
    assert sizes(html) == [("removed", (16, 9)), ("added", (20, 30))]
    Article.objects.update(hero=image)
    assert sizes(diff(editor, article, hero=ref(stored("Dunes")))) == [("removed", (16, 9)), ("added", (48, 32))]


def test_an_image_that_the_user_may_not_see_is_not_shown(editor, article, image):
    assert not sizes(diff(staff("change_article", "publish_article"), article, hero=ref(image)))
    with exposed(Image, fields=["title"]):
        assert not sizes(diff(editor, article, hero=ref(image)))
