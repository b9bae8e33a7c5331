import codecs

from django.core.validators import RegexValidator
from django.db import models
from encrypted_fields import fields as fernet
from encrypted_model_fields import fields as model_fields


class Scrambled(models.CharField):
    """A site's own cipher, which neither its name nor its package gives away."""

    def get_prep_value(self, value):
        return value and codecs.encode(value, "rot13")

    def from_db_value(self, value, expression, connection):
        return value and codecs.decode(value, "rot13")


class Lowered(models.CharField):
    """A site's own field that encrypts nothing."""

    def from_db_value(self, value, expression, connection):
        return value and value.lower()


class Patient(models.Model):
    name = fernet.EncryptedCharField(max_length=50)
    diagnosis = model_fields.EncryptedTextField(blank=True)
    weight = fernet.EncryptedIntegerField(default=70)
    born = fernet.EncryptedDateField(null=True, blank=True)
    allergy = Scrambled(max_length=50, blank=True)
    ward = Lowered(max_length=50, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self):
        return self.name


class Visit(models.Model):
    patient = models.ForeignKey(Patient, models.CASCADE, related_name="visits")
    finding = model_fields.EncryptedCharField(max_length=50)

    def __str__(self):
        return f"Visit of {self.patient}"


class Service(models.Model):
    title = models.CharField(max_length=50)
    api_key = models.CharField(max_length=50, validators=[RegexValidator("^[^!]*$", "%(value)s has a bad sign.")])
    client_secret = models.TextField(blank=True)
    pw_hash = models.CharField(max_length=50, blank=True)
    secretary = models.CharField(max_length=50, blank=True)
    config = models.JSONField(default=dict, blank=True)

    def __str__(self):
        return f"{self.title} {self.api_key[:6]}" if self.title == "Careless" else self.title


class Hook(models.Model):
    service = models.ForeignKey(Service, models.CASCADE, related_name="hooks")
    event = models.CharField(max_length=50)
    access_token = models.CharField(max_length=50)

    def __str__(self):
        return f"{self.event} {self.service.client_secret}"
