"""A small proposal's page rehearses its approval, to show what the site's forms have come to refuse."""

from django.utils.text import capfirst

from handrail.entities.approval.decisions import rehearse_approval
from handrail.entities.approval.reviewing import Review
from handrail.tools import AccessError, InputError, Problem
from handrail.tools.pipeline import logger

REHEARSED_ROWS = 25


def foreseen_refusals(review: Review) -> list[str]:
    """Return why an approval would fail, if the viewer could try one and nothing else is known to stop it."""
    if review.rows_left_out or len(review.sections) > REHEARSED_ROWS or review.obstacle:
        return []
    try:
        rehearse_approval(review.ctx.caller, review.proposal)
    except InputError as error:
        return [_in_words(review, error.heading.removesuffix(":"), problem) for problem in error.problems]
    except AccessError as error:
        return [error.message]
    except Exception:
        # The database may be busy, or the site's code may fail. The proposal must still open, to be rejected.
        logger.exception("The approval of a proposal could not be rehearsed")
    return []


def _in_words(review: Review, ref: str, problem: Problem) -> str:
    """Return a problem with the labels that the page gives to its row and its field."""
    rows = [each for each in review.sections if each.ref == ref]
    labels = {line.field: line.label for each in rows or review.sections for line in each.lines}
    field = labels.get(problem.location) or capfirst(str(problem.path[0]).replace("_", " ") if problem.path else "")
    return ": ".join(str(part) for part in (rows[0].label if rows else ref, field, problem.message) if part)
