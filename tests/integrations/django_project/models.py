from django.db import models


class Order(models.Model):
    shipments = models.IntegerField(default=0)
