"""This module tracks the drafts that a call and its nested calls use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import router
from django.db.models import Model
from django.db.models.signals import post_init
from django.utils.functional import LazyObject

from handrail.db.querysets import lock, with_keys
from handrail.entities.drafts.changes import uploads_in
from handrail.entities.drafts.draft import Draft
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import columns_of, is_new, key_of, split_reference, type_of
from handrail.entities.policies.access import access_to
from handrail.entities.policies.exposures import exposures
from handrail.handles.storage import Entry, HandleStorage, is_handle, new_handle, unknown_handle
from handrail.tools import Context, InputError, ToolError
from handrail.tools.pipeline import current
from handrail.tools.wording import quoted

ENTITY_KIND = "entity"


def no_such_row(reference: str) -> str:
    """Return the one message for a missing or a hidden row."""
    return f"{quoted(reference, 200)} does not exist, or you may not see it. Find ids with entity_list."


@contextmanager
def as_stored(drafts: Iterable[Draft]) -> Iterator[None]:
    """Make each instance show its row without the changes, for a while."""
    with ExitStack() as undo:
        for draft in drafts:
            undo.callback(draft.restorer())
            draft.changes = {}
            draft.apply()
        yield


class DraftSession:
    """The drafts of one call. Each handle or reference has one draft, which is stored once, at the end."""

    def __init__(self, user: Any) -> None:
        self.user = user
        self.drafts: dict[Draft, None] = {}
        self.named: dict[str, Draft] = {}
        self.by_row: dict[tuple[type[Model], Any], set[Draft]] = defaultdict(set)
        self.violation: Exception | None = None
        self._borrowed: set[Draft] = set()
        self._restorers: dict[Context, dict[Draft, Callable[[], None]]] = defaultdict(dict)

    @staticmethod
    def of(ctx: Context) -> "DraftSession":
        return ctx.work.once(DraftSession, lambda: DraftSession(ctx.user))

    def resolve(self, ctx: Context, names: Iterable[str], *, locked: bool) -> dict[str, Draft | str]:
        """Return each name's draft on a freshly read row, or why there is none."""
        names = list(dict.fromkeys(names))
        known = {name: self.named[name] for name in names if self.named.get(name) in self.drafts}
        entries = HandleStorage(self.user).read([name for name in names if name not in known], lock=locked)
        found = {name: known.get(name) or self._open(name, entries.get(name)) for name in names}
        drafts = [draft for draft in found.values() if isinstance(draft, Draft)]
        for in_hand in known.values():
            if ctx.writes:
                in_hand.collect()
            self._take_up(ctx, in_hand)
            # An earlier step's related rows may have been saved since.
            in_hand.instance._state.fields_cache = {}
        rows = self._read(ctx, drafts, locked=locked)
        if specific := [draft for draft, row in rows.items() if _take_specific_type(ctx, draft, row)]:
            rows = {draft: row for draft, row in rows.items() if draft not in specific}
            rows |= self._read(ctx, specific, locked=locked)
        for name, draft in found.items():
            if not isinstance(draft, Draft):
                continue
            if draft.key is not None and draft not in rows:
                gone = "This handle's row has been deleted, or you may no longer see it."
                found[name] = gone if is_handle(name) else no_such_row(name)
                continue
            draft.rebase(rows.get(draft))
            self.named[name] = draft
            self._take_up(ctx, draft)
        return found

    def resolve_one(self, ctx: Context, name: str) -> Draft:
        draft = self.resolve(ctx, [name], locked=False)[name]
        if isinstance(draft, str):
            raise InputError(draft)
        return draft

    def _open(self, name: str, entry: Entry | None) -> Draft | str:
        if is_handle(name):
            if entry is not None and entry.kind != ENTITY_KIND:
                return "This handle holds a stored value or a file, not an entity."
            return (entry and Draft.load(self.user, name, entry.data)) or unknown_handle()
        label, row_id = split_reference(name) or ("", "")
        key = key_of(exposures[label].model, row_id) if label in exposures else None
        return no_such_row(name) if key is None else Draft(self.user, exposures[label].model, key)

    def _read(self, ctx: Context, drafts: Iterable[Draft], *, locked: bool) -> dict[Draft, Model]:
        """Read the visible rows, with one query for each model, in a fixed order."""
        groups: dict[tuple[str, str], list[Draft]] = defaultdict(list)
        for draft in drafts:
            if draft.key is not None:
                label = type_of(draft.model)
                groups[label, "" if label in exposures else draft.alias or ""].append(draft)
        found = {}
        for (_, alias), group in sorted(groups.items()):
            model, keys = group[0].model, [draft.key for draft in group]
            if access := access_to(ctx, model):
                rows = access.fetch(keys, locked=locked)
            else:
                if locked:
                    lock(ctx.work, model, alias, keys)
                rows = {row.pk: row for row in with_keys(model._base_manager.using(alias), keys)}
            for draft in group:
                row = rows.get(draft.key)
                # The same key on another database is another row.
                if row is not None and draft.alias in (None, row._state.db):
                    found[draft], draft.alias, draft.is_locked = row, row._state.db, locked
        return found

    def refresh(self, ctx: Context, draft: Draft) -> None:
        """Lock the row and read it again, just before it is written."""
        draft.collect()
        if draft.key is not None:
            row = self._read(ctx, [draft], locked=True).get(draft)
            if row is None:
                raise InputError("This row has been deleted, or you may no longer see it.")
            draft.rebase(row)

    def adopt(self, ctx: Context, instances: Iterable[Model]) -> list[Draft]:
        """Return each instance's draft. A new draft holds how the instance differs from its row."""
        instances = [_unwrapped(given) for given in instances]
        if ctx.outer is not None:
            self._borrow(ctx, instances)
        strangers = {id(instance): instance for instance in instances if Draft.on(instance) not in self.drafts}
        drafts = [(self._blank(instance), instance) for instance in strangers.values()]
        rows = self._read(ctx, [draft for draft, _ in drafts], locked=False)
        for draft, instance in drafts:
            draft.stored = rows.get(draft)
            draft.is_visible = draft.key is None or draft.stored is not None
            self._follow(ctx, draft, instance)
            self._take_up(ctx, draft)
        return [instance._state.handrail for instance in instances]  # type: ignore[attr-defined]

    def _borrow(self, ctx: Context, instances: Iterable[Model]) -> None:
        """Share the drafts of an outer tool that passed its instances to ``run``. It still stores them."""
        wanted = {draft for draft in map(Draft.on, instances) if draft is not None and draft not in self.drafts}
        outer = ctx.outer
        while wanted and outer is not None:
            held = wanted & DraftSession.of(outer).drafts.keys() if outer.user == self.user else set()
            for draft in held:
                if outer.writes:
                    draft.collect()
                self._take_up(ctx, draft)
            self._borrowed |= held
            wanted, outer = wanted - held, outer.outer

    def _blank(self, instance: Model) -> Draft:
        key = None if is_new(instance) else instance.pk
        alias = instance._state.db
        if alias is None or alias != router.db_for_write(type(instance)):
            alias = router.db_for_write(type(instance), instance=instance)
        return Draft(self.user, type(instance), key, alias)

    def _follow(self, ctx: Context, draft: Draft, instance: Model) -> None:
        earlier, loaded = Draft.on(instance), getattr(instance._state, "handrail", None)
        if earlier is not None:
            # From an earlier call in this process: the instance itself is the handle.
            earlier.collect()
            draft.changes, draft.defaults = earlier.changes, earlier.defaults
            draft.attach(instance, columns_of(instance))
        elif draft.key is None:
            computed = [f for f in instance._meta.concrete_fields if f.has_default() and callable(f.default)]
            draft.defaults = {field.name: adapter_of(field).read(instance) for field in computed}
            draft.attach(
                instance, columns_of(draft.model()) | {f.attname: getattr(instance, f.attname) for f in computed}
            )
            draft.collect()
        elif draft.stored is not None and ctx.writes:
            draft.attach(instance, loaded if isinstance(loaded, dict) else columns_of(draft.stored))
            draft.collect()
        else:
            draft.attach(instance, columns_of(instance))

    def _take_up(self, ctx: Context, draft: Draft) -> None:
        """Remember how this call found the draft, to put it back if the call fails or only reads."""
        known = draft in self.drafts
        self.drafts[draft] = None
        self.by_row[draft.model, draft.key].add(draft)
        if draft in self._restorers[ctx]:
            return
        if known and ctx.parent is not None and ctx.parent.writes:
            draft.collect()
        self._restorers[ctx][draft] = restore = draft.restorer()
        ctx.work.on_rollback(restore)
        if not known:
            ctx.work.on_rollback(lambda: self.drafts.pop(draft, None))

    def take_inputs(self, ctx: Context, drafts: Iterable[Draft]) -> None:
        for draft in drafts:
            self._take_up(ctx, draft)
            draft.inherited = bool(draft.changes) or (draft.key is None and draft.handle is not None)

    def settle(self, ctx: Context) -> None:
        """End a call: draft what a write has changed, and drop what a read has changed."""
        if self.violation is not None:
            raise self.violation
        if ctx.writes:
            for draft in self.drafts:
                draft.collect()
                _refuse_new_key(draft)
        else:
            for restore in self._restorers.pop(ctx, {}).values():
                restore()

    def handle_of(self, draft: Draft) -> str:
        if draft.handle is None:
            draft.handle = handle = new_handle()
            self.named[handle] = draft
        return draft.handle

    def flush(self) -> None:
        """Write each new or changed handle."""
        new, changed, files = dict[str, Entry](), dict[str, Entry](), list[str]()
        for draft in self.drafts:
            if draft.handle is not None and draft not in self._borrowed and (data := draft.dump()) != draft.written:
                (new if draft.written is None else changed)[draft.handle] = Entry(ENTITY_KIND, data)
                files += [handle for handle, _ in uploads_in(draft.changes)]
        storage = HandleStorage(self.user)
        storage.add(new)
        if storage.replace(changed, kinds=[ENTITY_KIND]) != len(changed):
            raise InputError(unknown_handle())
        storage.renew(files)


