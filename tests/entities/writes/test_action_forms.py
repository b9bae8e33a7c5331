"""An action is posted to the change list. It may ask with a form, and answer with a file."""

import io
from datetime import timedelta

import pytest
from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, HttpResponse, HttpResponseRedirect
from django.template import engines
from django.template.response import TemplateResponse
from django.utils import timezone

from blog.models import Article
from handrail.entities.drafts.uploads import store_upload
from handrail.models import Handle, Proposal
from tests.entities.admins import fresh
from tests.wire import exposed, ok, ref, refused

PAGE = engines["django"].from_string(
    """{% extends "admin/base_site.html" %}{% block content %}<form method="post">{% csrf_token %}
    <p>Are you sure?{{ form.as_p }}<input type="hidden" name="action" value="act">
    {% for row in rows %}<input type="hidden" name="_selected_action" value="{{ row.pk }}">{% endfor %}
    <input type="submit" name="apply" value="Apply"></form>{% endblock %}"""
)


class TitleForm(forms.Form):
    title = forms.CharField(label="New title", max_length=10)
    style = forms.ChoiceField(choices=[("plain", "As typed"), ("upper", "Capitals")])
    stressed = forms.BooleanField(required=False, initial=True)
    marks = forms.MultipleChoiceField(
        choices=[("?", "Ask"), ("#", "Tag")], required=False, widget=forms.CheckboxSelectMultiple
    )
    file = forms.FileField(required=False)


def retitle(model_admin, request, rows):
    form = TitleForm(request.POST, request.FILES) if "apply" in request.POST else TitleForm()
    if not form.is_valid():
        rows.update(body="Asked")
        return TemplateResponse(
            request, PAGE, model_admin.admin_site.each_context(request) | {"form": form, "rows": rows}
        )
    given = form.cleaned_data
    title = given["title"].upper() if given["style"] == "upper" else given["title"]
    file = given["file"].read().decode() if given["file"] else ""
    rows.update(title=title + "!" * given["stressed"] + "".join(given["marks"]) + file)
    return None


def confirm(model_admin, request, rows):
    if "apply" not in request.POST:
        return HttpResponse(PAGE.render({"rows": rows}, request))
    rows.update(title="Confirmed")
    return HttpResponseRedirect(request.META["HTTP_REFERER"])


def export(model_admin, request, rows):
    return FileResponse(io.BytesIO(rows[0].title.encode()), as_attachment=True, filename="títulos.csv")


@pytest.fixture
def offer(article, monkeypatch):
    """Give the articles' admin this action and these attributes, and return the arguments that run it."""

    def offer(function, **attributes):
        def act(model_admin, request, rows):
            return function(model_admin, request, rows)

        for name, value in {"actions": [act], **attributes}.items():
            monkeypatch.setattr(type(admin.site.get_model_admin(Article)), name, value)
        return {"action": "act", "entities": [ref(article)]}

    return offer


def test_a_form_is_listed_and_what_was_written_is_rolled_back(editor, article, offer):
    failure = refused("input", editor, "entity_action", **offer(retitle))
    inputs = failure.errors[0].data["inputs"]
    assert inputs[0] == {"name": "title", "type": "text", "label": "New title", "required": True}
    assert [(each["name"], each["type"]) for each in inputs[1:]] == [
        *[("style", "choice"), ("stressed", "boolean"), ("marks", "list"), ("file", "file")]
    ]
    assert "Capitals" in failure.message
    assert fresh(article).body == article.body


@pytest.mark.parametrize(
    ("inputs", "title"),
    [
        ({"title": "New"}, "New!"),
        ({"title": "New", "style": "Capitals", "stressed": False, "marks": ["?", "#"], "apply": True}, "NEW?#"),
    ],
)
def test_the_inputs_are_posted_over_the_forms_own_values(editor, article, offer, inputs, title):
    assert ok(editor, "entity_action", **offer(retitle), inputs=inputs)["messages"] == []
    assert fresh(article).title == title


def test_a_file_input_takes_an_upload(editor, article, offer):
    ok(editor, "entity_action", **offer(retitle), inputs={"title": "A", "file": store_upload(editor, "b.txt", b"B")})
    assert fresh(article).title == "A!B"


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({}, "asks for input"),
        ({"title": "Far too long a title"}, "at most 10 characters"),
        ({"title": "New", "style": "bold"}, "not one of its choices"),
        ({"title": {"a": 1}}, "one plain value"),
        ({"title": "New", "file": "text"}, "file_upload_link"),
        ({"title": "New", "_selected_action": [987]}, "sets this itself"),
        ({"title": "New", "select_across": "1"}, "without asking for"),
        ({"title": "New", "apply": False}, "which button"),
    ],
)
def test_wrong_inputs_change_nothing(editor, article, offer, inputs, said):
    assert said in refused("input", editor, "entity_action", **offer(retitle), inputs=inputs).message
    assert fresh(article).title == article.title


def test_a_rendered_confirmation_is_answered_with_empty_inputs(editor, article, offer):
    assert "Are you sure?" in refused("input", editor, "entity_action", **offer(confirm)).message
    assert ok(editor, "entity_action", **offer(confirm), inputs={})["messages"] == []
    assert fresh(article).title == "Confirmed"


