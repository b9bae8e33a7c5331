"""What the other tools do with a row whose change page refuses the user, masks a value or asks about the browser."""

from functools import partial, wraps

import pytest
from django.core.exceptions import PermissionDenied
from django.http import HttpResponseRedirect

from blog.models import Article
from tests.entities.admins import fresh, inline, new, save, staff, unsaved
from tests.entities.policies.test_admin_views import TYPE, Stock, deny, guarded, is_shut
from tests.wire import exposed, ok, ref, run
from tests.zoo.models import Animal, Enclosure

ANIMALS = [inline(Animal, fields=["name"])]


@pytest.fixture
def pens(db):
    return [Enclosure.objects.create(name=name, notes=notes) for name, notes in (("Open", "Hay"), ("Shut", "SECRET"))]


def test_a_save_may_close_its_own_row(root, pens, administer):
    administer(Enclosure, inlines=ANIMALS, **guarded("change_view", deny))
    pens[1].delete()
    assert save(root, pens[0], name="Shut", animals={"add": [{"name": "Leo"}]})["saved"]
    assert fresh(pens[0]).name == "Shut"


def test_a_bulk_edit_may_close_its_row(root, pens, administer):
    administer(Enclosure, inlines=ANIMALS, **guarded("change_view", deny))
    pens[1].delete()
    assert ok(root, "entity_update_many", type=TYPE, all=True, values={"name": "Shut"})["count"] == 1


def test_a_row_can_be_added_where_none_can_be_opened(root, pens, administer):
    administer(Enclosure, inlines=ANIMALS, change_view=lambda self, request, object_id: deny(self, request))
    assert save(root, new(root, Enclosure, name="New"))["saved"]
    assert Enclosure.objects.filter(name="New").exists()


def test_a_type_is_described_where_no_row_can_be_opened(root, pens, administer):
    administer(Enclosure, change_view=lambda self, request, object_id: deny(self, request))
    assert "notes" in str(ok(root, "entity_describe", type=TYPE))


def test_a_refused_row_leaves_the_history_of_the_others(root, pens, administer, client):
    administer(Enclosure)
    save(root, pens[0], notes="Straw")
    save(root, pens[1], notes="SECRET too")
    administer(Enclosure, **guarded("change_view", deny))
    client.force_login(root)
    page = client.get("/admin/handrail/edit/").text
    assert "Open" in page
    assert "SECRET" not in page


def test_a_refused_row_leaves_a_list_with_a_relation(root, article, administer):
    def change_view(self, request, object_id):
        if object_id == str(other.pk):
            raise PermissionDenied
        return Stock.change_view(self, request, object_id)

    def get_form(self, request, obj=None, **kwargs):
        return Stock.get_form(self, request, obj, **kwargs)

    other = Article.objects.create(title="Other", slug="other", body="x", author=article.author)
    administer(Article, change_view=change_view, get_form=get_form, list_display=["title", "author"])
    assert len(ok(root, "entity_list", type="blog.article")["items"]) == 2
    assert ok(root, "entity_list", type="blog.article", filters={"author": article.author_id})["items"]


def test_a_decorator_on_the_inherited_view_hides_the_row_from_a_list(root, pens, administer):
    @wraps(Stock.change_view)
    def change_view(self, request, object_id):
        return deny(self, request) if is_shut(object_id) else Stock.change_view(self, request, object_id)

    administer(Enclosure, change_view=change_view)
    assert "SECRET" not in str(ok(root, "entity_list", type=TYPE))


@pytest.mark.parametrize("readonly", [[], ["notes"]])
def test_a_mask_from_render_change_form_holds(root, pens, administer, readonly):
    def render_change_form(self, request, context, **kwargs):
        form = context["adminform"].form
        if readonly:
            form.instance.notes = "******"
        else:
            form.initial["notes"] = "******"
        return Stock.render_change_form(self, request, context, **kwargs)

    administer(Enclosure, render_change_form=render_change_form, readonly_fields=readonly)
    replies = [ok(root, "entity_load", type=TYPE, id=str(pens[1].pk)), ok(root, "entity_list", type=TYPE)]
    assert "SECRET" not in str(replies)


