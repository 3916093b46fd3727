"""The module's arguments."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import env_fallback

_TEXT = {"type": "str", "default": ""}
_TEXTS = {"type": "list", "elements": "str", "default": []}

_ALIAS = {
    "name": {"type": "str", "required": True},
    "description": _TEXT,
    "groups": _TEXTS,
    "hosts": _TEXTS,
    "addresses": _TEXTS,
    "ports": _TEXTS,
}

# OPNsense reads a missing source or destination as "any", so a rule has to state both.
_RULE = {
    "name": {"type": "str", "required": True},
    "description": _TEXT,
    "action": {"type": "str", "default": "pass", "choices": ["pass", "block", "reject"]},
    "interface": _TEXTS,
    "direction": {"type": "str", "default": "in", "choices": ["in", "out", "any"]},
    "ipprotocol": {"type": "str", "choices": ["inet", "inet6", "inet46"]},
    "protocol": {"type": "str", "default": "any"},
    "source": {"type": "list", "elements": "str", "required": True},
    "source_not": {"type": "bool", "default": False},
    "source_port": {"type": "str", "default": "any"},
    "destination": {"type": "list", "elements": "str", "required": True},
    "destination_not": {"type": "bool", "default": False},
    "destination_port": {"type": "str", "default": "any"},
    "quick": {"type": "bool", "default": True},
    "log": {"type": "bool", "default": False},
    "enabled": {"type": "bool", "default": True},
}

ARGUMENT_SPEC: dict[str, Any] = {
    "url": {"type": "str", "required": True},
    "api_key": {"type": "str", "no_log": True, "fallback": (env_fallback, ["OPNSENSE_API_KEY"])},
    "api_secret": {
        "type": "str",
        "no_log": True,
        "fallback": (env_fallback, ["OPNSENSE_API_SECRET"]),
    },
    "ca_file": {"type": "path", "default": ""},
    "tls_name": _TEXT,
    "timeout": {"type": "float", "default": 60},
    "owner": {"type": "str", "required": True},
    "state": {"type": "str", "default": "present", "choices": ["present", "absent"]},
    "alias_prefix": _TEXT,
    "aliases": {"type": "list", "elements": "dict", "default": [], "options": _ALIAS},
    "rules": {"type": "list", "elements": "dict", "default": [], "options": _RULE},
    "first_sequence": {"type": "int", "default": 10000},
    "controller_addresses": _TEXTS,
    "zones": _TEXTS,
    "dns_servers": _TEXTS,
    "inventory_groups": {"type": "dict", "default": {}},
    "inventory_addresses": {"type": "dict", "default": {}},
}
