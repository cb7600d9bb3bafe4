"""A real HTTP server on loopback that records requests and gives scripted responses."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        port = self.client_address[1]
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, port=port)
        server.requests.append(request)
        server.answering.wait(60)
        request.status = server.statuses.pop(0) if server.statuses else 200
        self.send_response(request.status)
        for name, value in {**server.headers, "Content-Length": len(server.content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(server.content)
        self.close_connection = server.hangs_up

    def do_CONNECT(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def http_server(tls=None):
    """Answers with each of `statuses` and then with 200, while `answering` is set."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls["tls_cert"], tls["tls_key"])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.requests, server.statuses, server.headers, server.content = [], [], {}, b""
        server.answering, server.hangs_up = threading.Event(), False
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
