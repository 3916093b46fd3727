"""The command of a rehearsal's hub, the container that holds its network.

It gives Ansible the proxy, and passes on the DNS questions of baobab, which is outside.
"""

from __future__ import annotations

import os
import socket
import socketserver
import subprocess

PATIENCE = 3
TRUNCATED = 0x02


def ask(address: str, port: int, question: bytes) -> bytes:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as datagrams:
        datagrams.settimeout(PATIENCE)
        datagrams.connect((address, port))
        datagrams.send(question)
        answer = datagrams.recv(65535)
    if not answer[2] & TRUNCATED:
        return answer
    with socket.create_connection((address, port), PATIENCE) as stream:
        stream.sendall(len(question).to_bytes(2, "big") + question)
        reading = stream.makefile("rb")
        return reading.read(int.from_bytes(reading.read(2), "big"))


class Relay(socketserver.StreamRequestHandler):
    """Takes a line with the server, then the question. Gives + and the answer, or - and why not."""

    def handle(self) -> None:
        address, port = self.rfile.readline().decode().split()
        try:
            self.wfile.write(b"+" + ask(address, int(port), self.rfile.read()))
        except OSError as error:
            self.wfile.write(f"-{error.strerror or 'request timed out'}".encode())


class Server(socketserver.ThreadingUnixStreamServer):
    request_queue_size = 512


if __name__ == "__main__":
    listen = f"--listen=127.0.0.1:{os.environ['REHEARSAL_PROXY_PORT']}"
    forward = ["/usr/lib/systemd/systemd-socket-proxyd", "/.rehearsal/proxy.sock"]
    with subprocess.Popen(["systemd-socket-activate", listen, *forward]):
        Server("/.rehearsal/dns.sock", Relay).serve_forever()
