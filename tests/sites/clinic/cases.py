"""Secrets are write-only, and what a field encrypts is never stored in plain text."""

import json

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.core import checks
from django.urls import reverse

from handrail.entities.approval.decisions import approve
from handrail.models import Edit, Handle, Proposal
from handrail.ui.review import entity_review
from tests.entities.admins import changes_of, draft, fresh, inline, new, save, staff, unsaved, value_of
from tests.entities.approval.test_approval import propose, visit
from tests.sites.clinic.models import Hook, Patient, Service, Visit
from tests.wire import exposed, ok, ref, refused

SITE = admin.AdminSite("clinic")
SITE.register(Patient, inlines=[inline(Visit)], search_fields=["name"])
SITE.register(Service, inlines=[inline(Hook)], search_fields=["title", "api_key", "config", "config__db"])
SITE.register([Hook, Visit])
CONFIG = {"db": {"host": "a", "password": "hush-db"}, "peers": [{"at": n, "apiKey": f"hush-{n}"} for n in (1, 2)]}


def opened(model, **options):
    return exposed(model, write=True, delete=True, site=SITE, **options)


@pytest.fixture(autouse=True)
def _exposures():
    with opened(Patient), opened(Service), opened(Hook), opened(Visit):
        yield


@pytest.fixture
def root(db):
    return User.objects.create_superuser("root")


@pytest.fixture
def service(db):
    secrets = {"api_key": "hush-key", "client_secret": " hush-client\n", "pw_hash": "hush-hash"}
    service = Service.objects.create(title="Mail", secretary="Ann", config=CONFIG, **secrets)
    service.hooks.create(event="sent", access_token="hush-token")
    return fresh(service)


@pytest.fixture
def patient(db):
    return Patient.objects.create(name="hush-ann", diagnosis="hush-flu", allergy="hush-nuts", ward="east")


def stored():
    handles = [bytes(data) for data in Handle.objects.values_list("data", flat=True)]
    return str([handles, *Edit.objects.values(), *Proposal.objects.values()])


def listed(user, model, **arguments):
    return ok(user, "entity_list", type=model._meta.label_lower, **arguments)["items"]


def history(user, row):
    return ok(user, "entity_history", entity=ref(row))["changes"]


def page_of(client, user, change):
    client.force_login(user)
    return client.get(reverse("admin:handrail_edit_change", args=[change])).text


def test_no_secret_is_listed_loaded_or_in_a_label(root, service):
    Service.objects.create(title="Careless", api_key="hush-label")
    loaded = ok(root, "entity_load", type="clinic.service", id=str(service.pk))
    assert "hush" not in str([loaded, listed(root, Service), listed(root, Hook)])
    assert loaded["values"]["secretary"] == "Ann"
    assert loaded["values"]["config"]["db"] == {"host": "a", "password": "(secret)"}
    assert value_of(root, service, "api_key") == "(secret)"
    assert not ok(root, "field_get_value", entity=ref(service), field="config", find="hush")["passages"]


@pytest.mark.parametrize(
    ("key", "is_secret"),
    [
        *((key, True) for key in ("api_key", "apiKey", "APIKEY", "X-Api-Key", "client_secret", "pw_hash", "token")),
        *((key, True) for key in ("accessToken", "password2", "db_passwd", "aws_secret_access_key", "private_key")),
        *((key, True) for key in ("token_hash", "Authorization", "credentials", "smtp_pass", "passphrase")),
        *((key, True) for key in ("stripe_key", "OPENAI_KEY", "token_key", "basic_auth", "database_url", "Cookie")),
        *((key, False) for key in ("author", "use_auth", "cache_key", "stripe_public_key", "home_url", "monkey")),
        *((key, False) for key in ("secretary", "token_count", "sort_key", "password_changed_at", "max_tokens")),
        *((key, False) for key in ("key", "public_key", "has_password", "token_type", "passport", "api_key_id")),
    ],
)
def test_which_names_are_those_of_secrets(root, key, is_secret):
    service = Service.objects.create(title="Mail", config={key: "x"})
    assert value_of(root, service, "config") == {key: "(secret)" if is_secret else "x"}


