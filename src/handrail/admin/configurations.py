"""On these pages an administrator configures tools."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.forms.fields import InvalidJSONInput
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from pydantic_core import to_json

from handrail.admin.pages import AdminWithViews, typed_json, unix_line_ends
from handrail.configuration import InvalidRule, Rule, derive, refresh
from handrail.entities.catalogue.locks import unknown_fields
from handrail.mcp import servers
from handrail.models import ToolConfiguration
from handrail.tools import Context, registry
from handrail.tools.wording import listed, quoted
from handrail.views.base import caller


class MergingForm(forms.ModelForm):  # type: ignore[type-arg]
    """This form takes only the fields that the person changed, and refuses one that a colleague changed too.

    The page carries the values that it first showed in hidden inputs, so ``changed_data`` compares with those.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance._state.adding:
            for name, field in self.fields.items():
                field.show_hidden_initial = not self.is_bound or self.add_initial_prefix(name) in self.data

    def clean(self) -> None:
        super().clean()
        if self.instance._state.adding:
            return
        for name in self.cleaned_data.keys() & self.initial.keys():
            field, stored = self.fields[name], self.initial[name]
            if not field.show_hidden_initial:
                continue
            if name not in self.changed_data:
                self.cleaned_data[name] = stored
                continue
            shown = field.hidden_widget().value_from_datadict(self.data, self.files, self.add_initial_prefix(name))
            typed = self[name].data
            if all(field.has_changed(stored, unix_line_ends(value)) for value in (shown, typed)):
                message = gettext("Someone else has changed this since you opened the page. Open it again to see how.")
                self.add_error(name, message)


def tool_names() -> set[str]:
    """Return every tool that the site's code has, on a server or not."""
    served = {name for server in servers().values() for name in server.tools}
    return served.union(tool.name for tool in registry.every())


def check(rule: Rule, ctx: Context | None) -> None:
    """Raise ``InvalidRule`` if the row does not fit the site. ``ctx`` is the administrator's."""
    known = servers()
    if rule.server and rule.server not in known:
        raise InvalidRule("server", gettext("The site has no server %s now.") % quoted(rule.server))
    if not rule.server and (rule.description or rule.locked or rule.name not in ("", rule.tool)):
        raise InvalidRule("server", gettext("A name, a description and locks apply to one server. Choose it."))
    if rule.server:
        if problems := unknown_fields(derive(rule, known[rule.server].tools), ctx):
            raise InvalidRule("locked", gettext("Every call would fail. %s") % "; ".join(map(str, problems)))
    elif rule.tool not in tool_names():
        derive(rule, {})
    existing = Group.objects.filter(name__in=rule.group_names).values_list("name", flat=True)
    if gone := sorted({*rule.group_names} - {*existing}):
        raise InvalidRule("groups", gettext("The site has no group %s now. Choose the groups again.") % listed(gone))


def rule_of(row: ToolConfiguration, **changes: Any) -> Rule:
    return Rule._make(changes.get(name, getattr(row, name)) for name in Rule._fields)


class HiddenList(forms.HiddenInput):
    """This widget holds a list in one input, so that a page also says when it showed an empty one."""

    def format_value(self, value: Any) -> str:
        return json.dumps(value or [])

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        with suppress(ValueError):
            return json.loads(data.get(name, ""))
        return []


class GroupsField(forms.MultipleChoiceField):
    """This field takes the names of groups."""

    widget = forms.CheckboxSelectMultiple
    hidden_widget = HiddenList


class LockedField(forms.JSONField):
    """This field takes the locked inputs as JSON."""

    def to_python(self, value: Any) -> Any:
        locked = typed_json(value)
        # PostgreSQL would refuse the row.
        if b"\\u0000" in to_json(locked).replace(b"\\\\", b""):
            raise ValidationError(gettext("A locked value cannot hold a NUL character."))
        return {} if locked is None else locked

    def bound_data(self, data: Any, initial: Any) -> Any:
        # Shown again as typed. Django would parse it anew, and drop a repeated name or crash on deep nesting.
        return initial if self.disabled else InvalidJSONInput(data or "")


