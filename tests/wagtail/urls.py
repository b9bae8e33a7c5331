from django.conf.urls.i18n import i18n_patterns
from django.urls import include, path
from wagtail import urls as page_urls
from wagtail.admin import urls as admin_urls
from wagtail.documents import urls as document_urls

urlpatterns = [
    path("admin/", include(admin_urls)),
    path("documents/", include(document_urls)),
    *i18n_patterns(path("", include(page_urls)), prefix_default_language=False),
]
