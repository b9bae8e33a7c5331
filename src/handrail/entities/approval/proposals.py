"""Freezing a call's writes as a proposal."""

import copy
import json
import uuid
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any, NotRequired, TypedDict, cast

from django.contrib.admin.sites import all_sites
from django.db import transaction
from django.db.models import QuerySet
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from handrail.conf import setting
from handrail.entities.approval.signals import proposal_created
from handrail.entities.changes import Changes, uploads_in
from handrail.entities.encryption import decrypted, encrypted
from handrail.entities.exposures import exposures
from handrail.entities.history.seals import key_id, sealers
from handrail.entities.history.table import FORMAT, records
from handrail.entities.ledger import Ledger
from handrail.entities.links import absolute
from handrail.entities.uploads import open_upload, store_upload
from handrail.handles.expiry import database
from handrail.tools import Context, InputError, Invoker, ToolError, Transform
from handrail.tools.base import BaseTool


class Frozen(TypedDict):
    """One write. For a delete or an action, ``changes`` and ``seen`` hold what the rows were when it was proposed."""

    verb: str
    type: str
    ids: list[str]
    changes: Changes
    db: NotRequired[str | None]
    cleaned: NotRequired[Changes]
    """What the form made of the changes, where that differs from them."""
    siblings: NotRequired[dict[str, list[str]]]
    """The rows that each inline had, of those inlines that it adds to."""
    undoes: NotRequired[str | None]
    handle: NotRequired[str | None]
    defaults: NotRequired[dict[str, Any]]
    action: NotRequired[str]
    states: NotRequired[list[str]]
    """Each sealer's fingerprint of the rows. Only the first is stored, as ``seen``."""
    seen: NotRequired[str]
    key: NotRequired[str]
    """Names the secret key of ``seen``."""
    former_names: NotRequired[dict[str, str]]
    """What migrations have renamed since ``seen`` was taken."""
    note: NotRequired[str]
    touches: NotRequired[list[str]]
    """Guarded types that the site's own code was found to write to."""


def waiting() -> QuerySet[Any]:
    """The proposals that can still be decided."""
    return records("Proposal").filter(status="waiting", at__gt=timezone.now() - timedelta(days=setting("HANDLE_DAYS")))


def writes_in(proposal: Any) -> list[Frozen]:
    return [cast("Frozen", decrypted(write)) for write in json.loads(proposal.data)["writes"]]


def approval_path(proposal_id: uuid.UUID, label: str) -> str | None:
    """The proposal's page: on the admin site of its type if that has one, or else on any."""
    own = getattr(exposures[label].policy, "site", None) if label in exposures else None
    for name in dict.fromkeys([*([own.name] if own else []), "admin", *sorted(site.name for site in all_sites)]):
        try:
            return reverse(f"{name}:handrail_proposal_change", args=[proposal_id])
        except NoReverseMatch:
            continue
    return None


def approval_url(ctx: Context, proposal_id: uuid.UUID, label: str) -> str:
    path = approval_path(proposal_id, label)
    if path is None:
        raise ToolError("This needs approval, but the site's URLs have no admin page for it. Nothing was saved.")
    return absolute(ctx, path) or path


def propose(ctx: Context, write: Frozen, touches: list[str]) -> None:
    """Add a write to the call's proposal. A second save of one draft replaces the first, which it includes."""
    ledger = Ledger.of(ctx)
    write = copy.deepcopy(write)
    write["touches"], undoes = touches, ledger.attribution["undoes"]
    write["undoes"] = undoes and str(undoes)
    key = write.get("handle") or object()
    for path in _overwritten(write["changes"]) if write["verb"] == "change" else ():
        place = (write["type"], *write["ids"], *path)
        # The later of two writes was worked out from the stored value, since the earlier one only waits.
        if (other := ledger.setters.get(place, key)) != key and other in ledger.proposed:
            raise InputError(
                f"This needs approval, and sets {'.'.join(path)} of {write['type']}:{write['ids'][0]} a second time. "
                "Set it once, or through one handle."
            )
        ledger.setters[place] = key
    earlier = ledger.proposed.get(key)
    ledger.proposed[key] = dict(write)
    ctx.work.on_rollback(lambda: ledger.proposed.update({key: earlier}) if earlier else ledger.proposed.pop(key))
    if ledger.approval_url is None:
        ledger.approval_url = approval_url(ctx, ledger.id, write["type"])


def _overwritten(changes: Changes) -> Iterator[tuple[str, ...]]:
    for name, change in changes.items():
        if "old" in change:
            yield (name,)
        for key, row in change.get("change", {}).items():
            yield from ((name, key, *path) for path in _overwritten(row))


class Proposals(Transform):
    """Stores the call's proposal once it is whole, and makes sure that the caller hears of it."""

    order = 250

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return tool.operation != "read" and bool(tool.inputs.context_names)

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        if ctx.parent is not None or not (ledger := Ledger.of(ctx)).proposed:
            return outputs
        writes = list(ledger.proposed.values())
        digests = [
            sealer.fingerprint([_compared(write, position) for write in writes])
            for position, sealer in enumerate(sealers())
        ]
        # The same call again, as after a timeout, must not leave two proposals that could each take effect.
        proposal = waiting().filter(user_id=ctx.user.pk, digest__in=digests).first()
        if proposal is None:
            _store(ctx, ledger, [_with_state(write, 0) | {"key": key_id()} for write in writes], digests[0])
            url = ledger.approval_url
        else:
            url = approval_url(ctx, proposal.pk, writes[0]["type"])
            outputs = _relinked(outputs, ledger.approval_url, url)
        ctx.hints.insert(
            0,
            f"Nothing is saved yet: a person must approve this in the admin, and no tool can. Give them the "
            f"approval_url, {url} . entity_history shows their decision.",
        )
        return outputs


def _with_state(write: dict[str, Any], position: int) -> dict[str, Any]:
    """Return a write with the fingerprint that one of the sealers took."""
    return {name: part for name, part in write.items() if name != "states"} | {"seen": write["states"][position]}


def _compared(write: dict[str, Any], position: int) -> dict[str, Any]:
    """Return what makes two writes the same one."""
    return _with_state(write, position) | {"cleaned": None, "handle": None if write["ids"] else write.get("handle")}


def _store(ctx: Context, ledger: Ledger, writes: list[dict[str, Any]], digest: str) -> None:
    targets = [f"{write['type']}:{row_id}" for write in writes for row_id in write["ids"]]
    targets += [write["handle"] for write in writes if write.get("handle")]
    for write in writes:
        _copy_files(ctx.user, write["changes"])
    proposal = records("Proposal").create(
        **ledger.attribution | {"undoes": next(filter(None, (write["undoes"] for write in writes)), None)},
        id=ledger.id,
        data=json.dumps({"format": FORMAT, "writes": [encrypted(exposures[w["type"]].model, w) for w in writes]}),
        digest=digest,
        targets="\n".join(["", *targets, ""]),
    )
    announce = partial(proposal_created.send_robust, type(proposal), proposal=proposal, url=ledger.approval_url)
    transaction.on_commit(announce, database())


def _copy_files(user: Any, changes: Changes) -> None:
    """Under handles that the caller has never seen, and so cannot alter."""
    for change in uploads_in(changes):
        file = open_upload(user, change["upload"], change["new"])
        change["upload"] = store_upload(user, change["new"], file.read())


def _relinked(value: Any, old: str | None, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _relinked(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_relinked(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) and old else value
