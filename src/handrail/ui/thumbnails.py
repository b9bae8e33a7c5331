"""Thumbnails of stored images: cached, and bounded in bytes, time and memory."""

import hashlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from django.core.cache import cache
from django.db.models.fields.files import FieldFile

from handrail.ui import shrinker

logger = logging.getLogger("handrail")

MAX_FILE_BYTES = 50 * 1024 * 1024
AT_ONCE = 3
PATIENCE_SECONDS = 2
KEPT_SECONDS = 30 * 24 * 3600
FAILURE_KEPT_SECONDS = 300


def thumbnails(files: Mapping[str, FieldFile]) -> dict[str, bytes]:
    """Each file's thumbnail as WebP, or no bytes if it has none.

    Those not begun within ``PATIENCE_SECONDS`` are left out. Ask again: each call makes at least one.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    keys = {name: _key(file) for name, file in files.items()}
    known = cache.get_many([key for key in keys.values() if key]) | {"": b""}
    found = {name: known[key] for name, key in keys.items() if key in known}
    waiting = [name for name in files if name not in found]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for start in range(0, len(waiting), AT_ONCE):
            # Files are read in this thread: a storage may depend on its database connection or its tenant.
            names = waiting[start : start + AT_ONCE]
            jobs = {name: pool.submit(_shrunk, files[name], _read(files[name])) for name in names}
            for name, job in jobs.items():
                found[name] = data = job.result()
                cache.set(keys[name], data, KEPT_SECONDS if data else FAILURE_KEPT_SECONDS)
            if time.monotonic() > deadline:
                break
    return found


def _key(file: FieldFile) -> str:
    """Changes when the file is replaced under the same name. Empty if there is no file to read."""
    if not file.name:
        return ""
    try:
        facts: list[object] = [str(file.field), file.name, size := file.storage.size(file.name)]
        with suppress(NotImplementedError):
            facts.append(file.storage.get_modified_time(file.name))
    except Exception as error:  # Each storage has errors of its own.
        _report(file, repr(error))
        return ""
    if size > MAX_FILE_BYTES:
        _report(file, f"It is larger than {MAX_FILE_BYTES} bytes.")
        return ""
    return "handrail.thumbnail." + hashlib.sha256(ascii(facts).encode()).hexdigest()


def _read(file: FieldFile) -> bytes | None:
    try:
        with file.storage.open(file.name or "") as opened:
            data: bytes = opened.read(MAX_FILE_BYTES)
    except Exception as error:
        _report(file, repr(error))
        return None
    return data


def _shrunk(file: FieldFile, data: bytes | None) -> bytes:
    if data is None:
        return b""
    # Under uWSGI or mod_wsgi, sys.executable is the server.
    python = sys.executable if "python" in Path(sys.executable).name.lower() else f"{sys.exec_prefix}/bin/python3"
    try:
        return subprocess.run(  # noqa: S603 - our own program, and the image goes to its stdin
            [python, "-S", "-P", shrinker.__file__],
            input=data,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
            timeout=shrinker.MAX_SECONDS,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        _report(file, error.stderr.decode(errors="replace").strip().rpartition("\n")[2] or str(error))
    except subprocess.TimeoutExpired:
        _report(file, f"It took more than {shrinker.MAX_SECONDS} seconds.")
    except OSError as error:
        _report(file, repr(error))
    return b""


def _report(file: FieldFile, reason: str) -> None:
    logger.warning("The image %r has no thumbnail. %s", file.name, reason)
