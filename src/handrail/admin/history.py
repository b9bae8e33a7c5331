"""This module mounts the pages of the history in Django's admin."""

from handrail.admin.pages import Records
from handrail.views.records import HistorySection


class HistoryAdmin(Records, HistorySection):
    """This lists changes, shows each, and undoes one or several."""

    class Media:
        css = {"all": ["handrail/proposals.css"]}
        js = ["handrail/proposals.js"]
