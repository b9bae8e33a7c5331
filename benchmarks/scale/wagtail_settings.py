"""The tests' Wagtail site, with a database that the stdio process can open too."""

import os

from tests.wagtail.settings import *  # noqa: F403

DEBUG = False
ALLOWED_HOSTS = ["testserver"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ["WAGTAIL_DATA"] + "/db.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL"},
    }
}
HANDRAIL = {"MAX_CALLS_PER_MINUTE": 10**9, "MAX_REPLY_CHARS": 10**6, "SITE_URL": "http://testserver"}
ROOT_URLCONF = "benchmarks.wagtail.urls"
