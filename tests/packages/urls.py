from django.contrib import admin
from django.urls import include, path

from tests.packages.demo import autocomplete_light, otp, unfold

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("handrail.entities.urls")),
    path("otp/", otp.site.urls),
    path("unfold/", unfold.site.urls),
    path("suppliers/", autocomplete_light.SupplierAutocomplete.as_view(), name="supplier-autocomplete"),
]