def _take_specific_type(ctx: Context, draft: Draft, row: Model) -> bool:
    """Give the draft of a reference the type that the policy names for its row. Return whether that is another."""
    if draft.handle is not None or draft.stored is not None or (access := access_to(ctx, draft.model)) is None:
        return False
    draft.model = access.policy.type_of(ctx, row)
    return draft.model is not access.model


def _refuse_new_key(draft: Draft) -> None:
    """Refuse an unsaved change of the primary key, which no draft can hold."""
    instance = draft.instance
    if draft.key is None or is_new(instance) or instance.pk == draft.key:
        return
    if not draft.model._base_manager.using(instance._state.db).filter(pk=instance.pk).exists():
        raise ToolError(
            f"A draft cannot change the primary key of a {type_of(draft.model)}. To draft a copy, the tool must also "
            "set _state.adding = True."
        )


def _unwrapped(instance: Any) -> Model:
    """Return the instance behind a lazy proxy, such as ``request.user``."""
    found: Model = instance._wrapped if isinstance(instance, Model) and isinstance(instance, LazyObject) else instance
    return found


def watch_loading(model: type[Model]) -> None:
    """Note each instance's values as a write tool loads it, to tell its changes from a colleague's later ones."""
    post_init.connect(_after_init, sender=model)


def _after_init(instance: Model, **kwargs: Any) -> None:
    ctx = current.get()
    if ctx is not None and ctx.writes:
        instance._state.handrail = columns_of(instance)  # type: ignore[attr-defined]
        for draft in DraftSession.of(ctx).by_row.get(
            (type(instance), vars(instance).get(instance._meta.pk.attname)), ()
        ):
            draft.reloads.append({name: vars(instance)[name] for name in instance._state.handrail})  # type: ignore[attr-defined]
