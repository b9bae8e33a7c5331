"""Cases that a site has when it uses only a part of Wagtail."""

from tests.wagtail.cms.footers import Footer
from tests.wagtail.content import fresh, latest, member
from tests.wire import ok, ref


def test_a_snippet_may_have_drafts_and_no_locks(site):
    user, footer = member("pat", permissions=["change_footer"]), Footer.objects.create(text="Old")
    ok(user, "entity_save", entity=ref(footer), values={"text": "New"})
    assert (fresh(footer).text, latest(footer).text) == ("Old", "New")


def test_a_dry_run_passes_for_a_page_whose_editor_the_user_has_never_opened(site):
    values, user = {"intro": "From the pier."}, site.editor
    assert ok(user, "entity_update_many", type="cms.indexpage", all=True, values=values, dry_run=True)["matched"] == 1
    assert latest(site.news).intro == "From the harbour."
