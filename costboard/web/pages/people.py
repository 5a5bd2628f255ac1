"""Who may come in: users, their teams, and tokens."""

from secrets import token_hex

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from costboard.base.clock import to_seconds
from costboard.base.digest import content_id
from costboard.base.errors import OvertakenError
from costboard.base.words import listing
from costboard.reports.rule_preview import team_names
from costboard.reports.team_changes import every_team, owning_teams
from costboard.sso import accounts
from costboard.teams import people
from costboard.teams.access import OPERATOR, Role, role_of
from costboard.teams.models import Team, Token, ownership
from costboard.web.account import plainly_worded
from costboard.web.forms import errors_shown_on, posted, succeeded
from costboard.web.guards import action, route

_ROLES = {
    Role.MEMBER.value: "Member: sees the costs of their own teams",
    Role.VIEWER.value: "Viewer: sees everything",
    Role.FINANCE.value: "Finance: also closes months",
    Role.ADMINISTRATOR.value: "Administrator: also changes things",
}


class AccessForm(forms.Form):
    email = forms.EmailField(
        required=False, help_text="Where their summaries and alerts go. Only administrators set it."
    )
    role = forms.TypedChoiceField(
        choices=_ROLES, coerce=lambda text: Role(int(text)), initial=Role.MEMBER.value, widget=forms.RadioSelect
    )
    teams = forms.MultipleChoiceField(
        choices=lambda: [(name, name) for name in every_team()],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The other roles see every team.",
    )


class AddUserForm(UserCreationForm, AccessForm):  # type: ignore[type-arg]
    field_order = ("username", "email", "password1", "password2")


class UserForm(AccessForm):
    active = forms.BooleanField(label="Active", required=False, help_text="Clear this to stop them from signing in.")


class TeamForm(forms.Form):
    name = forms.CharField(help_text="Spelled exactly as the label or rule spells it.")
    cost_centre = forms.CharField(required=False, help_text="It stands on the team's statements, and in their CSV.")
    members = forms.ModelMultipleChoiceField(
        User.objects.filter(identity=None).order_by("username"), required=False, widget=forms.CheckboxSelectMultiple
    )


def _form_page(request: HttpRequest, title: str, form: forms.BaseForm, **more: object) -> HttpResponse:
    return render(request, "people/form.html", {"title": title, "form": form, **more})


def _done(request: HttpRequest, message: str) -> HttpResponse:
    still_administers = User.objects.filter(id=request.user.pk or 0, is_superuser=True, is_active=True).exists()
    return succeeded(request, message, "people" if still_administers else "overview")


@route("people/", "people", Role.ADMINISTRATOR)
def everyone(request: HttpRequest) -> HttpResponse:
    users = User.objects.order_by("username").select_related("identity").prefetch_related("teams")
    stored, owning = {team.name: team for team in Team.objects.prefetch_related("members")}, owning_teams(ownership())
    context = {
        "passwords": settings.PASSWORDS,
        "users": [(user, role_of(user), user.last_login and to_seconds(user.last_login)) for user in users],
        "teams": [(name, stored.get(name), name in owning) for name in every_team()],
    }
    return render(request, "people/all.html", context)


@route("people/add/", "people.add", Role.ADMINISTRATOR)
def add_user(request: HttpRequest) -> HttpResponse:
    form = plainly_worded(AddUserForm(posted(request)))
    if form.is_valid():
        given = form.cleaned_data
        people.save_user(user := form.save(commit=False), given["role"], given["teams"], email=given["email"])
        return _done(request, f"{user.username} can sign in now.")
    return _form_page(request, "Add a user", form, button="Add user")


@route("people/<int:user_id>/", "people.user", Role.ADMINISTRATOR)
def change_user(request: HttpRequest, user_id: int) -> HttpResponse:
    user = get_object_or_404(User, id=user_id)
    teams = [team.name for team in user.teams.all()]
    initial = {"email": user.email, "role": role_of(user).value, "teams": teams, "active": user.is_active}
    form, text = UserForm(posted(request), initial=initial), ""
    if identity := getattr(user, "identity", None):
        del form.fields["role"], form.fields["teams"]
        initial["active"], text = not identity.blocked, "Their role and teams come from single sign-on."
        if identity.email:
            form.fields["email"].disabled, form.fields["email"].help_text = True, "It comes from single sign-on too."
    if form.is_valid():
        with errors_shown_on(form):
            if identity:
                accounts.set_blocked(user, not form.cleaned_data["active"], form.cleaned_data["email"])
            else:
                people.save_user(user, **form.cleaned_data)
            return _done(request, f"{user.username} is saved.")
    has_password = settings.PASSWORDS and accounts.may_have_password(user)
    return _form_page(request, user.username, form, person=user, text=text, has_password=has_password)


