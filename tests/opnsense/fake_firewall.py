"""The test server's firewall: what is saved, what is live, and the API's calls on both."""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from fake_pf import ADDRESSES, Packet, passes
from fake_schema import (
    BUILT_IN_ALIASES,
    DEFAULTS,
    Fields,
    Table,
    Version,
    options,
    problems,
    split,
)

# A call's base → the noun in its actions, the key of its body, and the path in its listing.
MODELS = {
    "firewall/alias": ("item", "alias", ("alias", "aliases")),
    "firewall/filter": ("rule", "rule", ("filter", "rules")),
    "firewall/category": ("item", "category", ("category", "categories")),
    "unbound/settings": ("forward", "dot", ("unbound", "dots")),
}
UUID4 = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
FAILED = {"result": "failed"}
LOG_PRIVILEGE = "page-diagnostics-logs-firewall-general"


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class FakeFirewall:
    """The public fields let a test choose the firewall's setup and its faults."""

    saved: dict[str, Table] = field(default_factory=lambda: {key: {} for key in DEFAULTS})
    live: dict[str, Table] = field(default_factory=lambda: {"alias": {}, "rule": {}, "dot": {}})
    reloads: list[str] = field(default_factory=list)
    version: Version = (26, 7, 2)
    unbound: str = "running"
    read_only: bool = False
    anti_lockout: bool = True
    # Whether a rule from the old interface, which the API can't see, lets the LAN in.
    legacy_pass: bool = True
    legacy_alias_uses: set[str] = field(default_factory=set)
    # The address at which the firewall sees every client, as behind NAT.
    nat_address: str | None = None
    unknown_fields: set[tuple[str, str]] = field(default_factory=set)
    # Text that, in a rule, makes pf reject the set and, in a forward, stops Unbound starting.
    poison: str | None = None
    # Aliases that are too large for pf's tables.
    oversized: set[str] = field(default_factory=set)
    # OPNsense words this in the language of its interface.
    rejection: str = "There were error(s) loading the rules: /tmp/rules.debug:42: syntax error"
    # What each reload reports in the same place, though the rules load.
    notice: str | None = None
    _load_error: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in BUILT_IN_ALIASES:
            self.saved["alias"][name] = DEFAULTS["alias"] | {"name": name, "type": "external"}
        self.live["alias"] = copy.deepcopy(self.saved["alias"])

    def seed(self, key: str, **fields: str) -> str:
        """Add an entry as a person would in the web interface, and make it live."""
        reply = self._store(key, str(uuid4()), {key: fields})
        if reply["result"] != "saved":
            raise ValueError(reply)
        uuid: str = reply["uuid"]
        if key in self.live:
            self.live[key][uuid] = dict(self.saved[key][uuid])
        return uuid

    def call(self, method: str, path: str, body: Any) -> Any:
        module, controller, action, uuid, *_ = [*path.split("/"), "", "", ""]
        base = f"{module}/{controller}"
        action = re.sub(r"[A-Z]", lambda letter: f"_{letter[0].lower()}", action)
        match f"{base}/{action}":
            case "firewall/alias/reconfigure" | "firewall/filter/apply" if method == "POST":
                self._reload_filter(controller)
                if controller == "alias":
                    self._report_oversized()
                return {"status": "ok" if controller == "alias" else "OK\n\n"}
            case "unbound/service/reconfigure" if method == "POST":
                self._reload_unbound()
                return {"status": "ok"}
            case "unbound/service/status":
                return {"status": self.unbound}
            case "diagnostics/log/core" if method == "GET":
                return []
        if action in ("apply", "reconfigure"):
            return {"status": "failed"}
        if base not in MODELS:
            raise HttpError(404, "Endpoint not found")
        return self._model_call(method, base, action, uuid, body)

    def status(self, privileges: set[str]) -> dict[str, Any]:
        """A status whose page the user can't open is left out, with no error."""
        reply: dict[str, Any] = {"metadata": {"subsystems": []}}
        if self._load_error:
            shown = LOG_PRIVILEGE in privileges
            reply["subsystems"] = {"firewall": self._load_error} if shown else []
        return reply

    def _model_call(self, method: str, base: str, action: str, uuid: str, body: Any) -> Any:
        noun, key, (outer, inner) = MODELS[base]
        table = self.saved[key]
        verb = action.removesuffix(f"_{noun}")
        if action == "get":
            entries = {uuid: self._render(key, fields) for uuid, fields in table.items()}
            return {outer: {inner: {key: entries or []}}}
        if verb == action or verb not in ("get", "search", "add", "set", "del"):
            if base == "unbound/settings":
                return None
            raise HttpError(404, "Endpoint not found")
        if verb == "get" and not uuid:
            return {key: self._render(key, DEFAULTS[key])}
        if verb == "get":
            return {key: self._render(key, table[uuid])} if uuid in table else []
        if verb == "search":
            return self._search(key, body if isinstance(body, dict) else {})
        if method != "POST":
            return FAILED
        if self.read_only:
            raise HttpError(500, "User is denied for write access (user-config-readonly set)")
        if verb == "del":
            return self._delete(key, uuid)
        if verb == "add":
            return self._store(key, str(uuid4()), body)
        if not re.fullmatch(UUID4, uuid):
            return FAILED
        return {k: v for k, v in self._store(key, uuid, body).items() if k != "uuid"}

    def _render(self, key: str, fields: Fields) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for name, value in fields.items():
            if (key, name) in self.unknown_fields:
                continue
            offered, chosen = options(key, name, self.version), split(value)
            if name == "content":
                chosen = value.split("\n")
                offered = (*chosen, *(alias["name"] for alias in self.saved["alias"].values()))
            if offered is None:
                shown[name] = value
            else:
                shown[name] = {
                    option: {"value": option.title(), "selected": int(option in chosen)}
                    for option in (*offered, *chosen)
                } or []
        return shown

    def _search(self, key: str, query: dict[str, Any]) -> dict[str, Any]:
        rows = [{"uuid": uuid, **fields} for uuid, fields in self.saved[key].items()]
        if key == "rule":
            # As from 25.1.5 to 26.1.0: with no interface named, only the floating rules.
            rows = [
                row
                for row in rows
                if row["interface"] == query.get("interface")
                or ("interface" not in query and len(split(row["interface"])) != 1)
            ]
        count, page = int(query.get("rowCount", -1)), int(query.get("current", 1))
        shown = rows if count < 0 else rows[(page - 1) * count : page * count]
        return {"rows": shown, "rowCount": len(shown), "total": len(rows), "current": page}

    def _store(self, key: str, uuid: str, body: Any) -> dict[str, Any]:
        if not isinstance(body, dict) or not isinstance(body.get(key), dict):
            return FAILED
        fields = dict(self.saved[key].get(uuid, DEFAULTS[key]))
        for name, value in body[key].items():
            if name not in fields or (key, name) in self.unknown_fields or value is None:
                continue
            if isinstance(value, list | dict):
                raise HttpError(500, f"Invalid input type for {name}: expected a single value")
            fields[name] = "" if value is False else "1" if value is True else str(value)
        if key == "dot":
            fields["type"] = "forward"
        if key == "rule":
            if fields["protocol"] != "any":
                fields["protocol"] = fields["protocol"].upper()
            highest = max((int(r["sequence"]) for r in self.saved["rule"].values()), default=0)
            fields["sequence"] = fields["sequence"] or str(highest + 100)

        others = {other: alias for other, alias in self.saved["alias"].items() if other != uuid}
        found: dict[str, list[str]] = {}
        for name, text in problems(key, fields, others, self.version):
            found.setdefault(f"{key}.{name}", []).append(text)
        if found:
            validations = {name: t[0] if len(t) == 1 else t for name, t in found.items()}
            return {**FAILED, "validations": validations}
        self.saved[key][uuid] = fields
        return {"result": "saved", "uuid": uuid}

    def _delete(self, key: str, uuid: str) -> dict[str, str]:
        if uuid not in self.saved[key] or uuid in BUILT_IN_ALIASES:
            return {"result": "not found"}
        if key == "alias":
            used = set(self.legacy_alias_uses)
            for alias in self.saved["alias"].values():
                used.update(split(alias["content"], "\n"))
            for rule in self.saved["rule"].values():
                for name in ("source_net", "destination_net", "source_port", "destination_port"):
                    used.update(split(rule[name]))
            if self.saved[key][uuid]["name"] in used:
                raise HttpError(500, "Cannot delete alias. Currently in use")
        del self.saved[key][uuid]
        return {"result": "deleted"}

    def _poisoned(self, key: str) -> bool:
        values = [value for fields in self.saved[key].values() for value in fields.values()]
        return self.poison is not None and any(self.poison in value for value in values)

    def _reload_filter(self, controller: str) -> None:
        self.reloads.append(controller)
        if controller == "alias":
            self.live["alias"] = copy.deepcopy(self.saved["alias"])
        rejected = self._poisoned("rule")
        if message := self.rejection if rejected else self.notice:
            self._load_error = {"message": message, "timestamp": len(self.reloads)}
        if not rejected:
            self.live["rule"] = copy.deepcopy(self.saved["rule"])

    def _report_oversized(self) -> None:
        """Any alias fails the call, though the rules and the other aliases were loaded."""
        names = self.oversized & {alias["name"] for alias in self.saved["alias"].values()}
        reason = "Cannot allocate memory.\n {current_size: 0, new_size: 2000000}"
        if messages := [f"Error loading alias [{name}]: {reason}" for name in sorted(names)]:
            raise HttpError(500, "\n".join(messages))

    def _reload_unbound(self) -> None:
        self.reloads.append("unbound")
        self.live["dot"] = copy.deepcopy(self.saved["dot"])
        if self.unbound != "disabled":
            self.unbound = "stopped" if self._poisoned("dot") else "running"

    def admits(self, client: str, port: int) -> bool:
        """Whether the live rules let a new connection from the LAN reach the API."""
        if self.anti_lockout:
            return True
        packet = Packet("lan", self.nat_address or client, ADDRESSES["lan"], port)
        return passes(self.live, packet, legacy_pass=self.legacy_pass)
