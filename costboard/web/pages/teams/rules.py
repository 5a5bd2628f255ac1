"""The rules, and the form that asks for one. No change is saved before its preview has been shown, except the order."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from costboard.base.errors import UserError
from costboard.base.parameters import choice
from costboard.base.warnings import Audience, sentences
from costboard.reports.query import Query, parse_query
from costboard.reports.rule_preview import moves, team_names
from costboard.reports.team_changes import rule_warnings
from costboard.reports.trend import totals
from costboard.statements.policy import stated_prices
from costboard.statements.successors import with_successor
from costboard.teams import attachments, rules
from costboard.teams.access import Role
from costboard.teams.ownership import Effect, TeamRule
from costboard.web.forms import errors_shown_on, succeeded
from costboard.web.guards import action, route, viewer


class RuleKind(NamedTuple):
    heading: str
    noun: str
    meaning: str


KINDS = {  # in the order in which they apply
    Effect.ASSIGN: RuleKind("Overrides", "an override", "Decide the team, whatever the `team` label says."),
    Effect.FALLBACK: RuleKind("Fallbacks", "a fallback", "Decide the team of what has no `team` label."),
    Effect.ALIAS: RuleKind("Aliases", "an alias", "Merge one spelling of a team into another."),
    Effect.SHARE: RuleKind(
        "Shared namespaces",
        "a shared namespace",
        "Mark costs that all teams cause, so that statements and cost pages can spread them.",
    ),
}
_CONDITIONS = {
    "namespace": ("Namespace", "A name, or a pattern such as `shop-*`"),
    "cluster": ("Cluster", "Empty for all clusters"),
    "workload": ("Workload", "Such as `web` or `CronJob/*`"),
    "label": ("Label key", "Such as `owner`"),
    "value": ("Label value", "Empty for any value"),
}
_TEAM = {"team": ("Team", "Empty to use the label's value")}
_FIELDS = {
    Effect.ASSIGN: _CONDITIONS | _TEAM,
    Effect.FALLBACK: _CONDITIONS | _TEAM,
    Effect.ALIAS: {
        "value": ("Spelling", "In any letter case, or a pattern such as `pay*`"),
        "team": ("Merge into", "The name to keep"),
    },
    Effect.SHARE: _CONDITIONS,
}


class RuleForm(forms.Form):
    """It only gathers text: `rules.parse_rule` judges it."""

    def __init__(self, effect: Effect, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, (label, help_text) in _FIELDS[effect].items():
            names_a_team = name == "team" or effect == Effect.ALIAS
            widget = forms.TextInput({"autocomplete": "off"} | ({"list": "team-names"} if names_a_team else {}))
            self.fields[name] = forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def described(rule: TeamRule) -> SafeString:
    if rule.effect == Effect.ALIAS:
        return format_html("<code>{}</code> is merged into <strong>{}</strong>", rule.value, rule.team)
    label = f"{rule.label}={rule.value}" if rule.value else rule.label
    conditions = [
        ("named", rule.workload),
        ("with the label", label),
        ("in the namespace", rule.namespace),
        ("in the cluster", rule.cluster),
    ]
    which = format_html_join("", " {} <code>{}</code>", ((words, text) for words, text in conditions if text))
    if rule.effect == Effect.SHARE:
        return format_html("Workloads{} are shared", which)
    team = format_html("<strong>{}</strong>", rule.team) if rule.team else "the team that this label names"
    return format_html("{}{} go to {}", "Workloads" if which else "All workloads", which, team)


_CHANGES: dict[str, tuple[str, Callable[[int], rules.Proposal]]] = {
    "delete": ("Delete the rule", lambda rule_id: with_successor(rules.deleting(rule_id))),
    "earlier": ("Move the rule up", lambda rule_id: rules.moving(rule_id, earlier=True)),
    "later": ("Move the rule down", lambda rule_id: rules.moving(rule_id, earlier=False)),
}


def _recent(request: HttpRequest) -> Query:
    return parse_query({"by": ["team"], **stated_prices()}, viewer(request))


def _find(rule_id: int) -> TeamRule:
    try:
        return rules.find(rule_id)
    except rules.NoSuchRuleError:
        raise Http404 from None


def _add_address(rule: TeamRule) -> str:
    return reverse("teams.rules.add", query={name: value for name, value in rule._asdict().items() if value})


def _saved(request: HttpRequest, proposal: rules.Proposal) -> bool:
    """Only what was previewed: the form may have been typed in since, or someone else may have changed the rules."""
    if "save" not in request.POST:
        return False
    if request.POST["save"] != proposal.digest:
        messages.warning(request, "Nothing was saved, because something changed after the preview. Here is a new one.")
        return False
    proposal.save(request.POST.get("stranded", rules.LEAVE if proposal.stranded else None))
    is_limited = any(one.rule in rules.reaching_from() for one in proposal.after if one not in proposal.before)
    but = ", but for the one-off runs that have ended" if is_limited else ""
    messages.success(request, f"The rules are saved, and apply to all of history{but}.")
    return True


def _preview(request: HttpRequest, proposal: rules.Proposal) -> dict[str, Any]:
    query = _recent(request)
    found = moves(query, proposal.new)
    workloads = {named for move in found for named, _ in move.workloads}
    return {
        "proposal": proposal,
        "moves": found,
        "window": query.window,
        "moved": (len(workloads), sum(move.amounts.spent for move in found)),
    }


@route("teams/rules/", "teams.rules", Role.ADMINISTRATOR)
def all_rules(request: HttpRequest) -> HttpResponse:
    query = _recent(request)
    left = attachments.stranded(query.rules)
    if request.method == "POST":
        chosen = [one for one in left if one.team == request.POST.get("team")]
        attachments.carry_over([one.team for one in chosen], query.rules, with_audience=True)
        for one in chosen:
            messages.success(request, f"What {one.team} had now belongs to {one.into}.")
        return redirect("teams.rules")
    spent = {group.values[0]: nano for group, nano in totals(query).items()}
    weights = {name: spent.get(name, 0) for name in team_names(query.viewer, query.rules)}
    stored, from_s = rules.listed(), rules.reaching_from()
    context = {
        "kinds": [
            (
                effect,
                kind,
                [(rule_id, described(rule), from_s.get(rule)) for rule_id, rule in stored if rule.effect == effect],
            )
            for effect, kind in KINDS.items()
        ],
        "suggestions": [(described(rule), _add_address(rule)) for rule in rules.suggest_aliases(weights)],
        "stranded": left,
    }
    return render(request, "teams/rules.html", context)


def _assigned(form: RuleForm, effect: Effect) -> str:
    """A heading for a rule that gives one whole namespace to a team."""
    given = {name: value for name, value in form.cleaned_data.items() if value}
    if effect != Effect.FALLBACK or given.keys() - {"cluster"} != {"namespace", "team"}:
        return ""
    return f"Assign the namespace {rules.unescaped(given['namespace'])} to {given['team']}"


@route("teams/rules/add/", "teams.rules.add", Role.ADMINISTRATOR)
@route("teams/rules/<int:rule_id>/", "teams.rules.edit", Role.ADMINISTRATOR)
def write(request: HttpRequest, rule_id: int | None = None) -> HttpResponse:
    """An address with more than an effect, such as a suggestion's, is previewed at once."""
    old = None if rule_id is None else _find(rule_id)
    effect = Effect(old.effect if old else choice("effect", request.GET.get("effect"), list(Effect)))
    given = request.POST if request.method == "POST" else request.GET if request.GET.keys() - {"effect"} else None
    form = RuleForm(effect, given, initial=old and old._asdict())
    query, context = _recent(request), {}
    if form.is_valid():
        with errors_shown_on(form):
            rule = rules.parse_rule({"effect": effect.value, **form.cleaned_data})
            proposal = rules.adding(rule) if rule_id is None else with_successor(rules.editing(rule_id, rule))
            if _saved(request, proposal):
                return redirect("teams.rules")
            context = _preview(request, proposal) | {"sentence": described(rule), "warnings": rule_warnings(rule)}
    context |= {"assigned": _assigned(form, effect) if context and not old else ""}
    context |= {"form": form, "effect": effect, "kind": KINDS[effect], "old": old}
    context["names"] = team_names(query.viewer, query.rules)
    return render(request, "teams/rule.html", context)