def test_reveal_shows_a_column_a_key_and_an_inlines_column(root, service):
    with opened(Service, reveal=["api_key", "config.password", "hooks.access_token"]):
        assert not [message for message in checks.run_checks(databases=["default"]) if message.id == "handrail.E004"]
        values = ok(root, "entity_load", type="clinic.service", id=str(service.pk))["values"]
        assert (values["api_key"], values["config"]["db"]["password"]) == ("hush-key", "hush-db")
        assert values["hooks"][0]["access_token"] == "hush-token"
        assert "pw_hash" not in values
        assert values["config"]["peers"][0]["apiKey"] == "(secret)"
        assert listed(root, Service, filters={"api_key": "hush-key", "config__db__password": "hush-db"})
    with opened(Service, reveal=["config"]):
        assert listed(root, Service, filters={"config__icontains": "hush-db"})[0]["values"]["config"] == CONFIG


@pytest.mark.parametrize("name", ["api_kye", "title", "title.password", "config.host", "hooks.acess_token", "*"])
def test_a_wrong_name_in_reveal_fails_the_check(db, name):
    with opened(Service, reveal=[name]):
        assert [
            name in message.msg for message in checks.run_checks(databases=["default"]) if message.id == "handrail.E004"
        ] == [True]


@pytest.mark.parametrize(
    "query",
    [
        {"filters": {"api_key__startswith": "hush"}},
        {"filters": {"hooks__access_token": "hush-token"}},
        {"order": ["api_key"]},
        {"filters": {"config": CONFIG}},
        {"filters": {"config__db": CONFIG["db"]}},
        {"filters": {"config__db__password__gt": "h"}},
    ],
)
def test_a_query_on_a_secret_is_refused(root, service, query):
    assert "secret" in refused("input", root, "entity_list", type="clinic.service", **query).message


def test_a_secret_has_no_say_in_a_search_or_in_the_text_of_what_holds_it(root, service):
    assert not listed(root, Service, search="hush")
    for key in ("icontains", "db__icontains", "peers__icontains"):
        assert not listed(root, Service, filters={f"config__{key}": "hush"})
    for lookup in ("gt", "lt"):
        assert not listed(root, Service, filters={f"config__db__{lookup}": '{"host":"a","password":"hush'})
    assert listed(root, Service, filters={"config__db__host__icontains": "A", "config__peers__0__at__gte": 1})


def test_a_secret_can_be_set_and_is_neither_shown_nor_stored(root, service, client):
    hook = service.hooks.get()
    hooks = {"change": {hook.pk: {"access_token": "hush-3"}}, "add": [{"event": "lost", "access_token": "hush-4"}]}
    handle = draft(root, service, pw_hash="hush-5", config={"password": "hush-6"}, hooks=hooks)
    seen = [changes_of(root, handle), stored(), ok(root, entity_review, entity=handle)]
    saved = save(root, handle, api_key="hush-7")
    assert "hush" not in str([seen, saved, stored(), history(root, service), page_of(client, root, saved["change"])])
    service = fresh(service)
    assert (service.api_key, service.pw_hash, service.config) == ("hush-7", "hush-5", {"password": "hush-6"})
    assert sorted(service.hooks.values_list("access_token", flat=True)) == ["hush-3", "hush-4"]
    assert not history(root, service)[0]["can_undo"]


def test_a_right_guess_reads_as_a_wrong_one(root, service):
    for key in ("hush-key", "wrong"):
        assert ok(root, "field_set_value", entity=ref(service), field="api_key", value=key)["pending"] == ["api_key"]
    for password in ("hush-db", "wrong"):
        guess = CONFIG | {"db": {"host": "a", "password": password}}
        assert ok(root, "field_set_value", entity=ref(service), field="config", value=guess)["pending"] == ["config"]
        ok(root, "entity_save", entity=ref(service), expect={"config": guess})


