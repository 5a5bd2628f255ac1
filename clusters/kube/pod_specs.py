"""What a pod's spec asks for: its effective requests, as the scheduler reserves them, and where it can run."""

from typing import Any

from msgspec.structs import replace

from clusters.kube import accelerators
from clusters.kube.objects import (
    Container,
    ContainerState,
    Metadata,
    Pod,
    PodSpec,
    PodStatus,
    Quantities,
    Requirements,
    Volume,
)
from clusters.kube.quantity import thousandths
from clusters.records import ContainerRequests, PodTraits, Resources
from costboard.base.errors import UserError

_ANY_STATE = ContainerState()
MOST = Resources(cpu_millicores=2**30, memory_bytes=2**50, gpus=2**20, ephemeral_bytes=2**50)

Amounts = dict[str, int]  # thousandths, by resource


def amounts(quantities: Quantities, place: str) -> Amounts:
    found = {}
    for resource, quantity in quantities.items():
        try:
            found[resource] = thousandths(quantity)
        except UserError as error:
            raise UserError(f"{place}.{resource}: {error}") from None
    return found


def to_resources(total: Amounts) -> Resources:
    """Memory is rounded up to whole bytes here, once, after all containers are added."""
    gpus = accelerators.count(total)
    whole = (-(-n // 1000) for n in (total.get("memory", 0), gpus, total.get("ephemeral-storage", 0)))
    return Resources(total.get("cpu", 0), *whole)


def storable(resources: Resources) -> Resources:
    """Capped far beyond any machine, so that an absurd request cannot overflow a sum in the database."""
    return Resources(*map(min, resources, MOST))


def _sum(left: Amounts, right: Amounts) -> Amounts:
    return left | {resource: left.get(resource, 0) + n for resource, n in right.items()}


def _larger(left: Amounts, right: Amounts) -> Amounts:
    return left | {resource: max(left.get(resource, 0), n) for resource, n in right.items()}


def _wanted(container: Container, group: str) -> Amounts:
    place, written = f"{group}[{container.name}].resources", container.resources
    return amounts(written.limits, f"{place}.limits") | amounts(written.requests, f"{place}.requests")


def _resizing(container: Container, group: str, status: PodStatus) -> Amounts | None:
    """During an in-place resize the node holds the largest of what is wanted, allocated and applied."""
    asked = container.resources.requests
    for actual in status.container_statuses + status.init_container_statuses:
        if actual.name == container.name and actual.resources is not None:
            if asked and actual.resources.requests == asked == (actual.allocated_resources or asked):
                return None
            held = _larger(amounts(actual.resources.requests, "status"), amounts(actual.allocated_resources, "status"))
            refused = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions)
            wanted = _wanted(container, group)
            held = held if refused else _larger(wanted, held)
            return None if held == wanted else held
    return None


def _container(container: Container, group: str, status: PodStatus) -> Amounts:
    held = _resizing(container, group, status)
    return _wanted(container, group) if held is None else held


def effective_amounts(spec: PodSpec, status: PodStatus) -> Amounts:
    """A missing request takes its limit, as the API server would have made it."""
    sidecars: Amounts = {}
    start_up: Amounts = {}
    for container in spec.init_containers:
        with_sidecars = _sum(sidecars, _container(container, "initContainers", status))
        if container.restart_policy == "Always":
            sidecars = with_sidecars
        else:
            start_up = _larger(start_up, with_sidecars)
    steady = sidecars
    for container in spec.containers:
        steady = _sum(steady, _container(container, "containers", status))
    limits = amounts(spec.resources.limits, "resources.limits")
    total = limits | _larger(steady, start_up) | amounts(spec.resources.requests, "resources.requests")
    return _sum(total, amounts(spec.overhead, "overhead"))


def effective_requests(spec: PodSpec, status: PodStatus) -> Resources:
    return to_resources(effective_amounts(spec, status))


def as_any_replica(pod: Pod) -> Pod:
    """Without what differs between replicas and has no bearing on their requests or traits."""
    status, volumes = pod.status, tuple(one for one in pod.spec.volumes if one.host_path or _storage(one))
    containers = status.container_statuses + status.init_container_statuses
    resizing = PodStatus(
        conditions=tuple(one for one in status.conditions if one.type == "PodResizePending"),
        container_statuses=tuple(replace(one, state=_ANY_STATE) for one in containers if one.resources is not None),
    )
    spec = replace(pod.spec, node_name="", volumes=volumes)
    return Pod(metadata=Metadata(annotations=pod.metadata.annotations), spec=spec, status=resizing)


def init_container_text(traits: PodTraits) -> str:
    """Names the init containers that ask for more than the pod does once it runs, if there are any."""
    whole = traits.pod_level.requests if traits.pod_level else {}
    deciding: dict[str, list[str]] = {}
    for resource, word in (("cpu", "CPU"), ("memory", "memory")):
        running, start_up = 0, {}
        for one in sorted(traits.containers, key=lambda one: one.role == "app"):
            asked = thousandths(one.requests.get(resource) or one.limits.get(resource))
            if one.role == "init":
                start_up[one.name] = running + asked
            else:
                running += asked
        if resource not in whole and max(start_up.values(), default=0) > running:
            deciding.setdefault(max(start_up, key=start_up.__getitem__), []).append(word)
    return " ".join(
        f"The init container {name} sets that: it asks for more {' and '.join(words)} than the pod needs once it runs."
        for name, words in deciding.items()
    )


def annotated_amount(text: str) -> int:
    """The thousandths in an annotation or a label, which Kubernetes does not check. Zero if it is no quantity."""
    try:
        return thousandths(text) if text else 0
    except UserError:
        return 0


def pod_accelerators(pod: Pod, requested: Amounts) -> str:
    notes = pod.metadata.annotations
    fraction, memory = annotated_amount(notes.gpu_fraction), annotated_amount(notes.gpu_memory)
    if (fraction or memory) and (devices := annotated_amount(notes.gpu_fraction_devices)):
        requested = requested | {"nvidia.com/gpu": devices}
    claims = 1000 * len(pod.spec.resource_claims)
    more = {accelerators.FRACTION: fraction, accelerators.MEMORY: memory, accelerators.CLAIMS: claims}
    return accelerators.describe(requested, more)


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _requests(container: Container, role: str, status: PodStatus | None = None) -> ContainerRequests:
    written = container.resources
    requests, limits = ({k: str(v or 0) for k, v in side.items()} for side in (written.requests, written.limits))
    resizing = _resizing(container, "containers", status) if status else None
    held = None if resizing is None else {resource: f"{n}m" for resource, n in sorted(resizing.items())}
    return ContainerRequests(container.name, role, requests, limits, held)


def _required(spec: PodSpec, kind: str) -> Any:
    return (spec.affinity.get(kind) or {}).get(_REQUIRED)


def _node_terms(spec: PodSpec) -> tuple[dict[str, Any], ...]:
    # `matchFields` is how a DaemonSet pins each pod to its node, and would make every pod unique.
    terms = (_required(spec, "nodeAffinity") or {}).get("nodeSelectorTerms") or ()
    return tuple({"matchExpressions": term["matchExpressions"]} for term in terms if term.get("matchExpressions"))


def _storage(volume: Volume) -> str:
    if volume.csi:
        return f"csi:{volume.csi.driver}"
    if volume.aws_elastic_block_store:
        return "ebs"
    return "claim" if volume.persistent_volume_claim else "ephemeral" if volume.ephemeral else ""


def pod_traits(spec: PodSpec, not_evicted: str = "", status: PodStatus | None = None) -> PodTraits:
    everyone = spec.init_containers + spec.containers
    ports = (
        (port.host_port or (port.container_port if spec.host_network else 0), port.protocol)
        for container in everyone
        for port in container.ports
    )
    access = {
        "hostNetwork": spec.host_network,
        "hostPID": spec.host_pid,
        "hostIPC": spec.host_ipc,
        "hostPath": any(volume.host_path for volume in spec.volumes),
    }
    return PodTraits(
        containers=(
            *(
                _requests(c, "sidecar" if c.restart_policy == "Always" else "init", status)
                for c in spec.init_containers
            ),
            *(_requests(c, "app", status) for c in spec.containers),
        ),
        pod_level=_requests(Container(resources=spec.resources), "pod") if spec.resources != Requirements() else None,
        overhead={resource: str(quantity or 0) for resource, quantity in spec.overhead.items()},
        node_selector=spec.node_selector,
        node_affinity=_node_terms(spec),
        pod_affinity=tuple(_required(spec, "podAffinity") or ()),
        pod_anti_affinity=tuple(_required(spec, "podAntiAffinity") or ()),
        spread=tuple(c for c in spec.topology_spread_constraints if c.get("whenUnsatisfiable") != "ScheduleAnyway"),
        tolerations=tuple(t for t in spec.tolerations if not str(t.get("key")).startswith("node.kubernetes.io/")),
        os=spec.os.get("name", ""),
        host_ports=tuple(sorted({f"{number}/{protocol}" for number, protocol in ports if number})),
        host_access=tuple(name for name, used in access.items() if used),
        privileged=any(c.security_context.privileged for c in everyone),
        capabilities=tuple(sorted({name for c in everyone for name in c.security_context.capabilities.add})),
        volumes=tuple(sorted(set(map(_storage, spec.volumes)) - {""})),
        not_evicted=not_evicted,
        finishes=spec.restart_policy in ("Never", "OnFailure"),
        resource_claims=tuple(
            claim.resource_claim_template_name or claim.resource_claim_name or claim.name
            for claim in spec.resource_claims
        ),
    )
