"""A guard's denial in Django's admin: an error in the form, or a message above the page.

What a guard denies is known only once the write has been tried, with its inlines and relations. So the admin's view
is wrapped. A denied save has been rolled back, and the view then runs again with a form that carries the error.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import router, transaction
from django.http import HttpResponseRedirect

from stagework.errors import GuardDenied
from stagework.integrations.django.users import DjangoUsers
from stagework.integrations.enforcement import Enforcement

View = Callable[..., Any]


def install(active: list[Enforcement]) -> None:
    """Wrap every `ModelAdmin`, since any of them may write a guarded record through an inline or a cascade."""
    from django.contrib.admin import options  # only now, since importing this package must not load other apps

    admin: Any = options.ModelAdmin
    admin.get_form = _with_denial(admin.get_form)
    admin.changeform_view = _as_form_error(admin.changeform_view)
    for name in "changeform_view", "delete_view", "changelist_view":
        setattr(admin, name, _as_message(getattr(admin, name), active))


def _with_denial(get_form: View) -> View:
    @wraps(get_form)
    def wrapper(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        form = get_form(self, request, *arguments, **options)
        if (denial := getattr(request, "stagework_denial", None)) is None:
            return form

        def full_clean(self: Any) -> None:
            form.full_clean(self)
            self.add_error(None, denial.message)

        return type(form)(form.__name__, (form,), {"full_clean": full_clean})

    return wrapper


def _as_form_error(view: View) -> View:
    @wraps(view)
    def wrapper(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return view(self, request, *arguments, **options)
        except GuardDenied as denial:
            request.stagework_denial = denial
        return view(self, request, *arguments, **options)

    return wrapper


def _as_message(view: View, active: list[Enforcement]) -> View:
    @wraps(view)
    def wrapper(self: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        if request.method != "POST" or not active:
            return view(self, request, *arguments, **options)
        try:
            with _writing(self.model, request, active):
                return view(self, request, *arguments, **options)
        except GuardDenied as denial:
            self.message_user(request, denial.message, messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())

    return wrapper


@contextmanager
def _writing(model: Any, request: Any, active: list[Enforcement]) -> Iterator[None]:
    """Guards see the admin's user, unless the application names the actor itself."""
    with ExitStack() as stack:
        for enforcement in active:
            if isinstance(users := enforcement.people, DjangoUsers) and not enforcement.has_actor():
                stack.enter_context(enforcement.acting_as(users.actor(request.user)))
        if request.POST.get("action") == "delete_selected":  # it logs the deletions before it tries them
            stack.enter_context(transaction.atomic(using=router.db_for_write(model)))
        yield
