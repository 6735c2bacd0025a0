"""A loopback server that answers with whatever bytes a test gives it."""

import asyncio
import contextlib
import re
import socketserver
import threading


def response(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


class _Handler(socketserver.StreamRequestHandler):
    timeout = 30

    def handle(self):
        with contextlib.suppress(OSError):
            request = b""
            while not request.endswith(b"\r\n\r\n"):
                if not (line := self.rfile.readline()):
                    return
                request += line
            if length := re.search(rb"(?i)content-length: (\d+)", request):
                request += self.rfile.read(int(length[1]))
            if (reply := self.server.answer(request.decode())) is None:
                self.rfile.read()
            else:
                self.wfile.write(reply)


@contextlib.asynccontextmanager
async def serving(answer, *, socket=None, tls=None):
    """Gives its URL. `answer(request_text)` returns the bytes to send, or None to say nothing."""
    if socket:
        server, url = socketserver.UnixStreamServer(str(socket), _Handler), f"unix:{socket}"
    else:
        server = socketserver.TCPServer(("127.0.0.1", 0), _Handler)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.answer = answer
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield url
        finally:
            await asyncio.to_thread(server.shutdown)
