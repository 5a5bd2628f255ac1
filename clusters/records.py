"""What Costboard keeps of nodes, pods and their owners."""

from typing import Any, NamedTuple

from msgspec import Struct, json

Labels = tuple[tuple[str, str], ...]

FARGATE = "fargate"
TEAM_LABEL = "team"
PER_RUN = "(one for each run)"  # stands for a label's value. It is stored, and no real label can have it
# Keys that differ from pod to pod or from release to release, and so describe no workload.
PASSING_LABELS = {
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "pod-template-generation",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
}


class Resources(NamedTuple):
    cpu_millicores: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    ephemeral_bytes: int = 0


class ContainerRequests(Struct, frozen=True, omit_defaults=True):
    name: str
    role: str = "app"  # or "init", or "sidecar"
    requests: dict[str, str] = {}  # as written
    limits: dict[str, str] = {}
    held: dict[str, str] | None = None  # what its node holds for it, where an in-place resize makes that differ

    @property
    def in_force(self) -> dict[str, str]:
        return self.limits | self.requests if self.held is None else self.held


class PodTraits(Struct, frozen=True, omit_defaults=True):
    """What decides where a pod can run. The replicas of a workload share one."""

    containers: tuple[ContainerRequests, ...] = ()
    pod_level: ContainerRequests | None = None  # `spec.resources`, with the role "pod"
    overhead: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    # The next five keep Kubernetes' own shapes, and only the terms that are required, not preferred.
    node_affinity: tuple[dict[str, Any], ...] = ()
    pod_affinity: tuple[dict[str, Any], ...] = ()
    pod_anti_affinity: tuple[dict[str, Any], ...] = ()
    spread: tuple[dict[str, Any], ...] = ()
    tolerations: tuple[dict[str, Any], ...] = ()
    os: str = ""
    host_ports: tuple[str, ...] = ()  # such as "9100/TCP"
    host_access: tuple[str, ...] = ()  # hostNetwork, hostPID, hostIPC, hostPath
    privileged: bool = False
    capabilities: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()  # "claim", "ephemeral", "ebs" or "csi:DRIVER"
    finishes: bool = False  # it is not restarted once it has succeeded, as in a job
    resource_claims: tuple[str, ...] = ()  # the claims or claim templates by which it asks for devices
    not_evicted: str = ""  # the annotation that keeps an autoscaler from evicting it


class NodeTraits(Struct, frozen=True, omit_defaults=True):
    """The labels and taints that the nodes of a group share."""

    labels: dict[str, str] = {}
    taints: tuple[tuple[str, str, str], ...] = ()  # key, value, effect


class NodeFacts(NamedTuple):
    """A change in any of these ends a node's run and starts the next."""

    name: str
    manager: str  # managed, self-managed, karpenter, auto-mode, hybrid or fargate
    node_group: str
    instance_type: str
    instance_id: str
    region: str
    zone: str
    zone_id: str  # or the id of its Outpost
    os: str
    arch: str
    capacity_type: str  # on-demand, spot, reserved, capacity-block, hybrid or fargate
    capacity_status: str  # "unlabelled", "disputed", "stated" (by a user, for want of a label) or ""
    cpu_millicores: int
    memory_bytes: int
    gpus: int
    ephemeral_bytes: int
    allocatable_cpu_millicores: int
    allocatable_memory_bytes: int
    allocatable_pods: int
    traits_id: int
    accelerators: str = ""  # from `accelerators.describe`
    surcharge: str = ""  # what AWS adds to the price of its type for, such as a licence


class Reference(NamedTuple):
    uid: str
    kind: str
    name: str


class ObservedPod(NamedTuple):
    """A pod as its own object tells it, before its owners and its node are looked up."""

    namespace: str
    name: str
    node_name: str
    controller: Reference | None
    presumed_workload: tuple[str, str]  # kind and name, for when the controller is not in the input
    labels: Labels
    requests: Resources
    looks_like_fargate: bool
    provisioned: tuple[int, int]  # millicores and MiB in Fargate's annotation, or zeros
    traits_id: int
    claims: str = ""
    accelerators: str = ""
    finishes: bool = False  # it is not restarted once it has succeeded


class Pending(NamedTuple):
    """A pod that has no node yet."""

    namespace: str
    name: str
    labels: Labels
    claims: str
    gone: bool  # or it failed without ever running


class OneOff(NamedTuple):
    """What is a one-off run's own, and not its group's. Stored as a JSON array."""

    kind: str
    name: str
    pod_labels: Labels  # only those that are `PER_RUN` in its label set
    workload_labels: Labels

    @classmethod
    def decode(cls, text: str) -> "OneOff":
        return json.decode(text, type=cls)


class PodFacts(NamedTuple):
    """A change in any of these ends a pod's run and starts the next."""

    name: str
    workload_id: int
    label_set_id: int
    controller_uid: str
    node_name: str
    cpu_millicores: int
    memory_bytes: int
    gpus: int
    ephemeral_bytes: int
    on_fargate: bool
    provisioned_millicores: int
    provisioned_mib: int
    region: str  # of a Fargate pod; others take their node's
    traits_id: int
    claims: str = ""  # those that it mounts, as NAMESPACE/NAME with spaces between
    accelerators: str = ""  # from `accelerators.describe`
    one_off: str = ""  # a `OneOff`, if it is counted with other runs
    run_id: int | None = None  # which the pods of a one-off run share

    @property
    def per_run_labels(self) -> dict[str, str]:
        return dict(OneOff.decode(self.one_off).pod_labels) if self.one_off else {}


class Owner(NamedTuple):
    """A namespace, or something that owns pods."""

    kind: str
    namespace: str
    name: str
    labels: Labels
    controller: Reference | None
    gone: bool = False


class Usage(NamedTuple):
    cpu_millicores: int
    memory_bytes: int


class Measured(NamedTuple):
    """Amounts are those of one replica, over the samples of all replicas."""

    hours: int  # that have a sample
    first_s: int
    last_s: int
    samples: int
    mean: Usage
    p95: Usage  # never too low, at most 5% too high, and never above the peak
    peak: Usage
    request: Usage  # the mean over the same samples
