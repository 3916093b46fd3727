"""Failures are seen and undone, and the controller keeps its way in."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import pytest

from baobab_opnsense import firewall
from baobab_opnsense.transaction import UndoError
from fake_firewall import HttpError
from opnsense_lab import WEB, Lab, rule

BLOCK_ALL = rule("deny", action="block", source="any", destination="any")

# Adds, changes and removes aliases and rules, and replaces a forward.
REWORK: dict[str, Any] = {
    "aliases": [{"name": "nas", "addresses": ["10.0.0.5"]}],
    "rules": [rule("nas", destination="nas")],
    "dns_servers": ["10.20.0.11", "10.20.0.13"],
    "controller_addresses": ["127.0.0.0/8"],
}


def is_edit(path: str) -> bool:
    return "category" not in path and any(verb in path for verb in ("add_", "set_", "del_"))


def test_a_200_with_result_failed_is_a_failure(lab: Lab) -> None:
    with lab.fails_cleanly("cannot add rule web.*rule.interface: Option not in list.*undone"):
        lab.up(rules=[rule(interface="LAN")])
    assert lab.firewall.reloads == []


def test_several_complaints_about_one_field_are_all_shown(lab: Lab) -> None:
    refusal = {"result": "failed", "validations": {"rule.log": ["First.", "Second."]}}
    lab.server.intercept = lambda path, serve: refusal if "add_rule" in path else serve()
    with lab.fails_cleanly(r"rule\.log: First\. Second\."):
        lab.up()


@pytest.mark.parametrize("fault", ["refused", "empty reply", "reply lost"])
def test_a_fault_at_any_edit_is_undone(lab: Lab, fault: str) -> None:
    lab.up()
    lab.firewall.saved["rule"][lab.uuid("rule", "web")]["categories"] = "set by hand"

    def fail_at(position: int) -> None:
        edits = itertools.count()

        def intercept(path: str, serve: Callable[[], Any]) -> Any:
            if not is_edit(path) or next(edits) != position:
                return serve()
            if fault == "reply lost":
                serve()
                raise ConnectionError
            return {"result": "failed"} if fault == "refused" else None

        lab.server.intercept = intercept

    changes = lab.up(check=True, **REWORK).changes
    assert len(changes) == 7
    for position, change in enumerate(changes):
        fail_at(position)
        with lab.fails_cleanly(f"cannot {change}.*undone"):
            lab.up(**REWORK)


def test_a_read_only_user_is_told_so(lab: Lab) -> None:
    lab.firewall.read_only = True
    with lab.fails_cleanly("user-config-readonly"):
        lab.up()


def test_an_alias_that_a_legacy_rule_uses_undoes_the_teardown(lab: Lab) -> None:
    lab.up()
    lab.firewall.legacy_alias_uses.add("staging_web")
    with lab.fails_cleanly("cannot remove alias staging_web.*in use"):
        lab.tear_down()


def test_a_firewall_too_old_to_keep_the_marker_is_left_clean(lab: Lab) -> None:
    lab.firewall.unknown_fields.add(("dot", "description"))
    with lab.fails_cleanly(r"25\.1 or later"):
        lab.up()


def test_a_field_that_is_silently_dropped_stops_the_reload(lab: Lab) -> None:
    lab.firewall.unknown_fields.add(("rule", "source_net"))
    with lab.fails_cleanly("did not store rule controller.*source_net"):
        lab.up()
    assert lab.firewall.reloads == []


def test_rules_that_pf_rejects_are_undone_each_time(lab: Lab) -> None:
    lab.up()
    lab.firewall.poison = "nas"
    for _ in range(2):
        with lab.fails_cleanly("pf rejected the rules.*syntax error.*undone"):
            lab.up(**REWORK)

    lab.firewall.poison = None
    (warning,) = lab.up(**REWORK).warnings
    assert "earlier error" in warning


def test_a_rejection_is_seen_in_any_language(lab: Lab) -> None:
    lab.firewall.poison = "staging_web"
    lab.firewall.rejection = "Die Regeln laden nicht: pfctl: DIOCADDRULE: Invalid argument"
    with lab.fails_cleanly("pf rejected the rules: Die Regeln.*undone"):
        lab.up()


def test_a_notice_about_an_old_alias_is_no_rejection(lab: Lab) -> None:
    lab.firewall.notice = "URL port aliases types not supported [old_ports]"
    (warning,) = lab.up().warnings
    assert "old_ports" in warning


def add_oversized_alias(lab: Lab) -> None:
    lab.firewall.seed("alias", name="blocklist", type="urltable")
    lab.firewall.oversized.add("blocklist")


def test_an_alias_of_someone_elses_that_does_not_load_is_only_a_warning(lab: Lab) -> None:
    add_oversized_alias(lab)
    empty = lab.state()

    for outcome in (lab.up(), lab.tear_down()):
        (warning,) = outcome.warnings
        assert "blocklist" in warning
        assert outcome.reloaded == {"alias", "rule", "forward"}
    assert lab.state() == empty


@pytest.mark.parametrize(("name", "source"), [("staging_web", "lan"), ("blocklist", "blocklist")])
def test_an_alias_that_the_rules_need_must_load(lab: Lab, name: str, source: str) -> None:
    add_oversized_alias(lab)
    lab.firewall.oversized.add(name)
    with lab.fails_cleanly(f"cannot load the alias {name}: .*Maximum Table.*The edits were undone"):
        lab.up(rules=[rule(source=source)])


def test_any_other_failure_to_load_aliases_is_undone(lab: Lab) -> None:
    faults = [HttpError(500, "Unexpected error, check log for details")]

    def fail_once(path: str, serve: Callable[[], Any]) -> Any:
        if faults and path == "firewall/alias/reconfigure":
            raise faults.pop()
        return serve()

    lab.server.intercept = fail_once
    with lab.fails_cleanly("Unexpected error.*The edits were undone"):
        lab.up()


def test_forwards_that_stop_unbound_are_undone(lab: Lab, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(firewall, "UNBOUND_POLL_SECONDS", 0)
    lab.up()
    lab.firewall.poison = "10.20.0.13"
    with lab.fails_cleanly("Unbound did not start.*undone"):
        lab.up(**REWORK)
    assert lab.firewall.unbound == "running"


def test_a_failed_reload_is_undone(lab: Lab) -> None:
    replies = [{"status": "failed"}]
    lab.server.intercept = lambda path, serve: (
        replies.pop() if replies and path.endswith("apply") else serve()
    )
    with lab.fails_cleanly("firewall/filter/apply failed.*undone"):
        lab.up()


@pytest.mark.parametrize("state", ["present", "absent"])
def test_the_run_after_a_broken_one_makes_its_edits_live(lab: Lab, state: str) -> None:
    lab.up()
    outage: list[str] = []

    def go_down_at_the_reload(path: str, serve: Callable[[], Any]) -> Any:
        if outage or path.endswith("reconfigure"):
            outage.append(path)
            raise ConnectionError
        return serve()

    lab.server.intercept = go_down_at_the_reload
    with pytest.raises(UndoError, match="run again"):
        lab.up(state=state, **REWORK)
    assert lab.firewall.saved["dot"] != lab.firewall.live["dot"]

    lab.server.intercept = lambda _path, serve: serve()
    assert lab.up(state=state, **REWORK).changed
    assert lab.firewall.saved == lab.firewall.live | {"category": {}}
    assert not lab.up(state=state, **REWORK).changed


def test_the_controller_gets_in_even_if_someone_reloads_after_every_edit(lab: Lab) -> None:
    lab.firewall.anti_lockout = False
    # Each request then has to get past the rules afresh.
    lab.server.requests_per_connection = 1

    def reload_too(_path: str, serve: Callable[[], Any]) -> Any:
        reply = serve()
        lab.firewall.call("POST", "firewall/alias/reconfigure", {})
        return reply

    lab.server.intercept = reload_too
    empty = lab.state()

    lab.up(rules=[BLOCK_ALL])
    assert not lab.firewall.admits("10.0.0.99", lab.server.server_port)
    lab.up(rules=[rule(), BLOCK_ALL], alias_prefix="stg", aliases=[WEB])
    lab.tear_down()

    assert lab.state() == empty


def test_a_lockout_behind_nat_is_undone_and_the_advice_cures_it(lab: Lab) -> None:
    lab.firewall.anti_lockout = False
    lab.firewall.nat_address = "192.0.2.7"
    with lab.fails_cleanly("shut the controller out.*opnsense_controller_addresses.*undone"):
        lab.up(rules=[BLOCK_ALL])

    lab.up(rules=[BLOCK_ALL], controller_addresses=["192.0.2.7"])
    assert lab.live("alias", "staging_controller")["content"] == "127.0.0.1\n192.0.2.7"


def many_rules(prefix: str) -> list[dict[str, Any]]:
    return [rule(f"{prefix}{number}") for number in range(20)]


@pytest.mark.parametrize("connection_breaks", [False, True])
def test_a_lockout_is_undone_however_many_edits_led_to_it(
    lab: Lab, connection_breaks: bool
) -> None:
    lab.up(rules=many_rules("old"))
    lab.firewall.anti_lockout = False
    lab.firewall.nat_address = "192.0.2.7"
    breaks = [ConnectionError] if connection_breaks else []

    def break_once_outside(path: str, serve: Callable[[], Any]) -> Any:
        if breaks and "del_" in path and not lab.firewall.admits("", lab.server.server_port):
            raise breaks.pop()
        return serve()

    lab.server.intercept = break_once_outside
    with lab.fails_cleanly("shut the controller out.*The edits were undone"):
        lab.up(rules=[BLOCK_ALL, *many_rules("new")], dns_servers=["10.20.0.13"])
    assert not breaks


def test_a_lockout_by_an_alias_alone_is_undone(lab: Lab) -> None:
    lab.firewall.anti_lockout = False
    lab.firewall.nat_address = "192.0.2.7"
    lab.up(rules=[BLOCK_ALL], controller_addresses=["192.0.2.7"])
    more = [{"name": f"a{number}", "groups": ["web"]} for number in range(20)]
    with lab.fails_cleanly("shut the controller out.*The edits were undone"):
        lab.up(rules=[BLOCK_ALL], aliases=more)


def test_teardown_keeps_the_controllers_rule_when_it_is_the_only_way_in(lab: Lab) -> None:
    lab.up()
    lab.firewall.anti_lockout = lab.firewall.legacy_pass = False

    (warning,) = lab.tear_down().warnings

    assert "kept the controller rule" in warning
    assert list(lab.firewall.live["rule"]) == [lab.uuid("rule", "controller")]
    assert lab.firewall.live["dot"] == {}
    assert lab.firewall.admits("127.0.0.1", lab.server.server_port)
