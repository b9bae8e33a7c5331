"""The newsroom's two roles, as groups."""

from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q

from blog.models import Author

ROLES = {
    "editor": Q(),
    "contributor": Q(codename__startswith="view_")
    | Q(codename__in=["add_article", "change_article"])
    | Q(content_type__model="source"),
}


def staff_member(role):
    """Return the user named after a role, with its group and a byline. A new one's password is the role's name."""
    if user := User.objects.filter(username=role).first():
        return user
    group, _ = Group.objects.get_or_create(name=f"{role.title()}s")
    group.permissions.add(*Permission.objects.filter(ROLES[role], content_type__app_label="blog"))
    user = User.objects.create_user(role, password=role, is_staff=True)
    user.groups.add(group)
    Author.objects.create(user=user, name=f"The {role.title()}")
    return user
