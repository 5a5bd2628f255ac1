"""The addresses of OpenCost's API, and the shape of its errors. The proxy shares them, so this loads no Django."""

_PREFIXES = ("", "/model")  # Kubecost and OpenCost's own pages put the second in front
ALLOCATION = tuple(f"{prefix}/allocation{rest}" for prefix in _PREFIXES for rest in ("", "/compute"))
SUMMARY = tuple(f"{path}/summary" for path in ALLOCATION)
CONFIGURATION = tuple(f"{prefix}/getConfigs" for prefix in _PREFIXES)
SERVED = frozenset((*ALLOCATION, *SUMMARY, *CONFIGURATION))
_FIRST_SEGMENTS = ("model", "allocation", "getConfigs", "assets", "cloudCost", "customCost")


def is_opencost(path: str) -> bool:
    """Also true of those that are not served, whose clients would otherwise be sent to the sign-in page."""
    return path.removeprefix("/").partition("/")[0] in _FIRST_SEGMENTS


def error_json(status: int, message: str) -> dict[str, object]:
    return {"code": status, "status": "error", "message": message, "data": None}


def not_served(path: str) -> str:
    return f"Costboard does not serve {path[:100]}. Of OpenCost's API, it serves /allocation."