@route("teams/rules/<int:rule_id>/delete/", "teams.rules.delete", Role.ADMINISTRATOR, how="delete")
@route("teams/rules/<int:rule_id>/earlier/", "teams.rules.earlier", Role.ADMINISTRATOR, how="earlier")
@route("teams/rules/<int:rule_id>/later/", "teams.rules.later", Role.ADMINISTRATOR, how="later")
def change(request: HttpRequest, rule_id: int, how: str) -> HttpResponse:
    (title, propose), rule = _CHANGES[how], _find(rule_id)
    proposal = propose(rule_id)
    if _saved(request, proposal):
        return redirect("teams.rules")
    unmerges = how == "delete" and rule.effect == Effect.ALIAS and not proposal.carrying
    context = {"title": title, "sentence": described(rule), "unmerges": unmerges}
    return render(request, "teams/change.html", context | _preview(request, proposal))


@action("teams/assign/", "teams.assign")
def assign(request: HttpRequest) -> HttpResponse:
    """As a fallback, so that a `team` label counts as soon as the workload has one."""
    cluster, namespace, kind, name = (request.POST.get(field, "") for field in ("cluster", "namespace", "kind", "name"))
    if not (cluster and kind and name):
        raise UserError("Name the workload to assign.")
    names = {"cluster": cluster, "namespace": namespace, "workload": f"{kind}/{name}"}
    if whole := request.POST.get("scope") == "namespace":
        del names["workload"]
    patterns = {field: rules.literal(text) for field, text in names.items()}
    rule = rules.parse_rule({"effect": Effect.FALLBACK.value, "team": request.POST.get("team"), **patterns})
    if whole:
        return redirect(_add_address(rule))
    proposal, warnings = rules.adding(rule), sentences(rule_warnings(rule), Audience.ADMINISTRATOR)
    proposal.save()
    team = proposal.new.canonical(rule.team)
    message = f"{name} now belongs to {team}, in all of history. Deleting its rule undoes that."
    return succeeded(request, message, reverse("teams.unassigned", query=request.GET), warnings=warnings)
