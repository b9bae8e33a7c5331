from wagtail import hooks
from wagtail.admin.views.generic import IndexView
from wagtail.admin.viewsets.model import ModelViewSet, ModelViewSetGroup

from tests.wagtail.cms.models import Berth


class BerthList(IndexView):
    def get_base_queryset(self):
        return super().get_base_queryset().filter(is_reserved=False)


class BerthViewSet(ModelViewSet):
    model = Berth
    form_fields = ["name", "length"]
    index_view_class = BerthList


class Harbour(ModelViewSetGroup):
    items = (BerthViewSet,)


hooks.register("register_admin_viewset", Harbour)
