"""What a user does to a page or a snippet beside editing it. Each action goes the way that Wagtail's admin does."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import router
from django.db.models import QuerySet
from django.utils import timezone
from wagtail.log_actions import LogContext
from wagtail.log_actions import registry as audit_log
from wagtail.models import Locale

from handrail import AccessError, Context, InputError, entities
from handrail.contrib.wagtail.fields import BasePage, page_id
from handrail.contrib.wagtail.visits import WagtailRequest

SHOWN_REVISIONS = 10
Inputs = Mapping[str, Any]
_VERSION = ("latest_revision_id", "latest_revision_created_at")
_NEED_NO_EDITOR = ("move", "unpublish")
"""An alias has these too."""
_PASS_A_LOCK = ("unschedule", "cancel_review", "copy", "translate", "unlock")
_COMMENT = {"name": "comment", "type": "text"}
_SUBPAGES = {"name": "subpages", "type": "boolean"}


@dataclass(frozen=True)
class Done:
    """What an action says of one row, and how it is taken back."""

    message: str
    reversal: entities.Reversal | None = None


class Actions:
    """The actions of one policy for one user. Each method that is named as an action runs it on one stored row."""

    def __init__(self, ctx: Context, policy: Any) -> None:
        self.ctx, self.policy = ctx, policy

    def offered(self) -> dict[str, entities.Action]:
        """Return the actions that the model has. Each says for itself why this user may not run it."""
        earlier = {"name": "revision", "type": "integer", "help": "Make this earlier one live again. The draft stays."}
        moment = {"name": "go_live_at", "type": "datetime", "required": True}
        parent = {"name": "parent", "type": "page"}
        texts = [{"name": name, "type": "text"} for name in ("title", "slug")]
        known: dict[str, tuple[str, list[dict[str, Any]]]] = {
            "publish": ("Publish the latest draft", [earlier]),
            "unpublish": ("Take it off the live site", []),
            "schedule": ("Publish the latest draft later", [moment, {"name": "expire_at", "type": "datetime"}]),
            "unschedule": ("Cancel the scheduled publishing", []),
            "submit": ("Submit the latest draft for review", []),
            "approve": ("Approve the present step of the review", [_COMMENT]),
            "reject": ("Request changes", [_COMMENT]),
            "cancel_review": ("Cancel the review", []),
            "revert": ("Make an earlier revision the latest", [{"name": "revision", "type": "integer"}]),
            "move": ("Move it under another page", [parent | {"required": True}]),
            "copy": ("Copy it, as a draft", [parent, *texts, _SUBPAGES]),
            "translate": ("Copy it into another locale", [{"name": "locale", "type": "text", "required": True}]),
            "lock": ("Lock it against others' edits", []),
            "unlock": ("Unlock it", []),
        }
        return {
            name: entities.Action(
                description,
                partial(self._run, getattr(self, name), [each["name"] for each in inputs]),
                inputs,
                refusal=partial(self._refusal, name),
                depends_on=[each for each in _VERSION if hasattr(self.policy.model, each)],
            )
            for name, (description, inputs) in known.items()
            if self.policy.has_action(name)
        }

    def _refusal(self, name: str, row: Any) -> str:
        ctx, policy = self.ctx, self.policy
        if row is not None and name in _NEED_NO_EDITOR and (lock := policy.lock_of(ctx, row)):
            return str(lock)
        if row is not None and name not in _NEED_NO_EDITOR + _PASS_A_LOCK and not policy.allows(ctx, "change", row):
            return str(policy.why_not(ctx, "change", row) or "You may not change it.")
        if not policy.may(ctx, name, row):
            return "You lack the permission in Wagtail."
        return "" if row is None else self._wrong_state(name, row)

    def _wrong_state(self, name: str, row: Any) -> str:
        """Return why an action makes no sense for the row as it is now, or an empty text."""
        user = self.ctx.user
        match name:
            case "unpublish" if not row.live:
                return "It is not live."
            case "unschedule" if not row.approved_schedule:
                return "It is not scheduled."
            case "submit" if not row.has_workflow:
                return "No workflow applies to it."
            case "submit" if row.workflow_in_progress:
                return "It is in review already."
            case "approve" | "reject":
                if (task := row.current_workflow_task) is None:
                    return "It is not in review."
                return "" if name in [each[0] for each in task.get_actions(row, user)] else "You are not its reviewer."
            case "cancel_review" if not ((state := row.current_workflow_state) and state.user_can_cancel(user)):
                return "It is in no review that you may cancel."
            case "lock" | "unlock" if row.locked == (name == "lock"):
                return f"It is {name}ed already."
        return ""

    def _run(
        self, one: Callable[[Any, Inputs], Done], known: list[str], rows: QuerySet[Any], inputs: Inputs | None
    ) -> entities.ActionResult:
        if unknown := sorted((inputs or {}).keys() - {*known}):
            raise InputError(f"This action takes {', '.join(known) or 'no inputs'}.", path=("inputs", unknown[0][:80]))
        messages, reversals = [], dict[Any, entities.Reversal]()
        for key in list(rows.order_by("pk").values_list("pk", flat=True)):
            # Read now, since the action on an earlier row may have moved or changed this one.
            row = self._stored(key)
            name = f"{row._meta.label_lower}:{key}"
            try:
                with LogContext(user=self.ctx.user):
                    done = one(row, inputs or {})
            except ValidationError as error:
                raise InputError(f"{name} is not valid: {' '.join(error.messages)}") from None
            messages.append(f"{name} {done.message}")
            reversals |= {key: done.reversal} if done.reversal else {}
        return entities.ActionResult(messages, reversals=reversals)

    def _stored(self, key: Any) -> Any:
        return self.policy.model._base_manager.using(router.db_for_write(self.policy.model)).get(pk=key)

    def _post(self, address: str, data: Inputs, has_worked: Callable[[], object]) -> None:
        """Post to one of the admin's views. A refusal and a success may both be a redirect, so the row tells."""
        response = (visit := WagtailRequest(self.ctx, address, data)).run()
        if not has_worked():
            raise visit.refusal(response)

    def _outcome(self, before: Any, otherwise: str) -> Done:
        """Return what has become of a row's live version, if anything has."""
        row = self._stored(before.pk)
        if not self.policy.has_drafts:
            return Done(otherwise)
        if row.approved_schedule:
            when = timezone.localtime(row.scheduled_revision.approved_go_live_at).isoformat(timespec="seconds")
            scheduled = entities.Reversal("unschedule", unchanged={"latest_revision_id": row.latest_revision_id})
            return Done(f"is scheduled to go live at {when}.", scheduled if row.live == before.live else None)
        now = {"live": row.live, "live_revision_id": row.live_revision_id}
        if now == {name: getattr(before, name) for name in now}:
            return Done(otherwise)
        back = None
        if not before.live:
            back = entities.Reversal("unpublish", unchanged=now)
        elif before.live_revision_id:
            back = entities.Reversal("publish", {"revision": before.live_revision_id}, now)
        url = self.policy.links(self.ctx, row).get("url")
        return Done(f"is live{f' at {url}' if url else '.'}" if row.live else "is no longer live.", back)

    def _revision(self, row: Any, inputs: Inputs, among: QuerySet[Any]) -> Any:
        sent = str(inputs.get("revision"))
        if sent.isascii() and sent.isdigit() and len(sent) < 10 and (found := among.filter(pk=sent).first()):
            return found
        newest = among.select_related("user").defer("content").order_by("-created_at", "-pk")[:SHOWN_REVISIONS]
        listed = [
            f"{each.pk} ({timezone.localtime(each.created_at):%Y-%m-%d %H:%M}, "
            f"{each.user.get_username() if each.user else 'no user'}"
            f"{', live' if each.pk == getattr(row, 'live_revision_id', None) else ''})"
            for each in newest
        ]
        raise InputError(
            f"Send the id of a revision. The newest that fit: {'; '.join(listed) or 'none'}.",
            path=("inputs", "revision"),
        )

    def _hooks(self, row: Any, name: str, instance: Any) -> None:
        WagtailRequest(self.ctx, self.policy.address("edit", row), {}).run_hooks(self.policy.hook_name(name), instance)

    def publish(self, row: Any, inputs: Inputs) -> Done:
        if inputs.get("revision") is None:
            entities.press_button(self.ctx, row, {"action-publish": "1"})
            return self._outcome(row, "is live.")
        # Only what has been live is known to have passed the form, and any review.
        log = audit_log.get_logs_for_instance(row).filter(action__in=["wagtail.publish", "wagtail.publish.scheduled"])
        revision = self._revision(row, inputs, row.revisions.filter(pk__in=log.values("revision_id")))
        earlier = revision.as_object()
        if earlier.expire_at and earlier.expire_at <= timezone.now():
            raise InputError("This revision has expired. Revert to it, save another expire_at, and publish that.")
        if getattr(row, "current_workflow_state", None) and getattr(
            settings, "WAGTAIL_WORKFLOW_CANCEL_ON_PUBLISH", True
        ):
            raise InputError("This would cancel the review of a newer draft. If that is wanted, cancel_review first.")
        self._hooks(row, "before_edit", self.policy.load(self.ctx, row))
        self._hooks(row, "before_publish", earlier)
        revision.publish(user=self.ctx.user, previous_revision=revision)
        self._follow(row, "after_publish")
        return self._outcome(row, "is live.")

    def _follow(self, row: Any, name: str) -> None:
        """Run the hooks that follow a change. An answer of theirs only says where a browser goes next."""
        visit = WagtailRequest(self.ctx, self.policy.address("edit", row), {})
        visit.answer_of_hooks(self.policy.hook_name(name), self._stored(row.pk))

    def unpublish(self, row: Any, inputs: Inputs) -> Done:
        self._post(self.policy.address("unpublish", row), {}, lambda: not self._stored(row.pk).live)
        return self._outcome(row, "")

    def schedule(self, row: Any, inputs: Inputs) -> Done:
        adapter = entities.adapter_of(row._meta.get_field("go_live_at"))
        try:
            if (moment := adapter.parse(inputs["go_live_at"])) is None or moment <= timezone.now():
                raise InputError("Send a time in the future, or use publish.")
        except InputError as error:
            raise error.under("inputs", "go_live_at") from None
        entities.press_button(self.ctx, row, {"action-publish": "1"}, inputs)
        # Its undo would leave the time in the draft, and the next publish would schedule it again.
        return Done(self._outcome(row, "").message)

    def unschedule(self, row: Any, inputs: Inputs) -> Done:
        address = self.policy.address("revisions_unschedule", row, row.scheduled_revision.pk)
        self._post(address, {}, lambda: not self._stored(row.pk).approved_schedule)
        return Done("is no longer scheduled. Its draft keeps go_live_at.")

    def submit(self, row: Any, inputs: Inputs) -> Done:
        is_resumed = row.current_workflow_state is not None
        entities.press_button(self.ctx, row, {"action-submit": "1"})
        if is_resumed or not (now := self._stored(row.pk)).workflow_in_progress:
            return self._outcome(row, "is submitted for review.")
        back = entities.Reversal("cancel_review", unchanged={"latest_revision_id": now.latest_revision_id})
        return Done("is submitted for review.", back)

    def approve(self, row: Any, inputs: Inputs) -> Done:
        self._decide(row, "approve", inputs)
        return self._outcome(row, "has your approval, and is not published yet.")

    def reject(self, row: Any, inputs: Inputs) -> Done:
        self._decide(row, "reject", inputs)
        return Done("is sent back for changes.")

    def _decide(self, row: Any, name: str, inputs: Inputs) -> None:
        state, task, data = row.current_workflow_task_state, row.current_workflow_task, {}
        if not all(isinstance(value, str) and "\0" not in value for value in inputs.values()):
            raise InputError("Send plain text.", path=("inputs", "comment"))
        needs_form = all(asks for action, _, asks in task.get_actions(row, self.ctx.user) if action == name)
        if inputs or needs_form:
            if not (form := task.get_form_for_action(name)(inputs)).is_valid():
                errors = " ".join(f"{field}: {' '.join(messages)}" for field, messages in form.errors.items())
                raise InputError(f"The review's form refuses this. {errors}", path="inputs")
            data = form.cleaned_data
        button = {"action-workflow-action": "1", "workflow-action-name": name}
        button["workflow-action-extra-data"] = json.dumps(data, cls=DjangoJSONEncoder)
        entities.press_button(self.ctx, row, button)
        if (
            type(state).objects.using(router.db_for_write(type(state))).get(pk=state.pk).status
            == state.STATUS_IN_PROGRESS
        ):
            raise AccessError("The site's workflow did not record this decision.")

    def cancel_review(self, row: Any, inputs: Inputs) -> Done:
        self._hooks(row, "before_edit", self.policy.load(self.ctx, row))
        row.current_workflow_state.cancel(user=self.ctx.user)
        return Done("is no longer in review.")

    def revert(self, row: Any, inputs: Inputs) -> Done:
        revision = self._revision(row, inputs, row.revisions)
        self._hooks(row, "before_edit", earlier := revision.as_object())
        if not getattr(row, "live", False):
            earlier.save()
        new = earlier.save_revision(
            user=self.ctx.user, log_action=True, previous_revision=revision, clean=not self.policy.has_drafts
        )
        self._follow(row, "after_edit")
        back = entities.Reversal("revert", {"revision": row.latest_revision_id}, {"latest_revision_id": new.pk})
        return Done(f"has the content of revision {revision.pk}, as revision {new.pk}.", back)

    def _parent(self, sent: Any) -> Any:
        try:
            if (page := self.policy.tree(self.ctx).filter(pk=page_id(sent)).first()) is None:
                raise InputError("There is no such page.")
        except InputError as error:
            raise error.under("inputs", "parent") from None
        return page.specific

    def move(self, row: Any, inputs: Inputs) -> Done:
        parent, earlier = self._parent(inputs["parent"]), row.get_parent()
        if parent.pk == earlier.pk:
            raise InputError("It is under this page already.", path=("inputs", "parent"))
        if not row.can_move_to(parent) or parent.path.startswith(row.path):
            raise InputError("It cannot be under this page.", path=("inputs", "parent"))
        address = self.policy.address("move_confirm", row, parent.pk)
        self._post(address, {}, lambda: self._stored(row.pk).get_parent().pk == parent.pk)
        back = entities.Reversal("move", {"parent": earlier.pk}, {"path": self._stored(row.pk).path})
        return Done(f"is now the last page under “{parent.get_admin_display_title()}”.", back)

    def copy(self, row: Any, inputs: Inputs) -> Done:
        parent = self._parent(inputs["parent"]) if inputs.get("parent") else row.get_parent()
        data = {"new_parent_page": parent.pk, "new_title": inputs.get("title") or row.title}
        data["new_slug"] = inputs.get("slug") or row.slug
        if inputs.get("subpages") not in (None, True, False):
            raise InputError("Send true or false.", path=("inputs", "subpages"))
        if inputs.get("subpages"):
            data["copy_subpages"] = "on"
        siblings = BasePage.objects.using(router.db_for_write(BasePage)).child_of(parent)
        copies = siblings.filter(pk__gt=max(siblings.values_list("pk", flat=True), default=0))
        self._post(self.policy.address("copy", row), data, copies.exists)
        made = copies.order_by("pk").first()
        if inputs.get("subpages") and made.is_leaf() and not row.is_leaf():
            raise AccessError("You may not copy its subpages.")
        return Done(f"is copied as the draft {row._meta.label_lower}:{made.pk}.")

    def translate(self, row: Any, inputs: Inputs) -> Done:
        locales = {
            name: locale
            for locale in Locale.objects.all()
            for name in (locale.language_code, str(locale.pk), f"wagtailcore.locale:{locale.pk}")
        }
        if (locale := locales.get(str(inputs["locale"]))) is None:
            codes = ", ".join(sorted({each.language_code for each in locales.values()}))
            raise InputError(f"Send one of these: {codes}.", path=("inputs", "locale"))
        if row.has_translation(locale):
            raise InputError("It exists in this locale already.", path=("inputs", "locale"))
        if isinstance(row, BasePage) and row.depth > 2 and not row.get_parent().has_translation(locale):
            raise InputError("Translate its parent page first.", path=("inputs", "locale"))
        self._post(self.policy.translation_address(row), {"locales": [locale.pk]}, lambda: row.has_translation(locale))
        return Done(f"is copied to translate, as {row._meta.label_lower}:{row.get_translation(locale).pk}.")

    def lock(self, row: Any, inputs: Inputs) -> Done:
        self._post(self.policy.address("lock", row), {}, lambda: self._stored(row.pk).locked)
        return Done("is locked.", entities.Reversal("unlock", unchanged={"locked_by_id": self.ctx.user.pk}))

    def unlock(self, row: Any, inputs: Inputs) -> Done:
        self._post(self.policy.address("unlock", row), {}, lambda: not self._stored(row.pk).locked)
        # Nobody can put a lock on in another user's name.
        return Done("is unlocked.", entities.Reversal("lock") if row.locked_by_id == self.ctx.user.pk else None)
