"""Declaring a route of the API once: for Django, for OpenAPI, and for refusing what it does not take."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial, wraps
from types import NoneType
from typing import Annotated, Any, TypeVar, get_type_hints

import msgspec
from django.http import HttpResponseBase
from django.urls import URLPattern, path
from django.utils.text import slugify
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from costboard.api.bodies import check_json
from costboard.api.errors import ErrorJson
from costboard.base.errors import UserError
from costboard.base.json_types import doc
from costboard.base.parameters import check_text, check_values, choice, refuse_unknown
from costboard.teams.access import Role, needs

View = TypeVar("View", bound=Callable[..., Any])
JsonSchema = dict[str, Any]
Parameters = dict[str, Any]  # the type of each, by its name
JSON = "application/json"
REFERENCE = "#/components/schemas/{name}"
BODY_TYPES: set[type] = set()  # of every route, as is the next
ANSWER_TYPES: set[type] = {ErrorJson}
URL_PATTERNS: list[URLPattern] = []
_VIEWS: dict[str, type[APIView]] = {}  # by address
_ANY_KEY = ":KEY"
_STATUSES = {
    200: "The answer.",
    201: "It was stored.",
    202: "It is being worked out: ask again.",
    204: "Done.",
    400: "A parameter or the body is wrong.",
    401: "There is no valid token or session.",
    403: "This user or token may not do that.",
    404: "There is no such thing, or it is another team's.",
    409: "It clashes with what is stored.",
    411: "The body came without its length.",
    413: "The body is too large.",
    415: "The body is of another media type.",
    429: "The server is busy: ask again.",
    503: "The ledger is still working on that time: ask again.",
}


def _check_parameters(request: Request, known: Mapping[str, JsonSchema], required: Iterable[str]) -> None:
    given = dict(request.query_params.lists())
    found = {name: known.get(name) or (":" in name and known.get(name.partition(":")[0] + _ANY_KEY)) for name in given}
    refuse_unknown((name for name, schema in found.items() if not schema), known)
    check_values(given, [name for name, schema in found.items() if schema and schema["type"] != "array"])
    for name in required:
        if name not in request.query_params:
            raise UserError(f"{name} is missing.", name)


@cache
def _parameter_schema(annotation: Any) -> JsonSchema:
    return msgspec.json.schema(annotation)


def _parameter(name: str, schema: JsonSchema, required: bool) -> OpenApiParameter:
    """The docs page shows no parameter's `examples`, so they are repeated in its description."""
    schema = dict(schema)
    examples = [f"Example: `{one}`" for one in schema.get("items", schema).get("examples", ())]
    description = "\n\n".join([schema.pop("description", ""), *examples]).strip()
    return OpenApiParameter(name, schema, required=required, description=description)


def _reference(json_type: type) -> JsonSchema:
    return {"$ref": REFERENCE.format(name=json_type.__name__)}


def _responses(answers: Mapping[int, type | None], csv: bool) -> dict[Any, OpenApiResponse]:
    responses: dict[Any, OpenApiResponse] = {
        status: OpenApiResponse(_reference(answer) if answer else None, _STATUSES[status])
        for status, answer in answers.items()
    }
    if csv:
        responses[200, "text/csv"] = OpenApiResponse({"type": "string"}, _STATUSES[200])
    return responses


def _route(
    method: str,
    address: str,
    summary: str,
    role: Role | None = None,
    *,
    parameters: Parameters | None = None,
    required: Collection[str] = (),
    body: type | None = None,
    example: object = None,
    files: Mapping[str, JsonSchema] | None = None,
    returns: type | None = None,
    statuses: Sequence[int] = (200,),
    errors: Iterable[int] = (),
) -> Callable[[View], View]:
    """The view's docstring is published. Without a `role`, reading takes a viewer and writing an administrator.

    The types of its argument `body` and of its result are those of the JSON (see `base.json_types`). A view that reads
    the body or makes the response itself names them here instead. It is called only if parameters and JSON body fit.

    A parameter can be repeated only if it is a list. One named like `label:KEY` stands for every key. `files` are
    other media types of the body, which the view reads itself.
    """
    known = {name: _parameter_schema(annotation) for name, annotation in (parameters or {}).items()}

    def add(view: View) -> View:
        hints, bodies = get_type_hints(view), dict(files or {})
        body_type, answer_type = hints.get("body", body), returns or hints["return"]
        if body_type:
            BODY_TYPES.add(body_type)
            bodies = {JSON: _reference(body_type) | {"examples": [example]}, **bodies}
        if answer_type is not NoneType:
            ANSWER_TYPES.add(answer_type)
        answers = {204: None} if answer_type is NoneType else dict.fromkeys(statuses, answer_type)
        refusals = sorted({400, 401, 403, 404, *((411, 413, 415) if bodies else ()), *errors})

        @extend_schema(
            operation_id=slugify(summary).replace("-", "_"),
            summary=summary,
            tags=[view.__module__.split(".")[2].replace("_", " ").capitalize().replace("Aws", "AWS")],
            parameters=[_parameter(name, schema, name in required) for name, schema in known.items()],
            request=bodies or None,
            responses=_responses(answers | dict.fromkeys(refusals, ErrorJson), "format" in known),
        )
        @wraps(view)
        def checked(_: APIView, request: Request, **arguments: object) -> HttpResponseBase:
            _check_parameters(request, known, required)
            for name, value in arguments.items():
                check_text(str(value), name)
            if body_type and (not files or request.content_type.lower().startswith(JSON)):
                check_json(request.data, body_type)
            answer = view(request, **arguments, **({"body": request.data} if "body" in hints else {}))
            return answer if isinstance(answer, HttpResponseBase) else Response(answer, next(iter(answers)))

        if address not in _VIEWS:
            _VIEWS[address] = type(view.__name__, (APIView,), {})
            URL_PATTERNS.append(path(address, _VIEWS[address].as_view(), name=view.__name__))
        setattr(_VIEWS[address], method, needs(role)(checked) if role else checked)
        return view

    return add


get, post, put, patch, delete = (partial(_route, method) for method in ("get", "post", "put", "patch", "delete"))


def text(description: str, example: str | None = None) -> Any:
    """The type of a parameter that is any text."""
    return Annotated[str, doc(description, example)]


def asked(request: Request, *without: str) -> dict[str, list[str]]:
    """The parameters, each with its values, as the parse functions take them."""
    return {name: values for name, values in request.query_params.lists() if name not in without}


def is_set(request: Request, name: str) -> bool:
    return choice(name, request.query_params.get(name), ("false", "true")) == "true"
