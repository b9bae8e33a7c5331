"""The load site for a worker that stops for good once it has inserted into a table, and makes a file to say so."""

import signal
from pathlib import Path

from django.conf import settings
from django.db import connection

from tests.load.site import urlpatterns  # noqa: F401


def stall(execute, sql, params, many, context):
    result = execute(sql, params, many, context)
    if sql.startswith(f"INSERT INTO {connection.ops.quote_name(settings.STALL_TABLE)}"):
        Path(settings.STALL_FILE).touch()
        signal.pause()
    return result


connection.execute_wrappers.insert(0, stall)
