"""Runs the module's logic against the test server, without the cost of starting Ansible."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from baobab_opnsense.model import OpnsenseError
from baobab_opnsense.options import ARGUMENT_SPEC
from baobab_opnsense.run import Outcome, run
from fake_schema import Fields
from server import Server

WEB = {"name": "web", "groups": ["web"]}


def rule(name: str = "web", **keys: Any) -> dict[str, Any]:
    return {"name": name, "source": "lan", "destination": "web", **keys}


class Lab:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.firewall = server.firewall

    def up(self, owner: str = "staging", *, check: bool = False, **overrides: Any) -> Outcome:
        arguments = {
            "url": self.server.url,
            "ca_file": str(self.server.ca_file),
            "api_key": self.server.api_key,
            "api_secret": self.server.api_secret,
            "owner": owner,
            "aliases": [WEB],
            "rules": [rule(interface="lan")],
            "zones": [f"{owner}.lab.example"],
            "dns_servers": ["10.20.0.11", "10.20.0.12"],
            "inventory_groups": {"web": ["app1"], "spare": []},
            "inventory_addresses": {"app1": ["10.20.0.21", ""], "nas": ["nas.example", ""]},
        }
        validated = ArgumentSpecValidator(ARGUMENT_SPEC).validate(
            copy.deepcopy(arguments | overrides)
        )
        if validated.error_messages:
            raise OpnsenseError("; ".join(validated.error_messages))
        return run(validated.validated_parameters, check=check)

    def tear_down(self, owner: str = "staging", *, check: bool = False) -> Outcome:
        return self.up(owner, check=check, state="absent")

    def state(self) -> Any:
        return copy.deepcopy((self.firewall.saved, self.firewall.live))

    def live(self, key: str, entry_id: str, owner: str = "staging") -> Fields:
        return self.firewall.live[key][self.uuid(key, entry_id, owner)]

    def uuid(self, key: str, entry_id: str, owner: str = "staging") -> str:
        marker = f"[baobab {owner} {entry_id}]"
        (uuid,) = (u for u, f in self.firewall.saved[key].items() if marker in f["description"])
        return uuid

    def writes(self) -> list[str]:
        return [r for r in self.server.requests if r.startswith("POST") and "search_" not in r]

    @contextmanager
    def fails_cleanly(self, message: str) -> Iterator[None]:
        """Expect a failure that leaves the saved and the live configuration as they were."""
        before = self.state()
        with pytest.raises(OpnsenseError, match=message):
            yield
        assert self.state() == before

    @contextmanager
    def refuses(self, message: str) -> Iterator[None]:
        """Expect a failure before the first write."""
        before = self.writes()
        with pytest.raises(OpnsenseError, match=message):
            yield
        assert self.writes() == before