def test_a_field_that_only_the_get_leaves_out_is_kept(root, pens, administer):
    def change_view(self, request, object_id):
        self.exclude = ["notes"] if request.method == "GET" else []
        return Stock.change_view(self, request, object_id)

    administer(Enclosure, change_view=change_view)
    save(root, pens[1], name="Closed")
    assert fresh(pens[1]).notes == "SECRET"


def test_a_response_may_lead_back_to_the_referrer(root, pens, administer):
    administer(Enclosure, response_change=lambda self, request, obj: HttpResponseRedirect(request.META["HTTP_REFERER"]))
    assert save(root, pens[0], notes="Straw")["saved"]


def test_a_save_model_that_only_warns_is_not_reported_as_saved(root, pens, administer):
    administer(Enclosure, save_model=lambda self, request, *args: self.message_user(request, "Locked.", "warning"))
    assert "Locked. Nothing was saved." in unsaved(root, pens[0], notes="Straw").message


def test_a_view_that_is_set_on_the_instance_is_refused_before_its_hooks_run(root, pens, administer):
    saved = []
    model_admin = administer(Enclosure, save_model=lambda *args: saved.append(args)).get_model_admin(Enclosure)
    model_admin.changeform_view = partial(model_admin.changeform_view)
    steps = [{"tool": "entity_save", "arguments": {"entity": ref(pens[0]), "values": {"notes": "Straw"}}}]
    assert "a person must use it" in run(root, "run_steps", steps=steps, dry_run=True).message
    assert not saved


def test_a_proposal_is_shown_after_its_row_is_closed(root, pens, administer, client):
    site = administer(Enclosure, inlines=ANIMALS, **guarded("change_view", deny))
    with exposed(Enclosure, write=True, site=site, approval=True):
        address = save(root, pens[0], notes="Straw")["approval_url"]
        Enclosure.objects.update(name="Shut")
        client.force_login(root)
        page = client.get(address)
    assert page.status_code == 200
    assert "Hay" not in page.text


def test_an_input_of_the_list_needs_its_column(root, pens, administer):
    columns = {"list_display": ["name", "notes"], "get_list_display": lambda *args: ["name"]}
    administer(Enclosure, fields=["name"], list_editable=["notes"], **columns)
    assert "SECRET" not in str(ok(root, "entity_load", type=TYPE, id=str(pens[1].pk)))
    unsaved(root, pens[1], notes="Straw")


def test_an_approver_needs_the_list_that_has_the_action(root, pens, administer, client):
    def changelist_view(self, request):
        return Stock.changelist_view(self, request) if request.user == root else deny(self, request)

    def lock(self, request, rows):
        rows.update(locked=True)

    site = administer(Enclosure, actions=[lock], changelist_view=changelist_view)
    with exposed(Enclosure, write=True, site=site, approval=True):
        address = ok(root, "entity_action", action="lock", entities=[ref(pens[0])])["approval_url"]
        client.force_login(staff("change_enclosure"))
        client.post(address, {"decision": "approve"})
    assert not fresh(pens[0]).locked


def test_a_save_that_the_site_adjusts_may_close_its_own_row(root, pens, administer):
    def save_model(self, request, row, form, change):
        row.name = row.name.title()
        row.save()

    administer(Enclosure, save_model=save_model, **guarded("change_view", deny))
    pens[1].delete()
    assert save(root, pens[0], name="shut")["saved"]


def test_a_row_whose_page_is_refused_may_be_proposed_for_deletion(root, pens, administer, client):
    site = administer(Enclosure, **guarded("change_view", deny))
    with exposed(Enclosure, write=True, delete=True, site=site, approval=True):
        address = ok(root, "entity_delete", entity=ref(pens[1]))["approval_url"]
        client.force_login(root)
        assert "SECRET" not in client.get(address).text
        client.post(address, {"decision": "approve"})
    assert Enclosure.objects.count() == 1
