"""A little of everything that the API serves, and for each of its methods a request that succeeds on it."""

import re

from clusters.models import Cluster, Stretch
from costboard.advice.comparison import stored
from costboard.ledger.build import bring_all_up
from costboard.teams.models import Team
from pricing.bill import setup
from pricing.models import BillExport, DescribingRole
from tests.support.bills import PROD, encoded, import_bill, row
from tests.support.comparing import SPOT, on_fargate, replicas
from tests.support.objects import DAY, T0, dump, node, pod, set_price, snapshot

NOW_S = T0 + 33 * DAY
TEAM = "checkout"
_IN_PATH = {"name": "production", "cluster": "production", "month": "2026-09"}
_REGION = {"region": "us-east-1", "instance_types": ["m5.xlarge"]}
_OURS = {"labels": {"team": TEAM}}
_OBJECTS = (
    *(node(), node("spot", labels=SPOT), node("odd", "zz9.large")),
    node("bare", labels={"eks.amazonaws.com/nodegroup": "bare", "eks.amazonaws.com/capacityType": None}),
    *replicas("web", 2, kind="Deployment", **_OURS),
    *on_fargate("mail", 1, **_OURS),
    *(pod("etl", "spot", labels={"team": "payments"}), pod("nobodys", "odd"), pod("lost", "gone", **_OURS)),
)
# What a method needs besides the schema's examples of its body and required parameters.
_QUERIES = {
    "/api/v1/instances/": _REGION | {"cluster": "production", "node_group": "general"},
    "/api/v1/instances/karpenter/": _REGION,
    "/api/v1/spot/": _REGION | {"plan": "compute-sp-1y-no-upfront"},
    "/api/v1/statements/{month}/close/": {"confirm": "true"},
    "/api/v1/costs/": {"step": "week"},
}
_BODIES = {
    "/api/v1/clusters/{name}/snapshots/": dump(*_OBJECTS),
    "/api/v1/clusters/{name}/capacity-type/": {"group": "bare", "capacity_type": "spot"},
    "/api/v1/bills/": {"file": [encoded([row("i-1", "2", tags=PROD)])]},
}
# For want of AWS, a cluster, a mail server, or a team that an alias left behind.
REFUSED_HERE = {
    *(("post", f"/api/v1/{path}/") for path in ("clusters", "bill-exports", "ec2-roles", "teams/carry-over")),
    *(("post", f"/api/v1/{path}/") for path in ("prices/sync", "aws-accounts/sync", "subscriptions/test")),
}
# So that the example is no duplicate of what is stored.
_OTHERS = {
    "/api/v1/commitments/": {"hourly": "1.5"},
    "/api/v1/saved-reports/": {"name": "Stored"},
    "/api/v1/users/": {"username": "stored"},
    "/api/v1/sso/mappings/": {"value": "stored"},
    "/api/v1/bill-rules/": {"tag": "Environment=stored"},
    "/api/v1/aws-accounts/": {"role_arn": "arn:aws:iam::111122223333:role/stored"},
    "/api/v1/budgets/": {"monthly": "100"},
    "/api/v1/subscriptions/": {"hour": 9},
    "/api/v1/teams/rules/": {"namespace": "stored-*"},
}


def _body(path, operation):
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        body = _BODIES[path] if path in _BODIES else content["schema"]["examples"][0]
        return {"media_type": media_type, "body": body.encode() if media_type == "application/yaml" else body}
    return {}


def stock(admin_client, schema):
    """Returns the values for paths."""
    set_price("m5.xlarge", "0.12", purchase="compute-sp-1y-no-upfront")
    for day, usd in ((0, "0.07"), (28, "0.15"), (30, "0.08")):
        set_price("m5.xlarge", usd, as_of_s=T0 + day * DAY, purchase="spot", zone="us-east-1a")
    for day in (24, 33):
        snapshot(day * DAY, *_OBJECTS, cluster="production")
    Stretch.objects.all().delete()
    in_path = dict(_IN_PATH)
    for path, name in re.findall(r"(\S+/)\{(\w*id)\}/$", "\n".join(schema["paths"]), re.MULTILINE):
        body = _body(path, schema["paths"][path]["post"])["body"] | _OTHERS.get(path, {})
        made = admin_client.post(path, body, "application/json")
        assert made.status_code == 201, f"{path} refuses its example: {made.text}"
        in_path[name] = made.json()["id"]
    Team.objects.create(name="paymnets")
    BillExport.objects.create(uri=setup.EXAMPLE.uri)
    DescribingRole.objects.create()
    import_bill([row("i-1", "1", tags=PROD), row("", "0.1", type="Tax")])
    bring_all_up()
    stored.refresh(Cluster.objects.get())
    in_path["finding"] = admin_client.get("/api/v1/findings/").json()["findings"][0]["id"]
    bill = admin_client.put("/api/v1/statements/2026-09/bills/production/", {"amount": "100"}, "application/json")
    assert bill.status_code < 300, bill.text
    return in_path


def working(path, operation, in_path):
    """The fields of a schemathesis case."""
    required = [parameter for parameter in operation.get("parameters", ()) if parameter.get("required")]
    query = {one["name"]: one["schema"]["examples"][0] for one in required if one["in"] == "query"}
    fields = {
        "path_parameters": {one["name"]: in_path[one["name"]] for one in required if one["in"] == "path"},
        "query": query | _QUERIES.get(path, {}),
        **_body(path, operation),
    }
    return fields | ({"body": {"order": [in_path["rule_id"]]}} if path.endswith("/rules/order/") else {})
