import uuid

from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models


class Base(AbstractBaseUser):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    profile = models.JSONField(default=dict)

    USERNAME_FIELD = "email"
    objects = BaseUserManager()

    class Meta:
        abstract = True


class Plain(Base):
    def has_perm(self, name, obj=None):
        return name == "auth.add_group"


class Member(Base, PermissionsMixin):
    pass


class Child(Member):
    rank = models.DecimalField(max_digits=4, decimal_places=2, default=1)


class Present(BaseUserManager):
    gone = []

    def get_queryset(self):
        return super().get_queryset().exclude(email__in=self.gone)


class Filtered(Member):
    objects = Present()
