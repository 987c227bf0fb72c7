"""Django's users and groups as a directory."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import Q

from stagework.core.instance.actor import Actor
from stagework.core.tasks.handover import OPERATOR

MOST_FOUND = 200


def _manager_id(user: Any) -> Any:
    return getattr(user, "manager_id", None)


class DjangoUsers:
    """The active users, by primary key, with their groups' names as roles. A superuser is an operator too.

    `manager` gives the primary key of a user's manager, or None. By default it reads the user model's `manager_id`.
    """

    def __init__(self, manager: Callable[[Any], Any] = _manager_id) -> None:
        self._manager = manager

    def get(self, id: str, /) -> Actor | None:
        try:
            found = self._actors(_users().filter(pk=id))
        except (ValueError, ValidationError, OverflowError):  # no primary key looks like that
            return None
        return next((one for one in found if one.id == id), None)  # "07" finds the user 7, but is another id

    def with_role(self, role: str, tenant: str | None, /) -> list[Actor]:
        holds = Q(groups__name=role) if _has("groups") else Q(pk__in=[])
        if role == OPERATOR and _has("is_superuser"):
            holds |= Q(is_superuser=True)
        return self._actors(_users().filter(holds).distinct())

    def search(self, text: str, tenant: str | None, /) -> list[Actor]:
        """A part of a name finds only staff and the members of groups, or a site's customers could list each other."""
        model: Any = get_user_model()
        handles = [name for name in (model.USERNAME_FIELD, model.get_email_field_name()) if _has(name)]
        columns = [*handles, *filter(_has, ("first_name", "last_name", "name", "full_name"))]
        listed = {"is_staff": Q(is_staff=True), "groups": Q(groups__isnull=False)}
        fits = reduce(or_, (test for name, test in listed.items() if _has(name)), Q(pk__in=[]))
        for word in text.split()[:10]:
            fits &= reduce(or_, (Q(**{f"{column}__icontains": word}) for column in columns))
        for column in handles if text else ():
            fits |= Q(**{f"{column}__iexact": text})
        return self._actors(_users().filter(fits).distinct().order_by(model.USERNAME_FIELD)[:MOST_FOUND])

    def _actors(self, users: Any) -> list[Actor]:
        return [self.actor(user) for user in users if user.is_active]

    def actor(self, user: Any) -> Actor:
        """A user as an actor, for `actor=`."""
        full_name = user.get_full_name() if hasattr(user, "get_full_name") else ""
        groups = [group.name for group in user.groups.all()] if hasattr(user, "groups") else []
        return Actor(
            user.pk,
            [*groups, OPERATOR] if getattr(user, "is_superuser", False) and OPERATOR not in groups else groups,
            name=full_name or str(user.get_username()),
            email=getattr(user, user.get_email_field_name(), None),
            manager=self._manager(user),
        )


def _has(field: str) -> bool:
    """A project's own user model may lack any of the usual fields."""
    return any(one.name == field for one in get_user_model()._meta.get_fields())


def _users() -> Any:
    users = get_user_model()._default_manager.all()
    return users.prefetch_related("groups") if _has("groups") else users
