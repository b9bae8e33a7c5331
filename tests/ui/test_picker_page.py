"""The picker as a person uses it, in Chromium, against a real server."""

import PIL.Image
import pytest
from playwright.sync_api import expect

from blog import pictures
from blog.models import Article, Image
from tests.servers import serve
from tests.ui.conftest import encoded, photo, stored
from tests.ui.gallery.models import Album
from tests.wire import ok, ref

pytestmark = [pytest.mark.browser, pytest.mark.node, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def few(db):
    return [stored(title) for title in ("Dunes at noon", "Harbour at dawn", "Hills in spring")]


def tile(host, name):
    return host.app.get_by_role("option", name=name, exact=True)


def button(host, name):
    return host.app.get_by_role("button", name=name, exact=True)


def loaded(host):
    """Wait until the page has asked the site for the present state of its draft."""
    host.last("calls", "media_browse")
    expect(host.app.get_by_role("listbox")).to_have_attribute("aria-busy", "false")


def hero_of(article):
    return Article.objects.get(pk=article.pk).hero


def test_a_person_searches_picks_and_saves_the_newsrooms_hero(host, contributor, article, few):
    with serve(workers=2) as site:
        result = host.open(site, contributor, "choose_hero", {"entity": ref(article)})
        handle = result["structuredContent"]["target"]["entity"]
        expect(host.app.locator("img")).to_have_count(3)
        assert (
            host.inside("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))") == [48] * 3
        )
        expect(button(host, "Save")).to_be_disabled()

        host.app.get_by_role("searchbox", name="Search images").fill(" harbour")
        expect(host.app.get_by_role("option")).to_have_count(1)
        tile(host, "Harbour at dawn").dblclick()

        told = host.last("contexts", "not saved yet")["content"][0]["text"]
        assert f'{ref(few[1])} "Harbour at dawn" for hero of {ref(article)}' in told
        assert handle in told
        assert ok(contributor, "entity_diff", entity=handle)["changes"][0]["new"]["ref"] == ref(few[1])
        assert hero_of(article) is None

        host.check_fit("picker-chosen")
        button(host, "Save").dblclick()
        expect(host.app.get_by_text("Saved.", exact=True)).to_be_visible()
        assert hero_of(article) == few[1]
        host.last("contexts", "It is saved.")
        assert [call["name"] for call in host.all("calls")] == ["media_browse"] * 2 + ["media_choose", "media_save"]


def test_the_keyboard_alone_pages_searches_picks_and_saves(host, site, editor, article):
    images = [stored(f"Photo {number:02}") for number in range(1, 16)]
    host.open(site, editor, "media_pick", {"entity": ref(article)})
    loaded(host)
    expect(host.app.get_by_text("1–12 of 15")).to_be_visible()
    press = host.page.keyboard.press

    press("Tab")
    expect(host.app.get_by_role("searchbox")).to_be_focused()
    for key, number in [("Tab", 1), ("ArrowRight", 2), ("ArrowDown", 6), ("ArrowLeft", 5), ("End", 12), ("ArrowUp", 8)]:
        press(key)
        expect(tile(host, f"Photo {number:02}")).to_be_focused()
    for key, number in [("PageDown", 13), ("PageUp", 1)]:
        press(key)
        expect(tile(host, f"Photo {number:02}")).to_be_focused()
    press("/")
    host.page.keyboard.type("14")
    expect(host.app.get_by_role("option")).to_have_count(1)
    press("ArrowDown")
    press("Space")
    expect(button(host, "Save")).to_be_enabled()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        press(key)
    expect(host.app.get_by_text("Saved.", exact=True)).to_be_visible()
    assert hero_of(article) == images[13]


def test_several_are_chosen_across_pages_and_sent_without_their_labels(host, site, editor):
    images = [stored(f"Photo {number:02}") for number in range(1, 15)]
    host.open(site, editor, "media_pick", {"multiple": True})
    for name in ("Photo 01", "Photo 02", "Photo 01"):
        tile(host, name).click()
    host.press("Next")
    tile(host, "Photo 14").click()
    expect(host.app.get_by_text("2 images chosen")).to_be_visible()
    host.press("Previous")
    expect(host.app.get_by_role("option", selected=True)).to_have_text(["Photo 02"])
    host.check_fit("picker-several")

    host.press("Use this choice")
    assert host.last("messages")["content"][0]["text"] == f"I chose {ref(images[1])}, {ref(images[13])}."
    assert [one["label"] for one in host.last("contexts")["structuredContent"]["chosen"]] == ["Photo 02", "Photo 14"]


def test_markup_in_a_title_or_a_search_shows_as_text(host, site, editor, article):
    title = '<img src=x onerror="window.ran=1"></script><b>{label}$&'
    stored(title)
    Article.objects.update(title=title)
    host.open(site, editor, "media_pick", {"entity": ref(article)})
    tile(host, title).click()
    expect(host.app.locator("#choice")).to_have_text(title)
    expect(host.app.get_by_role("option")).to_have_text(title)
    expect(host.app.locator("#about")).to_have_text(f"Hero of “{title}”")
    host.app.get_by_role("searchbox").fill("<i>none</i>")
    expect(host.app.get_by_text("No images match “<i>none</i>”")).to_be_visible()
    assert host.inside("[window.ran, document.querySelectorAll('b, i').length]") == [None, 0]


@pytest.mark.parametrize(("drops", "asked"), [("first", [False]), ("always", [False, True])])
def test_previews_arrive_when_the_host_drops_meta(host, site, editor, drops, asked):
    stored("Broken", b"not an image")
    stored("Narrow", encoded(PIL.Image.new("RGB", (20, 30))))
    stored("Wide", encoded(PIL.Image.new("RGB", (60, 30))))
    host.open(site, editor, "media_pick", drops=drops)
    expect(tile(host, "Narrow").locator("img")).to_have_js_property("naturalWidth", 20)
    expect(tile(host, "Wide").locator("img")).to_have_js_property("naturalWidth", 60)
    expect(tile(host, "Broken")).to_contain_text("No preview")
    assert [bool(call["arguments"]["page_key"]) for call in host.all("calls")] == asked


def notice_of(result):
    return {"jsonrpc": "2.0", "method": "ui/notifications/tool-result", "params": result}


def test_only_the_host_is_heard_and_it_may_write_null_for_what_it_drops(host, site, editor, few):
    result = host.open(site, editor, "media_pick", withhold=True)
    from_another_frame = """notice => new Promise(sent => {
        const other = document.createElement("iframe");
        other.sandbox = "allow-scripts";
        other.srcdoc = `<script>parent.frames[0].postMessage(${JSON.stringify(notice)}, "*")</script>`;
        other.onload = sent;
        document.body.append(other);
    }).then(() => {})"""
    host.inside("addEventListener('message', ({ source }) => window.stranger ||= source !== parent)")
    host.page.evaluate(from_another_frame, notice_of(result))
    host.page.frames[1].wait_for_function("() => window.stranger")
    expect(host.app.get_by_role("option")).to_have_count(0)

    nulls = result | {"_meta": None, "content": None, "isError": None}
    host.page.evaluate("notice => frames[0].postMessage(notice, '*')", notice_of(nulls))
    expect(host.app.locator("img")).to_have_count(3)


def test_a_held_key_chooses_once(host, site, editor, few):
    host.open(site, editor, "media_pick", {"multiple": True})
    tile(host, "Dunes at noon").focus()
    for _ in range(2):
        host.page.keyboard.down("Space")
    host.page.keyboard.up("Space")
    tile(host, "Hills in spring").click()
    host.last("contexts", "Hills in spring")
    expect(host.app.get_by_role("option", selected=True)).to_have_text(["Dunes at noon", "Hills in spring"])


def test_quick_clicks_end_with_the_last_and_clear_empties_the_field(host, site, editor, article, few):
    Article.objects.update(hero=few[0])
    host.open(site, editor, "media_pick", {"entity": ref(article)})
    expect(host.app.get_by_role("option", selected=True)).to_have_text(["Dunes at noon"])
    host.page.evaluate("void (host.gate = new Promise(open => host.release = open))")
    tile(host, "Hills in spring").click()
    tile(host, "Harbour at dawn").click()
    host.page.evaluate("host.release()")
    host.press("Save")
    host.last("contexts", "It is saved.")
    assert hero_of(article) == few[1]

    host.press("Clear")
    expect(host.app.get_by_text("Nothing chosen")).to_be_visible()
    host.press("Save")
    host.last("contexts", f"no image for hero of {ref(article)}. It is saved.")
    assert hero_of(article) is None


def test_a_conflict_is_shown_and_the_colleagues_choice_stays(host, site, editor, article, few):
    handle = ok(editor, "field_set_value", entity=ref(article), field="title", value="Ferry is back")["entity"]
    host.open(site, editor, "media_pick", {"entity": handle})
    tile(host, "Dunes at noon").click()
    expect(host.app.get_by_text("Saving also keeps the changes to: title.")).to_be_visible()
    Article.objects.update(hero=few[2])
    host.press("Save")
    expect(host.app.get_by_role("alert")).to_contain_text("Someone else has since changed hero to “Hills in spring”")
    host.check_fit("picker-conflict")
    assert hero_of(article) == few[2]

    tile(host, "Dunes at noon").click()
    host.press("Save")
    host.last("contexts", "It is saved.")
    assert hero_of(article) == few[0]


def test_save_stops_when_the_model_has_added_to_the_draft(host, site, editor, article, few):
    result = host.open(site, editor, "media_pick", {"entity": ref(article)})
    tile(host, "Dunes at noon").click()
    host.last("contexts")
    handle = result["structuredContent"]["target"]["entity"]
    ok(editor, "field_set_value", entity=handle, field="status", value="published")
    host.press("Save")
    expect(host.app.get_by_role("alert")).to_contain_text("The draft has changed")
    expect(host.app.get_by_text("Saving also keeps the changes to: status.")).to_be_visible()
    assert Article.objects.values_list("hero", "status").get() == (None, "draft")


def test_save_behind_a_slow_choice_keeps_nothing_that_was_not_shown(host, site, editor, article, few):
    handle = ok(editor, "field_set_value", entity=ref(article), field="hero", value=ref(few[0]))["entity"]
    host.open(site, editor, "media_pick", {"entity": handle})
    loaded(host)
    ok(editor, "field_set_value", entity=handle, field="status", value="published")
    host.page.evaluate("void (host.gate = new Promise(open => host.release = open))")
    tile(host, "Hills in spring").click()
    host.press("Save")
    host.page.evaluate("host.release()")
    expect(host.app.get_by_role("alert")).to_contain_text("The draft has changed")
    assert Article.objects.values_list("hero", "status").get() == (None, "draft")


def test_a_gallery_gains_and_loses_photos(host, guarded_site, admin_user):
    kept, dropped, added = (photo(caption) for caption in ("Kept", "Dropped", "Added"))
    album = Album.objects.create(name="Coast", cover=kept)
    album.photos.set([kept, dropped])
    host.open(guarded_site, admin_user, "media_pick", {"entity": ref(album), "field": "photos"})
    expect(host.app.get_by_role("option", selected=True)).to_have_count(2)
    for name in ("Dropped", "Added"):
        tile(host, name).click()
    host.press("Save")
    host.last("contexts", "It is saved.")
    assert {*album.photos.all()} == {kept, added}


def test_a_choice_that_needs_approval_is_not_called_saved(host, guarded_site, editor, article, few):
    host.open(guarded_site, editor, "media_pick", {"entity": ref(article)})
    tile(host, "Dunes at noon").click()
    host.press("Save")
    expect(host.app.get_by_text("Not saved yet: it is waiting for approval.")).to_be_visible()
    host.press("Open the approval page")
    url = host.last("links")["url"]
    assert url.startswith(f"{guarded_site.url}/admin/handrail/proposal/")
    host.last("contexts", f"Nothing is saved until a person approves it at {url}")
    assert hero_of(article) is None


def test_a_refused_choice_is_not_shown_as_chosen(host, site, editor, article, few):
    host.open(site, editor, "media_pick", {"entity": ref(article)})
    loaded(host)
    Image.objects.filter(pk=few[0].pk).delete()
    tile(host, "Dunes at noon").click()
    expect(host.app.get_by_role("alert")).to_contain_text("not a choice")
    expect(host.app.get_by_role("option", selected=True)).to_have_count(0)
    assert not host.all("contexts")


def test_a_host_that_takes_no_context_is_sent_a_message(host, site, editor, article, few):
    host.open(site, editor, "media_pick", {"entity": ref(article)}, lacks=["updateModelContext"])
    tile(host, "Dunes at noon").click()
    host.press("Save")
    assert host.last("messages")["content"][0]["text"] == (
        f"I chose {ref(few[0])} for hero of {ref(article)}. It is saved."
    )


def test_loading_empty_and_error_states(host, site, editor):
    host.open(site, editor, "media_pick", withhold=True)
    expect(host.app.get_by_role("listbox")).to_have_attribute("aria-busy", "true")
    host.check_fit("picker-loading")
    host.page.evaluate("host.deliver()")
    expect(host.app.get_by_text("No images yet")).to_be_visible()
    host.check_fit("picker-empty")

    stored("Harbour at dawn")
    host.page.evaluate("host.down = true")
    host.app.get_by_role("searchbox").fill("dawn")
    expect(host.app.get_by_role("alert")).to_contain_text("cannot be reached")
    host.page.evaluate("host.down = false")
    button(host, "Try again").press("Enter")
    expect(tile(host, "Harbour at dawn")).to_be_visible()
    expect(host.app.get_by_role("searchbox")).to_be_focused()
    expect(host.app.get_by_role("alert")).to_be_hidden()

    host.open(site, editor, "media_pick", {"type": "blog.tag"}, width=360, theme="dark")
    expect(host.app.get_by_role("alert")).to_contain_text("blog.tag has no image field.")
    host.check_fit("picker-error")

    host.open(site, editor, "media_pick", withhold=True)
    host.page.evaluate("host.bridge.sendToolCancelled({})")
    expect(host.app.get_by_role("alert")).to_have_text("The request was cancelled.", use_inner_text=True)


def test_it_fits_narrow_and_wide_hosts_in_their_theme(host, site, editor, article):
    for title in pictures.SCENES:
        stored(title, pictures.landscape(title))
    for width in (360, 800):
        for theme, background in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(27, 29, 33)")):
            host.open(site, editor, "media_pick", {"entity": ref(article)}, width=width, theme=theme)
            expect(host.app.locator("img")).to_have_count(len(pictures.SCENES))
            tile(host, "Harbour at dawn").click()
            host.last("contexts")
            expect(host.app.locator("html")).to_have_css("background-color", background)
            host.check_fit(f"picker-{width}-{theme}")
