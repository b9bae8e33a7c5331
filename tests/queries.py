"""The one way in which tests count queries."""

from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.test.utils import CaptureQueriesContext, override_settings

from handrail import configuration
from handrail.entities.catalogue import entity_types
from handrail.tools import Caller, Context


@contextmanager
def captured_queries(**handrail):
    """Capture the block's queries, with these ``HANDRAIL`` settings.

    The tool configurations are read just before the block and do not expire in it, so the count depends neither on the
    clock nor on earlier tests.
    """
    with override_settings(HANDRAIL=settings.HANDRAIL | {"CONFIGURATION_SECONDS": None} | handrail):
        configuration.refusal(entity_types, Context(Caller(user=AnonymousUser())))
        with CaptureQueriesContext(connection) as queries:
            yield queries
