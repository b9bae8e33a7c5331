from newsroom import urls as newsroom

urlpatterns = [*newsroom.urlpatterns]
