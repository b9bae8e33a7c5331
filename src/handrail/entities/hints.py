"""What a model is told about each handle that it is given."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from handrail.entities.display import label_of, pending_of, visible_columns
from handrail.entities.drafts import Draft
from handrail.entities.exposures import exposure_of
from handrail.entities.references import id_of, type_of
from handrail.tools import Context
from handrail.tools.errors import Path
from handrail.tools.wording import quoted

SHOWN_IN_A_LIST = 50
_LANGUAGE_FIELDS = ("language", "language_code", "lang", "locale")


def hints_for(ctx: Context, outputs: Sequence[tuple[Path, Draft]]) -> Iterator[str]:
    """One hint for each entity, or for each list of them."""
    groups: dict[str, list[Draft]] = defaultdict(list)
    for path, draft in outputs:
        groups[".".join(map(_step, path)).removesuffix(".*")].append(draft)
    for name, drafts in groups.items():
        if len(drafts) == 1:
            yield f"{drafts[0].handle} (output {name}) is {_facts(ctx, drafts[0])}. {_usage(drafts)}"
        else:
            rest = len(drafts) - SHOWN_IN_A_LIST
            facts = "; ".join(_facts(ctx, draft) for draft in drafts[:SHOWN_IN_A_LIST]) + f"; and {rest} more" * (
                rest > 0
            )
            yield f"Output {name} holds {len(drafts)} handles, in this order: {facts}. {_usage(drafts)}"


def _step(step: str | int) -> str:
    # A mapping's key may be anyone's text.
    return "*" if isinstance(step, int) else step if step.isidentifier() else quoted(step)


def hint_for_unreturned(ctx: Context, draft: Draft) -> str:
    return f"{draft.handle} is {_facts(ctx, draft)}. {_usage([draft])}"


def _facts(ctx: Context, draft: Draft) -> str:
    options = draft.model._meta
    parents = [options.proxy_for_model] if options.proxy_for_model else list(options.parents)
    kind = type_of(draft.model) + (f" (a subtype of {type_of(parents[0])})" if parents else "")
    if not draft.is_visible:
        return f"a {kind} that you may not see"
    facts = [f"{kind} {'unsaved' if draft.key is None else 'id ' + id_of(draft.model, draft.key)}"]
    languages = [name for name in _LANGUAGE_FIELDS if name in draft.instance.__dict__]
    if languages and languages[0] in visible_columns(ctx, draft):
        facts.append(f"language {quoted(str(getattr(draft.instance, languages[0])))}")
    facts.append(quoted(label_of(ctx, draft.instance)))
    if pending := pending_of(ctx, draft):
        facts.append(f"with unsaved changes to {', '.join(pending)}")
    return ", ".join(facts)


def _usage(drafts: Sequence[Draft]) -> str:
    usage = f"Pass {'it' if len(drafts) == 1 else 'one'} wherever a tool takes that entity."
    if any((draft.changes or draft.key is None) and exposure_of(draft.model) for draft in drafts):
        usage += " Nothing is saved until entity_save."
    return usage
