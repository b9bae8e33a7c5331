"""Tables as a user would send them."""

from io import BytesIO

from handrail.entities.drafts.uploads import store_upload
from tests.wire import ok, refused

SPECIMEN, ARTICLE = "zoo.specimen", "blog.article"


def workbook(*rows, prepare=None):
    """Return an XLSX file. ``prepare`` is given its sheet before it is saved."""
    import openpyxl  # The environment of the admin packages lacks it.

    book, file = openpyxl.Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    if prepare:
        prepare(book.active)
    book.save(file)
    return file.getvalue()


def source(user, table):
    """Return the argument for a list of objects, a text or a file's bytes."""
    if isinstance(table, bytes):
        return {"file": store_upload(user, "table", table)}
    return {"text" if isinstance(table, str) else "rows": table}


def imported(user, type, table, **arguments):
    return ok(user, "entity_import", type=type, **source(user, table), **arguments)


def not_imported(user, type, table, category="input", **arguments):
    return refused(category, user, "entity_import", type=type, **source(user, table), **arguments).message


def counts(outputs):
    return outputs["created"], outputs["updated"], outputs["unchanged"]
