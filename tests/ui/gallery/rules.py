from django.contrib import admin

from tests.ui.gallery.models import Album, Photo

site = admin.AdminSite("gallery")
site.register(Album)


@admin.register(Photo, site=site)
class PhotoAdmin(admin.ModelAdmin):
    search_fields = ["caption"]

    def get_queryset(self, request):
        return super().get_queryset(request).exclude(secrecy="unlisted")

    def has_view_permission(self, request, obj=None):
        return super().has_view_permission(request, obj) and not (obj and obj.secrecy == "refused")

    def has_change_permission(self, request, obj=None):
        return False

    def get_fields(self, request, obj=None):
        return ["caption"] if obj and obj.secrecy == "file" else ["caption", "file"]
