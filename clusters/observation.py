"""What one snapshot saw."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from clusters.asset_records import Known
from clusters.records import NodeFacts, ObservedPod, Owner, Pending, Usage
from costboard.base.clock import MINUTE

SAMPLE_EVERY_S = 5 * MINUTE  # of usage
POLICIES_EVERY_S = 10 * MINUTE  # a live cluster's are listed again

Facts = TypeVar("Facts")


class Sighting(NamedTuple, Generic[Facts]):
    """The last that a snapshot saw of an object, with the times that the object itself tells."""

    facts: Facts
    began_s: int | None = None
    deleting_s: int | None = None
    finished: bool = False
    finished_s: int | None = None
    gone: bool = False


@dataclass
class Observation:
    """One reading of a cluster. Objects are keyed by UID, and usage by namespace and name."""

    at_s: int
    nodes: dict[str, Sighting[NodeFacts]] = field(default_factory=dict)
    pods: dict[str, Sighting[ObservedPod]] = field(default_factory=dict)
    pending: dict[str, Pending] = field(default_factory=dict)  # unless they are in `pods` too, by now
    owners: dict[str, Owner] = field(default_factory=dict)
    assets: dict[str, Sighting[Known]] = field(default_factory=dict)
    policies: dict[str, list[Any]] = field(default_factory=dict)  # by kind, and each list is whole
    usage: dict[tuple[str, str], Usage] = field(default_factory=dict)
    container_usage: dict[tuple[str, str], dict[str, Usage]] = field(default_factory=dict)  # then by container
    traits: dict[int, bytes] = field(default_factory=dict)  # JSON, by id
    listed: set[str] = field(default_factory=set)  # kinds read whole, of which what is missing has ended
    unread: set[str] = field(default_factory=set)  # UIDs that exist but are malformed, and stay as they were
    refused: list[str] | None = None  # the optional kinds that a live cluster withheld; None for files
    namespaces: frozenset[str] = frozenset()  # if any, the lists cover only these
    replayed: bool = False  # every change of pods and nodes since the last snapshot is in here
    interrupted: bool = False  # a collector lost what it had read since then, so without a replay that is a gap
    region: str = ""  # for what has no node to tell it
    extended_support: bool | None = None  # as EKS itself says; None if it does not
    server_version: str = ""  # the API server's, such as v1.32.9-eks-113cf36
    kubelet_versions: set[str] = field(default_factory=set)
    scaling_tier: str | None = None  # of the control plane, as EKS says; None if it does not
    cursors: dict[str, Any] | None = None  # where the next live snapshot resumes
    notes: list[str] = field(default_factory=list)  # sentences for the status page

    def covers(self, kind: str, namespace: str = "") -> bool:
        """Whether an object of this kind would be in here if it still existed."""
        return kind in self.listed and (not self.namespaces or namespace in self.namespaces)
