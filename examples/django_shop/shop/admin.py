from django.contrib import admin

from shop.flows import approval
from shop.models import Order
from stagework.integrations.django import DjangoUsers, get_engine, reference


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    list_display = ("item", "total", "shipped")

    def save_model(self, request, order, form, change):
        """The admin saves in a transaction, so a new order and its approval commit together."""
        super().save_model(request, order, form, change)
        if not change:
            get_engine().start(approval, {"order": reference(order)}, actor=DjangoUsers().actor(request.user))
