import base64
import hashlib
import hmac
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import boto3
import pytest
from django.core.management import CommandError
from kubernetes import client

from clusters.models import Cluster
from clusters.sources import credentials, eks
from clusters.sources.rights import IAM_POLICY_JSON
from costboard.ledger.build import bring_all_up
from costboard.ledger.control_plane import in_extended_support
from costboard.ledger.models import LedgerCursor
from costboard.teams.models import Token
from tests.support.apiserver import Answer, refusal, serving
from tests.support.collecting import Link, linked
from tests.support.controlplane import write_kubeconfig
from tests.support.objects import HOUR, node, pod

ROLE = "arn:aws:iam::111122223333:role/costboard"
DENIED = Answer(403, {"message": "no"}, {"x-amzn-ErrorType": "AccessDeniedException"})
ASSUMED = """<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE{}</AccessKeyId>
<SecretAccessKey>role-secret</SecretAccessKey><SessionToken>role-session</SessionToken></Credentials>
</AssumeRoleResult></AssumeRoleResponse>"""


def opened(token):
    prefix, _, encoded = token.partition(".")
    assert prefix == "k8s-aws-v1"
    assert "=" not in encoded
    url = urlsplit(base64.urlsafe_b64decode(encoded + "==").decode())
    return url, dict(parse_qsl(url.query))


