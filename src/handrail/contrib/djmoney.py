"""django-money: a price is its amount and its currency, which are two columns."""

import json
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from django import forms
from django.db import models
from django.db.models import Q
from django.http import QueryDict

from handrail import InputError, entities

_SHAPE = 'Send a price as {"amount": "10.00", "currency": "USD"}.'
_WITH_CURRENCY = re.compile(r"\s*(\S+)\s+([A-Za-z]{3})\s*")


class MoneyAdapter(entities.FieldAdapter):
    """Serves ``MoneyField``. A caller may send one part alone, and the amount takes ``add`` and ``multiply``."""

    kind = "money"

    def __init__(self, field: Any) -> None:
        from djmoney.utils import get_currency_field_name

        super().__init__(field)
        self.currency_column: str = get_currency_field_name(field.name, field)
        self.other_columns = [self.currency_column]
        self.amount = entities.adapter_of(
            models.DecimalField(max_digits=field.max_digits, decimal_places=field.decimal_places)
        )

    def describe(self) -> dict[str, Any]:
        example = {"amount": "10", "currency": self._default_currency() or "USD"}
        return {"type": self.kind, "decimal_places": self.column.decimal_places, "example": example}

    def get(self, row: models.Model) -> Any:
        price = super().get(row)
        if not hasattr(price, "currency"):
            return price
        # The field keeps the price that it gave last, even after the currency's column has been assigned.
        currency = str(getattr(row, self.currency_column))
        return price if str(price.currency) == currency else self._money(price.amount, currency)

    def encode(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):  # An add form starts with the two parts.
            value = getattr(value, "amount", value), getattr(value, "currency", None)
        amount, currency = value
        if amount is None:
            return None
        amount = Decimal(str(amount))
        padded = Decimal(f"{amount:.{self.column.decimal_places}f}")
        text = f"{padded if padded == amount else amount:f}"
        return {"amount": text, "currency": str(currency)} if currency else text

    def decode(self, data: Any) -> Any:
        if isinstance(data, dict):
            return self._money(data["amount"], data["currency"])
        return self.amount.decode(data)  # Release 0.1 recorded the amount alone.

    def same(self, left: Any, right: Any) -> bool:
        left, right = (side if isinstance(side, dict) else {"amount": side} for side in (left, right))
        currencies = {side["currency"] for side in (left, right) if "currency" in side}
        return len(currencies) <= 1 and self.amount.same(left["amount"], right["amount"])

    def diff_text(self, shown: Any) -> str:
        return "{amount} {currency}".format(**shown) if isinstance(shown, dict) else super().diff_text(shown)

    def is_relative(self, sent: Any) -> bool:
        parts = self._parts(sent)
        return len(parts) == 1 or self.amount.is_relative(parts["amount"])

    def complete(self, sent: Any, current: Any) -> Any:
        now = {"currency": self._default_currency()} | self._parts(current)
        parts = now | self._parts(sent)
        if parts["amount"] is None and "amount" not in self._parts(sent):
            raise InputError(f"This price is empty, so a currency alone cannot be set. {_SHAPE}")
        return parts | {"amount": self.amount.complete(parts["amount"], now["amount"])}

    def parse(self, sent: Any) -> Any:
        parts = self._parts(sent)
        if "amount" in parts and (amount := self.amount.parse(parts["amount"])) is None:
            return None
        if "amount" not in parts or not parts.get("currency"):
            raise InputError(_SHAPE)
        return self._money(amount, self._currency(parts["currency"]))

    def post(self, data: QueryDict, name: str, form_field: forms.Field, value: Any) -> None:
        has_two_inputs = isinstance(form_field, forms.MultiValueField)
        if isinstance(value, Decimal) and has_two_inputs:
            value = [value, None]
        super().post(data, name, form_field, value if has_two_inputs else getattr(value, "amount", value))

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        name, rest = self.field.name, list(parts[1:])
        if parts and parts[0] == "currency":
            if rest not in ([], ["exact"], ["in"]):
                raise InputError(f'A currency takes one code, or a list of them as "{name}__currency__in".')
            codes = [self._currency(code) for code in (sent if isinstance(sent, list) and rest == ["in"] else [sent])]
            return Q(**{f"{self.currency_column}__in": codes, f"{name}__isnull": False})
        if parts and parts[0] == "amount":
            return self.amount.compare(name, rest, sent)
        given = self._parts(sent)
        if "currency" not in given:
            return self.amount.compare(name, parts, given["amount"], ["amount", "currency"])
        if "amount" not in given:
            raise InputError(f'To find a currency, use the key "{name}__currency".')
        return self.amount.compare(name, parts, given["amount"]) & self.filter(["currency"], given["currency"])

    def _parts(self, sent: Any) -> dict[str, Any]:
        """Return the ``amount``, the ``currency`` or both, whichever a caller has sent."""
        if isinstance(sent, str) and (match := _WITH_CURRENCY.fullmatch(sent)):
            return {"amount": match[1], "currency": match[2]}
        if isinstance(sent, str) and sent.lstrip().startswith("{"):
            try:
                sent = json.loads(sent)
            except (ValueError, RecursionError):
                raise InputError(_SHAPE) from None
        if hasattr(sent, "currency"):
            return {"amount": sent.amount, "currency": str(sent.currency)}
        if not isinstance(sent, dict) or sent.keys() & {"add", "multiply"}:
            return {"amount": sent}
        if not sent or sent.keys() - {"amount", "currency"}:
            raise InputError(_SHAPE)
        return sent

    def _currency(self, sent: Any) -> str:
        from moneyed import CURRENCIES

        if (code := str(sent).strip().upper()) not in CURRENCIES:
            raise InputError(f'{json.dumps(code[:20])} is not a currency. Send its code, such as "USD".')
        return code

    def _default_currency(self) -> str | None:
        default = self.column.default_currency
        return None if (default := default() if callable(default) else default) is None else str(default)

    def _money(self, amount: Any, currency: str) -> Any:
        from djmoney.money import Money

        return Money(amount, currency, decimal_places=self.column.decimal_places)


entities.register_field("djmoney.models.fields.MoneyField", MoneyAdapter)
