"""GPUs and other accelerators, and the parts of them that pods ask for.

Pods and nodes with plain whole devices need only their count. The others also keep each accelerator resource, as text
such as `gpu=6000 nvidia.com/mig-1g.5gb=7000`, in thousandths.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import NamedTuple

PARTS_PER_GPU = 2_520_000  # divides by sevenths, by percent and by the usual numbers of time slices

# These four are not Kubernetes resources. All the names of a device become the first.
DEVICES = "gpu"
FRACTION = "gpu-fraction"  # of a device, as Run:ai and the KAI Scheduler annotate it
MEMORY = "gpu-memory"  # the MiB of one device that a pod asks for, or that a node's devices have
CLAIMS = "claims"  # resource claims, which do not say what they give

_DEVICE_NAMES = {
    *("nvidia.com/gpu", "nvidia.com/gpu.shared", "amd.com/gpu", "habana.ai/gaudi", "volcano.sh/vgpu-number"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neurondevice"),
}
_MEMORY_NAMES = {"nvidia.com/gpumem"}
_PERCENT_NAMES = {
    *("nvidia.com/gpucores", "nvidia.com/gpumem-percentage"),
    *("volcano.sh/vgpu-cores", "volcano.sh/vgpu-memory-percentage"),
}
_PER_DEVICE_NAMES = {"volcano.sh/vgpu-memory"}  # asked for each device, and offered for the whole node
_ACCELERATOR = re.compile(r"nvidia\.com/(?!rdma|hostdev|mlnx|sriov)\S+|\S+/\S*(gpu|vcuda|neuron|gaudi)\S*", re.I)
_MIG = re.compile(r"nvidia\.com/mig-(?:(?P<compute>[1-9])c\.)?(?P<profile>(?P<slices>[1-9])g\.\d+gb)")
_MOST = 2**40


def _seven_slices(eighth: int, quarter: int, half: int, whole: int) -> dict[str, int]:
    """From the GB that NVIDIA gives as each part of the GPU's memory."""
    sizes = {(1, eighth): 7, (1, quarter): 4, (2, quarter): 3, (3, half): 2, (4, half): 1, (7, whole): 1}
    return {f"nvidia.com/mig-{slices}g.{gb}gb": number for (slices, gb), number in sizes.items()}


# By instance family, how many of each MIG profile one GPU holds.
MIG_PROFILES = {
    "p4d": _seven_slices(5, 10, 20, 40),
    **dict.fromkeys(("p4de", "p5"), _seven_slices(10, 20, 40, 80)),
    **dict.fromkeys(("p5e", "p5en"), _seven_slices(18, 35, 71, 141)),
    "p6-b200": _seven_slices(23, 45, 90, 180),
    "p6e-gb200": _seven_slices(23, 47, 93, 186),
    "p6-b300": _seven_slices(34, 67, 135, 269),
    "g7": {"nvidia.com/mig-1g.16gb": 2, "nvidia.com/mig-2g.32gb": 1},
    "g7e": {"nvidia.com/mig-1g.24gb": 4, "nvidia.com/mig-2g.48gb": 2, "nvidia.com/mig-4g.96gb": 1},
}
_SLICES_PER_GPU = {name: max(profiles.values()) for profiles in MIG_PROFILES.values() for name in profiles}
_USUAL_SLICES_PER_GPU = 7


class GpuHolding(NamedTuple):
    parts: int  # of `PARTS_PER_GPU`
    known: bool  # or it is a guess


def count(amounts: Mapping[str, int]) -> int:
    """The devices and MIG slices among resources, both in thousandths."""
    devices = max((n for name, n in amounts.items() if name in _DEVICE_NAMES), default=0)
    return devices + sum(n for name, n in amounts.items() if _MIG.match(name))


def added_up(amounts: Mapping[str, int]) -> int:
    """All accelerator resources, whatever their units. It serves only to compare the containers of one pod."""
    return min(_MOST, sum(n for name, n in amounts.items() if _ACCELERATOR.fullmatch(name)))


def describe(amounts: Mapping[str, int], more: Mapping[str, int]) -> str:
    """`more` holds any of `FRACTION`, `MEMORY` and `CLAIMS`."""
    found = {name: n for name, n in more.items() if n > 0}
    for name, n in amounts.items():
        if n > 0 and _ACCELERATOR.fullmatch(name):
            key = DEVICES if name in _DEVICE_NAMES else MEMORY if name in _MEMORY_NAMES else name
            found[key] = max(n, found.get(key, 0))
    return "" if found.keys() <= {DEVICES} else " ".join(f"{name}={min(n, _MOST)}" for name, n in sorted(found.items()))


def _amounts(described: str, gpus: int) -> dict[str, Fraction]:
    if not described:
        return {DEVICES: Fraction(gpus)}
    return {name: Fraction(int(n), 1000) for name, _, n in (one.rpartition("=") for one in described.split())}


def mig_profile(resource: str) -> str:
    """As `MIG_PROFILES` names it, without a suffix such as `.shared`. Empty if it is no MIG slice on EC2."""
    profile = f"nvidia.com/mig-{mig['profile']}" if (mig := _MIG.match(resource)) else ""
    return profile if profile in _SLICES_PER_GPU else ""


def in_slices(amounts: Mapping[str, Fraction]) -> Fraction:
    """The GPUs that the MIG slices among resources come to."""
    gpus = (
        n * int(mig["compute"] or mig["slices"]) / _SLICES_PER_GPU.get(mig_profile(name), _USUAL_SLICES_PER_GPU)
        for name, n in amounts.items()
        if (mig := _MIG.match(name))
    )
    return sum(gpus, Fraction())


def _unsliced(asked: Mapping[str, Fraction], offered: Mapping[str, Fraction], gpus: int) -> tuple[Fraction, bool]:
    """What a pod holds of the GPUs that MIG does not cut: the largest part that any of its requests stands for."""
    devices, parts, known = asked.get(DEVICES, Fraction()), [], True
    each = devices or 1
    for name, n in asked.items():
        if name == FRACTION:
            parts.append(each * n)
        elif name in _PERCENT_NAMES:
            parts.append(each * n / 100)
        elif name == MEMORY and MEMORY in offered:
            parts.append(each * n / offered[MEMORY])
        elif name not in (DEVICES, CLAIMS) and not _MIG.match(name):
            if name in offered:
                parts.append((each if name in _PER_DEVICE_NAMES else 1) * n * gpus / offered[name])
            else:
                known = False
    if parts:
        return max(parts), known
    if not devices and (CLAIMS in asked or not known):
        return asked.get(CLAIMS, Fraction(1)), False
    time_slices = max(Fraction(1), offered.get(DEVICES, Fraction()) / gpus)
    return devices / time_slices, known


@lru_cache(maxsize=4096)
def holding(pod: str, pod_gpus: int, node: str, node_gpus: int, gpus: int) -> GpuHolding:
    """What a pod holds of its node's `gpus` real devices. `pod` and `node` come from `describe`."""
    if not gpus:
        return GpuHolding(0, True)
    asked, offered = _amounts(pod, pod_gpus), _amounts(node, node_gpus)
    sliced_gpus = min(gpus, ceil(in_slices(offered)))
    time_slices = max(Fraction(1), in_slices(offered) / (sliced_gpus or 1))
    held, known = _unsliced(asked, offered, max(1, gpus - sliced_gpus))
    held += in_slices(asked) / time_slices
    return GpuHolding(min(int(held * PARTS_PER_GPU), gpus * PARTS_PER_GPU), known)