def test_a_part_of_a_long_secret_is_taken_as_any_other_value(root, service):
    secret = " ".join(map(str, range(1000)))
    Service.objects.update(client_secret=secret)
    assert save(root, service, client_secret=secret[:2000])["saved"]


def test_untouched_secrets_survive_a_save_an_undo_and_an_approval(root, service, client):
    before, config = Service.objects.values().get(), value_of(root, service, "config")
    assert not save(root, service, config=config)["saved"]
    config["peers"].reverse()
    change = save(root, service, title="Post", config=config)["change"]
    peers = [{"at": 2, "apiKey": "hush-2"}, {"at": 1, "apiKey": "hush-1"}]
    assert fresh(service).config == CONFIG | {"peers": peers}
    ok(root, "entity_undo", change=change)
    assert Service.objects.values().get() == before
    with opened(Service, approval=True):
        proposal = propose(root, service, config=config, pw_hash="hush-new")
        review = ok(root, entity_review, proposal=str(proposal.pk))
        assert "hush" not in str([review, stored()])
        assert {"field": "pw_hash", "old": None, "new": "(set)"} in review["rows"][0]["changes"]
        approve(visit(root), proposal.pk)
    assert Service.objects.values().get() == before | {"config": CONFIG | {"peers": peers}, "pw_hash": "hush-new"}
    assert service.hooks.get().access_token == "hush-token"


def test_a_mask_that_could_stand_for_several_secrets_is_refused(root, service):
    peers = [{"at": n, "apiKey": "(secret)"} for n in (3, 4)]
    assert "one item of a list at a time" in unsaved(root, service, config={"peers": peers}).message


def test_a_colleagues_new_secret_is_neither_shown_in_a_conflict_nor_put_back(root, service):
    config = value_of(root, service, "config") | {"port": 1}
    handle = draft(root, service, config=config, api_key="ours")
    Service.objects.update(config=CONFIG | {"db": {"host": "a", "password": "hush-new"}}, api_key="hush-theirs")
    failure = unsaved(root, handle)
    assert "hush" not in str([failure.details(), changes_of(root, handle)])
    save(root, handle, config=config, api_key="ours")
    assert (fresh(service).config["db"]["password"], fresh(service).api_key) == ("hush-new", "ours")


def test_a_validators_message_does_not_quote_a_secret(root, service):
    Service.objects.update(api_key="hush!")
    assert "(secret) has a bad sign" in unsaved(root, service, title="Post").message


def test_history_that_holds_secrets_in_plain_text_is_masked_and_can_be_undone(root, service, client):
    change = save(root, service, title="Post")["change"]
    changes = {"api_key": {"old": "hush-old", "new": "hush-key"}, "config": {"old": {"pw": "hush"}, "new": CONFIG}}
    Edit.objects.update(label="hush", data=json.dumps({"format": 1, "db": "default", "changes": changes, "seals": {}}))
    assert "hush" not in str(history(root, service)) + page_of(client, root, change)
    ok(root, "entity_undo", change=change)
    assert (fresh(service).api_key, fresh(service).config) == ("hush-old", {"pw": "hush"})
    service.delete()
    assert "hush" not in page_of(client, root, change)


def test_only_those_who_may_change_a_row_see_its_past_values(root, service, client):
    change = save(root, service, secretary="Bea")["change"]
    save(root, service, secretary="", hooks={"change": {service.hooks.get().pk: {"event": "opened"}}})
    viewer, changer = staff("view_service", "view_hook"), staff("change_service", "view_hook")
    assert history(viewer, service)[1]["fields"] == [{"field": "secretary", "old": "(hidden)", "new": "(hidden)"}]
    assert "Bea" not in str(history(viewer, service)) + page_of(client, viewer, change)
    assert "Bea" in page_of(client, changer, change)
    assert [line["old"] for line in history(changer, service)[0]["fields"]] == ["Bea", "(hidden)"]


