from django.contrib import admin

from tests.zoo.models import Specimen

admin.site.register(Specimen)
