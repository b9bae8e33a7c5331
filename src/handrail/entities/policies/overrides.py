"""Telling whether the site has replaced a method of Django's or Handrail's, or listens to a signal."""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

from django.contrib.admin import ModelAdmin
from django.db import models
from django.forms import ModelForm

from handrail.db.querysets import has_own_queryset
from handrail.entities.fields.code_owners import is_handrails

T = TypeVar("T")
_answers: dict[Hashable, tuple[list[Any], Any]] = {}
"""What has been found out about classes and fields, with copies of the attributes that it followed from."""


def has_receivers(sender: Any, *among: Any) -> bool:
    """Return whether a receiver that is not Handrail's hears one of these signals from this sender."""
    # ``has_listeners`` is always true, since Handrail listens itself. Django has no public way to list the receivers.
    return not all(is_handrails(each) for signal in among for group in signal._live_receivers(sender) for each in group)


def replaces_methods(subject: Any, base: type, but: Collection[str] = ()) -> bool:
    """Return whether a class or an instance has its own version of any method of ``base``, or ``base`` is patched."""
    kind = subject if isinstance(subject, type) else type(subject)
    holders = [subject, *(each for each in kind.__mro__ if each not in base.__mro__)]
    names = method_names(base).difference(but)
    return not all(names.isdisjoint(vars(each)) for each in holders if each is not base) or is_patched(base, but)


@cache
def method_names(kind: type) -> frozenset[str]:
    """Return the names under which an attribute of a subclass or of an instance would hide a method of this class."""
    members = {name: value for each in reversed(kind.__mro__) for name, value in vars(each).items()}
    names = (name for name, value in members.items() if isinstance(value, FunctionType | classmethod))
    return frozenset({*names, "__setattr__", "__getattribute__"})


def is_patched(base: type, but: Collection[str] = ()) -> bool:
    """Return whether any method of a class has been replaced."""

    def find_out() -> set[str]:
        # functools.wraps copies __module__ to a patch, but not its globals.
        homes = ((name, method.__globals__["__name__"]) for name, method in _methods(base))
        names = {name for name, home in homes if not home.startswith(("django.", "handrail."))}
        return names - {"__class_getitem__"}  # django-stubs-ext adds this one, for type annotations.

    return not while_same(base, [vars(each) for each in base.__mro__[:-1]], find_out).issubset(but)


def while_same(key: Hashable, attributes: list[Any], find_out: Callable[[], T]) -> T:
    """Return an answer that follows from these dictionaries and lists alone. It is kept until one of them changes."""
    if (known := _answers.get(key)) is None or known[0] != attributes:
        known = _answers[key] = [each.copy() for each in attributes], find_out()
    answer: T = known[1]
    return answer


def _methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for each in kind.__mro__:
        for name, value in vars(each).items():
            if isinstance(method := value.__func__ if isinstance(value, classmethod) else value, FunctionType):
                yield name, method


def overrides(instance: object, *names: str, base: type = ModelAdmin) -> bool:
    """Whether the site has replaced any of these methods of ``base``, in a subclass, the instance or ``base``."""
    for name in names:
        method, stock = getattr(instance, name), getattr(base, name)
        if getattr(method, "__func__", None) is not stock or method.__self__ is not instance:
            return True
        # functools.wraps copies __module__ to a patch, but not this.
        if getattr(stock, "__globals__", {}).get("__name__") not in (base.__module__, "django.utils.decorators"):
            return True
    return False


def is_made_by_site(form: Any) -> bool:
    """Whether the site's code builds this form class, or chooses the class of each instance."""
    return type(form) is not type(ModelForm) or form.__new__ is not object.__new__


def has_stock_init(form: Any) -> bool:
    """Whether an instance of this form class has just the fields of its class."""
    return not is_made_by_site(form) and form.__init__ is ModelForm.__init__


@cache
def has_stock_manager(model: type[models.Model]) -> bool:
    manager = model._default_manager
    return not has_own_queryset(manager) and type(manager.get_queryset()).__init__ is models.QuerySet.__init__
