"""A WSGI application that adds a token to OpenCost's requests, for clients that send none. It passes on nothing else.

It runs without Django, and so without the database's password or the secret key.
"""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import urllib3

from costboard.base.environment import secret
from costboard.opencost import routes

_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_PASSED_HEADERS = ("Content-Type", "Retry-After")
_pool = urllib3.PoolManager(maxsize=8, retries=False)
logger = logging.getLogger(__name__)


def _body(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    try:
        yield from response.stream()
    finally:
        response.close()
        response.release_conn()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    origin = os.environ.get("COSTBOARD_ALLOW_ORIGIN")
    headers = [("Cache-Control", "no-store"), *([("Access-Control-Allow-Origin", origin)] if origin else [])]

    def refuse(status: HTTPStatus, message: str) -> Iterable[bytes]:
        start_response(f"{status.value} {status.phrase}", [*headers, ("Content-Type", "application/json")])
        return [json.dumps(routes.error_json(status, message)).encode()]

    path = environ["PATH_INFO"].removesuffix("/")
    if path not in routes.SERVED:
        return refuse(HTTPStatus.NOT_FOUND, routes.not_served(path))
    if environ["REQUEST_METHOD"] != "GET":
        return refuse(HTTPStatus.METHOD_NOT_ALLOWED, "This only reads. Use GET.")
    try:
        response = _pool.request(
            "GET",
            f"{os.environ['COSTBOARD_UPSTREAM']}{path}?{environ.get('QUERY_STRING', '')}",
            headers={"Authorization": f"Bearer {secret('COSTBOARD_TOKEN')}"},
            redirect=False,
            preload_content=False,
            timeout=_TIMEOUT,
        )
    except urllib3.exceptions.HTTPError as error:
        logger.warning("%s", error)
        return refuse(HTTPStatus.BAD_GATEWAY, "Costboard does not answer.")
    headers += [(name, response.headers[name]) for name in _PASSED_HEADERS if name in response.headers]
    start_response(f"{response.status} {response.reason}", headers)
    return _body(response)
