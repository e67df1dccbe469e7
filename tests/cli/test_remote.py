"""Where a token goes, when the server or the environment points elsewhere."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.commands import run


@contextmanager
def answering(status, **headers):
    """Yields the URL of a server that asks for a token and then answers so, and the requests that it got."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append((self.path.partition("?")[0], self.headers["Authorization"]))
            self.send_response_only(status if self.headers["Authorization"] else 401)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def test_a_token_follows_no_redirect_and_takes_no_proxy():
    with answering(200) as (elsewhere, strayed), answering(307, Location=elsewhere) as (url, received):
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "all_proxy"), elsewhere)
        variables = proxies | {"no_proxy": None, "NO_PROXY": None}
        result = run("status", "--server", f"{url}/under/", "--token", "mine", exit_code=1, env=variables)
    assert "answered 307" in result.stderr
    assert received == [("/under/api/v1/status", None), ("/under/api/v1/status", "Bearer mine")]
    assert strayed == []


def test_an_answer_that_breaks_off_is_an_outage_and_shows_no_password():
    with answering(200, Content_Length="100") as (url, _):
        server = url.replace("//", "//user:hunter2@")
        message = run("status", "--server", server, "--token", "mine", exit_code=1).stderr
    assert f"cannot reach {url.removeprefix('http://')}" in message
    assert "hunter2" not in message
