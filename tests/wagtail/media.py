"""Collections, images and documents, and users with permissions on them."""

from base64 import b64encode
from io import BytesIO

from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from PIL import Image as Pillow
from wagtail.documents.models import Document
from wagtail.images.models import Image
from wagtail.models import Collection, GroupCollectionPermission


def png(colour="red", size=(600, 400)):
    Pillow.new("RGB", size, colour).save(file := BytesIO(), "PNG")
    return file.getvalue()


def upload(name, content):
    """Return a file as a caller sends it in a value."""
    return {"name": name, "base64": b64encode(content).decode()}


def collection(name):
    return Collection.get_first_root_node().add_child(name=name)


def image(title, place, colour="red", **values):
    return Image.objects.create(title=title, collection=place, file=ContentFile(png(colour), "photo.png"), **values)


def document(title, place, text="Minutes of the meeting", **values):
    return Document.objects.create(title=title, collection=place, file=ContentFile(text, "minutes.txt"), **values)


def allow(user, place, *verbs):
    """Give the user's group these permissions on the images and documents of a collection, and return the user."""
    for permission in Permission.objects.filter(
        codename__in=[f"{v}_{m}" for v in verbs for m in ("image", "document")]
    ):
        GroupCollectionPermission.objects.create(group=user.groups.get(), collection=place, permission=permission)
    return type(user).objects.get(pk=user.pk)