@route("people/<int:user_id>/password/", "people.password", Role.ADMINISTRATOR)
def set_password(request: HttpRequest, user_id: int) -> HttpResponse:
    if not accounts.may_have_password(user := get_object_or_404(User, id=user_id)):
        raise Http404
    form = plainly_worded(SetPasswordForm(user, posted(request)))
    if form.is_valid():
        accounts.save_password(form.save(commit=False))
        if user == request.user:
            update_session_auth_hash(request, user)
        return _done(request, f"The password of {user.username} is set.")
    return _form_page(request, f"Set the password of {user.username}", form, button="Set password")


@route("people/<int:user_id>/delete/", "people.delete", Role.ADMINISTRATOR)
def delete_user(request: HttpRequest, user_id: int) -> HttpResponse:
    user, form = get_object_or_404(User, id=user_id), forms.Form(posted(request))
    text = "They will no longer be able to sign in."
    if hasattr(user, "identity"):
        text = "Single sign-on makes a new account for them, as long as a mapping matches. To stop that, clear Active."
    if owned := Token.objects.valid().filter(owner=user.username).order_by("id").values_list("name", flat=True):
        text += f" They own {listing(owned)}, which will be revoked."
        form.fields["keep_tokens"] = forms.BooleanField(label="Keep their tokens working", required=False)
    if form.is_valid():
        with errors_shown_on(form):
            people.delete_user(user, **form.cleaned_data)
            return _done(request, f"{user.username} is deleted.")
    return _form_page(request, f"Delete {user.username}", form, text=text, button="Delete")


@route("people/team/", "people.team", Role.ADMINISTRATOR)
def change_team(request: HttpRequest) -> HttpResponse:
    name, names = request.GET.get("name"), every_team()
    if name is not None and name not in names:
        raise Http404
    team = Team.objects.filter(name=name).first()
    stored = {"cost_centre": team.cost_centre, "members": team.members.all()} if team else {}
    form = TeamForm(posted(request), initial=stored)
    if name is not None:
        del form.fields["name"]
    if form.is_valid() and form.cleaned_data.get("name") in names:
        form.add_error("name", "That team is there already.")
    if form.is_valid():
        with errors_shown_on(form):
            asked = form.cleaned_data
            people.save_team(name or asked["name"], asked["cost_centre"], asked["members"])
            return succeeded(request, "The team is saved.", f"{reverse('people')}#teams")
    return _form_page(request, name or "Add a team", form, team=name)


def _scopes() -> dict[str, str]:
    of_teams = {f"team:{name}": f"Read the costs of {name}" for name in team_names(OPERATOR, ownership())}
    writing = {"upload": "Upload snapshots of one cluster", "admin": "Administer: read and change everything"}
    return {"everything": "Read everything", **writing, **of_teams}


class TokenForm(forms.Form):
    name = forms.CharField(help_text="What it is for.")
    scope = forms.ChoiceField(label="Scope", choices=_scopes)
    upload_to = forms.CharField(label="Cluster", required=False, help_text="Only for a token that uploads.")
    expires = forms.CharField(required=False, initial="90", help_text="A number of days or a date. Empty for never.")
    nonce = forms.CharField(required=False, initial=token_hex, widget=forms.HiddenInput)  # tells a reload

    def create(self, owner: str) -> str:
        asked = self.cleaned_data
        team = asked["scope"].removeprefix("team:") if asked["scope"].startswith("team:") else None
        cluster = asked["upload_to"] if asked["scope"] == "upload" else None
        expires, admin = asked["expires"] or None, asked["scope"] == "admin"
        return people.create_token(asked["name"], team, cluster, expires, owner, content_id(asked), admin)

    def clean_upload_to(self) -> str:
        cluster: str = self.cleaned_data["upload_to"]
        if bool(cluster) != (self.cleaned_data.get("scope") == "upload"):
            raise forms.ValidationError("Name a cluster if the token is for uploading, and only then.")
        return cluster


@route("tokens/", "tokens", Role.ADMINISTRATOR)
@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    """The secret is in this one response. A redirect would have to carry it in a message or the session."""
    form, secret = TokenForm(posted(request)), None
    if form.is_valid():
        with errors_shown_on(form):
            try:
                form, secret = TokenForm(), form.create(request.user.get_username())
            except OvertakenError as error:
                messages.warning(request, str(error))
                return redirect("tokens")
    newest_first = [(token, people.token_status(token)) for token in Token.objects.order_by("-id")]
    listed = sorted(newest_first, key=lambda pair: pair[1] in ("revoked", "expired"))
    return render(request, "people/tokens.html", {"form": form, "secret": secret, "tokens": listed})


@action("tokens/<int:token_id>/revoke/", "tokens.revoke")
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    people.revoke_token(token := get_object_or_404(Token, id=token_id))
    return succeeded(request, f"{token.name} is revoked.", "tokens")
