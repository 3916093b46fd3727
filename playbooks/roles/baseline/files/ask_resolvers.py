"""Usage: ask_resolvers.py ZONE SERVER...

Prints each server that knows the zone and offers this host recursion. A bare host has no dig.
"""

import os
import socket
import struct
import sys

RECURSION_DESIRED = 0x0100
RECURSION_AVAILABLE = 0x0080
ERROR_CODE = 0x000F
SOA = 6
INTERNET = 1


def question(zone: str) -> bytes:
    labels = [label.encode() for label in zone.split(".") if label]
    name = b"".join(bytes([len(label)]) + label for label in labels) + b"\0"
    header = os.urandom(2) + struct.pack("!5H", RECURSION_DESIRED, 1, 0, 0, 0)
    return header + name + struct.pack("!2H", SOA, INTERNET)


def answers(server: str, zone: str) -> bool:
    family = socket.AF_INET6 if ":" in server else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as connection:
            connection.settimeout(2)
            connection.connect((server, 53))
            connection.send(question(zone))
            _, flags, _, records = struct.unpack_from("!4H", connection.recv(512))
    except (OSError, struct.error):
        return False
    return bool(records and flags & RECURSION_AVAILABLE and not flags & ERROR_CODE)


def main() -> None:
    zone, *servers = sys.argv[1:]
    for server in servers:
        if answers(server, zone):
            print(server)


if __name__ == "__main__":
    main()
