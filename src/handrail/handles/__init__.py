"""This package keeps values of any kind under opaque, per-user handles."""

from handrail.handles.storage import is_handle
from handrail.handles.store import HandleStore, Stored

__all__ = ["HandleStore", "Stored", "is_handle"]
