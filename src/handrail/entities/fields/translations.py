"""The field ``translations``, which holds a django-parler model's translated values by language."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import models
from django.db.models import Model, Q, QuerySet

from handrail.entities.fields.base import Field, FieldAdapter
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.fields.registry import adapter_of, register_extra_fields
from handrail.exceptions import InputError
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import nearest, quoted

TRANSLATIONS = "translations"


class TranslationsAdapter(FieldAdapter):
    """Serves ``{language: {field: value}}``. Relations, files and encrypted columns are not a part of it."""

    kind, has_order = "json", False

    def __init__(self, model: Any) -> None:
        super().__init__(models.JSONField(name=TRANSLATIONS, blank=True, default=dict))
        fields = [
            part.model._meta.get_field(name) for part in model._parler_meta for name in part.get_translated_fields()
        ]
        self._models = [part.model for part in model._parler_meta]
        self._plain = {field.name: adapter_of(field) for field in fields if _is_plain(field)}
        self._others = [field for field in fields if field.name not in self._plain]
        self.form_fields = tuple(self._plain)
        self.tables = () if self._others else tuple(self._models)

    @property
    def languages(self) -> list[str]:
        from parler.appsettings import PARLER_LANGUAGES

        offered = PARLER_LANGUAGES.get(getattr(settings, "SITE_ID", None), ())
        return [each["code"] for each in offered] or [PARLER_LANGUAGES.get_default_language()]

    @cached_property
    def blank(self) -> dict[str, Any]:
        """The data of a translation that nobody has filled in."""
        return {name: adapter.encode(adapter.field.get_default()) for name, adapter in self._plain.items()}

    def describe(self) -> dict[str, Any]:
        return {
            "type": self.kind,
            "help": f"{{language: {{field: value}}}}. Languages: {', '.join(self.languages)}. Fields: "
            f"{', '.join(self._plain)}. What you leave out is kept, and null removes a language.",
        }

    def get(self, row: Model) -> Any:
        return self.read_many([row])[0]

    def set(self, row: Model, value: Any) -> None:
        pass

    def read_many(self, rows: Sequence[Model]) -> list[Any]:
        # Not through the package, whose cache may be behind the database.
        found: dict[Any, dict[str, Any]] = {row.pk: {} for row in rows if not row._state.adding}
        for model in self._models if found else ():
            adapters = {name: adapter for name, adapter in self._plain.items() if adapter.field.model is model}
            for each in (
                QuerySet[Any](model, using=rows[0]._state.db).filter(master__in=found).order_by("language_code")
            ):
                values = found[each.master_id].setdefault(each.language_code, dict(self.blank))
                values |= {name: adapter.read(each) for name, adapter in adapters.items()}
        return [found.get(row.pk, {}) for row in rows]

    def encode(self, value: Any) -> Any:
        return {code: dict(values) for code, values in sorted((value or {}).items())}

    def decode(self, data: Any) -> Any:
        return self.encode(data)

    def diff_text(self, shown: Any) -> str:
        if not isinstance(shown, dict):
            return super().diff_text(shown)
        text = super().diff_text
        return "\n".join(f"{code} {name}: {text(value)}" for code in shown for name, value in shown[code].items())

    def is_relative(self, sent: Any) -> bool:
        return not (isinstance(sent := decoded(sent), dict) and sent.keys() >= {*self.languages})

    def complete(self, sent: Any, current: Any) -> Any:
        if not isinstance(sent := decoded(sent), dict):
            raise InputError("Send {language: {field: value}}, or {language: null} to remove a translation.")
        whole = self.encode(current)
        for code, values in sent.items():
            if code not in (known := [*self.languages, *whole]):
                raise InputError(f"There is no language {quoted(code)}. {nearest(code, known, 'languages')}")
            if values is None:
                whole.pop(code, None)
            else:
                whole[code] = whole.get(code, self.blank) | dict(self._parsed(code, values))
        if current and not whole:
            raise InputError("The last translation of a row cannot be removed.")
        return whole

    def _parsed(self, code: str, values: Any) -> Iterator[tuple[str, Any]]:
        if not isinstance(values, dict):
            raise InputError("Send an object that maps field names to values.", path=code)
        for name, value in values.items():
            try:
                adapter = self._adapter(name)
                yield name, adapter.encode(adapter.parse(value))
            except InputError as error:
                raise error.under(code, quoted(name)[1:-1]) from None

    def _adapter(self, name: str) -> FieldAdapter:
        if name not in self._plain:
            raise InputError(f"A translation has no field {quoted(name)}. {nearest(name, [*self._plain], 'fields')}")
        return self._plain[name]

    def parse(self, sent: Any) -> Any:
        # A language that the site no longer offers stays, so this takes any.
        if not isinstance(sent := decoded(sent), dict):
            raise InputError("Send {language: {field: value}}.")
        return {code: dict(self._parsed(code, values)) for code, values in sent.items()}

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        """Filter by ``translations__title`` in any language, or by ``translations__de__title`` in one."""
        language = Q()
        if parts and parts[0] in self.languages and parts[0] not in self._plain:
            language, parts = Q(language_code=parts[0]), parts[1:]
        adapter = self._adapter(parts[0] if parts else "")
        matching = QuerySet[Any](adapter.field.model).filter(language, adapter.filter(parts[1:], sent))
        return Q(pk__in=matching.values("master"))

    def holds_more(self, row: Model, code: str) -> bool:
        """Return whether a translation has a value that is no part of this field, such as a file."""
        return any(
            field.value_from_object(each)
            for field in self._others
            for each in QuerySet[Any](field.model, using=row._state.db).filter(master=row.pk, language_code=code)
        )

    def forget(self, row: Model, codes: Collection[str]) -> None:
        """Take translations out of the package's cache, which a rollback does not reach."""
        from parler.cache import get_translation_cache_key

        cache.delete_many([get_translation_cache_key(model, row.pk, code) for model in self._models for code in codes])


def _is_plain(field: Field) -> bool:
    return field.editable and not (field.is_relation or adapter_of(field).is_file or is_encrypted(field))


def _translations(model: Any) -> list[FieldAdapter]:
    return [TranslationsAdapter(model)] if model._parler_meta else []


register_extra_fields("parler.models.TranslatableModelMixin", _translations)
