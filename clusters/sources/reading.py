"""Reading what has changed in a cluster. The server and the collector share this, so it loads no Django."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import msgspec

from clusters.kube import policies
from clusters.observation import POLICIES_EVERY_S, Observation
from clusters.sources import rights, watch
from clusters.sources.api_server import Api
from clusters.sources.kinds import COLLECTED, METRICS, NODES, PODS, POLICIES, REQUIRED, ApiKind
from clusters.sources.watch import KindChanges
from costboard.base.errors import UserError
from costboard.base.words import count, listing


class Cursors(msgspec.Struct, omit_defaults=True):
    """What `Cluster.cursors` holds."""

    cluster_uid: str = ""
    versions: dict[str, int] = {}  # by kind
    unread: dict[str, dict[str, str]] = {}  # by kind, as in `KindChanges.unread`
    support_checked_s: int = 0
    support_note: str = ""
    support_version: str = ""  # the one that the next is about
    extended_support: bool | None = None
    tier_asked_s: int = 0  # these three are for a cluster that is not connected by its EKS name
    tier_reported: bool = False
    eks_name: str = ""
    policies_s: int = 0  # when they were last listed
    account: str = ""  # as EKS or the kubeconfig shows it
    batch: str = ""  # the id of a collector's latest
    eks_asked_s: int = 0  # on a collector's behalf
    added_again: bool = False  # after it was removed, so a collector may bring a cluster that was rebuilt


def _read_usage(api: Api, seen: Observation) -> None:
    metrics = KindChanges(api, METRICS)
    try:
        metrics.read()
    except UserError as error:
        seen.notes.append(rights.metrics_note(error))
    else:
        seen.usage, seen.container_usage = metrics.seen.usage, metrics.seen.container_usage


def _read_policies(api: Api, seen: Observation) -> None:
    """A kind that the cluster lacks, or that may not be listed, stays unknown. Findings say what that means."""
    for kind in (*POLICIES, *(kind for kind in REQUIRED if kind.name in policies.TEMPLATE_KINDS)):
        with suppress(UserError):
            items = (raw for page in watch.pages(api, kind, whole=True) for raw in page.items or ())
            seen.policies[kind.name] = [one for raw in items for one in policies.read(kind.name, raw)]


def _read_kinds(api: Api, cursors: Cursors, seen: Observation) -> dict[ApiKind, KindChanges]:
    served = watch.served_kinds(api)
    kinds = {k: KindChanges(api, k, cursors.versions.get(k.name, 0), cursors.unread.get(k.name)) for k in served}
    kinds[PODS].aim()  # first, so that the other replays reach the node and the owner of every pod
    refused = set()
    with ThreadPoolExecutor(len(kinds)) as threads:
        reading = {threads.submit(changes.read): kind for kind, changes in kinds.items()}
        try:
            for done in as_completed(reading):
                if rights.withheld(reading[done], done.exception()):
                    refused.add(reading[done])
                else:
                    done.result()
        except BaseException:
            api.close()  # the other kinds are of no use now
            raise
    seen.notes += rights.unlisted_notes([kind for kind in served if kind in refused])
    seen.refused = [kind.name for kind in refused]
    # A kind that has left the cluster took its objects with it.
    earlier = set(cursors.versions) or {kind.name for kind in COLLECTED}
    seen.listed |= earlier - {kind.name for kind in served}
    return {kind: changes for kind, changes in kinds.items() if kind not in refused}


def _about_server(api: Api, path: str, field: str) -> str:
    """Empty where a proxy is in the way."""
    try:
        return str(msgspec.json.decode(api.read(path, "application/json"), type=dict).get(field, ""))
    except (UserError, msgspec.DecodeError):
        return ""


def _take_in(kinds: dict[ApiKind, KindChanges], cursors: Cursors, seen: Observation) -> None:
    for changes in kinds.values():
        changes.add_to(seen)
    seen.replayed = kinds[PODS].replayed and kinds[NODES].replayed
    cursors.versions = dict.fromkeys(seen.refused or (), 0) | {k.name: changes.version for k, changes in kinds.items()}
    cursors.unread = {kind.name: changes.unread for kind, changes in kinds.items() if changes.unread}
    if unwatched := [kind for kind, changes in kinds.items() if changes.watch_refused]:
        seen.notes.append(rights.watch_note(unwatched))
    if causes := [cause for unread in cursors.unread.values() for cause in unread.values()]:
        seen.notes.append(
            f"{count(len(causes), 'object')} could not be read, so costs may be missing or misplaced: "
            f"{listing(causes, 3)}."
        )


def server_version(api: Api) -> str:
    return _about_server(api, "/version", "gitVersion")


def oidc_issuer(api: Api) -> str:
    return _about_server(api, "/.well-known/openid-configuration", "issuer")


def read_changes(api: Api, cursors: Cursors, seen: Observation, with_usage: bool) -> None:
    """Fill the observation with all that has changed since the cursors, and move those on."""
    _take_in(_read_kinds(api, cursors, seen), cursors, seen)
    if with_usage:
        _read_usage(api, seen)
    if seen.at_s - cursors.policies_s >= POLICIES_EVERY_S:
        cursors.policies_s = seen.at_s
        _read_policies(api, seen)
