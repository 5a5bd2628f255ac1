"""Shared reports, budgets, and the mail and webhooks that tell of them."""

import re
from collections.abc import Iterator

from django.contrib.auth.models import User
from django.db.models import Q
from django.utils.crypto import salted_hmac

from costboard.alerts import webhooks
from costboard.alerts.models import Webhook
from costboard.base.errors import UserError, located
from costboard.base.money import CENT, decimal_text
from costboard.base.parameters import yes_or_no
from costboard.budgets import entry as budgeting
from costboard.budgets.models import Budget
from costboard.config.kind import Entry, Item, Kind, Run, Standing, Stored, as_list, text, texts, without_blanks
from costboard.config.secrets import SERVERS_PREFIX, VARIABLE
from costboard.mail import subscriptions
from costboard.mail.models import Subscription
from costboard.mail.recipients import recipient_of
from costboard.mail.schedule import EVERY
from costboard.reports import saved
from costboard.reports.models import SavedReport
from costboard.teams.access import OPERATOR

_SUBJECT = {"team": text("The team that it is about."), "report": text("Or the name of a shared report.")}


def _shared_reports() -> dict[str, SavedReport]:
    """By name. Owners can choose the same one, so all but the first add their owner's."""
    found: dict[str, SavedReport] = {}
    for report in SavedReport.objects.filter(shared=True).select_related("owner").order_by("id"):
        found[f"{report.name} ({report.owner or report.id})" if report.name in found else report.name] = report
    return found


def _report_names() -> dict[int | None, str]:
    return {report.id: name for name, report in _shared_reports().items()}


def _subject(given: Entry) -> Entry:
    if given.keys() >= _SUBJECT.keys():
        raise UserError("Name a team or a report, not both.", "report")
    team, report = given.get("team"), given.get("report")
    return without_blanks(team=team and budgeting.parse_team_text(team), report=report and " ".join(report.split()))


def _checked_report(entry: Entry, run: Run) -> SavedReport | None:
    run.check_team(entry.get("team", ""))
    if "report" in entry and entry["report"] not in _shared_reports():
        raise UserError(f"There is no shared report named {entry['report']!r:.80}. List it under `reports`.", "report")
    return _shared_reports()[entry["report"]] if "report" in entry else None


def _report_entry(name: str, view: dict[str, list[str]]) -> Entry:
    return {"name": name, "parameters": {key: got if len(got) > 1 else got[0] for key, got in sorted(view.items())}}


def _view(entry: Entry) -> dict[str, list[str]]:
    return saved.view_of({name: as_list(value) for name, value in entry["parameters"].items()})


class Reports(Kind[SavedReport]):
    section = "reports"
    description = "Saved reports that are shared with everyone who sees all teams."
    fields = {
        "name": text("Its title."),
        "parameters": {
            "description": "As in the explorer's address, such as window, by and namespace.",
            "type": "object",
            "additionalProperties": texts("A value, or a list of them.") | {"minItems": 1},
        },
    }
    required = ("name", "parameters")
    key = ("name",)

    def stored(self) -> Iterator[Stored[SavedReport]]:
        for name, report in sorted(_shared_reports().items()):
            yield Stored(str(report.id), _report_entry(name, saved.view_of(report.parameters)), report)

    def parse(self, given: Entry) -> Entry:
        return _report_entry(" ".join(given["name"].split()), _view(given))

    def save(self, entry: Entry, old: Stored[SavedReport] | None, run: Run) -> None:
        view = _view(entry)
        for team in view.get("team", ()):
            run.check_team(team, "parameters")
        with located(field="parameters"):
            report, name = (old.row, None) if old else (SavedReport(), entry["name"])
            saved.change(saved.ReportReader(OPERATOR, None), report, name, shared=True, parameters=view)

    def remove(self, old: Stored[SavedReport]) -> None:
        """One that a user made stays theirs."""
        if old.row.owner_id:
            saved.change(saved.ReportReader(OPERATOR, None), old.row, shared=False)
        else:
            old.row.delete()


def _budget_entry(subject: Entry, nano: int, thresholds: list[int], workloads_only: bool) -> Entry:
    monthly = decimal_text(nano) + ("0" if nano % CENT else "")  # 1.234 could be thousands
    return subject | {"monthly": monthly, "thresholds": thresholds} | without_blanks(workloads_only=workloads_only)


class Budgets(Kind[Budget]):
    section = "budgets"
    description = "Monthly budgets, each for a team or a report."
    fields = {
        **_SUBJECT,
        "monthly": text("In dollars."),
        "thresholds": texts("The percentages that alert. By default, 90 and 100."),
        "workloads_only": text("True to count a team's workloads without what the sharing policy adds."),
    }
    required = ("monthly",)
    key = ("team", "report")

    def stored(self) -> Iterator[Stored[Budget]]:
        names = _report_names()
        for one in Budget.objects.filter(Q(report=None) | Q(report__shared=True), demo=False).order_by("id"):
            subject = without_blanks(team=one.team, report=names.get(one.report_id))
            yield Stored(str(one.id), _budget_entry(subject, one.monthly_nano, one.thresholds, one.workloads_only), one)

    def parse(self, given: Entry) -> Entry:
        if not (subject := _subject(given)):
            raise UserError("Name the budget's team or report.")
        typed = as_list(given.get("thresholds", list(map(str, budgeting.THRESHOLDS))))
        thresholds = budgeting.parse_thresholds(" ".join(typed))
        workloads_only = yes_or_no("workloads_only", given.get("workloads_only"))
        return _budget_entry(subject, budgeting.parse_amount(given["monthly"]), thresholds, workloads_only)

    def save(self, entry: Entry, old: Stored[Budget] | None, run: Run) -> None:
        report, thresholds = _checked_report(entry, run), " ".join(map(str, entry["thresholds"]))
        budget, _ = budgeting.set_budget(
            entry["monthly"], thresholds, entry.get("team"), report.id if report else None, "workloads_only" in entry
        )
        Budget.objects.filter(id=budget.id, demo=True).update(demo=False)

    def remove(self, old: Stored[Budget]) -> None:
        old.row.delete()


