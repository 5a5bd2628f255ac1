"""Running collectors: as programs behind a proxy that keeps what they send, or in the test's own process."""

import gzip
import os
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from io import BytesIO
from urllib.parse import urlsplit

import requests
from django.test import Client

from costboard.collector import command
from tests.support.loopback import running
from tests.support.programs import Process

PASSWORD = "hunter2-planted"


def with_passwords(name, node, workload="web"):
    """A pod for a real API server, with `PASSWORD` wherever people leave one."""
    container = {
        "name": "app",
        "image": f"images.example/{PASSWORD}:1",
        "command": ["serve", PASSWORD],
        "args": [f"--password={PASSWORD}"],
        "env": [{"name": "DATABASE_PASSWORD", "value": PASSWORD}],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
    }
    metadata = {"name": name, "labels": {"app": workload}, "annotations": {"example.com/password": PASSWORD}}
    return {"metadata": metadata, "spec": {"containers": [container], "nodeName": node}}


class _Tapping(socketserver.BaseRequestHandler):
    def handle(self):
        def answer(far):
            with suppress(OSError):
                while data := far.recv(2**16):
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_WR)

        self.server.sent.append(sent := bytearray())
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            threading.Thread(target=answer, args=(far,), daemon=True).start()
            while data := self.request.recv(2**16):
                sent += data
                far.sendall(data)


@contextmanager
def tapping(port):
    """A proxy to a port on loopback. It has a `url`, and in `sent` the bytes of each connection."""
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tapping)
    proxy.daemon_threads, proxy.target, proxy.sent = True, port, []
    proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
    with running(proxy):
        yield proxy


def unpacked(request):
    """The head and body of a request, from its bytes."""
    head, _, body = bytes(request).partition(b"\r\n\r\n")
    return head + (gzip.decompress(body) if body and b"Content-Encoding: gzip" in head else body)


def collecting(costboard, url, kubeconfig, token, name="prod"):
    """The program, with a home in which no data folder can be made."""
    words = [*costboard.command, "collect", name, "--to", url, "--kubeconfig", kubeconfig]
    env = {"PATH": os.environ["PATH"], "HOME": os.devnull, "COSTBOARD_TOKEN": token}
    return Process(words, costboard.data_dir.parent / f"collector-{name}.log", env=env)


class Link(requests.adapters.BaseAdapter):
    """Hands a collector's requests to Django's test client, and keeps them in `sent`, unpacked."""

    def __init__(self):
        self.client, self.sent = Client(), []
        self.is_down = self.loses_answers = False
        self.before_batch = lambda: None  # it may return a status, to be answered in the server's place

    def send(self, request, **_):
        if self.is_down:
            raise requests.ConnectionError
        url, is_batch = urlsplit(request.url), "/batches/" in request.url
        body = gzip.decompress(request.body) if is_batch else request.body
        self.sent.append(f"{request.url} {request.headers}".encode() + body)
        response = requests.Response()
        response.request, response.url, response.raw = request, request.url, BytesIO()
        if status := is_batch and self.before_batch():
            response.status_code, response.headers["Location"] = status, "https://elsewhere.example/"
            return response
        self.last = f"{url.path}?{url.query}", request.body, request.headers["Content-Type"]
        answer = self.client.post(*self.last, headers=request.headers)
        if is_batch and self.loses_answers:
            self.is_down = True
            raise requests.ReadTimeout
        response.status_code, response.raw = answer.status_code, BytesIO(answer.content)
        return response

    def close(self):
        pass


def linked(link, kubeconfig, name="prod", **options):
    """A collector as the command makes it, whose token is in the environment."""
    given = {"name": name, "to": "https://costs.example", "kubeconfig": str(kubeconfig), "in_cluster": False}
    collector = command.build({**given, "context": "", "allow_http": False, "backlog_mib": 16, **options})
    collector._client.session.mount("https://", link)
    return collector
