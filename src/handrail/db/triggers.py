"""Telling whether a table's database triggers may read or write its other rows."""

import re

from django.db import connections
from django.db.models import Model

from handrail.db.statements import table_name

_BODIES = {
    "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND lower(tbl_name) = %s",
    "postgresql": """
        SELECT prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_class ON pg_class.oid = tgrelid
        WHERE NOT tgisinternal AND lower(relname) = %s
    """,
}
"""The code of a table's triggers. MariaDB lets no trigger write to the table whose statement has fired it."""
_LEADING_ON = {
    "sqlite": "SELECT tbl_name FROM sqlite_master WHERE type IN ('trigger', 'view')",
    "postgresql": """
        SELECT relname FROM pg_class
        WHERE relhasrules OR oid IN (SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal)
        UNION SELECT proname FROM pg_proc WHERE pronamespace <> 'pg_catalog'::regnamespace
        UNION SELECT 'execute'
    """,
}
"""The names by which that code could run more code: tables with triggers, views, functions and dynamic SQL."""


def triggers_reach_other_rows(model: type[Model], alias: str) -> bool:
    """Return whether writing one row may alter another. A trigger that only stamps its row or keeps a log does not."""
    connection = connections[alias]
    if connection.vendor not in _BODIES:
        return False
    with connection.cursor() as cursor:
        cursor.execute(_BODIES[connection.vendor], [table_name(model._meta.db_table)])
        # What comes before BEGIN in SQLite names the trigger's own table.
        start = r"^.*?\bbegin\b" if connection.vendor == "sqlite" else "^"
        code = " ".join(re.sub(start, "", body.lower(), flags=re.DOTALL) for (body,) in cursor.fetchall())
        if not code:
            return False
        cursor.execute(_LEADING_ON[connection.vendor])
        words = {*re.findall(r"\w+", code)}
        return any(words.issuperset(re.findall(r"\w+", name.lower())) for (name,) in cursor.fetchall())
