"""Every way in which an admin hides something. A superuser sees it all."""

from django import forms
from django.contrib import admin

from handrail import entities
from tests.vault.models import Agent, Case, Clue, Office, Payment, Reading, Region, Station, Storm, Topic


class HidesCovertRows:
    def get_queryset(self, request):
        rows = super().get_queryset(request)
        return rows if request.user.is_superuser else rows.filter(covert=False)


class HidesClassifiedRows:
    def has_view_permission(self, request, obj=None):
        return self._cleared(request, obj) and super().has_view_permission(request, obj)

    def has_change_permission(self, request, obj=None):
        return self._cleared(request, obj) and super().has_change_permission(request, obj)

    def _cleared(self, request, obj):
        return request.user.is_superuser or obj is None or not obj.classified


@admin.register(Office)
class OfficeAdmin(HidesCovertRows, admin.ModelAdmin):
    search_fields = ["code"]


@admin.register(Agent)
class AgentAdmin(HidesCovertRows, HidesClassifiedRows, admin.ModelAdmin):
    search_fields = ["alias", "real_name"]

    def get_exclude(self, request, obj=None):
        return [] if request.user.is_superuser else ["real_name", "covert", "classified"]


@admin.register(Topic)
class TopicAdmin(HidesCovertRows, admin.ModelAdmin):
    search_fields = ["remark"]


class ClueInline(HidesCovertRows, admin.TabularInline):
    model = Clue

    def get_exclude(self, request, obj=None):
        return [] if request.user.is_superuser else ["informant", "covert"]


class PaymentInline(admin.TabularInline):
    model = Payment


class CaseForm(forms.ModelForm):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if "office" in self.fields:
            self.fields["office"].label_from_instance = lambda office: office.name
        if "parent" in self.fields and not self.instance._state.adding:
            self.fields["parent"].queryset = self.fields["parent"].queryset.exclude(pk=self.instance.pk)


@admin.register(Case)
class CaseAdmin(HidesCovertRows, HidesClassifiedRows, admin.ModelAdmin):
    form = CaseForm
    inlines = [ClueInline, PaymentInline]
    actions = ["count"]
    search_fields = [
        *("title", "summary", "source", "=budget", "portal_password", "lead__alias", "lead__real_name"),
        *("handler__alias", "office__code", "topics__name", "topics__remark", "clues__informant"),
    ]

    def get_fieldsets(self, request, obj=None):
        fields = ["title", "sealed", "portal_password", "lead", "office", "theme", "topics", "parent", "scan"]
        if request.user.is_superuser or not (obj and obj.sealed):
            fields += ["summary"]
        if request.user.is_superuser:
            fields += ["source", "budget", "handler", "covert", "classified"]
        return [(None, {"fields": fields})]

    def get_readonly_fields(self, request, obj=None):
        return [] if request.user.is_superuser else ["sealed"]

    def formfield_for_foreignkey(self, db_field, request, **kwargs):
        if not request.user.is_superuser:
            kwargs["queryset"] = db_field.related_model.objects.filter(unlisted=False)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def formfield_for_manytomany(self, db_field, request, **kwargs):
        if not request.user.is_superuser:
            kwargs["queryset"] = Topic.objects.filter(unlisted=False)
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    @admin.action
    def count(self, request, queryset):
        self.message_user(request, f"There are {queryset.count()}.")


@admin.register(Reading, Storm)
class ReadingAdmin(admin.ModelAdmin):
    readonly_fields = ["double"]
    search_fields = ["^char", "text", "=uuid", "id", "station__code"]

    def get_queryset(self, request):
        return super().get_queryset(request).defer("text")


@admin.register(Station)
class StationAdmin(admin.ModelAdmin):
    ordering = ["-height", "region__name"]


admin.site.register(Region)


class SlotPolicy(entities.Policy):
    """The admin takes no model with a composite key."""

    def rows(self, ctx):
        return self.model.objects.all()

    def allows(self, ctx, verb, row):
        return ctx.user.is_superuser

    def fields(self, ctx, row):
        return ["region", "day", "load"]
