"""A UI's development server: it serves one page, and passes every other request on to Drover."""

import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class DevServer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, forwarded_headers=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.forwarded_headers = forwarded_headers
        self.page = ""
        self.drover = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    """Takes one request for each connection, so that whatever follows its head can be passed on unread."""

    def handle(self):
        head = []
        while (line := self.rfile.readline()).strip():
            head.append(line)
        if not head or head[0].startswith(b"GET / "):
            with suppress(OSError):
                self.wfile.write(
                    b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + self.server.page.encode()
                )
            return
        head = [line.replace(b"Connection: keep-alive", b"Connection: close") for line in head]
        if self.server.forwarded_headers:
            head.append(b"X-Forwarded-Proto: http\r\n")
        with socket.create_connection(("127.0.0.1", self.server.drover.port)) as upstream:
            upstream.sendall(b"".join(head) + b"\r\n")
            sending = threading.Thread(target=_copy, args=(self.rfile.read1, upstream), daemon=True)
            sending.start()
            _copy(upstream.recv, self.connection)
            sending.join()


def _copy(read, target):
    with suppress(OSError):
        while data := read(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
