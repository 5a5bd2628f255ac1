from http.server import BaseHTTPRequestHandler, HTTPServer
from wsgiref.simple_server import make_server

import pytest
import requests

from costboard.opencost.proxy import application
from tests.support.loopback import running


@pytest.fixture
def proxy(monkeypatch):
    """Its address, and what reached the server behind it."""
    reached = []

    class Behind(BaseHTTPRequestHandler):
        def do_GET(self):
            reached.append((self.path, self.headers["Authorization"], self.headers["Cookie"]))
            self.send_response(503)
            self.send_header("Retry-After", "10")
            self.end_headers()
            self.wfile.write(b"later")

    with running(HTTPServer(("127.0.0.1", 0), Behind)) as behind:
        monkeypatch.setenv("COSTBOARD_UPSTREAM", f"http://127.0.0.1:{behind.server_port}")
        monkeypatch.setenv("COSTBOARD_TOKEN", "cb_secret")
        with running(make_server("127.0.0.1", 0, application)) as server:
            yield f"http://127.0.0.1:{server.server_port}", reached


def test_it_adds_its_token_and_passes_the_answer_back(proxy, monkeypatch):
    url, reached = proxy
    path = "/allocation/compute?window=1d&filter=pod%3A%22a%22%2Bnode%3A%22b%22"
    answer = requests.get(url + path, headers={"Authorization": "Bearer other", "Cookie": "a=b"}, timeout=9)
    assert (answer.status_code, answer.headers["Retry-After"], answer.text) == (503, "10", "later")
    assert reached == [(path, "Bearer cb_secret", None)]
    assert "Access-Control-Allow-Origin" not in answer.headers
    monkeypatch.setenv("COSTBOARD_ALLOW_ORIGIN", origin := "https://backstage.example.com")
    assert requests.get(url + path, timeout=9).headers["Access-Control-Allow-Origin"] == origin


def test_it_passes_on_nothing_else(proxy):
    url, reached = proxy
    for path in ("/", "/metrics", "/mcp", "/api/v1/tokens/", "/model/assets", "/allocation/..%2Fmetrics"):
        assert requests.get(url + path, timeout=9).status_code == 404
    assert requests.post(f"{url}/allocation", timeout=9).status_code == 405
    assert reached == []
