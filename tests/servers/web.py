"""A small JSON service on loopback, as a base for stand-ins."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.process import HOST, free_port


class JsonServer:
    """Keeps its port from one `start` to the next. Given `certificates`, it serves TLS."""

    def __init__(self, certificates=None):
        self._port, self._certificates, self._server = free_port(), certificates, None
        self.url = f"{'https' if certificates else 'http'}://{HOST}:{self._port}"

    def answer(self, method, path, headers, body):
        """Returns a status and what to send as JSON."""
        raise NotImplementedError

    def start(self):
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, reply = answer(self.command, self.path, self.headers, body)
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = respond  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, self._port), Handler)
        if self._certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificates.cert, self._certificates.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