_SETTINGS = ("every", "hour", "time_zone", "csv", "alerts")  # not `active`: whoever has unsubscribed stays so


def _subscription_entry(to: str, subject: Entry, one: Subscription) -> Entry:
    return {"to": to.lower(), **subject, **{name: getattr(one, name) for name in _SETTINGS}}


class Subscriptions(Kind[Subscription]):
    section = "subscriptions"
    description = "Mail about a team, a report or, with neither, everything. Users' own subscriptions are left alone."
    fields = {
        "to": text("An email address. A user's address stands for that user."),
        **_SUBJECT,
        "every": text("The period of the summary, a week by default. `never` leaves only alerts.", EVERY),
        "hour": text("From 0 to 23. By default, 8."),
        "time_zone": text("Such as Europe/Paris. By default, UTC."),
        "csv": text("True to attach every row."),
        "alerts": text("False to send no alerts."),
    }
    required = ("to",)
    key = ("to", "team", "report", "every")

    def stored(self) -> Iterator[Stored[Subscription]]:
        names = _report_names()
        found = Subscription.objects.filter(Q(report=None) | Q(report__shared=True)).select_related("user")
        for one in sorted(found, key=lambda one: (one.address.lower(), one.title, one.every, bool(one.user))):
            subject = without_blanks(team=one.team, report=names.get(one.report_id))
            standing = Standing.SET_UP if one.active and not one.user else Standing.PERSONAL
            yield Stored(str(one.id), _subscription_entry(one.address, subject, one), one, standing)

    def parse(self, given: Entry) -> Entry:
        one = Subscription(**{name: given[name] for name in given.keys() & {"every", "time_zone"}})
        if not re.fullmatch("[01]?[0-9]|2[0-3]", hour := given.get("hour", str(one.hour))):
            raise UserError("The hour must be from 0 to 23.", "hour")
        one.hour, one.time_zone = int(hour), subscriptions.parse_time_zone(one.time_zone)
        one.csv, one.alerts = (yes_or_no(name, given.get(name), getattr(one, name)) for name in ("csv", "alerts"))
        return _subscription_entry(subscriptions.parse_address(given["to"]), _subject(given), one)

    def save(self, entry: Entry, old: Stored[Subscription] | None, run: Run) -> None:
        one = old.row if old else Subscription(team=entry.get("team", ""), report=_checked_report(entry, run))
        if not old:
            one.user = User.objects.filter(email__iexact=entry["to"]).order_by("id").first()
            one.outside_address = "" if one.user else entry["to"]
            try:
                recipient_of(one)
            except UserError as error:  # access comes and goes with the identity provider, and must not stop an apply
                run.warnings.append(f"{entry['to']} gets no mail for now. {error}")
        subscriptions.change(one, entry)

    def remove(self, old: Stored[Subscription]) -> None:
        old.row.delete()


def _fingerprint(url: str) -> str:
    return salted_hmac("costboard.config.webhook", url, algorithm="sha256").hexdigest()[:8].upper()


class Webhooks(Kind[Webhook]):
    section = "webhooks"
    description = "Slack-compatible webhooks, to which alerts are posted."
    fields = {
        "url_from": text("The name of the environment variable that holds its URL."),
        "team": text("It hears what a member of this team would. Without one, it hears everything."),
        "name": text("What pages call it, such as its channel."),
    }
    required = ("url_from",)
    key = ("url_from", "team")

    def stored(self) -> Iterator[Stored[Webhook]]:
        for one in Webhook.objects.order_by("id"):
            variable = one.variable or SERVERS_PREFIX + _fingerprint(one.url)
            entry = without_blanks(url_from=variable, team=one.team, name=one.name)
            yield Stored(str(one.id), entry, one, hints={"url": f"{one.shown} ({_fingerprint(one.url)})"})

    def parse(self, given: Entry) -> Entry:
        if not VARIABLE.fullmatch(given["url_from"]):
            raise UserError(f"Give the name of a variable, like {SERVERS_PREFIX}OPS, and not the URL.", "url_from")
        named = without_blanks(name=webhooks.parse_name(given.get("name", "")))
        return {"url_from": given["url_from"], **_subject(given), **named}

    def is_current(self, item: Item[Webhook], run: Run) -> bool:
        """A URL that is stored need not be given again."""
        if item.old is None or item.old.row.name != item.entry.get("name", ""):
            return False
        return run.secret(item.entry["url_from"]) in ("", item.old.row.url)

    def save(self, entry: Entry, old: Stored[Webhook] | None, run: Run) -> None:
        variable = entry["url_from"]
        if not (url := run.secret(variable) or (old.row.url if old else "")):
            raise UserError(f"The variable {variable} is not set. It must hold the webhook's URL.", "url_from")
        run.check_team(entry.get("team", ""))
        with located(variable, "url_from"):
            url = webhooks.parse_url(url)
        webhook = old.row if old else webhooks.add(url, entry.get("team"))
        Webhook.objects.filter(id=webhook.id).update(url=url, variable=variable, name=entry.get("name", ""))

    def remove(self, old: Stored[Webhook]) -> None:
        old.row.delete()
