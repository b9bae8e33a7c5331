"""These functions tell whose a function, a class or an instance is, by the module that defines it."""

from typing import Any


def module_of(code: Any) -> str:
    """Return the module of a function, of a class, or of an instance's class. ``date.today`` names none itself."""
    return str(getattr(code, "__module__", None) or getattr(code, "__self__", type(code)).__module__)


def is_djangos(code: Any) -> bool:
    return module_of(code).startswith("django.")


def is_handrails(code: Any) -> bool:
    return module_of(code).startswith("handrail.")
