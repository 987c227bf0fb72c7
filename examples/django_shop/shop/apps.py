from django.apps import AppConfig

from stagework.integrations.django import enforce_guards, get_engine


class ShopConfig(AppConfig):
    name = "shop"

    def ready(self):
        enforce_guards(get_engine(), self.get_model("Order"))
