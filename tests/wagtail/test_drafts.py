"""A load reads a page's latest revision, and a save makes a new one."""

from tests.wagtail.content import fresh, latest
from tests.wire import ok, ref


def test_a_page_is_listed_loaded_and_saved_as_a_draft(site):
    assert [item["ref"] for item in ok(site.editor, "entity_list", type="cms.indexpage")["items"]] == [ref(site.news)]
    saved = ok(site.editor, "entity_save", entity=ref(site.news), values={"intro": "From the pier."})

    assert (fresh(site.news).intro, latest(site.news).intro) == ("From the harbour.", "From the pier.")
    assert fresh(site.news).latest_revision.user == site.editor
    assert (saved["admin_url"], saved["preview_url"], saved["url"]) == (
        f"http://testserver/admin/pages/{site.news.pk}/edit/",
        f"http://testserver/admin/pages/{site.news.pk}/view_draft/",
        "http://testserver/news/",
    )
    values = ok(site.editor, "entity_load", entity=ref(site.news))["values"]
    assert (values["intro"], values["live"], values["has_unpublished_changes"]) == ("From the pier.", True, True)
    assert values["parent"] == {"ref": f"wagtailcore.page:{site.home.pk}", "label": "Home"}
