import uuid

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.db import models


class Member(AbstractBaseUser):
    """No username, no groups and no number for a key."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)

    objects = BaseUserManager()
    USERNAME_FIELD = "email"

    def has_perm(self, perm, obj=None):
        return self.is_staff

    def has_module_perms(self, app_label):
        return self.is_staff


class Board(models.Model):
    name = models.CharField(max_length=20, blank=True)
    words = ArrayField(models.CharField(max_length=10), default=list, blank=True)
    days = ArrayField(models.DateField(), null=True, blank=True)
    grid = ArrayField(ArrayField(models.IntegerField()), default=list, blank=True)

    class Meta:
        required_db_vendor = "postgresql"
