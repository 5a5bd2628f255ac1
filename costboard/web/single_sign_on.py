"""Signing in through the identity provider, or by a link from the command line, and the page of mappings."""

from datetime import timedelta

from django import forms
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from costboard.base.errors import UserError
from costboard.reports.team_changes import every_team
from costboard.sso import accounts
from costboard.sso.models import AccessMapping, Match
from costboard.teams.access import Role
from costboard.web.forms import errors_as_messages, errors_shown_on, posted, succeeded
from costboard.web.guards import action, route

_NEXT = "after_sign_on"
_ASKED_CONSENT = "asked_consent"


def _callback_url(request: HttpRequest) -> str:
    path = reverse("sign-in.callback")
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def _refused(request: HttpRequest, error: UserError) -> HttpResponse:
    return render(request, "account/refused.html", {"text": str(error)}, status=403)


def _let_in(request: HttpRequest, user: User, then: str) -> HttpResponse:
    login(request, user, settings.PASSWORDLESS_BACKEND)
    request.session.set_expiry(timedelta(seconds=accounts.SESSION_S))
    return redirect(then if then.startswith("/") and url_has_allowed_host_and_scheme(then, None) else "overview")


@route("sign-in/provider/", "sign-in.provider")
@login_not_required
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    from costboard.sso import provider  # it loads Authlib

    request.session[_NEXT] = request.GET.get("next", "")
    try:
        return provider.send_there(request, _callback_url(request))
    except UserError as error:
        return _refused(request, error)


@route("sign-in/callback/", "sign-in.callback")
@login_not_required
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    from costboard.sso import provider

    asked_consent = request.session.pop(_ASKED_CONSENT, False)
    try:
        person, refresh_token = provider.came_back(request)
        user = accounts.sign_in(refresh_token=refresh_token, **person._asdict())
        if provider.is_google() and not (user.identity.refresh_token or asked_consent):
            request.session[_ASKED_CONSENT] = True  # Google gives a refresh token only right after that
            return provider.send_there(request, _callback_url(request), prompt="consent")
    except provider.NotAwaitedError as error:  # such as after the Back button
        return redirect("overview") if request.user.is_authenticated else _refused(request, error)
    except UserError as error:
        return _refused(request, error)
    return _let_in(request, user, request.session.pop(_NEXT, ""))


def recovery_path() -> str:
    return reverse("sign-in.recovery", args=[default_token_generator.make_token(accounts.recovery_user())])


@route("sign-in/recovery/<str:key>/", "sign-in.recovery")
@login_not_required
@never_cache
def recovery(request: HttpRequest, key: str) -> HttpResponse:
    """It takes a click, so that a chat's preview of the link does not use it up."""
    user = accounts.recovering().first()
    if not (user and default_token_generator.check_token(user, key)):
        return _refused(request, UserError("This link is used or too old. `costboard sso recover` prints a new one."))
    if request.method != "POST":
        return render(request, "account/recovery.html")
    user.set_unusable_password()  # which the link was made from
    user.save()
    return _let_in(request, user, reverse("people.sso"))


class MappingForm(forms.Form):
    match = forms.ChoiceField(label="Go by", choices=Match.choices)
    value = forms.CharField(label="Group, address or domain", help_text="A group exactly as the provider sends it.")
    role = forms.ChoiceField(choices=[(name, name.capitalize()) for name in accounts.ROLES])
    team = forms.ChoiceField(
        choices=lambda: [("", "None"), *((name, name) for name in every_team())],
        required=False,
        help_text="A member needs one.",
    )


@route("people/single-sign-on/", "people.sso", Role.ADMINISTRATOR)
def mappings(request: HttpRequest) -> HttpResponse:
    if (form := MappingForm(posted(request))).is_valid():
        with errors_shown_on(form):
            accounts.add_mapping(**form.cleaned_data)
            return succeeded(request, "The mapping is added, and applies at once.", "people.sso")
    context = {"form": form, "mappings": AccessMapping.objects.all(), "issuer": settings.OIDC_ISSUER}
    return render(request, "people/single_sign_on.html", context | {"callback_url": _callback_url(request)})


@action("people/single-sign-on/<int:mapping_id>/delete/", "people.sso.delete")
def delete_mapping(request: HttpRequest, mapping_id: int) -> HttpResponse:
    with errors_as_messages(request):
        accounts.remove_mapping(mapping_id, request.user.pk)
        return succeeded(request, "The mapping is removed, and so is the access that it gave.", "people.sso")
    return redirect("people.sso")
