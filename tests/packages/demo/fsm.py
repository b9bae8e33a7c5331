"""django-fsm-2: each transition that the row and the user allow is a button on the change page."""

from django import forms
from django.contrib import admin
from django_fsm import FSMField, FSMModelMixin, transition
from django_fsm.admin import FSMAdminMixin

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class RejectionForm(forms.Form):
    reason = forms.CharField()


class Post(FSMModelMixin, Named):
    state = FSMField(default="draft", protected=True)

    @transition(field=state, source="draft", target="published")
    def publish(self):
        self.name = self.name.upper()

    @transition(field=state, source="published", target="draft")
    def withdraw(self):
        pass

    @transition(field=state, source="flagged", target="draft", custom={"form": RejectionForm})
    def reject(self, reason):
        self.name = reason

    @transition(field=state, source="draft", target="banned", permission=lambda post, user: user.is_superuser)
    def ban(self):
        pass

    @transition(field=state, source="draft", target="expired", custom={"admin": False})
    def expire(self):
        pass


@admin.register(Post)
class PostAdmin(FSMAdminMixin, admin.ModelAdmin):
    fsm_fields = ["state"]
    search_fields = ["name"]


entities.expose(Post, write=True, delete=True)

CASES = {"fsm-2": Case(Post)}
