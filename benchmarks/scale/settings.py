from newsroom.settings import *  # noqa: F403
from newsroom.settings import DATABASES

DEBUG = False
ALLOWED_HOSTS = ["testserver"]
DATABASES["default"] |= {"CONN_MAX_AGE": None, "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL"}}
# The limits are out of reach, so that a list of 200 rows is timed with all 200.
HANDRAIL = {
    "JOB_ROWS": 50,
    "MAX_OPEN_JOBS": 1000,
    "MAX_CALLS_PER_MINUTE": 10**9,
    "MAX_REPLY_CHARS": 10**6,
    "MAX_STORED_BYTES": 10**10,
    "SITE_URL": "http://testserver",
}
ROOT_URLCONF = "benchmarks.scale.urls"
