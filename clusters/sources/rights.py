"""The least that Costboard must be allowed to do, and finding out whether it is."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from clusters.sources import watch
from clusters.sources.api_server import Api, StatusError
from clusters.sources.kinds import COLLECTED, METRICS, POLICIES, REQUIRED, ApiKind, consequences, resources
from costboard.base.errors import UserError
from costboard.base.grouping import grouped
from costboard.base.words import listing


class RightsError(UserError):
    """Kubernetes refused. `RBAC_YAML` is the cure."""

    def __init__(self, kinds: list[ApiKind]) -> None:
        self.resources = listing((kind.resource for kind in kinds), most=len(kinds))
        super().__init__(f"Costboard may not list {self.resources} (403 Forbidden). {_to_add(kinds, 'list, watch')}")


class IamError(UserError):
    """AWS refused. `IAM_POLICY_JSON` is the cure."""


def _rules(kinds: Iterable[ApiKind], verbs: str) -> list[str]:
    groups = grouped(kinds, lambda kind: kind.group)
    named = {group: ", ".join(kind.resource for kind in own) for group, own in groups.items()}
    return [f'{{apiGroups: ["{group}"], resources: [{names}], verbs: [{verbs}]}}' for group, names in named.items()]


_ALL_RULES = "\n".join(
    f"  - {rule}" for rule in _rules(COLLECTED, "list, watch") + _rules([*POLICIES, METRICS], "list")
)
RBAC_YAML = f"""\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: costboard-reader
rules:
{_ALL_RULES}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: costboard-reader
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: costboard-reader}}
subjects:
  - {{kind: Group, name: costboard, apiGroup: rbac.authorization.k8s.io}}
  - {{kind: ServiceAccount, name: costboard, namespace: costboard}}
"""
IAM_POLICY_JSON = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [
            {"Effect": "Allow", "Action": "eks:DescribeCluster", "Resource": "arn:aws:eks:*:*:cluster/*"},
            {"Effect": "Allow", "Action": "eks:DescribeClusterVersions", "Resource": "*"},
            {"Effect": "Allow", "Action": ["eks:ListFargateProfiles", "eks:DescribeFargateProfile"], "Resource": "*"},
        ],
    },
    indent=2,
)


def _to_add(kinds: list[ApiKind], verbs: str) -> str:
    return f"Add to its ClusterRole: {' and '.join(_rules(kinds, verbs))}."


def withheld(kind: ApiKind, error: BaseException | None) -> bool:
    """Whether an error says that a kind is not to be had. A proxy may hide an optional one altogether."""
    statuses = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND) if kind not in REQUIRED else (HTTPStatus.FORBIDDEN,)
    return isinstance(error, StatusError) and error.status in statuses


def unlisted_notes(kinds: list[ApiKind]) -> list[str]:
    """Refuses, unless all of the kinds are optional."""
    if set(kinds) & set(REQUIRED):
        raise RightsError(kinds)
    names = [kind.name for kind in kinds]
    told = f"Costboard may not list {resources(names)}, so {consequences(names)}."
    return [f"{told} {_to_add(kinds, 'list, watch')}"] if kinds else []


def watch_note(kinds: list[ApiKind]) -> str:
    unwatched = listing((kind.resource for kind in kinds), most=len(kinds))
    return (
        f"Costboard may not watch {unwatched}, so it lists them and misses any that come and go "
        f"between two snapshots. {_to_add(kinds, 'watch')}"
    )


def metrics_note(error: UserError) -> str:
    status = error.status if isinstance(error, StatusError) else 0
    causes: dict[int, str] = {
        HTTPStatus.FORBIDDEN: f"Costboard may not read metrics. {_to_add([METRICS], 'list')}",
        HTTPStatus.NOT_FOUND: "The cluster has no metrics.k8s.io. Install metrics-server to add it.",
        HTTPStatus.SERVICE_UNAVAILABLE: "The cluster's metrics server is unavailable (503).",
    }
    return f"Usage is not measured, so pods are charged by their requests alone. {causes.get(status, error)}"


def _refused_verb(api: Api, kind: ApiKind) -> str:
    """Tried rather than asked about, since an access review knows nothing of a proxy in between."""
    verb = "list"
    try:
        version = watch.page(api, kind, limit=1).metadata.version
        verb = "watch"
        with api.lines(kind.path, watch.accept(kind), watch="true", resourceVersion=version, timeoutSeconds=1):
            return ""
    except StatusError as error:
        if withheld(kind, error):
            return verb
        if verb == "list":
            raise
        return ""


def check(api: Api) -> list[str]:
    """Refuse if a required kind cannot be listed. Returns notes on what else is missing."""
    kinds = watch.served_kinds(api)
    with ThreadPoolExecutor(len(kinds)) as threads:
        refused = dict(zip(kinds, threads.map(lambda kind: _refused_verb(api, kind), kinds), strict=True))
    notes = unlisted_notes([kind for kind, verb in refused.items() if verb == "list"])
    unwatched = [kind for kind, verb in refused.items() if verb == "watch"]
    notes += [watch_note(unwatched)] if unwatched else []
    try:
        watch.page(api, METRICS, limit=1)
    except UserError as error:
        notes.append(metrics_note(error))
    return notes


def identify(api: Api) -> str:
    """The cluster's UID. As the first request it is the first to be refused, so it names all that is missing."""
    try:
        return watch.cluster_uid(api)
    except StatusError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            check(api)
        raise
