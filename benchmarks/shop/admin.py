from django.contrib import admin

from benchmarks.shop.models import Category, Product

admin.site.register(Category)


@admin.register(Product)
class ProductAdmin(admin.ModelAdmin):
    ordering = ["id"]
    readonly_fields = ["updated_at"]