@pytest.fixture
def aws(api_server, settings, monkeypatch):
    """EKS and STS on loopback. The cluster `shop` is the stand-in API server."""
    aws = SimpleNamespace(calls=[], denied=set(), support="STANDARD_SUPPORT", more={})

    def answer(_method, path, query, _headers):
        aws.calls.append(query.get("RoleArn", path))
        if path in aws.denied:
            return DENIED
        if query.get("Action") == "AssumeRole":
            return Answer(200, ASSUMED.format(aws.calls.count(ROLE)).encode())
        if path == "/cluster-versions":
            return Answer(200, {"clusterVersions": [{"clusterVersion": "1.31", "versionStatus": aws.support}]})
        if path == "/clusters/shop/fargate-profiles":
            return Answer(200, {"fargateProfileNames": ["apps"]})
        if path == "/clusters/shop/fargate-profiles/apps":
            return Answer(
                200, {"fargateProfile": {"selectors": [{"namespace": "sh*", "labels": {"compute": "serverless"}}]}}
            )
        if path == "/clusters":
            return Answer(200, {"clusters": ["gone", "shop"]})
        if path == "/clusters/shop":
            return Answer(200, {"cluster": {"endpoint": api_server.url, "version": "1.31", **aws.more}})
        return Answer(404, {"message": "No cluster found"}, {"x-amzn-ErrorType": "ResourceNotFoundException"})

    api_server.accepts = lambda token: token.startswith("k8s-aws-v1.")
    with serving(answer) as url:
        for name, value in {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "OWN", "SECRET_ACCESS_KEY": "own-secret"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        settings.OFFLINE = False
        yield aws


def test_the_token_is_a_signed_request_to_regional_sts_that_names_the_cluster():
    url, query = opened(eks.token(boto3.Session("KEY", "secret", region_name="eu-west-1"), "shop"))
    assert (url.netloc, query["Action"]) == ("sts.eu-west-1.amazonaws.com", "GetCallerIdentity")
    signature, scope = query.pop("X-Amz-Signature"), query["X-Amz-Credential"].removeprefix("KEY/")
    canonical = ["GET", "/", urlencode(sorted(query.items()), quote_via=quote), f"host:{url.netloc}"]
    canonical += ["x-k8s-aws-id:shop", "", "host;x-k8s-aws-id", hashlib.sha256().hexdigest()]
    signed = ["AWS4-HMAC-SHA256", query["X-Amz-Date"], scope, hashlib.sha256("\n".join(canonical).encode()).hexdigest()]
    key = b"AWS4secret"
    for part in [*scope.split("/"), "\n".join(signed)]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert signature == key.hex()


def test_the_role_is_assumed_anew_for_each_snapshot_and_when_a_token_expires(aws, api_server, run, snapshot_at):
    run("cluster", "add", "prod", "--eks-region", "EU-West-1", "--eks-name", "shop", "--role-arn", ROLE)
    api_server.put(node())
    api_server.fail("nodes", "list", refusal(401), times=1)
    assert snapshot_at(0).nodes == 1
    tokens = [request.headers["Authorization"].split()[1] for request in api_server.asked("nodes", "list")]
    assert [opened(token)[1]["X-Amz-Credential"].split("/")[0] for token in tokens] == ["ROLE2", "ROLE3"]
    stored = Cluster.objects.values().get()
    assert stored["region"] == "eu-west-1"  # whatever the nodes say, since AWS is asked there
    assert "role-se" not in str(stored)


def test_extended_support_is_checked_hourly_and_a_refusal_is_only_a_note(aws, run, snapshot_at):
    run("cluster", "add", "shop", "--eks-region", "eu-west-1")
    assert not in_extended_support(snapshot_at(0, "shop").cluster)
    aws.support = "EXTENDED_SUPPORT"
    assert not in_extended_support(snapshot_at(60, "shop").cluster)
    assert in_extended_support(snapshot_at(HOUR, "shop").cluster)
    aws.denied.add("/cluster-versions")
    for after_s in (2 * HOUR, 2 * HOUR + 60):
        taken = snapshot_at(after_s, "shop")
        assert in_extended_support(taken.cluster)
        assert "Allow eks:DescribeClusterVersions" in taken.notes[-1]
    assert aws.calls.count("/cluster-versions") == 3


def test_without_the_right_to_ask_the_calendar_decides_and_the_tier_is_read(aws, run, snapshot_at):
    aws.denied.add("/cluster-versions")
    aws.more = {"controlPlaneScalingConfig": {"tier": "tier-xl"}}
    run("cluster", "add", "shop", "--eks-region", "eu-west-1")
    cluster = snapshot_at(0, "shop").cluster
    assert (in_extended_support(cluster), cluster.control_plane["tier"]) == (True, "xl")


def test_a_refusal_by_aws_names_the_action_and_shows_the_policy(aws, run):
    aws.denied.add("/clusters/shop")
    with pytest.raises(CommandError, match="Allow eks:DescribeCluster in") as failure:
        run("cluster", "add", "shop", "--eks-region", "eu-west-1")
    assert IAM_POLICY_JSON in str(failure.value)
    with pytest.raises(CommandError, match="No cluster found"):
        run("cluster", "add", "typo", "--eks-region", "eu-west-1")
    assert not Cluster.objects.exists()


def test_offline_aws_is_not_asked(aws, run, settings):
    settings.OFFLINE = True
    with pytest.raises(CommandError, match="COSTBOARD_OFFLINE"):
        run("cluster", "add", "shop", "--eks-region", "eu-west-1")
    assert aws.calls == []


def plugin(*arguments):
    return {"exec": {"command": "unused", "args": list(arguments)}}


def by_kubeconfig(run, api_server, context="test", **user):
    user["token"] = "k8s-aws-v1.static"
    path = write_kubeconfig(api_server.kubeconfig, {"server": api_server.url}, user, context)
    run("cluster", "add", "prod", "--kubeconfig", path)


@pytest.mark.parametrize(
    "named",
    [
        {"context": "arn:aws:eks:eu-west-1:111122223333:cluster/shop"},
        {"context": "admin@shop.eu-west-1.eksctl.io"},
        plugin("--region", "eu-west-1", "eks", "get-token", "--cluster-name=shop"),
        {"exec": plugin("token", "-i", "shop")["exec"] | {"env": [{"name": "AWS_REGION", "value": "eu-west-1"}]}},
    ],
)
def test_the_tier_of_a_cluster_that_a_kubeconfig_names_is_read_from_eks(aws, api_server, run, snapshot_at, named):
    aws.more = {"controlPlaneScalingConfig": {"tier": "tier-2xl"}}
    by_kubeconfig(run, api_server, **named)
    assert snapshot_at(0).cluster.control_plane["tier"] == "2xl"
    with pytest.raises(CommandError, match="EKS reports"):
        run("cluster", "control-plane-tier", "prod", "xl")


@pytest.mark.parametrize("fault", ["denied", "another cluster"])
def test_a_kubeconfig_works_quietly_where_eks_does_not_tell_the_tier(aws, api_server, run, snapshot_at, fault):
    aws.more = {"controlPlaneScalingConfig": {"tier": "tier-2xl"}, "endpoint": "https://elsewhere.invalid"}
    aws.denied = {"/clusters/shop"} if fault == "denied" else set()
    by_kubeconfig(run, api_server, **plugin("--region", "eu-west-1", "--cluster-name", "shop", "--role-arn", ROLE))
    for at_s in (0, 60):
        taken = snapshot_at(at_s)
        assert ("tier" in taken.cluster.control_plane, "EKS" in str(taken.notes)) == (False, False)
    assert aws.calls == ["/clusters/shop", ROLE, "/clusters/shop"]


@pytest.mark.parametrize("way", ["eks", "kubeconfig", "context"])
def test_the_account_is_learned_and_a_stated_one_outranks_it(aws, api_server, run, snapshot_at, way):
    arn = "arn:aws:eks:eu-west-1:444455556666:cluster/shop"
    aws.more, aws.denied = {"arn": arn}, {"/clusters/shop"} if way == "context" else set()
    if way == "eks":
        run("cluster", "add", "prod", "--eks-region", "eu-west-1", "--eks-name", "shop")
    else:
        by_kubeconfig(run, api_server, arn if way == "context" else "admin@shop.eu-west-1.eksctl.io")
    snapshot_at(0)
    bring_all_up()
    assert run("cluster", "list", "--format", "json")["clusters"][0]["account"] == "444455556666"
    run("cluster", "add", "prod", "--account", "111122223333")
    assert LedgerCursor.objects.get().account == "111122223333"


@pytest.mark.parametrize(
    ("name", "denied", "tier"), [("shop", "/clusters", "2xl"), ("prod", "", "2xl"), ("prod", "/clusters", None)]
)
def test_from_inside_a_cluster_is_found_in_eks_by_its_issuer(
    aws, api_server, run, snapshot_at, monkeypatch, name, denied, tier
):
    issuer = "https://oidc.eks.eu-west-1.amazonaws.com/id/0A1B"
    aws.more = {"controlPlaneScalingConfig": {"tier": "tier-2xl"}, "identity": {"oidc": {"issuer": issuer}}}
    aws.denied, api_server.issuer = {denied}, issuer
    configuration = client.Configuration(api_server.url, {"authorization": "Bearer k8s-aws-v1.pod"})
    configuration.api_key["BearerToken"] = configuration.api_key["authorization"]
    monkeypatch.setattr(credentials, "_in_cluster", lambda: configuration)
    run("cluster", "add", name, "--in-cluster")
    assert snapshot_at(0, name).cluster.control_plane.get("tier") == tier
    aws.calls.clear()
    snapshot_at(60, name)
    assert aws.calls == (["/clusters/shop"] if tier else [])


def test_fargate_profiles_are_read_and_a_move_uses_one_that_is_there(aws, api_server, run, snapshot_at):
    api_server.put(node(), pod("web", cpu="250m", memory="256Mi", owner=("StatefulSet", "web")))
    run("cluster", "add", "prod", "--eks-region", "eu-west-1", "--eks-name", "shop")
    for at_s in (0, 24 * HOUR):
        snapshot_at(at_s)
    [move] = run("findings", "--rule", "move-to-fargate", "--format", "json")["findings"]
    assert "compute: serverless" in move["changes"][0]["text"]


@pytest.mark.parametrize("flags", [(), ("--eks-region", "eu-west-1", "--eks-name", "shop", "--role-arn", ROLE)])
def test_the_server_asks_eks_on_a_collectors_behalf_and_seldom(aws, api_server, run, monkeypatch, flags):
    issuer = api_server.issuer = "https://oidc.eks.eu-west-1.amazonaws.com/id/0A1B"
    aws.more = {"controlPlaneScalingConfig": {"tier": "tier-2xl"}, "identity": {"oidc": {"issuer": issuer}}}
    aws.more["arn"], aws.support = "arn:aws:eks:eu-west-1:111122223333:cluster/shop", "EXTENDED_SUPPORT"
    api_server.accepts = bool
    monkeypatch.setenv("COSTBOARD_TOKEN", Token.objects.issue("collector", upload_to="prod"))
    run("cluster", "add", "prod", "--collector", *flags)
    collector = linked(Link(), api_server.kubeconfig)
    collector.run_round()
    aws.calls.clear()
    collector.run_round()
    cluster = Cluster.objects.get()
    assert (cluster.control_plane["tier"], cluster.cursors["account"], aws.calls) == ("2xl", "111122223333", [])
    assert in_extended_support(cluster) == bool(flags)
