"""The most that pods were measured to use, which can make their Fargate size larger than their requests do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from clusters.kube.quantity import cpu_text, memory_text
from clusters.models import Cluster, PodRun
from clusters.records import Resources, Usage
from clusters.usage import samples
from costboard.advice.comparison.history import PodRequests, Span
from costboard.advice.comparison.result import (
    WorkloadPart,
)
from pricing.fargate import Size, size_for

Peaks = dict[PodRequests, Usage]


def highest(peaks: Iterable[tuple[PodRequests, Usage]]) -> Peaks:
    found: Peaks = {}
    for asked, used in peaks:
        found[asked] = Usage(*map(max, used, found.get(asked, used)))
    return found


def read_peaks(cluster: Cluster, span: Span) -> Iterator[tuple[PodRequests, Usage]]:
    """Of the pods on nodes that went beyond their requests."""
    excess = {} if span.run_rate else samples.excess_by_run(cluster, span.hours_s)
    runs = PodRun.objects.filter(cluster=cluster, on_fargate=False).touching(span.start_s, span.end_s)
    for run_id, *rest in runs.values_list("id", *PodRequests._fields) if excess else ():
        if over := excess.get(run_id):
            asked = PodRequests(*rest)
            cpu, memory = over.peak
            yield asked, Usage(asked.cpu_millicores + cpu, asked.memory_bytes + memory)


def sizes(found: Mapping[PodRequests, Usage], sidecar: Resources) -> dict[PodRequests, Size | None]:
    """Those that usage makes larger, and None for too large. Days rest on these, which change far less than peaks."""

    def size(cpu_millicores: int, memory_bytes: int) -> Size | None:
        return size_for(cpu_millicores + sidecar.cpu_millicores, memory_bytes + sidecar.memory_bytes)

    needed = {asked: size(*used) for asked, used in sorted(found.items())}
    return {asked: one for asked, one in needed.items() if one != size(asked.cpu_millicores, asked.memory_bytes)}


def explained(parts: Sequence[WorkloadPart], found: Mapping[PodRequests, Usage]) -> list[WorkloadPart]:
    """A part is explained by its last day, which may not be the one that sized it."""
    by_memory = sorted(found, key=lambda asked: (found[asked].memory_bytes, found[asked].cpu_millicores))
    most = {asked.workload_id: found[asked] for asked in by_memory}

    def told(part: WorkloadPart) -> WorkloadPart:
        if not (used := most.get(part.workload_id)):
            return part
        cpu, memory = cpu_text(used.cpu_millicores), memory_text(used.memory_bytes)
        text = f"At its peak in this window, a pod needed {cpu} and {memory} of memory."
        return part._replace(sizing=part.sizing._replace(steps=(*part.sizing.steps, text)))

    return list(map(told, parts))
