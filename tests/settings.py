"""The newsroom's settings, on databases and folders that belong to this process alone.

HANDRAIL_TEST_DATABASE, a URL such as postgresql://user@127.0.0.1:5432/postgres, picks a server instead of SQLite.
"""

import atexit
import gc
import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from urllib.parse import unquote, urlsplit

from handrail.mcp.oauth import provider_settings
from newsroom.settings import *  # noqa: F403
from newsroom.settings import INSTALLED_APPS


def database(alias, folder):
    if not (url := os.environ.get("HANDRAIL_TEST_DATABASE")):
        # A file, since threads and worker processes must meet the locking that a real site has.
        file = str(folder / f"{alias}.sqlite3")
        options = {"init_command": "PRAGMA synchronous=OFF"}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options, "TEST": {"NAME": file}}
    parts = urlsplit(url)
    return {
        "ENGINE": f"django.db.backends.{parts.scheme}",
        "NAME": parts.path.lstrip("/"),
        "USER": unquote(parts.username or ""),
        "PASSWORD": unquote(parts.password or ""),
        "HOST": parts.hostname,
        "PORT": parts.port,
        "TEST": {"NAME": f"test_handrail_{alias}_{uuid.uuid4().hex[:12]}"},
    }


DEBUG = False
del TASKS  # noqa: F821 - no worker runs here, so long work stays in its request
HANDRAIL: dict[str, object] = {}
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
OAUTH2_PROVIDER = provider_settings()
INSTALLED_APPS = [*INSTALLED_APPS, "oauth2_provider", "tests.vault", "tests.zoo", "tests.ui.gallery"]
ROOT_URLCONF = "tests.urls"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# Without DEBUG, Django would keep a test server's tracebacks out of its output.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "root": {"handlers": ["stderr"]},
}

if "HANDRAIL_LOAD" not in os.environ:
    # By default the garbage collector takes a fifth of the tests' time, and over a third of a short process's.
    # `make load` measures memory, so it keeps the default.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

if inherited := os.environ.get("HANDRAIL_TEST_PARENT"):
    # A process that a test started works on that test's data: see tests.servers.environment.
    globals().update(json.loads(inherited))
else:
    _folder = Path(tempfile.mkdtemp(prefix="handrail-tests-"))
    atexit.register(shutil.rmtree, _folder, ignore_errors=True)
    DATABASES = {alias: database(alias, _folder) for alias in ("default", "other")}
    MEDIA_ROOT = str(_folder / "media")
