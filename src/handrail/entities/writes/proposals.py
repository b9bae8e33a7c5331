"""A proposal stores a call's writes until a person decides on them."""

import copy
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.contrib.admin.sites import all_sites
from django.db import transaction
from django.db.models import Model
from django.urls import NoReverseMatch, reverse

from handrail.admins import other_admins
from handrail.db.mysql import check_fit
from handrail.entities.display.diffs import with_removed_rows
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import UNSET, Changes, FieldChange, InlineChange, ValueChange, uploads_in
from handrail.entities.drafts.formats import ProposedWrite, as_json, dump_writes, identity_of
from handrail.entities.drafts.seals import key_id, sealers
from handrail.entities.drafts.session import DraftSession
from handrail.entities.drafts.states import whole_of
from handrail.entities.drafts.tables import records, waiting
from handrail.entities.drafts.uploads import open_upload, store_upload
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import columns_of, copy_of, id_of
from handrail.entities.forms.columns import RowChange
from handrail.entities.forms.validation import Validated, drafted_forms
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin_requests import absolute
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.writes.cascades import extent_of, removals, states_of, writes_of_deletion
from handrail.entities.writes.change_set import ChangeSet, Write
from handrail.entities.writes.origins import origin_of, place_of
from handrail.handles.expiry import database
from handrail.signals import proposal_created
from handrail.tools import AccessError, Context, InputError, Invoker, ToolError, Transform
from handrail.tools.base import BaseTool


def approval_path(proposal_id: uuid.UUID, label: str) -> str | None:
    return admin_path("handrail_proposal_change", proposal_id, label)


def admin_path(view: str, key: object, label: str) -> str | None:
    """Return the path of one of Handrail's pages: in the admin of this type if that has it, or else in any."""
    own = getattr(exposures[label].policy, "site", None) if label in exposures else None
    sites = ["admin", *sorted(site.name for site in all_sites)]
    for name in dict.fromkeys([*([own.name] if own else other_admins), *sites, *other_admins]):
        try:
            return reverse(f"{name}:{view}", args=[key])
        except NoReverseMatch:
            continue
    return None


def approval_url(ctx: Context, proposal_id: uuid.UUID, label: str) -> str:
    path = approval_path(proposal_id, label)
    if path is None:
        raise ToolError("This needs approval, but the site's URLs have no admin page for it. Nothing was saved.")
    return absolute(ctx, path) or path


def propose(ctx: Context, write: ProposedWrite, touches: list[str]) -> None:
    """Add a write to the call's proposal. A second save of one draft replaces the first, which it includes."""
    _add(ctx, replace(copy.deepcopy(write), touches=touches))


def propose_saves(access: Access, fields: FieldAccess, alias: str, rows: Sequence[RowChange]) -> None:
    """Add the validated rows of a ``BulkSave`` to the call's proposal, as ``frozen_save`` gives them."""
    states, names = states_of([]), {field.attname: name for name, field in fields.readable.items()}
    for row in rows:
        # The checks have found that the form leaves a drafted value as it is, and all of a stored row too.
        stored, values = row.stored, row.values
        initial = {key: values[key] for key in values.keys() & names.keys() if names[key] not in row.changes}
        write = ProposedWrite(
            verb="add" if stored is None else "change",
            type=access.type,
            ids=[] if stored is None else [id_of(stored, stored.pk)],
            db=alias,
            changes=row.changes,
            cleaned=_cleaned(fields, stored, row.changes, initial) if initial else {},
            states=states,
        )
        _add(access.ctx, write)


def _add(ctx: Context, write: ProposedWrite) -> None:
    change_set = ChangeSet.of(ctx)
    undoes = change_set.attribution["undoes"]
    write.undoes = undoes and str(undoes)
    key = write.handle or object()
    for path in _overwritten(write.changes) if write.verb == "change" and not write.follows else ():
        place = (write.type, *write.ids, *path)
        # The later of two writes was worked out from the stored value, since the earlier one only waits.
        if (other := change_set.setters.get(place, key)) != key and other in change_set.proposed:
            raise InputError(
                f"This needs approval, and sets {'.'.join(path)} of {write.type}:{write.ids[0]} a second time. "
                "Set it once, or through one handle."
            )
        change_set.setters[place] = key
    earlier = change_set.proposed.get(key)
    change_set.proposed[key] = write
    ctx.work.on_rollback(
        lambda: change_set.proposed.update({key: earlier}) if earlier else change_set.proposed.pop(key)
    )
    if change_set.approval_url is None:
        change_set.approval_url = approval_url(ctx, change_set.id, write.type)


def _overwritten(changes: Changes) -> Iterator[tuple[str, ...]]:
    for name, change in changes.items():
        if isinstance(change, FieldChange) and change.old is not UNSET:
            yield (name,)
        for key, row in change.change.items() if isinstance(change, InlineChange) else ():
            yield from ((name, key, *path) for path in _overwritten(row))


