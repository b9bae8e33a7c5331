"""The newsroom's rules. They are written once, here, and hold for people and agents alike."""

from django.contrib import admin
from django.utils import timezone
from django.utils.html import format_html

from blog.models import Article, Author, Image, Source, Tag


def is_editor(request):
    return request.user.has_perm("blog.publish_article")


class SourceInline(admin.TabularInline):
    model = Source
    extra = 0


@admin.register(Article)
class ArticleAdmin(admin.ModelAdmin):
    """An editor sees and edits everything. A contributor has their own articles, no notes, and cannot publish."""

    list_display = ["title", "author", "status", "price", "updated_at"]
    list_filter = ["status", "tags"]
    search_fields = ["title", "body"]
    prepopulated_fields = {"slug": ["title"]}
    filter_horizontal = ["tags"]
    inlines = [SourceInline]
    actions = ["publish"]

    def get_queryset(self, request):
        articles = super().get_queryset(request)
        return articles if is_editor(request) else articles.filter(author__user=request.user)

    def get_exclude(self, request, obj=None):
        return [] if is_editor(request) else ["notes"]

    def get_readonly_fields(self, request, obj=None):
        return ["updated_at"] if is_editor(request) else ["status", "published_at", "updated_at"]

    def formfield_for_foreignkey(self, db_field, request, **kwargs):
        if db_field.name == "author" and not is_editor(request):
            kwargs["queryset"] = Author.objects.filter(user=request.user)
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def has_publish_permission(self, request):
        return is_editor(request)

    @admin.action(description="Publish selected articles", permissions=["publish"])
    def publish(self, request, queryset):
        now = timezone.now()
        waiting = queryset.exclude(status=Article.Status.PUBLISHED)
        count = waiting.update(status=Article.Status.PUBLISHED, published_at=now, updated_at=now)
        self.message_user(request, f"Published {count}.")


@admin.register(Author)
class AuthorAdmin(admin.ModelAdmin):
    search_fields = ["name"]


@admin.register(Tag)
class TagAdmin(admin.ModelAdmin):
    search_fields = ["name"]


@admin.register(Image)
class ImageAdmin(admin.ModelAdmin):
    list_display = ["title", "preview"]
    search_fields = ["title"]

    @admin.display
    def preview(self, image):
        return format_html('<img src="{}" alt="" width="160">', image.file.url)
