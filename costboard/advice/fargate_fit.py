"""Whether a pod can run on Fargate, the size that it gets there and why, and what that costs.

AWS does not say which capabilities may be added, so only `NET_BIND_SERVICE` is allowed, which CoreDNS adds. A selector
on a label that only EC2 nodes have is no bar, since it can be removed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from clusters.kube.pod_specs import init_container_text
from clusters.kube.quantity import cpu_text, memory_text
from clusters.records import Resources, Usage
from costboard.advice.planning.affinity import reading
from costboard.advice.planning.labels import ARCH_KEYS, OS_KEYS, ZONE_KEYS, market_labels
from costboard.advice.planning.node_plan import PodGroup
from costboard.advice.planning.selectors import matches, node_terms
from costboard.base.words import count, listing
from pricing import fargate
from pricing.book import PriceBook
from pricing.fargate import GIB, MIB, FargateRates, Size
from pricing.items import FARGATE_ITEMS, ON_DEMAND, SPOT, Item, Price

NOT_CHECKED = (
    "Not checked for Fargate: that a Fargate profile selects the pods, that its subnets are private, that load "
    "balancers use IP targets, and that no pod needs instance metadata (IMDS)."
)
NO_SIDECAR = Resources()
EFS = "csi:efs.csi.aws.com"
# AWS does not list the capabilities that a pod may add. CoreDNS adds this one, and runs on Fargate.
ALLOWED_CAPABILITIES = frozenset({"NET_BIND_SERVICE"})

_EVERYWHERE = {*ARCH_KEYS, *OS_KEYS, *ZONE_KEYS, "topology.kubernetes.io/region"}
_OWN = {"eks.amazonaws.com/compute-type": "fargate"}
_EBS = "It mounts an EBS volume, which Fargate cannot attach."
_VOLUMES = {
    "ebs": _EBS,
    "csi:ebs.csi.aws.com": _EBS,
    "claim": "It mounts a PersistentVolumeClaim of an unknown class, which on EKS is almost always EBS. Fargate "
    "cannot attach EBS; if the claim is for an existing EFS volume, this reason falls away.",
    "ephemeral": "It needs a volume to be provisioned for it, and Fargate mounts only existing EFS volumes.",
}


class FargateCost(NamedTuple):
    """One pod for an hour."""

    hourly_nano: int  # with extra storage
    rounding_nano: int  # the part that pays for CPU and memory beyond the need, Fargate's own 256 MiB included
    storage_nano: int


class FargateFit(NamedTuple):
    """A pod that cannot run on Fargate still has the size that it would get, unless it is too large."""

    reasons: tuple[str, ...]  # why it cannot run there
    size: Size | None
    steps: tuple[str, ...]  # how the size came about
    needs: Resources  # the larger of requests and peak, with the sidecar
    storage_gib: int  # billed, beyond what is included

    @property
    def eligible(self) -> bool:
        return not self.reasons

    def cost(self, rates: FargateRates | None) -> FargateCost | None:
        """None where the pod cannot run on Fargate, or a rate that it needs is unknown."""
        if self.reasons or not self.size or not rates or (self.storage_gib and not rates.storage_gb):
            return None
        cpu, memory, storage = rates.hourly(self.size.cpu_millicores, self.size.memory_mib * MIB, self.storage_gib)
        needed = sum(rates.hourly(self.needs.cpu_millicores, self.needs.memory_bytes))
        return FargateCost(cpu + memory + storage, cpu + memory - needed, storage)


def prices(book: PriceBook, region: str, at_s: int) -> list[Price | None]:
    """Of a vCPU, a GB of memory and a GB of storage."""
    return [book.price(Item(region, name), at_s) for name in FARGATE_ITEMS]


def rates(book: PriceBook, region: str, at_s: int) -> FargateRates | None:
    """None when unknown. An unknown storage rate alone reads 0, and `FargateFit.cost` refuses to use it."""
    vcpu, memory, storage = prices(book, region, at_s)
    return FargateRates(vcpu.nano, memory.nano, storage.nano if storage else 0) if vcpu and memory else None


def fit(group: PodGroup, peak: Usage | None = None, sidecar: Resources = NO_SIDECAR) -> FargateFit:
    """`peak` is the most that one pod was measured to use; `sidecar` stands in for DaemonSet agents."""
    requests, peak = group.requests, peak or Usage(0, 0)
    own = Usage(max(requests.cpu_millicores, peak.cpu_millicores), max(requests.memory_bytes, peak.memory_bytes))
    cpu, memory = own.cpu_millicores + sidecar.cpu_millicores, own.memory_bytes + sidecar.memory_bytes
    needs = requests._replace(cpu_millicores=cpu, memory_bytes=memory)
    size = fargate.size_for(needs.cpu_millicores, needs.memory_bytes)
    storage_gib = fargate.billed_storage_gib(requests.ephemeral_bytes)
    steps = [*_steps_to_need(group, own, sidecar), *_steps_to_size(needs, size)]
    if storage_gib:
        steps.append(
            f"It requests {memory_text(requests.ephemeral_bytes)} of ephemeral storage. Fargate adds about "
            f"{fargate.STORAGE_OVERHEAD_PERCENT}% and includes {fargate.FREE_STORAGE_GIB} GiB, "
            f"so {storage_gib:,} GB are billed."
        )
    if keys := node_keys(group):
        steps.append(f"It selects nodes by {listing(keys)}, which Fargate's lack, so that must be removed to move it.")
    reasons = (*_machine(group), *_access(group), *_excess(needs, size))
    return FargateFit(reasons, size, tuple(steps), needs, storage_gib)


def _amounts(amounts: Resources | Usage) -> str:
    cpu = cpu_text(amounts.cpu_millicores) if amounts.cpu_millicores else "no CPU"
    return f"{cpu} and {memory_text(amounts.memory_bytes) + ' of' if amounts.memory_bytes else 'no'} memory"


def _steps_to_need(group: PodGroup, own: Usage, sidecar: Resources) -> Iterator[str]:
    requests = group.requests
    yield f"The pod requests {_amounts(requests)}. {init_container_text(group.traits)}".rstrip()
    if own != requests[:2]:
        yield f"It was measured using more, and Fargate caps a pod at its size, so it is sized for {_amounts(own)}."
    if any(sidecar):
        yield f"A sidecar in place of DaemonSet agents adds {_amounts(sidecar)}."


def _steps_to_size(needs: Resources, size: Size | None) -> Iterator[str]:
    memory_bytes = needs.memory_bytes + fargate.SYSTEM_MEMORY_BYTES
    yield f"Fargate adds 256 MiB for Kubernetes' own processes, which makes {memory_text(memory_bytes)}."
    if not size:
        yield f"No size holds that: the largest is {fargate.SIZES[-1]}."
        return
    by_cpu = next(s.cpu_millicores for s in fargate.SIZES if s.cpu_millicores >= needs.cpu_millicores)
    same_cpu = [s.memory_mib for s in fargate.SIZES if s.cpu_millicores == by_cpu]
    if size.cpu_millicores > by_cpu:
        yield (
            f"{cpu_text(by_cpu)} comes with at most {same_cpu[-1] / 1024:g} GB, so memory forces the pod up to "
            f"{cpu_text(size.cpu_millicores)}."
        )
    elif memory_bytes <= (same_cpu[0] - 1024) * MIB:
        yield f"{cpu_text(by_cpu)} comes with at least {same_cpu[0] / 1024:g} GB."
    yield f"The smallest size that holds it is {size}, and all of that is billed."


def _shuts_out(group: PodGroup, labels: dict[str, str]) -> bool:
    """Whether the pod's selectors rule out every node that has these labels."""
    with reading(group):
        return not any(matches((r for r in term if r.key in labels), labels) for term in node_terms(group.traits))