@pytest.mark.parametrize(
    "target", ["/admin/logout/", "1/delete/", "../tag/", "https://example.org/admin/blog/article/"]
)
def test_a_form_that_leads_out_of_the_action_is_not_posted(editor, offer, target):
    page = f'<form method="post" action="{target}"><input type="hidden" name="post" value="yes"></form>'
    failure = refused("runtime", editor, "entity_action", **offer(lambda *_: HttpResponse(page)), inputs={})
    assert "no tool can show" in failure.message


def test_the_action_forms_own_inputs_are_described_and_posted(editor, article, offer):
    class Extra(ActionForm):
        times = forms.IntegerField(max_value=3)

    call = offer(lambda _, request, rows: rows.update(title="x" * int(request.POST["times"])), action_form=Extra)
    [action] = ok(editor, "entity_describe", type="blog.article")["actions"]
    assert action["inputs"] == [{"name": "times", "type": "number", "label": "Times", "required": True}]
    assert "needs times" in refused("input", editor, "entity_action", **call).message
    assert "less than or equal to 3" in refused("input", editor, "entity_action", **call, inputs={"times": 4}).message
    ok(editor, "entity_action", **call, inputs={"times": 2})
    assert fresh(article).title == "xx"


@pytest.mark.parametrize("raises", [True, False])
def test_the_change_lists_view_may_refuse(editor, article, offer, raises):
    def changelist_view(self, request):
        if request.method == "GET":
            return admin.ModelAdmin.changelist_view(self, request)
        messages.error(request, "The books are closed.")
        if raises:
            raise PermissionDenied
        return HttpResponseRedirect(".")

    call = offer(lambda _, request, rows: rows.update(title="Ran"), changelist_view=changelist_view)
    assert "The books are closed." in refused("access", editor, "entity_action", **call).message
    assert fresh(article).title == article.title


def test_an_action_that_only_reports_an_error_has_failed(editor, offer):
    def fail(model_admin, request, rows):
        messages.error(request, "The printer is off.")

    def half(model_admin, request, rows):
        messages.success(request, "Printed one.")
        fail(model_admin, request, rows)

    assert "The printer is off." in refused("input", editor, "entity_action", **offer(fail)).message
    assert ok(editor, "entity_action", **offer(half))["messages"] == ["Printed one.", "The printer is off."]


@pytest.mark.parametrize("can_be_lifted", [True, False])
def test_a_row_behind_a_default_filter_is_never_skipped(editor, article, offer, can_be_lifted):
    class Recent(admin.SimpleListFilter):
        title = parameter_name = "age"

        def lookups(self, request, model_admin):
            return [("any", "Any")]

        def queryset(self, request, rows):
            return rows if self.value() and can_be_lifted else rows.exclude(pk=article.pk)

    call = offer(lambda _, request, rows: rows.update(title="Ran"), list_filter=[Recent])
    if can_be_lifted:
        ok(editor, "entity_action", **call)
    else:
        refused("input", editor, "entity_action", **call)
    assert (fresh(article).title == "Ran") == can_be_lifted


def test_a_file_is_for_its_user_alone_until_it_expires(editor, root, article, offer, client):
    url = ok(editor, "entity_action", **offer(export))["url"]
    assert "login" in client.get(url).url
    client.force_login(root)
    assert client.get(url).status_code == 404
    client.force_login(editor)
    response = client.get(url)
    assert response.getvalue().decode() == article.title
    assert response["Content-Disposition"] == "attachment; filename*=utf-8''t%C3%ADtulos.csv"
    assert Handle.objects.filter(kind="download", expires_at__lte=timezone.now() + timedelta(hours=24)).update(
        expires_at=timezone.now()
    )
    assert client.get(url).status_code == 404


def test_a_file_over_the_quota_is_refused(editor, offer, settings):
    settings.HANDRAIL = {**getattr(settings, "HANDRAIL", {}), "MAX_STORED_BYTES": 2}
    assert "Choose fewer rows" in refused("input", editor, "entity_action", **offer(export)).message


@pytest.fixture
def approver(client, db):
    with exposed(Article, write=True, approval=True):
        client.force_login(User.objects.create_superuser("approver"))
        yield client


def test_a_proposal_keeps_and_shows_its_inputs(editor, article, offer, approver):
    first, again, other = (
        ok(editor, "entity_action", **offer(retitle), inputs={"title": title})["approval_url"]
        for title in ("Proposed", "Proposed", "Other")
    )
    assert first == again != other
    assert "Proposed</ins>" in approver.get(first).text
    assert fresh(article).title == article.title
    approver.post(first, {"decision": "approve"})
    assert fresh(article).title == "Proposed!"


def test_to_approve_is_to_confirm(editor, article, offer, approver):
    approver.post(ok(editor, "entity_action", **offer(confirm))["approval_url"], {"decision": "approve"})
    assert fresh(article).title == "Confirmed"


def test_an_approved_actions_file_goes_to_the_proposer(editor, article, offer, approver):
    approver.post(ok(editor, "entity_action", **offer(export))["approval_url"], {"decision": "approve"})
    url = ok(editor, "entity_history", entity=ref(article))["proposals"][0]["reason"].split()[-1]
    assert approver.get(url).status_code == 404
    approver.force_login(editor)
    assert approver.get(url).getvalue().decode() == article.title


def test_a_secret_cannot_wait_for_approval(editor, offer, approver):
    refused("access", editor, "entity_action", **offer(retitle), inputs={"password": "hunter2"})
    assert not Proposal.objects.exists()
