from django.db import models
from django.urls import reverse


class Order(models.Model):
    item = models.CharField(max_length=100)
    total = models.DecimalField(max_digits=9, decimal_places=2)
    shipped = models.BooleanField(default=False, editable=False)

    def __str__(self):
        return f"{self.item} for {self.total} EUR"

    def get_absolute_url(self):
        return reverse("admin:shop_order_change", args=[self.pk])
