"""JSON over verified HTTPS to one firewall.

Built on http.client rather than Ansible's open_url, which can't hold a connection open or check
a certificate against another name than the URL's. No proxy is used and no redirect followed, so
the key goes to the firewall alone.
"""

from __future__ import annotations

import base64
import http.client
import json
import math
import socket
import ssl
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from .model import OpnsenseError

CONNECT_TIMEOUT = 10
# OPNsense's web server closes a connection after about so many.
REQUESTS_PER_CONNECTION = 15

# The user's dialog lists them by name alone.
_PRIVILEGES = {
    "firewall/alias": '"Firewall: Alias: Edit" (page-firewall-alias-edit)',
    "firewall/filter": (
        '"Firewall: Rules [new]" (page-filter-api; before 26.1 "Firewall: Automation: Filter")'
    ),
    "firewall/category": '"Firewall: Categories" (page-firewall-categories)',
    "unbound/": '"Services: Unbound" (page-services-unbound)',
    "core/system": '"System: Status" (page-system-status)',
    "diagnostics/log": (
        '"Diagnostics: Log: Firewall: General" (page-diagnostics-logs-firewall-general)'
    ),
}


class UnreachableError(OpnsenseError):
    """No connection could be made, or one broke."""


class ForbiddenError(OpnsenseError):
    """The key's user lacks a privilege."""


class Api:
    """Keeps connections open: pf lets them live on under rules that refuse new ones."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._host, self.port = _endpoint(options["url"])
        self._tls_name = options["tls_name"] or self._host
        self._timeout = options["timeout"]
        self._connection: http.client.HTTPConnection | None = None
        self._reserve: deque[http.client.HTTPConnection] = deque()
        self._uses_reserve = False
        if self._timeout <= 0:
            raise OpnsenseError("opnsense_timeout must be above 0")
        if not options["api_key"] or not options["api_secret"]:
            raise OpnsenseError(
                "no API key: set OPNSENSE_API_KEY and OPNSENSE_API_SECRET, or "
                "vault_opnsense_api_key and vault_opnsense_api_secret in Ansible Vault"
            )
        credentials = f"{options['api_key']}:{options['api_secret']}".encode()
        self._authorization = f"Basic {base64.b64encode(credentials).decode()}"
        try:
            self._tls = ssl.create_default_context(cafile=options["ca_file"] or None)
        except OSError as error:
            raise OpnsenseError(
                f"cannot use opnsense_ca_file {options['ca_file']}: {error}"
            ) from None
        # From Python 3.13 this refuses a CA with no keyUsage, as OPNsense made them until 2022.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def own_address(self) -> str:
        return str(self._open().sock.getsockname()[0]).partition("%")[0]

    def probe(self) -> None:
        """Check that a new connection can be made."""
        self._connect().close()

    def reserve(self, requests: int) -> None:
        """Set connections aside for so many requests, and one more in case one breaks."""
        for _ in range(math.ceil(requests / REQUESTS_PER_CONNECTION) + 1):
            self._reserve.append(self._connect())

    def use_reserve(self) -> None:
        """Until `close`, every request must be safe to send twice."""
        self._uses_reserve = True

    def close(self) -> None:
        """The next request will connect anew."""
        if self._connection:
            self._connection.close()
        while self._reserve:
            self._reserve.pop().close()
        self._uses_reserve = False

    def get(self, path: str) -> dict[str, Any]:
        return self._request("GET", path, None)

    def post(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        # An empty body is a 400.
        return self._request("POST", path, json.dumps(body or {}))

    def _open(self) -> http.client.HTTPConnection:
        if self._connection is None or self._connection.sock is None:
            self._connection = self._connect()
        return self._connection

    def _connect(self) -> http.client.HTTPConnection:
        where = f"{self._host} port {self.port}"
        try:
            plain = socket.create_connection(
                (self._host, self.port), min(self._timeout, CONNECT_TIMEOUT)
            )
            with plain:
                # The firewall may be this machine's resolver, and a run restarts it.
                self._host = plain.getpeername()[0]
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                secure = self._tls.wrap_socket(plain, server_hostname=self._tls_name)
        except ssl.SSLCertVerificationError as error:
            raise OpnsenseError(
                f"the certificate at {where} is not trusted ({error.verify_message}); "
                "set opnsense_ca_file to its CA, and opnsense_tls_name to a name in it"
            ) from None
        except OSError as error:
            raise UnreachableError(f"cannot reach OPNsense at {where}: {error}") from None
        secure.settimeout(self._timeout)
        connection = http.client.HTTPSConnection(self._tls_name, self.port, context=self._tls)
        connection.sock = secure
        return connection

    def _request(self, method: str, path: str, body: str | None) -> dict[str, Any]:
        while self._uses_reserve and self._reserve:
            # They take turns, since the server also closes one that is idle for 30 s.
            self._reserve.rotate()
            if self._reserve[0].sock:
                with suppress(UnreachableError):
                    return self._send(self._reserve[0], method, path, body)
            self._reserve.popleft()
        return self._send(self._open(), method, path, body)

    def _send(
        self, connection: http.client.HTTPConnection, method: str, path: str, body: str | None
    ) -> dict[str, Any]:
        headers = {"Authorization": self._authorization}
        if body is not None:
            headers["Content-Type"] = "application/json"
        try:
            connection.request(method, f"/api/{path}", body, headers)
            response = connection.getresponse()
            return _parse(path, response.status, response.read())
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise UnreachableError(f"no answer to {path}: {error}") from None


def _endpoint(url: str) -> tuple[str, int]:
    # The URL is not repeated in the message, since a wrong one may hold a password.
    wrong = OpnsenseError("opnsense_url must have the form https://ADDRESS or https://ADDRESS:PORT")
    try:
        parts = urlsplit(url)
        port = parts.port or 443
    except ValueError:
        raise wrong from None
    extras = "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment
    if parts.scheme != "https" or not parts.hostname or extras:
        raise wrong
    return parts.hostname, port


def _parse(path: str, status: int, body: bytes) -> dict[str, Any]:
    if status == 401:
        raise OpnsenseError("OPNsense refused the API key and secret (HTTP 401)")
    if status == 403:
        privilege = next(name for start, name in _PRIVILEGES.items() if path.startswith(start))
        raise ForbiddenError(f"the API key's user needs the privilege {privilege} for {path}")
    try:
        reply = json.loads(body)
    except ValueError:
        reply = None
    if status != 200:
        detail = reply.get("errorMessage", "") if isinstance(reply, dict) else ""
        raise OpnsenseError(f"{path} gave HTTP {status} {detail}".strip())
    # PHP writes an empty object as [].
    if reply == []:
        return {}
    if not isinstance(reply, dict):
        raise OpnsenseError(f"{path} gave no JSON object; is this OPNsense 25.1 or later?")
    return reply
