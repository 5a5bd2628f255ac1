"""Signing in, changing one's password, and creating the first administrator through a link that the server prints."""

from typing import TypeVar

from django import forms
from django.conf import settings
from django.contrib.auth import authenticate, login, update_session_auth_hash
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import Group, User
from django.contrib.auth.views import LoginView, LogoutView
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from costboard.teams.access import Role
from costboard.web.forms import posted, succeeded
from costboard.web.guards import route

Form = TypeVar("Form", bound=forms.BaseForm)
_USED = "used set-up link "  # names an empty group: a record that outlives the users, in a table that is there anyway


class PasswordlessBackend(ModelBackend):
    """Keeps the sessions that began with single sign-on or a link."""

    def authenticate(self, *_: object, **__: object) -> None:
        return None


def _setup_key() -> str | None:
    """Follows from the server's secret and the links used so far, and is void while anyone has an account."""
    if User.objects.exists() or not settings.PASSWORDS:
        return None
    used = Group.objects.filter(name__startswith=_USED).count()
    return salted_hmac("first-administrator", str(used), algorithm="sha256").hexdigest()[:40]


def first_administrator_path() -> str | None:
    return (key := _setup_key()) and reverse("setup", args=[key])


def plainly_worded(form: Form) -> Form:
    """Django's own help for these fields is HTML, and long."""
    for name, field in form.fields.items():
        if name.endswith("password1"):
            field.help_text = "At least 8 characters, and not a common password."
        elif name.endswith("password2"):
            field.label, field.help_text = "New password again" if name.startswith("new") else "Password again", ""
        elif name == "username":
            field.help_text = ""
    return form


@route("setup/<str:key>/", "setup")
@login_not_required
@transaction.atomic
def setup(request: HttpRequest, key: str) -> HttpResponse:
    if constant_time_compare(key, _setup_key() or ""):
        first = User(is_superuser=True, is_staff=True)
        form: UserCreationForm[User] = plainly_worded(UserCreationForm(posted(request), instance=first))
        if not form.is_valid():
            return render(request, "account/setup.html", {"form": form})
        if Group.objects.get_or_create(name=_USED + key)[1]:  # of two people who submit at once, one loses
            login(request, form.save(), "django.contrib.auth.backends.ModelBackend")
            return redirect("overview")
    return render(request, "account/link_used.html", status=404)


class OwnPasswordForm(SetPasswordForm):  # type: ignore[type-arg]
    current = forms.CharField(
        label="Current password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )
    field_order = ("current",)


@route("password/", "password", Role.MEMBER)
def password(request: HttpRequest) -> HttpResponse:
    user = request.user
    if not (isinstance(user, User) and user.pk):  # a visitor who needs no sign-in has no account
        raise PermissionDenied
    if not user.has_usable_password():
        return render(request, "account/password.html")
    form = plainly_worded(OwnPasswordForm(user, posted(request)))
    if form.is_valid():
        # Through the backends, so that guesses here are throttled as they are at sign-in.
        if authenticate(request, username=user.username, password=form.cleaned_data["current"]):
            form.save(commit=False).save(update_fields=["password"])
            update_session_auth_hash(request, user)
            return succeeded(request, "Your password is changed.", "overview")
        form.add_error("current", "That is not your current password.")
    return render(request, "account/password.html", {"form": form})


_WAYS_IN = {
    "has_users": User.objects.exists,
    "passwords": lambda: settings.PASSWORDS,
    "single_sign_on": lambda: bool(settings.OIDC_ISSUER),
}
_sign_in = LoginView.as_view(template_name="account/sign_in.html", extra_context=_WAYS_IN)
route("sign-in/", "sign-in")(_sign_in)
route("sign-out/", "sign-out", Role.MEMBER)(LogoutView.as_view())
