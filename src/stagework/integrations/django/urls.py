"""The console and the API, for `path("flows/", include("stagework.integrations.django.urls"))`."""

from django.urls import path

from stagework.integrations.django.views import case, console

app_name = "stagework"
urlpatterns = [
    path("", console, name="console"),
    path("instances/<str:id>", case, name="case"),
    path("<path:page>", console),
]
