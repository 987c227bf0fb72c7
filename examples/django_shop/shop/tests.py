"""For `manage.py test`. The console and the engine see each test's transaction."""

from django.contrib.auth.models import Group, User
from django.test import TestCase

from shop.flows import approval
from shop.models import Order
from stagework.integrations.django import get_engine, reference


class Approval(TestCase):
    def test_a_manager_approves_and_the_order_ships(self):
        mia = User.objects.create_user("mia")
        mia.groups.add(Group.objects.get_or_create(name="managers")[0])
        case = get_engine().start(approval, {"order": reference(Order.objects.create(item="Desk", total=400))})
        self.client.force_login(mia)
        self.assertContains(self.client.get("/flows/"), "Desk for 400.00 EUR")
        self.client.post(f"/flows/api/instances/{case.id}/actions/approve", {}, content_type="application/json")
        get_engine().run_due()
        self.assertTrue(Order.objects.get().shipped)
