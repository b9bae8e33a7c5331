"""The upload and export links. A server's ``urls`` include them; a site without one includes this module."""

from django.urls import path

from handrail.db.connections import endpoint
from handrail.entities.catalogue.exporting import download
from handrail.entities.catalogue.files import upload

urlpatterns = [
    path("handrail/upload/<str:token>/", endpoint(upload), name="handrail-upload"),
    path("handrail/upload/<str:token>/<str:name>", endpoint(upload)),
    path("handrail/export/<uuid:key>/", endpoint(download), name="handrail-export"),
]
