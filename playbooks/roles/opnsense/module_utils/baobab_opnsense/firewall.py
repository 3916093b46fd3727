"""OPNsense's calls. Most of its failures come with HTTP 200, so every reply is checked."""

from __future__ import annotations

import re
import time
from typing import Any

from .api import Api, ForbiddenError
from .model import KINDS, RULE, Entry, Kind, OpnsenseError

UNBOUND_POLLS = 10
UNBOUND_POLL_SECONDS = 1.0

# A rule's values that older versions lack, and the way out.
_NEWER_VALUES = {
    ("ipprotocol", "inet46"): "upgrade it to 25.1 or later",
    ("direction", "any"): "upgrade it to 26.1 or later, or write one rule for in and one for out",
}

_UNLOADED_ALIAS = re.compile(r"Error loading alias \[(\w+)\]")
# The one firewall status that is no rejection names an alias of a retired type. Both kinds are
# translated, so only the shape tells them apart.
_ALIAS_NOTICE = re.compile(r"[^:]*\[\w+\]")


class Firewall:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.warnings: list[str] = []
        self._sees_status = True

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def entries(self) -> list[Entry]:
        return [entry for kind in KINDS for entry in self._list(kind)]

    def _list(self, kind: Kind) -> list[Entry]:
        # Not search_*: by version, that leaves out rules or gives labels in place of values.
        node: Any = self.api.get(f"{kind.base}/get")
        try:
            for key in kind.listing:
                node = node[key]
            return [Entry(kind, _flatten(fields), uuid) for uuid, fields in (node or {}).items()]
        except (AttributeError, KeyError, TypeError):
            raise OpnsenseError(f"{kind.base}/get gave a reply of an unknown form") from None

    def add(self, entry: Entry) -> str:
        """Create an entry and return its UUID. One that had a UUID gets it back."""
        call = f"set_{entry.kind.noun}/{entry.uuid}" if entry.uuid else f"add_{entry.kind.noun}"
        reply = self._save(f"{entry.kind.base}/{call}", {entry.kind.key: entry.fields})
        return str(reply.get("uuid", entry.uuid))

    def update(self, uuid: str, entry: Entry) -> None:
        kind = entry.kind
        fields = {field: entry[field] for field in kind.fields}
        self._save(f"{kind.base}/set_{kind.noun}/{uuid}", {kind.key: fields})

    def delete(self, entry: Entry) -> None:
        self._delete(f"{entry.kind.base}/del_{entry.kind.noun}/{entry.uuid}")

    def find_category(self, name: str) -> str | None:
        reply = self.api.post("firewall/category/search_item", {"current": 1, "rowCount": -1})
        if "rows" not in reply:
            raise OpnsenseError(f"cannot list the categories: {_reasons(reply)}")
        return next((row["uuid"] for row in reply["rows"] if row["name"] == name), None)

    def add_category(self, name: str) -> str:
        body = {"category": {"name": name, "auto": "0"}}
        return str(self._save("firewall/category/add_item", body)["uuid"])

    def delete_category(self, uuid: str) -> None:
        self._delete(f"firewall/category/del_item/{uuid}")

    def check_version(self, rules: list[Entry]) -> None:
        """A blank rule lists what each field takes. The version itself needs another privilege."""
        if not rules:
            return
        blank = self.api.get(f"{RULE.base}/get_rule").get(RULE.key, {})
        for rule in rules:
            for (field, value), way_out in _NEWER_VALUES.items():
                if rule[field] == value and field in blank and value not in blank[field]:
                    raise OpnsenseError(f"{rule}: this OPNsense has no {field} {value}; {way_out}")

    def check_status_access(self) -> None:
        """OPNsense silently hides pf's errors from a user who may not read the firewall's log."""
        try:
            self.api.get("core/system/status")
            # As a GET, this reads no log and answers [].
            self.api.get("diagnostics/log/core/firewall")
        except ForbiddenError as error:
            self._sees_status = False
            self.warn(f"cannot tell whether pf accepts the rules: {error}")

    def reload_filter(self, *, aliases: bool, needed: set[str]) -> None:
        """When pf rejects the rules, OPNsense loads the old ones again and still says OK."""
        earlier = self._last_error()
        if aliases:
            self._reload_aliases(needed)
        self._activate("firewall/filter/apply")
        latest = self._last_error()
        if latest is None:
            return
        message, _ = latest
        if _ALIAS_NOTICE.fullmatch(message):
            self.warn(f"OPNsense reports: {message}")
        elif latest == earlier:
            self.warn(f"OPNsense still shows an earlier error: {message}")
        else:
            raise OpnsenseError(f"pf rejected the rules: {message}")

    def unbound_status(self) -> str:
        return str(self.api.get("unbound/service/status").get("status", "unknown"))

    def reload_unbound(self, *, must_run: bool) -> None:
        self._activate("unbound/service/reconfigure")
        if not must_run:
            return
        for _ in range(UNBOUND_POLLS):
            if self.unbound_status() == "running":
                return
            time.sleep(UNBOUND_POLL_SECONDS)
        raise OpnsenseError("Unbound did not start again; see its log on the firewall")

    def _reload_aliases(self, needed: set[str]) -> None:
        """One alias that doesn't load fails the call, whosever it is, but the others do load."""
        try:
            self._activate("firewall/alias/reconfigure")
        except OpnsenseError as error:
            unloaded = set(_UNLOADED_ALIAS.findall(str(error)))
            if not unloaded:
                raise
            words = " ".join(str(error).split())
            if missing := unloaded & needed:
                raise OpnsenseError(
                    f"pf cannot load the alias {min(missing)}: {words}; if it is out of memory, "
                    "raise Firewall Maximum Table Entries in the firewall's advanced settings"
                ) from None
            self.warn(f"an alias of someone else's did not load: {words}")

    def _last_error(self) -> tuple[str, str] | None:
        """Its text and its time. It stays, even after a good reload, until someone dismisses it."""
        if not self._sees_status:
            return None
        subsystems = self.api.get("core/system/status").get("subsystems") or {}
        if "firewall" not in subsystems:
            return None
        status = subsystems["firewall"]
        return str(status.get("message")).strip(), str(status.get("timestamp"))

    def _save(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        reply = self.api.post(path, body)
        if reply.get("result") != "saved":
            raise OpnsenseError(f"OPNsense refused it: {_reasons(reply)}")
        return reply

    def _delete(self, path: str) -> None:
        reply = self.api.post(path)
        if reply.get("result") not in ("deleted", "not found"):
            raise OpnsenseError(f"OPNsense refused it: {_reasons(reply)}")

    def _activate(self, path: str) -> None:
        reply = self.api.post(path)
        if str(reply.get("status")).strip().lower() != "ok":
            raise OpnsenseError(f"{path} failed: {_reasons(reply)}")


def _flatten(fields: dict[str, Any]) -> dict[str, str]:
    """Turn `get`'s option tables into the selected keys that `set` takes."""
    flat = {}
    for name, value in fields.items():
        if isinstance(value, dict | list):
            # PHP writes a table whose keys are 0, 1, … as a list.
            options = value.items() if isinstance(value, dict) else enumerate(value)
            keys = [str(key) for key, option in options if _is_selected(option)]
            flat[name] = ("\n" if name == "content" else ",").join(keys)
        else:
            flat[name] = "" if value is None else str(value)
    return flat


def _is_selected(option: Any) -> bool:
    return isinstance(option, dict) and option.get("selected") in (1, "1")


def _reasons(reply: dict[str, Any]) -> str:
    validations = reply.get("validations")
    if not validations or not isinstance(validations, dict):
        return f"it answered {reply}"
    return "; ".join(
        f"{field}: {' '.join(texts) if isinstance(texts, list) else texts}"
        for field, texts in validations.items()
    )
