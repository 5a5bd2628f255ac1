"""The API can do all that the pages do."""

import inspect
import re

from costboard.api.docs import openapi
from costboard.web import urls
from tests.support.needs import ROOT

RULE, REPORT = "teams/rules/{rule_id}/", "saved-reports/{report_id}/"
BILLED, DISMISSAL = "statements/{month}/bills/{cluster}/", "findings/{finding}/dismissal/"
SUBSCRIPTION, COMMITMENT = "subscriptions/{subscription_id}/", "commitments/{commitment_id}/"
WEBHOOK = "webhooks/{webhook_id}/"
SIGNING_IN = {"setup", "sign-in", "sign-out", "sign-in.recovery", "password"}
# Each page that takes a form, with the API's routes for what it can do.
COUNTERPARTS = {
    "alerts.webhook": f"PATCH {WEBHOOK}, DELETE {WEBHOOK}, POST {WEBHOOK}test/",
    "alerts.webhooks": "POST webhooks/",
    "bill.matching": "POST bill-rules/, DELETE bill-rules/{bill_rule_id}/, POST ec2-roles/, DELETE ec2-roles/",
    "bill.setup": "POST bills/, POST bill-exports/, DELETE bill-exports/, POST bill-exports/sync/",
    "budgets.add": "POST budgets/",
    "budgets.change": "POST budgets/",
    "budgets.remove": "DELETE budgets/{budget_id}/",
    "clusters.capacity_type": "PUT clusters/{name}/capacity-type/",
    "clusters.connect": "POST clusters/",
    "clusters.remove": "DELETE clusters/{name}/",
    "clusters.tier": "PUT clusters/{name}/control-plane-tier/",
    "clusters.upload": "POST clusters/{name}/snapshots/",
    "commitments.accounts": "POST aws-accounts/, DELETE aws-accounts/{account_id}/, POST aws-accounts/sync/",
    "commitments.add": "POST commitments/",
    "commitments.change": f"PATCH {COMMITMENT}, DELETE {COMMITMENT}",
    "commitments.discounts": "POST discounts/, DELETE discounts/{discount_id}/",
    "commitments.sharing": "POST commitments/sharing/",
    "demo.load": "PUT demo/",
    "demo.remove": "DELETE demo/",
    "estimate": "POST estimates/",
    "explorer.report": f"PATCH {REPORT}, DELETE {REPORT}",
    "explorer.save": "POST saved-reports/",
    "findings.dismissal": f"PUT {DISMISSAL}, DELETE {DISMISSAL}",
    "instances": "POST instances/",
    "mail": "POST subscriptions/",
    "mail.preview": "POST subscriptions/test/",
    "mail.subscription": f"PATCH {SUBSCRIPTION}, DELETE {SUBSCRIPTION}",
    "mail.unsubscribe": f"PATCH {SUBSCRIPTION}",
    "people.add": "POST users/",
    "people.delete": "DELETE users/{user_id}/",
    "people.password": "PATCH users/{user_id}/",
    "people.sso": "POST sso/mappings/",
    "people.sso.delete": "DELETE sso/mappings/{mapping_id}/",
    "people.team": "POST teams/details/",
    "people.user": "PATCH users/{user_id}/",
    "spot": "GET spot/",
    "spot.karpenter": "POST instances/karpenter/",
    "statements.bill": f"PUT {BILLED}, DELETE {BILLED}",
    "statements.close": "POST statements/{month}/close/",
    "statements.policy": "PATCH statement-policy/",
    "status": "POST prices/",
    "status.sync": "POST prices/sync/",
    "teams.assign": "POST teams/rules/",
    "teams.delete": "POST teams/delete/",
    "teams.merge": "POST teams/merge/",
    "teams.rename": "POST teams/rename/",
    "teams.rules": "POST teams/carry-over/",
    "teams.rules.add": "POST teams/rules/",
    "teams.rules.delete": f"DELETE {RULE}",
    "teams.rules.earlier": "PUT teams/rules/order/",
    "teams.rules.edit": f"PATCH {RULE}",
    "teams.rules.later": "PUT teams/rules/order/",
    "tokens": "POST tokens/",
    "tokens.revoke": "DELETE tokens/{token_id}/",
}
BUTTONS = 66


def takes_a_form(function, seen=()):
    """By its own source, or by that of what it calls in the package of pages."""
    source = inspect.getsource(function := inspect.unwrap(function))
    called = (function.__globals__.get(name) for name in re.findall(r"(?<![.\w])(\w+)\(", source))
    own = (one for one in called if inspect.isfunction(one) and one.__module__.startswith("costboard.web.pages"))
    deeper = (takes_a_form(one, (*seen, one)) for one in own if one not in seen)
    return bool(re.search(r"@action\(|posted\(|\bPOST\b|\bFILES\b", source)) or any(deeper)


def test_every_page_that_takes_a_form_has_routes_in_the_api():
    assert {page.name for page in urls.urlpatterns if takes_a_form(page.callback)} - SIGNING_IN == set(COUNTERPARTS)
    paths = openapi()["paths"]
    served = {f"{method.upper()} {path.removeprefix('/api/v1/')}" for path in paths for method in paths[path]}
    assert {route for routes in COUNTERPARTS.values() for route in routes.split(", ")} <= served


def test_no_form_has_gained_a_button_unnoticed():
    templates = "".join(path.read_text() for path in (ROOT / "templates").rglob("*.html"))
    forms = re.findall(r'<form[^>]*method="post".*?</form>', templates, re.DOTALL)
    advice = "Give the API a route for what the new button does, name it in COUNTERPARTS, and then correct BUTTONS."
    assert "".join(forms).count("<button") == BUTTONS, advice
