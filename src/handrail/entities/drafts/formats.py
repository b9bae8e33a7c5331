"""The JSON in which drafts, history and proposals are stored."""

import json
from typing import Any, NotRequired, TypedDict, cast

from handrail.entities.drafts.changes import Changes
from handrail.entities.fields.encryption import decrypted
from handrail.entities.fields.secrets import secret_columns
from handrail.entities.policies.exposures import exposures, revealed

FORMAT = 1


def data_of(edit: Any) -> dict[str, Any]:
    """Return what an edit has recorded, decrypted, with the ``"label"`` that its row had."""
    data = decrypted(json.loads(edit.data))
    if "label" not in data:
        # An edit of release 0.1 has its label only in the column, and made it with the row's secrets in reach.
        model = exposures[edit.type].model if edit.type in exposures else None
        is_unsafe = model is not None and secret_columns(model, revealed(model))
        data["label"] = f"{edit.type}:{edit.row_id}" if is_unsafe or not edit.label else edit.label
    return data


class ProposedWrite(TypedDict):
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


def writes_in(proposal: Any) -> list[ProposedWrite]:
    return [cast("ProposedWrite", decrypted(write)) for write in json.loads(proposal.data)["writes"]]