def node_keys(group: PodGroup) -> list[str]:
    """The labels that a pod insists on, and that only EC2 nodes have."""
    with reading(group):
        terms = node_terms(group.traits)
    unmet = ({r.key for r in term if r.key not in _EVERYWHERE and not r.allows(_OWN.get(r.key))} for term in terms)
    return min(map(sorted, unmet), key=len, default=[])


def needs_spot(group: PodGroup) -> bool:
    spot, on_demand = (market_labels("", kind) for kind in (SPOT, ON_DEMAND))
    return _shuts_out(group, {key: value for key, value in on_demand.items() if value != spot[key]})


def _machine(group: PodGroup) -> Iterator[str]:
    node = group.node
    if group.daemonset:
        yield "It is a DaemonSet, and Fargate has no shared nodes to run one on."
    if group.requests.gpus:
        yield f"It requests {count(group.requests.gpus, 'GPU')} (or other accelerator), and Fargate has none."
    elif group.traits.resource_claims:
        yield "It asks for devices by a resource claim, and Fargate has none."
    elif group.devices.resources or group.devices.gpu_parts:
        yield f"It requests {listing(group.devices.resources) or 'a part of a GPU'}, which Fargate does not offer."
    if _shuts_out(group, dict.fromkeys(ARCH_KEYS, "amd64")):
        yield "It selects Arm nodes, and Fargate on EKS runs only x86."
    elif node and node.arch == "arm64":
        yield "It runs on Arm now, and Fargate on EKS runs only x86, for which its images may not be built."
    if "windows" in (group.traits.os, node and node.os) or _shuts_out(group, dict.fromkeys(OS_KEYS, "linux")):
        yield "It needs Windows, and Fargate on EKS runs only Linux."


def _access(group: PodGroup) -> Iterator[str]:
    traits = group.traits
    if traits.host_access:
        yield f"It uses {listing(traits.host_access)}, and Fargate gives no access to the host."
    if traits.host_ports:
        yield f"It binds a host port ({listing(traits.host_ports)}), which Fargate does not allow."
    if traits.privileged:
        yield "It has a privileged container, which Fargate does not allow."
    if added := [name for name in traits.capabilities if name not in ALLOWED_CAPABILITIES]:
        yield f"It adds Linux capabilities ({listing(added)}), which Fargate is known to refuse."
    driver = "It mounts a volume of the CSI driver {}, and the only one on Fargate is EFS's."
    yield from dict.fromkeys(
        _VOLUMES.get(volume) or driver.format(volume.removeprefix("csi:")) for volume in traits.volumes if volume != EFS
    )


def _excess(needs: Resources, size: Size | None) -> Iterator[str]:
    if not size:
        yield (
            f"It is too large: it needs {_amounts(needs)}, Fargate adds 256 MiB, and the largest size is "
            f"{fargate.SIZES[-1]}."
        )
    if needs.ephemeral_bytes > fargate.MAX_STORAGE_GIB * GIB:
        yield (
            f"It requests {memory_text(needs.ephemeral_bytes)} of ephemeral storage, and Fargate gives at most "
            f"{fargate.MAX_STORAGE_GIB} GiB."
        )
