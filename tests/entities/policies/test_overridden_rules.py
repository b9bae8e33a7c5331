"""No shortcut skips a rule that a site has put in a policy's or an admin's override."""

import pytest
from django import forms
from django.contrib import admin

from handrail import entities
from tests.entities.admins import staff
from tests.wire import exposed, ok, ref
from tests.zoo.models import Enclosure

TYPE = "zoo.enclosure"


@pytest.fixture
def pens(db):
    """The first row hides nothing, so a shortcut that goes by it would show all of the second."""
    return [Enclosure.objects.create(name=name, notes=notes) for name, notes in (("Open", "Hay"), ("Shut", "SECRET"))]


def is_shut(row):
    return row is not None and row.name == "Shut"


def masked(form):
    return type("Masked", (form,), {"notes": forms.CharField(widget=forms.PasswordInput, required=False)})


def assert_kept_secret(user, pens):
    listing = ok(user, "entity_list", type=TYPE)
    assert listing["items"][0]["values"]["notes"] == "Hay"
    assert "SECRET" not in str(listing)
    for query in ({"filters": {"notes": "SECRET"}}, {"filters": {"not": {"notes": "Hay"}}}, {"search": "SECRET"}):
        found = ok(user, "entity_list", type=TYPE, **query)
        assert (found["items"], found["count"]) == ([], 0)


def allows(self, ctx, verb, row):
    return not is_shut(row) and entities.AdminPolicy.allows(self, ctx, verb, row)


def fields(self, ctx, row):
    return [name for name in entities.AdminPolicy.fields(self, ctx, row) if name != "notes" or not is_shut(row)]


def form(self, ctx, row, fields):
    usual = entities.AdminPolicy.form(self, ctx, row, fields)
    return masked(usual) if is_shut(row) else usual


@pytest.mark.parametrize("where", ["subclass", "instance", "patch"])
@pytest.mark.parametrize("method", [allows, fields, form])
def test_a_list_follows_an_override_of_the_admin_policy(root, pens, administer, monkeypatch, method, where):
    site, name = administer(Enclosure), method.__name__
    policy, other = entities.AdminPolicy(site), entities.AdminPolicy(site)
    other.model = Enclosure
    if where == "subclass":
        policy = type("Own", (entities.AdminPolicy,), {name: method})(site)
    elif where == "instance":
        setattr(policy, name, lambda *arguments: method(other, *arguments))
    else:
        setattr(other, name, getattr(other, name))
        stock, by_name = getattr(other, name), {"allows": False, "fields": ["name"]}

        def patch(self, ctx, *arguments):
            answer = stock(ctx, *arguments)
            is_it = any(isinstance(given, Enclosure) and is_shut(given) for given in arguments)
            return answer if not is_it else by_name[name] if name in by_name else masked(answer)

        monkeypatch.setattr(entities.AdminPolicy, name, patch)
    with exposed(Enclosure, policy=policy):
        assert_kept_secret(root, pens)


def test_a_list_follows_the_form_that_a_policy_gives_each_row(root, pens):
    class Own(entities.Policy):
        def rows(self, ctx):
            return Enclosure.objects.all()

        def allows(self, ctx, verb, row):
            return True

        def fields(self, ctx, row):
            return ["name", "notes"]

        def form(self, ctx, row, fields):
            usual = super().form(ctx, row, fields)
            return masked(usual) if is_shut(row) else usual

        def is_uniform(self, ctx):
            """This was once a way to have the first row stand for all."""
            return True

    with exposed(Enclosure, policy=Own):
        assert_kept_secret(root, pens)


def on_the_shut_page(request):
    return Enclosure.objects.filter(pk=request.resolver_match.kwargs.get("object_id"), name="Shut").exists()


def get_form(self, request, obj=None, **options):
    usual = admin.ModelAdmin.get_form(self, request, obj, **options)
    return masked(usual) if is_shut(obj) else usual


def masking_by_address(self, column, request, **options):
    widget = {"widget": forms.PasswordInput} if column.name == "notes" and on_the_shut_page(request) else {}
    return admin.ModelAdmin.formfield_for_dbfield(self, column, request, **options | widget)


def dropping_by_address(self, column, request, **options):
    is_dropped = column.name == "notes" and on_the_shut_page(request)
    return None if is_dropped else admin.ModelAdmin.formfield_for_dbfield(self, column, request, **options)


class Choosing(forms.ModelForm):
    def __new__(cls, *args, instance=None, **kwargs):
        return object.__new__(masked(cls) if is_shut(instance) else cls)


ALWAYS_MASKED = {"form": masked(forms.ModelForm), "fields": ["name", "notes"]}


@pytest.mark.parametrize(
    "attributes",
    [
        {"get_form": get_form},
        {"formfield_for_dbfield": masking_by_address},
        {"formfield_for_dbfield": dropping_by_address},
        {"form": Choosing},
        {**ALWAYS_MASKED, "get_readonly_fields": lambda self, request, obj=None: [] if is_shut(obj) else ["notes"]},
    ],
    ids=["get_form", "masked by address", "dropped by address", "__new__", "read-only in the first row"],
)
def test_a_list_follows_an_override_of_the_model_admin(root, pens, administer, attributes):
    administer(Enclosure, **attributes)
    assert_kept_secret(root, pens)


def test_a_list_follows_a_site_that_guards_single_pages(root, pens, administer):
    class Site(admin.AdminSite):
        def has_permission(self, request):
            return not on_the_shut_page(request)

    administer(Enclosure, site=Site("guarding"))
    assert_kept_secret(root, pens)


def test_a_list_follows_a_patch_of_djangos_own_class(root, pens, administer, monkeypatch):
    for name in ("has_view_permission", "has_change_permission"):
        monkeypatch.setattr(admin.ModelAdmin, name, lambda self, request, obj=None: not is_shut(obj))
    administer(Enclosure)
    assert_kept_secret(root, pens)


def test_a_policy_that_alters_its_form_class_alters_no_other_users(root, pens, administer):
    class Meddling(entities.AdminPolicy):
        def form(self, ctx, row, fields):
            form = super().form(ctx, row, fields)
            form.base_fields["notes"].disabled |= not ctx.user.is_superuser
            return form

    def may_write(user):
        described = ok(user, "entity_describe", entity=ref(pens[0]))["fields"]
        return next(field["writable"] for field in described if field["name"] == "notes")

    with exposed(Enclosure, write=True, policy=Meddling(administer(Enclosure))):
        assert (may_write(staff("change_enclosure")), may_write(root)) == (False, True)
