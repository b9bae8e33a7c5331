"""The tests' Wagtail site, with one contender in it."""

import os

from tests.wagtail.settings import *  # noqa: F403
from tests.wagtail.settings import INSTALLED_APPS

ROOT_URLCONF = "benchmarks.wagtail.urls"
# wagtail-mcp runs its tools in other threads, which must find the same database.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:site?mode=memory&cache=shared"}}
if os.environ["CONTENDER"] == "wagtail-mcp":
    INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.startswith("handrail")]
    INSTALLED_APPS = ["benchmarks.wagtail.peer.ApiFields", *INSTALLED_APPS, "wagtail.api.v3", "wagtail_mcp"]
