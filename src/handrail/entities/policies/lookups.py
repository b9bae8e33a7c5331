"""Finding a call's access to the exposed types: to all of them, or to the one that a caller names."""

from collections.abc import Iterator

from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.base import Verb
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.faults import faults_of
from handrail.tools import Context, InputError, Permission
from handrail.tools.wording import nearest, quoted


def accesses(ctx: Context) -> Iterator[Access]:
    return filter(None, (access_to(ctx, exposure.model) for exposure in exposures.values()))


def access_by_type(ctx: Context, name: str, path: str = "type") -> Access:
    """Return the access to ``blog.article``, or to ``Article`` if only one app has one."""
    wanted = name.strip().lower()
    if access := access_for(ctx, wanted):
        if not access.is_known:
            access.require("view")
        return access
    matches = [access for access in accesses(ctx) if access.type.partition(".")[2] == wanted and access.is_known]
    if len(matches) == 1:
        return matches[0]
    known = [access.type for access in accesses(ctx) if access.offers("view", "add")]
    raise InputError(f"There is no type {quoted(name)}. {nearest(name, sorted(known), 'types')}", path=path)


def to_any_type(*verbs: Verb) -> Permission:
    """Return the permission to do one of these things to some exposed model."""

    def test(ctx: Context) -> bool:
        if any(access.probably_offers(*verbs) or access.offers(*verbs) for access in accesses(ctx)):
            return True
        # A list of tools leaves this one out. A call fails with the cause, which may not be a lack of permission.
        if ctx.tool is not None and (faults := faults_of(ctx)):
            raise next(iter(faults.values()))
        return False

    return Permission(test=test)


def access_for(ctx: Context, label: str) -> Access | None:
    """Return the call's access to a type such as ``blog.article``, if that is exposed."""
    return access_to(ctx, exposures[label].model) if label in exposures else None
