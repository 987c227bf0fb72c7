import os

from django.db import models


class Tag(models.Model):
    class Meta:
        db_table = f"shop_tag_{os.getpid()}"


class Order(models.Model):
    reference = models.TextField(unique=True)
    total = models.DecimalField(max_digits=10, decimal_places=2, default=0)
    status = models.TextField(default="new")
    tags = models.ManyToManyField(Tag)
    label = models.ForeignKey(Tag, null=True, on_delete=models.SET_NULL, related_name="labelled")

    class Meta:
        db_table = f"shop_order_{os.getpid()}"  # test processes may share one PostgreSQL database


class Note(models.Model):
    order = models.ForeignKey(Order, on_delete=models.CASCADE)
    text = models.TextField()

    class Meta:
        db_table = f"shop_note_{os.getpid()}"


class Reminder(Note):
    days = models.IntegerField(default=1)

    class Meta:
        db_table = f"shop_reminder_{os.getpid()}"
