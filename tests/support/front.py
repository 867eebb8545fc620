"""A server in front of a real one, which answers some requests itself, as another product would."""

import http.client
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.proxy import LOOPBACK

Rule = Callable[[str, str, bytes], tuple[int, bytes] | None]


@contextmanager
def front(target: str, rule: Rule) -> Iterator[str]:
    """`rule` gets the method, the path and the body, and returns a status and a body, or `None` to pass it on."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if own := rule(self.command, self.path, body):
                (status, content), headers = own, [("Content-Length", str(len(own[1])))]
            else:
                with closing(http.client.HTTPConnection(LOOPBACK, urlsplit(target).port)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    reply = server.getresponse()
                    status, content, headers = reply.status, reply.read(), reply.getheaders()
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
