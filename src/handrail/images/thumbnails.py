"""This module makes and caches thumbnails, within limits of bytes, time and memory."""

import hashlib
import logging
import time
from base64 import b64encode
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeAlias

from django.core.cache import cache
from django.core.files.uploadedfile import UploadedFile
from django.db.models.fields.files import FieldFile

from handrail.images.running import DecodingError, run_decoder

logger = logging.getLogger("handrail")

Source: TypeAlias = "FieldFile | UploadedFile[Any]"

MAX_FILE_BYTES = 50 * 1024 * 1024
AT_ONCE = 3
PATIENCE_SECONDS = 2
KEPT_SECONDS = 30 * 24 * 3600
FAILURE_KEPT_SECONDS = 300


def thumbnails(files: Mapping[str, Source]) -> dict[str, bytes]:
    """Return each file's thumbnail as WebP, or no bytes if it has none.

    Those not begun within ``PATIENCE_SECONDS`` are left out. Ask again: each call answers for at least one.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    found: dict[str, bytes] = {}
    jobs: dict[Future[bytes], tuple[str, str]] = {}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        # Files are read in this thread: a storage may depend on its database connection or its tenant.
        for name, file in files.items():
            try:
                key, original = _cache_key(file)
                if (known := cache.get(key)) is None:
                    jobs[pool.submit(_make_thumbnail, file, original or _read(file))] = name, key
                else:
                    found[name] = known
            except Exception as error:  # Each storage has errors of its own.
                _report(file, repr(error))
                found[name] = b""
            if len(running := [job for job in jobs if not job.done()]) >= AT_ONCE:
                wait(running, return_when=FIRST_COMPLETED)
            if time.monotonic() > deadline:
                break
    for job, (name, key) in jobs.items():
        found[name] = data = job.result()
        cache.set(key, data, KEPT_SECONDS if data else FAILURE_KEPT_SECONDS)
    return found


def data_url(thumbnail: bytes) -> str:
    return f"data:image/webp;base64,{b64encode(thumbnail).decode()}"


def _cache_key(file: Source) -> tuple[str, bytes | None]:
    """Return a cache key that changes when the file is replaced, and the file's bytes if they had to be read for it."""
    facts = _facts(file) if isinstance(file, FieldFile) else None
    original = None if facts else _read(file)
    return "handrail.thumbnail." + hashlib.sha256(facts or original or b"").hexdigest(), original


def _facts(file: FieldFile) -> bytes | None:
    """Return what tells a stored file from any other without reading it, if its storage can say."""
    storage, name = file.storage, file.name or ""
    try:
        _require_small(size := storage.size(name))
        # One field's storage may serve several tenants, whose files have the same names.
        place = [str(file.field), file.instance._state.db, str(getattr(storage, "location", ""))]
        return ascii([place, name, size, storage.get_modified_time(name)]).encode()
    except NotImplementedError:
        return None


def _read(file: Source) -> bytes:
    with file.storage.open(file.name or "") if isinstance(file, FieldFile) else file as opened:
        data: bytes = opened.read(MAX_FILE_BYTES + 1)
    _require_small(len(data))
    return data


def _require_small(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"It is larger than {MAX_FILE_BYTES} bytes.")


def _make_thumbnail(file: Source, data: bytes) -> bytes:
    try:
        return run_decoder("shrink", data)
    except (DecodingError, OSError) as error:
        _report(file, str(error))
        return b""


def _report(file: Source, reason: str) -> None:
    logger.warning("The image %r has no thumbnail. %s", file.name, reason)