class ToolConfigurationForm(MergingForm):
    """This form refuses a row that does not fit the site's code."""

    tool = forms.ChoiceField(label=_("Tool"))
    server = forms.ChoiceField(
        label=_("Server"),
        required=False,
        help_text=_(
            "“Everywhere” switches a tool off or limits it to groups for every caller, with all of its variants."
        ),
    )

    groups = GroupsField(
        label=_("Only for groups"),
        required=False,
        help_text=_("With none chosen, everyone who has the tool's permission gets it. A superuser always does."),
    )
    ctx: Context | None = None
    """The admin sets this to the administrator's."""

    class Meta:
        model = ToolConfiguration
        fields = ["tool", "server", "enabled", "groups", "name", "description", "locked"]
        field_classes = {"locked": LockedField}
        help_texts = {
            "name": _("Leave it empty to keep the tool's own. Under another name, the server gains one more tool."),
            "description": _("What a model reads to choose the tool. Leave it empty to keep the tool's own."),
            "locked": _('Inputs that callers can neither see nor send, as JSON: {"limit": 10}'),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        row = self.instance
        self._offer("tool", {"": "---------"}, tool_names(), [row.tool])
        self._offer("server", {"": gettext("Everywhere")}, servers(), [row.server])
        self._offer("groups", {}, Group.objects.values_list("name", flat=True), rule_of(row).group_names)
        self.initial["groups"] = rule_of(row).group_names
        if row.name == row.tool:
            self.initial["name"] = ""
        if row._state.adding:
            self.initial.setdefault("server", next(iter(servers()), ""))
        for name in self.fields.keys() & {"description", "locked"}:
            self.fields[name].widget.attrs["rows"] = 5

    def _offer(self, name: str, blank: dict[str, str], known: Iterable[str], stored: list[str]) -> None:
        if isinstance(field := self.fields.get(name), forms.ChoiceField):
            labels = blank | {one: one for one in sorted(known)}
            field.choices = [
                *labels.items(),
                *((one, gettext("%s (gone)") % one) for one in stored if one not in labels),
            ]

    def clean_description(self) -> Any:
        return unix_line_ends(self.cleaned_data["description"])

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        rule = rule_of(self.instance, **self.cleaned_data)
        # A row that no longer fits can still be switched off.
        if rule.enabled or self.instance._state.adding or {*self.changed_data} - {"enabled"}:
            try:
                check(rule, self.ctx)
            except InvalidRule as fault:
                self.add_error(fault.field if fault.field in self.fields else None, str(fault))


class ToolConfigurationAdmin(AdminWithViews):
    """This lists the rows, each with its effect."""

    form = ToolConfigurationForm
    list_display = ["name", "tool", "where", "locks", "only_for", "enabled", "state"]
    list_editable = ["enabled"]
    search_fields = ["name", "tool"]
    ordering = ["server", "name"]

    def get_queryset(self, request: Any) -> Any:
        # Another worker may have saved a row a moment ago, and its state must not be told from an older copy.
        refresh()
        return super().get_queryset(request)

    def get_form(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        form.ctx = Context(caller(request))
        return form

    def get_object(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (row := super().get_object(request, *args, **kwargs)) is not None:
            row.viewer = Context(caller(request))
        return row

    def get_changelist_instance(self, request: Any) -> Any:
        changelist, viewer = super().get_changelist_instance(request), Context(caller(request))
        # The column ``state`` is given no request.
        for row in changelist.result_list:
            row.viewer = viewer
        return changelist

    def get_changelist_form(self, request: Any, **kwargs: Any) -> Any:
        return super().get_changelist_form(request, **{"form": MergingForm} | kwargs)

    def save_model(self, request: Any, obj: ToolConfiguration, form: Any, change: bool) -> None:
        # A colleague may have saved another column since this request read the row. An empty name follows the tool.
        changed = {*form.changed_data, *(["name"] if "tool" in form.changed_data else [])}
        obj.save(update_fields=changed.intersection(Rule._fields) if change else None)

    @admin.display(description=_("server"), ordering="server")
    def where(self, row: ToolConfiguration) -> str:
        return row.server or gettext("Everywhere")

    @admin.display(description=_("locked inputs"))
    def locks(self, row: ToolConfiguration) -> str:
        return listed(row.locked) if isinstance(row.locked, dict) else ""

    @admin.display(description=_("only for groups"))
    def only_for(self, row: ToolConfiguration) -> str:
        return ", ".join(rule_of(row).group_names)

    @admin.display(description=_("state"))
    def state(self, row: ToolConfiguration) -> str:
        try:
            check(rule_of(row), getattr(row, "viewer", None))
        except InvalidRule as fault:
            return format_html('<span class="handrail-fault">{}</span>', fault)
        if not (row.server or row.enabled):
            return gettext("Off for every caller")
        if not row.server:
            return (
                gettext("Only for these groups, everywhere") if row.groups else gettext("No effect while switched on")
            )
        if not row.enabled:
            return gettext("Not offered")
        offers, name = servers()[row.server].catalogue(), row.name or row.tool
        if name not in offers:
            return gettext("Not offered: the tool is switched off everywhere")
        if row.locked and name != row.tool and row.tool in offers:
            return gettext("Offered. So is %s, without these locks.") % row.tool
        if row.groups and name != row.tool and row.tool in offers:
            return gettext("Offered. So is %s, which these groups do not limit.") % row.tool
        return gettext("Offered")

    def get_readonly_fields(self, request: Any, obj: Any = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), *(["state"] if obj else [])]
