from django.contrib import admin
from django.core.exceptions import PermissionDenied

from benchmarks.shop.models import Bundle, Category, Part, Product

admin.site.register(Category)


@admin.register(Product)
class ProductAdmin(admin.ModelAdmin):
    ordering = ["id"]
    readonly_fields = ["updated_at"]


class PartInline(admin.TabularInline):
    model = Part


@admin.register(Bundle)
class BundleAdmin(ProductAdmin):
    inlines = [PartInline]

    def get_exclude(self, request, obj=None):
        return [] if request.user.is_superuser else ["margin"]

    def change_view(self, request, object_id, form_url="", extra_context=None):
        if request.method == "POST" and request.user.username == "trainee":
            raise PermissionDenied
        return super().change_view(request, object_id, form_url, {"subtitle": "Prices include tax"})

    def save_model(self, request, obj, form, change):
        obj.name = " ".join(obj.name.split())
        super().save_model(request, obj, form, change)
