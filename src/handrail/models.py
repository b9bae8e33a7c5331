"""These models are Handrail's tables."""

import uuid
from datetime import datetime, timedelta
from typing import Any, ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from handrail.conf import setting


class Handle(models.Model):
    """A handle holds one user's stored value, upload or draft."""

    id = models.UUIDField(primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=16)
    # Bytes, since a JSON column would reorder keys, round numbers and refuse NUL.
    data = models.BinaryField()
    # The bytes that count towards the user's limit. Small handles weigh nothing, so the sum reads few rows.
    weight = models.PositiveBigIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
        # All that the sum needs, since SQLite would read through each row's data to reach its later columns.
        indexes = (models.Index(fields=("user", "weight", "expires_at", "id"), name="handrail_handle_weight"),)

    def __str__(self) -> str:
        return f"{self.kind} handle"


class Attributed(models.Model):
    """These columns record who asked for a write, and through what."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # Kept beside the key, so that the record outlives the account.
    username = models.CharField(max_length=255)
    invoker = models.CharField(max_length=64)
    credential = models.CharField("token", max_length=255, blank=True)
    # Names change and repeat, so this identifies the token or the OAuth grant: see ``Caller.connection``.
    connection = models.CharField(max_length=255, blank=True, default="")
    client = models.CharField(max_length=255, blank=True)
    tool = models.CharField(max_length=64)
    # A fingerprint of the user, the tool and its arguments, by which a repeat of the call is noticed.
    request = models.CharField(max_length=32, blank=True, default="", db_index=True)
    undoes = models.UUIDField(null=True, blank=True)
    at = models.DateTimeField("time", db_index=True)

    class Meta:
        abstract = True
        indexes: ClassVar[tuple[models.Index, ...]] = (
            models.Index(fields=("connection", "at"), name="handrail_%(class)s_connection"),
        )


class Edit(Attributed):
    """An edit records what one call did to one row. The edits of a call share a ``change``."""

    change = models.UUIDField(db_index=True)
    approver = models.CharField(max_length=255, blank=True)
    type = models.CharField(max_length=200)
    row_id = models.TextField()
    # A digest of the type and the id, since a text key may be too long to index.
    row_digest = models.CharField(max_length=32, db_index=True)
    verb = models.CharField(max_length=8)
    label = models.CharField(max_length=255)
    irreversible = models.CharField(max_length=255, blank=True, help_text="Why it cannot be undone.")
    data = models.TextField()

    class Meta(Attributed.Meta):
        default_permissions = ()
        verbose_name_plural = "history"
        indexes = (*Attributed.Meta.indexes, models.Index(fields=("undoes",), name="handrail_edit_undoes"))

    def __str__(self) -> str:
        return f"Change {self.change}"


class Proposal(Attributed):
    """A proposal holds the writes of one call until a person decides on them."""

    class Status(models.TextChoices):
        """A proposal is stored with one of these."""

        WAITING = "waiting"
        APPROVED = "approved"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"

    id = models.UUIDField(primary_key=True)
    data = models.TextField()
    # Of the writes, so that a repeated call finds its proposal instead of making another.
    digest = models.CharField(max_length=64, db_index=True)
    # The references and handles that it concerns, each between line breaks.
    targets = models.TextField()
    status = models.CharField(max_length=9, choices=Status, default=Status.WAITING, db_index=True)
    decided_by = models.CharField(max_length=255, blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    reason = models.TextField(blank=True)
    change = models.UUIDField(null=True, blank=True)
    # The session keys and the address of the proposer's call. It is null where they are not known.
    origin = models.JSONField(null=True, editable=False)

    class Meta(Attributed.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return f"Proposal {self.id}"

    @property
    def expires_at(self) -> datetime:
        """Return the deadline for a decision. A proposal waits only as long as the handles that hold its files."""
        kept = setting("HISTORY_DAYS")
        return self.at + timedelta(days=setting("HANDLE_DAYS") if kept is None else min(kept, setting("HANDLE_DAYS")))

    @property
    def state(self) -> str:
        """Return the status, or "expired"."""
        is_late = self.status == self.Status.WAITING and self.expires_at <= timezone.now()
        return "expired" if is_late else str(self.status)


class Token(models.Model):
    """A bearer token acts as its user. Only a hash of its secret is kept."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="handrail_tokens", verbose_name=_("user")
    )
    name = models.CharField(_("name"), max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The secret's first characters, by which a person finds the token that a client holds.
    prefix = models.CharField(_("prefix"), max_length=16, editable=False)
    # An unattended agent has this id. Its secret is then no bearer token, and only gets it OAuth access tokens.
    client_id = models.CharField(_("client id"), max_length=64, blank=True, db_index=True, editable=False)
    read_only = models.BooleanField(_("read only"), default=False)
    # The names of the only tools that the token reaches. Null is no limit, and an empty list reaches none.
    tools = models.JSONField(_("tools"), null=True, blank=True)
    # The site's own session keys, such as a tenant. It is null where nobody has said what they are.
    session = models.JSONField(null=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    expires_at = models.DateTimeField(_("expires"))
    last_used_at = models.DateTimeField(_("last used"), null=True, editable=False)
    revoked_at = models.DateTimeField(_("revoked"), null=True, editable=False)

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return self.name or self.prefix

    @property
    def is_live(self) -> bool:
        return self.revoked_at is None and self.expires_at > timezone.now()


class Connection(Token):
    """This proxy gives the page of tokens and OAuth grants a place in the admin's index."""

    class Meta:
        proxy = True
        verbose_name = _("connection")
        verbose_name_plural = _("connections")
        default_permissions = ()


class OAuthSession(models.Model):
    """This holds the site's session keys from the login that gave an OAuth client consent."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    # The checksums of the connection's present code or refresh token, and of its access token.
    renewal = models.CharField(max_length=64, unique=True)
    access = models.CharField(max_length=64, db_index=True)
    # The checksum of the first code with its client and its PKCE challenge, by which a replay of it is known.
    exchange = models.CharField(max_length=64, blank=True, db_index=True)
    keys = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"OAuth session {self.pk}"


class ClientKeys(models.Model):
    """These are the public keys of an OAuth client that signs assertions, or the address of those keys."""

    # The checksum of the client's id, which may be a URL in which the letter case counts.
    client = models.CharField(max_length=64, unique=True)
    jwks = models.JSONField(null=True)
    url = models.TextField(blank=True)
    # This is false for a client that may also come without any credentials.
    required = models.BooleanField(default=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Client keys {self.pk}"


class ToolConfigurations(models.Manager["ToolConfiguration"]):
    """This manager lets fixtures use natural keys."""

    def get_by_natural_key(self, server: str, name: str) -> "ToolConfiguration":
        return self.get(server=server, name=name)


class ToolConfiguration(models.Model):
    """An administrator sets here how a server offers one tool, or switches it off."""

    # With counted keys, loading one site's rows into another would overwrite unrelated rows.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    tool = models.CharField(_("tool"), max_length=64)
    # Empty stands for every caller, on a server or not.
    server = models.CharField(_("server"), max_length=150, blank=True)
    name = models.CharField(_("name"), max_length=64, blank=True)
    description = models.TextField(_("description"), blank=True)
    locked = models.JSONField(_("locked inputs"), default=dict, blank=True)
    # Names, since a relation would open the tool to everyone when its last group is deleted. Empty is no limit.
    groups = models.JSONField(_("only for groups"), default=list, blank=True)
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
    """This proxy gives the explorer a permission and a place in the admin's index."""

    class Meta:
        proxy = True
        verbose_name = _("tool explorer")
        verbose_name_plural = _("tool explorer")
        default_permissions = ()
        permissions = (("use_explorer", "Can use the tool explorer"),)


class Job(models.Model):
    """A job is long work that a worker of the site's task backend does for a user."""

    id = models.UUIDField(primary_key=True)
    # It is null for an anonymous caller.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    title = models.CharField(max_length=255)
    tool = models.CharField(max_length=64, blank=True)
    proposal = models.UUIDField(null=True, db_index=True)
    credential = models.CharField(max_length=255, blank=True)
    connection = models.CharField(max_length=255, blank=True)
    # A fingerprint of the caller's session keys and address, which tells one tenant's job from another's.
    place = models.CharField(max_length=64, blank=True)
    # The note that holds the call's idempotency key.
    key = models.CharField(max_length=64, blank=True)
    status = models.CharField(max_length=14, default="queued")
    # Each claim by a worker has its own, and only the last one can commit.
    run = models.UUIDField(null=True)
    done = models.FloatField(default=0)
    total = models.FloatField(null=True)
    stage = models.CharField(max_length=255, blank=True)
    # Why it failed without a result.
    reason = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    expires_at = models.DateTimeField(db_index=True)
    # These three are encrypted.
    questions = models.BinaryField(null=True)
    result = models.BinaryField(null=True)
    call = models.BinaryField(null=True)

    class Meta:
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        default_permissions = ()

    def __str__(self) -> str:
        return f"Job {self.id}"


class Note(models.Model):
    """A note is short-lived data that workers share, such as a client's answer or a count of calls."""

    key = models.CharField(primary_key=True, max_length=64)
    data = models.BinaryField(null=True)
    count = models.PositiveBigIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
