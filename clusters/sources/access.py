"""Trying a cluster's connection by reading alone, and saying how to grant what it lacks."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import NamedTuple

from clusters.models import Cluster
from clusters.sources import rights
from clusters.sources.api_server import StatusError, UnreachableError
from clusters.sources.connection import connect
from clusters.sources.eks import Eks
from costboard.base.errors import UserError

_AT_ONCE = 8
_APPLY_ROLE = "costboard cluster rights | kubectl apply -f -"


class AccessCheck(NamedTuple):
    uid: str = ""  # empty unless it can be read
    problem: str = ""  # why no snapshot can be taken
    fix: str = ""
    commands: tuple[str, ...] = ()  # which carry out the fix
    notes: tuple[str, ...] = ()  # on what is missing but optional


def _aws_command(cluster: Cluster, action: str, name_flag: str, *arguments: str) -> str:
    return shlex.join(["aws", "eks", action, "--region", cluster.region, name_flag, cluster.eks_name, *arguments])


def _role_commands(cluster: Cluster, eks: Eks | None) -> tuple[str, ...]:
    return (_aws_command(cluster, "update-kubeconfig", "--name"), _APPLY_ROLE) if eks else (_APPLY_ROLE,)


def _without_entry(cluster: Cluster, eks: Eks, problem: str) -> AccessCheck:
    entry = ("--principal-arn", eks.principal(), "--kubernetes-groups", "costboard")
    commands = (_aws_command(cluster, "create-access-entry", "--cluster-name", *entry), *_role_commands(cluster, eks))
    fix = "As an administrator of the cluster, add an access entry and apply Costboard's role."
    if eks.described.get("accessConfig", {}).get("authenticationMode") == "CONFIG_MAP":
        mode = ("--access-config", "authenticationMode=API_AND_CONFIG_MAP")
        commands = (_aws_command(cluster, "update-cluster-config", "--name", *mode), *commands)
        fix += (
            " The first command turns access entries on, which cannot be undone; wait until that update ends."
            " Or map the identity to the group costboard in the aws-auth ConfigMap."
        )
    return AccessCheck(problem=problem, fix=fix, commands=commands)


def _network_fix(eks: Eks | None) -> str:
    network = eks.described.get("resourcesVpcConfig", {}) if eks else {}
    if network.get("endpointPublicAccess") is False:
        return (
            "Its endpoint is private. Give Costboard a route to its VPC, and allow port 443 in the cluster's security "
            "group. Or run a collector in it."
        )
    if (allowed := network.get("publicAccessCidrs")) and "0.0.0.0/0" not in allowed:
        return f"Its public endpoint admits only {', '.join(allowed)}. Add the address that Costboard connects from."
    return "Check the address, and that no firewall or proxy is in the way."


def _diagnosis(cluster: Cluster, eks: Eks | None, error: UserError) -> AccessCheck:
    if isinstance(error, rights.IamError):
        fix = "Its IAM role must trust the server's identity, and have the policy that this prints."
        fix = fix if cluster.role_arn else "The server's identity needs the policy that this prints."
        return AccessCheck(problem=str(error), fix=fix, commands=("costboard cluster rights --iam",))
    if isinstance(error, rights.RightsError):
        fix = "As an administrator of the cluster, apply Costboard's role. The identity must be in the group costboard."
        problem = f"Costboard may not list {error.resources} (403 Forbidden)."
        return AccessCheck(problem=problem, fix=fix, commands=_role_commands(cluster, eks))
    if isinstance(error, StatusError) and error.status == HTTPStatus.UNAUTHORIZED:
        if eks:
            return _without_entry(cluster, eks, "The cluster does not know Costboard's identity (401 Unauthorized).")
        return AccessCheck(problem=str(error), fix="Renew the credentials, or add an access entry for them.")
    return AccessCheck(problem=str(error), fix=_network_fix(eks) if isinstance(error, UnreachableError) else "")


def _optional_aws_rights(eks: Eks) -> list[str]:
    notes = []
    for read, without in (
        (eks.extended_support, "Extended support goes by Costboard's calendar."),
        (eks.fargate_profiles, "Advice does not know the Fargate profiles."),
    ):
        try:
            read()
        except UserError as error:
            notes.append(f"{without} {error}")
    return notes


def check_access(cluster: Cluster) -> AccessCheck:
    """The cluster need not be stored, and the database is not used."""
    eks = None
    try:
        with connect(cluster) as (api, eks):
            uid = rights.identify(api)
            return AccessCheck(uid, notes=(*rights.check(api), *(_optional_aws_rights(eks) if eks else ())))
    except UserError as error:
        return _diagnosis(cluster, eks, error)
    except Exception as error:  # which must not hide the other clusters, and whose text could hold a credential
        return AccessCheck(problem=f"Trying it failed with {type(error).__name__}.", fix="Please report this as a bug.")


def check_all(clusters: list[Cluster]) -> list[AccessCheck]:
    """Several at once, since each that cannot be reached takes a timeout."""
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(check_access, clusters))