def test_a_decided_proposal_shows_a_viewer_no_past_values(root, service):
    with opened(Service, approval=True):
        proposal = propose(root, service, secretary="")
        approve(visit(root), proposal.pk)
        assert "Ann" not in str(ok(staff("view_service"), entity_review, proposal=str(proposal.pk)))


def test_encrypted_values_are_stored_encrypted_and_can_be_undone(root, patient):
    values = {"name": "hush-bea", "diagnosis": "hush-cold", "allergy": "hush-egg", "weight": 65, "born": "1980-02-03"}
    handle = draft(root, patient, **values, ward="west", visits={"add": [{"finding": "hush-rash"}]})
    assert value_of(root, handle, "diagnosis") == "hush-cold"
    drafted = stored()
    change = save(root, handle)["change"]
    assert not any(text in drafted + stored() for text in ("hush", "1980-02-03"))
    assert "west" in drafted
    assert {"field": "diagnosis", "old": "hush-flu", "new": "hush-cold"} in history(root, patient)[0]["fields"]
    ok(root, "entity_undo", change=change)
    assert (fresh(patient).name, fresh(patient).weight, patient.visits.count()) == ("hush-ann", 70, 0)


def test_an_added_row_with_encrypted_values_can_be_undone_and_its_label_is_encrypted(root, client):
    added = save(root, new(root, Patient, name="hush-cy"))
    ok(root, "entity_undo", change=save(root, new(root, Visit, patient=added["ref"], finding="x"))["change"])
    ok(root, "entity_undo", change=added["change"])
    assert not Patient.objects.exists()
    assert "hush" not in stored()
    assert "hush-cy" in page_of(client, root, added["change"])


def test_reading_an_encrypted_draft_does_not_write_it(root, patient):
    handle = draft(root, patient, name="hush-bea")
    before = stored()
    changes_of(root, handle)
    assert stored() == before


def test_an_encrypted_field_conflicts_and_waits_for_approval(root, patient):
    handle = draft(root, patient, diagnosis="hush-ours")
    Patient.objects.update(diagnosis="hush-theirs")
    assert unsaved(root, handle).errors[0].data["theirs"] == "hush-theirs"
    with opened(Patient, approval=True):
        proposal = propose(root, handle, diagnosis="hush-ours")
        ok(root, "entity_delete", entity=ref(patient))
        assert "hush" not in stored()
        approve(visit(root), proposal.pk)
    assert fresh(patient).diagnosis == "hush-ours"


def test_a_conflict_in_an_encrypted_field_names_the_change(root, patient):
    handle = draft(root, patient, diagnosis="ours")
    change = save(staff("change_patient"), patient, diagnosis="theirs")["change"]
    assert change in unsaved(root, handle).message


def test_encrypted_records_open_with_a_fallback_key_and_are_refused_without(root, service, settings):
    change = save(root, service, config={})["change"]
    handle, old = draft(root, service, api_key="hush-2"), settings.SECRET_KEY
    settings.SECRET_KEY = "another"
    assert "no longer has" in refused("input", root, "entity_undo", change=change).message
    assert "expired" in unsaved(root, handle).message
    assert history(root, service)[0]["fields"] == [{"field": "config", "old": None, "new": "(set)"}]
    settings.SECRET_KEY_FALLBACKS = [old]
    ok(root, "entity_undo", change=change)
    save(root, handle)
    assert (fresh(service).config, fresh(service).api_key) == (CONFIG, "hush-2")


@pytest.mark.parametrize("name", ["name", "diagnosis", "weight", "allergy"])
def test_a_filter_or_order_on_an_encrypted_field_is_refused(root, patient, name):
    for query in ({"filters": {name: "1"}}, {"order": [name]}):
        assert "encrypted" in refused("input", root, "entity_list", type="clinic.patient", **query).message


def test_a_search_and_the_usual_order_pass_over_encrypted_fields(root, patient):
    others = [Patient.objects.create(name=f"P{number}", ward="east") for number in range(8)]
    assert [item["ref"] for item in listed(root, Patient, search="east")] == [*map(ref, [patient, *others])]
