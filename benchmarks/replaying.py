"""An API server on loopback whose answers are all made beforehand, so that it takes little from what is measured."""

import gzip
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import parse_qsl, urlsplit

from clusters.sources.api_server import PAGE_SIZE
from clusters.sources.kinds import COLLECTED, METRICS, POLICIES

KINDS = {kind.path: kind.name for kind in (*COLLECTED, METRICS, *POLICIES)}


def page(items, version, token=""):
    position = f'{{"resourceVersion":"{version}","continue":"{token}"}}'.encode()
    return gzip.compress(b'{"metadata":%s,"items":[%s]}' % (position, b",".join(items)), 1)


class Replay:
    """Lists the cluster as it first was, and answers a watch with the events of the last `churn`."""

    def __init__(self, cluster):
        self._cluster, self._pages, self._watches = cluster, defaultdict(list), {}
        self._pages.update({kind.name: [page([], cluster.version)] for kind in POLICIES})
        for kind in COLLECTED:
            items, pages = cluster.items(kind.name), self._pages[kind.name]
            while len(some := list(islice(items, PAGE_SIZE))) == PAGE_SIZE:
                pages.append(page(some, cluster.version, len(pages) + 1))
            pages.append(page(some, cluster.version))
        self._kube_system = next(cluster.items("Namespace"))
        self.measure()

    def measure(self):
        """All metrics come in one answer, which is the worst case for memory."""
        self._pages[METRICS.name] = [page(self._cluster.items(METRICS.name), "")]

    def churn(self, share, at_s):
        events = self._cluster.churn(share, at_s)
        bookmark = "BOOKMARK", b'{"metadata":{"resourceVersion":"%d"}}' % self._cluster.version
        for kind in COLLECTED:
            lines = (b'{"type":"%s","object":%s}\n' % (e.encode(), item) for e, item in (*events[kind.name], bookmark))
            self._watches[kind.name] = b"".join(lines)

    def answer(self, path, query):
        if path in ("/apis", "/version"):  # it tells no version, and has none of the kinds that are discovered
            return gzip.compress(b"{}")
        if "watch" in query:
            return self._watches.get(KINDS[path], b"")
        if "fieldSelector" in query or query.get("limit") == "1":
            return page([self._kube_system] * ("kube-system" in query.get("fieldSelector", "")), self._cluster.version)
        return self._pages[KINDS[path]][int(query.get("continue", 0))]

    @contextmanager
    def serving(self):
        """Yields the URL."""
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                body = answer(url.path, query := dict(parse_qsl(url.query)))
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Content-Encoding", "identity" if "watch" in query else "gzip")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
