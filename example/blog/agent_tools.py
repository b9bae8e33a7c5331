from dataclasses import dataclass

from blog.models import Article, Author, Image, Tag
from handrail import Result, entities, tool
from handrail.ui.picker import media_pick


def sets_a_price(ctx, write):
    """A contributor's agent may ask for a new price, but an editor decides."""
    return "price" in write.values and not ctx.user.has_perm("blog.publish_article")


entities.expose(Author)
entities.expose(Tag)
entities.expose(Image, write=True)
entities.expose(Article, write=True, approval=sets_a_price)


@tool(permission="blog.change_article", operation="write")
def set_hero(article: Article, image: Image, alt: str = "") -> Article:
    """Make an image the article's hero. Save the article to keep the change."""
    article.hero, article.hero_alt = image, alt
    return article


choose_hero = media_pick.using(
    name="choose_hero",
    description="Let the user choose an article's hero from a grid of images. Pass the article as entity.",
    locked={"field": "hero", "type": "blog.image", "multiple": False},
)


@dataclass
class Found:
    ids: list[int]
    titles: list[str]


@tool(permission="blog.view_image", operation="read")
def find_images(query: str = "") -> Result[Found]:
    """Search the image library by title. Pass an image on as blog.image:ID."""
    images = Image.objects.filter(title__icontains=query.strip())
    shown = images[:20]
    return Result(
        Found(ids=[image.pk for image in shown], titles=[image.title for image in shown]),
        message=f"Showing {len(shown)} of {images.count()} matching images.",
        meta={"previews": {str(image.pk): image.file.url for image in shown}},
    )
