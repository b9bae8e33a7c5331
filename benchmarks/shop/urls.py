urlpatterns = []  # each work sets its own: see benchmarks.shop.site
