from handrail.contrib import wagtail

wagtail.expose_all(write=True, delete=True)
