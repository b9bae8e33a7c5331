import uuid
from typing import Any

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _


class ToolConfigurations(models.Manager["ToolConfiguration"]):
    def get_by_natural_key(self, server: str, name: str) -> "ToolConfiguration":
        return self.get(server=server, name=name)


class ToolConfiguration(models.Model):
    """An administrator's word on one tool: how a server offers it, or that it is switched off."""

    # With counted keys, loading one site's rows into another would overwrite unrelated rows.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tool = models.CharField(_("tool"), max_length=64)
    # Empty stands for every caller, on a server or not.
    server = models.CharField(_("server"), max_length=150, blank=True)
    name = models.CharField(_("name"), max_length=64, blank=True)
    description = models.TextField(_("description"), blank=True)
    locked = models.JSONField(_("locked inputs"), default=dict, blank=True)
    enabled = models.BooleanField(_("switched on"), default=True)

    objects = ToolConfigurations()

    class Meta:
        verbose_name = _("tool configuration")
        verbose_name_plural = _("tool configurations")
        constraints = (
            models.UniqueConstraint(
                fields=("server", "name"),
                name="handrail_one_configuration_a_name",
                violation_error_message=_("That name is configured there already. Change that row, or the name."),
            ),
        )

    def __str__(self) -> str:
        names = {"name": self.name, "server": self.server}
        return (gettext("%(name)s on %(server)s") if self.server else gettext("%(name)s everywhere")) % names

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.clean()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        self.name = self.name or self.tool

    def natural_key(self) -> tuple[str, str]:
        return self.server, self.name


class Explorer(ToolConfiguration):
    """Gives the explorer, which has no rows, a permission and a place in the admin's index."""

    class Meta:
        proxy = True
        verbose_name = _("tool explorer")
        verbose_name_plural = _("tool explorer")
        default_permissions = ()
        permissions = (("use_explorer", "Can use the tool explorer"),)
