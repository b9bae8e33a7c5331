"""The rules of a row's page and of the list hold together for computed values, list inputs, undo and approval."""

import pytest

import handrail
from handrail import Context, entities
from tests.entities.admins import fresh, save, staff
from tests.entities.policies.test_admin_views import TYPE, Stock, deny, guarded
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.models import Enclosure

IN_LIST = {"fields": ["name"], "list_display": ["name", "notes"], "list_editable": ["notes"]}


@pytest.fixture
def pen(db):
    return Enclosure.objects.create(name="Shut", notes="SECRET")


def masking(self, *args, **kwargs):
    row = Stock.get_object(self, *args, **kwargs)
    row.notes = "******"
    return row


def test_a_read_only_method_reads_the_masked_row(root, pen, administer):
    administer(
        Enclosure, get_object=masking, fields=["name", "loud"], readonly_fields=["loud"], loud=lambda s, r: r.notes
    )
    replies = [
        ok(root, "entity_load", type=TYPE, id=str(pen.pk)),
        ok(root, "field_get_value", entity=ref(pen), field="loud"),
        ok(root, "entity_list", type=TYPE),
    ]
    assert "SECRET" not in str(replies)


def test_history_and_undo_keep_to_a_mask(root, pen, administer):
    administer(Enclosure)
    change = save(root, pen, notes="SECRET too")["change"]
    administer(Enclosure, get_object=masking)
    assert "SECRET" not in str(ok(root, "entity_history", entity=ref(pen)))
    assert "SECRET" not in str(run(root, "entity_undo", change=change))


def test_a_search_does_not_look_behind_a_mask(root, pen, administer):
    administer(Enclosure, get_object=masking)
    assert ok(root, "entity_list", type=TYPE, search="SECRET")["items"] == []


def test_an_undo_is_refused_once_the_page_is(root, pen, administer):
    administer(Enclosure)
    change = save(root, pen, notes="Hay")["change"]
    administer(Enclosure, **guarded("change_view", deny))
    assert "SECRET" not in refused("access", root, "entity_undo", change=change).message
    refused("access", root, "entity_history", entity=ref(pen))


def test_a_sites_tool_cannot_save_a_refused_row(root, pen, administer):
    @handrail.tool(permission=handrail.ANY_USER, operation="write")
    def empty_the_pen(ctx: Context, row: Enclosure) -> bool:
        """Clear the notes."""
        row.notes = ""
        return entities.save(ctx, row).saved

    administer(Enclosure, **guarded("change_view", deny))
    assert not run(root, empty_the_pen, row=ref(pen)).ok
    assert fresh(pen).notes == "SECRET"


def test_an_input_of_the_list_is_approved_and_undone(root, pen, administer, client):
    site = administer(Enclosure, **IN_LIST)
    with exposed(Enclosure, write=True, site=site, approval=True):
        address = save(root, pen, notes="Hay")["approval_url"]
        assert fresh(pen).notes == "SECRET"
        client.force_login(root)
        client.post(address, {"decision": "approve"})
    assert fresh(pen).notes == "Hay"
    ok(root, "entity_undo", change=ok(root, "entity_history", entity=ref(pen))["changes"][0]["change"])
    assert fresh(pen).notes == "SECRET"


def test_an_input_of_the_list_is_not_shown_for_a_row_that_the_list_withholds(root, pen, administer):
    def changelist_view(self, request):
        request.GET = request.GET.copy()
        request.GET["name"] = "Open"
        return Stock.changelist_view(self, request)

    administer(Enclosure, changelist_view=changelist_view, **IN_LIST)
    assert "SECRET" not in str(ok(root, "entity_load", type=TYPE, id=str(pen.pk)))
    assert not run(root, "entity_save", entity=ref(pen), values={"notes": "Hay"}).ok


def test_a_warning_of_the_lists_save_model_is_a_refusal(root, pen, administer):
    def save_model(self, request, row, form, change):
        self.message_user(request, "No.", "warning")

    administer(Enclosure, save_model=save_model, **IN_LIST)
    assert (
        "Nothing was saved" in refused("input", root, "entity_save", entity=ref(pen), values={"notes": "Hay"}).message
    )


def test_a_bulk_edit_by_filter_saves_none_if_one_page_is_refused(root, pen, administer):
    other = Enclosure.objects.create(name="Open")
    administer(Enclosure, **guarded("change_view", deny))
    refused("access", root, "entity_update_many", type=TYPE, all=True, values={"notes": "Hay"})
    assert fresh(other).notes == ""


@pytest.mark.parametrize("may_post", [False, True])
def test_an_approver_must_be_let_to_send_the_form(root, pen, administer, client, may_post):
    def change_view(self, request, object_id):
        is_refused = request.method == "POST" and request.user != root and not may_post
        return deny(self, request) if is_refused else Stock.change_view(self, request, object_id)

    saved = []

    def save_model(self, request, row, form, change):
        saved.append(request.user)
        row.save()

    site = administer(Enclosure, change_view=change_view, save_model=save_model)
    with exposed(Enclosure, write=True, site=site, approval=True):
        address = save(root, pen, notes="Hay")["approval_url"]
        client.force_login(staff("change_enclosure"))
        client.post(address, {"decision": "approve"})
    assert (fresh(pen).notes, saved) == (("Hay", [root]) if may_post else ("SECRET", []))
