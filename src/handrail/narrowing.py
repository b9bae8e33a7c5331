"""Whether a queryset may leave rows out. Where that cannot be told, it may."""

from django.db.models.sql import Query
from django.db.models.sql.constants import INNER


def may_hide_rows(query: Query) -> bool:
    return bool(query.where) or hides_otherwise(query)


def hides_otherwise(query: Query) -> bool:
    """Whether anything but its ``WHERE`` may do so. A subclass may write any SQL, as soft deletion and CTEs do."""
    return bool(
        type(query) is not Query
        or query.combinator
        or query.is_sliced
        or query.distinct_fields
        or query.extra_tables
        or any(table.join_type == INNER for table in query.alias_map.values())
    )