class Proposals(Transform):
    """This transform stores the proposal at the end of a call, and tells the caller."""

    order = 250

    def applies(self, invoker: Invoker, tool: BaseTool) -> bool:
        return tool.operation != "read" and bool(tool.inputs.context_names)

    def outputs(self, ctx: Context, outputs: dict[str, Any]) -> dict[str, Any]:
        if ctx.parent is not None or not (change_set := ChangeSet.of(ctx)).proposed:
            return outputs
        writes = list(change_set.proposed.values())
        origin = origin_of(ctx)
        identities, digests = [identity_of(write, "") for write in writes], []
        for position, sealer in enumerate(sealers()):
            wholes = {state: whole_of(state) for state in {write.states[position] for write in writes}}
            for identity, write in zip(identities, writes, strict=True):
                identity["seen"] = wholes[write.states[position]]
            digests.append(sealer.fingerprint(identities + place_of(origin)))
        # The same call again, as after a timeout, must not leave two proposals that could each take effect.
        proposal = waiting().filter(user_id=ctx.user.pk, digest__in=digests).first()
        if proposal is None:
            key = key_id()
            _store(ctx, change_set, [replace(w, states=[], seen=w.states[0], key=key) for w in writes], digests[0])
            url = change_set.approval_url
        else:
            url = approval_url(ctx, proposal.pk, writes[0].type)
            outputs = map_texts(lambda text: text.replace(str(change_set.approval_url), url), outputs)
        ctx.hints.insert(
            0,
            f"Nothing is saved yet: a person must approve this in the admin, and no tool can. Give them the "
            f"approval_url, {url} . entity_history shows their decision.",
        )
        return outputs


def _store(ctx: Context, change_set: ChangeSet, writes: list[ProposedWrite], digest: str) -> None:
    targets = [f"{write.type}:{row_id}" for write in writes for row_id in write.ids]
    targets += [write.handle for write in writes if write.handle]
    for write in writes:
        # Each upload is copied to a handle that the caller has never seen, and so cannot alter.
        for handle, change in uploads_in(write.changes):
            change.upload = store_upload(ctx.user, change.new, open_upload(ctx.user, handle, change.new).read())
    data, listed = dump_writes(writes), "\n".join(["", *targets, ""])
    check_fit(database(), [data, listed])
    proposal = records("Proposal").create(
        **change_set.attribution | {"undoes": next(filter(None, (write.undoes for write in writes)), None)},
        id=change_set.id,
        data=data,
        digest=digest,
        origin=origin_of(ctx),
        targets=listed,
    )
    announce = partial(proposal_created.send_robust, type(proposal), proposal=proposal, url=change_set.approval_url)
    transaction.on_commit(announce, database())


def map_texts(convert: Callable[[str], Any], value: Any) -> Any:
    """Return outputs with each text in them put through ``convert``."""
    if isinstance(value, dict):
        return {key: map_texts(convert, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(convert, item) for item in value]
    return convert(value) if isinstance(value, str) else value


def writes_of_save(bound: BoundDraft, validated: Validated) -> Iterator[Write]:
    for stored, form, changes, path in drafted_forms(bound, validated):
        model, secret = type(form.instance), () if path else bound.fields.passwords
        values = {name: form.cleaned_data.get(name) for name in form.changed_data}
        # The form may set more than it was given, and a new row takes the form's initial values.
        values |= {
            f.name: getattr(form.instance, f.name)
            for f in _altered(model() if stored is None else stored, columns_of(form.instance))
        }
        values |= {name: change.new for name, change in ValueChange.among(changes).items() if name not in form.fields}
        # A change to an inner inline is also one to the inline around it.
        inlines = InlineChange.among(changes)
        values |= as_json({name.partition(".")[0]: InlineChange() for name in inlines} | inlines)
        verb: Any = "add" if stored is None else "change"
        yield Write(verb, model, stored, {name: value for name, value in values.items() if name not in secret})
    for _, found in removals(bound, bound.draft.changes):
        yield from writes_of_deletion(found)


def _altered(before: Model, columns: Mapping[str, Any]) -> dict[Field, Any]:
    """Return the encoded value of each column that differs, except files, which have no name yet."""
    altered, had = {}, columns_of(before)
    vars(after := copy_of(before)).update(columns)
    for field in model_fields(type(before)).values():
        adapter = adapter_of(field)
        differs = any(columns[n] != had.get(n) for n in (field.attname, *adapter.other_columns) if n in columns)
        if differs and not (adapter.is_file or hasattr(columns.get(field.attname), "as_sql")):
            altered[field] = adapter.read(after)
    return altered


def frozen_save(
    bound: BoundDraft, secrets: Mapping[str, Any], columns: Mapping[str, Any], warning: str
) -> ProposedWrite:
    if secrets:
        raise AccessError("This needs approval, and a password cannot wait for it. A person must set it in the admin.")
    draft, session = bound.draft, DraftSession.of(bound.ctx)
    removed = list(removals(bound, draft.changes))
    return ProposedWrite(
        verb="add" if draft.stored is None else "change",
        type=bound.access.type,
        ids=[] if draft.stored is None else [id_of(draft.model, draft.key)],
        db=bound.access.rows().db,
        changes=with_removed_rows(bound),
        cleaned=_cleaned(bound.fields, draft.stored, draft.changes, columns),
        defaults=draft.defaults,
        handle=session.handle_of(draft) if draft in session.drafts else None,
        siblings={name: [*bound.inlines[name].rows] for name, c in InlineChange.among(draft.changes).items() if c.add},
        states=states_of([found for _, found in removed]),
        note=" ".join([*(extent_of(found) for rows, found in removed if found.others(rows)), warning]).strip(),
    )


def _cleaned(fields: FieldAccess, stored: Model | None, changes: Changes, columns: Mapping[str, Any]) -> Changes:
    drafted = ValueChange.among(changes)
    return {
        field.name: ValueChange(new, old=UNSET if stored is None else adapter_of(field).read(stored))
        for field, new in _altered(fields.model() if stored is None else stored, columns).items()
        if field.name in fields.readable
        and not (field.name in drafted and adapter_of(field).same(new, drafted[field.name].new))
    }
