"""django-fernet-encrypted-fields: equal texts are stored differently, so no query can compare them."""

from django.contrib import admin
from encrypted_fields.fields import EncryptedCharField

from handrail import entities
from tests.packages.case import Case
from tests.packages.demo.models import Named


class Patient(Named):
    diagnosis = EncryptedCharField(max_length=40)


admin.site.register(Patient, search_fields=["name"])
entities.expose(Patient, write=True, delete=True)


def rows(user):
    Patient.objects.create(name="First", diagnosis="Measles")
    Patient.objects.create(name="Second", diagnosis="Mumps")


CASES = {"encrypted": Case(Patient, rows, add={"name": "New", "diagnosis": "Gout"}, change={"diagnosis": "Gout"})}
