"""What a run makes, changes and removes, and what it leaves to others."""

from __future__ import annotations

from typing import Any

import pytest

from opnsense_lab import WEB, Lab, rule


def test_a_first_run_saves_in_the_safe_order_and_reloads_last(lab: Lab) -> None:
    outcome = lab.up()

    assert [str(change) for change in outcome.changes] == [
        "add alias staging_controller",
        "add alias staging_web",
        "add rule controller",
        "add rule web",
        "add forward staging.lab.example@10.20.0.11",
        "add forward staging.lab.example@10.20.0.12",
    ]
    assert lab.writes()[-4:-1] == [
        "POST firewall/alias/reconfigure",
        "POST firewall/filter/apply",
        "POST unbound/service/reconfigure",
    ]
    assert lab.firewall.reloads == ["alias", "filter", "unbound"]
    assert lab.firewall.saved == lab.firewall.live | {"category": {}}


@pytest.mark.parametrize(
    ("alias", "alias_type", "content"),
    [
        ({"groups": ["web"], "hosts": ["app1"]}, "host", "10.20.0.21"),
        ({"groups": ["spare"]}, "host", ""),
        ({"addresses": ["FD00:0::1", "10.0.0.1/32"]}, "host", "10.0.0.1\nfd00::1"),
        ({"hosts": "app1", "addresses": "10.0.0.0/8"}, "network", "10.0.0.0/8\n10.20.0.21/32"),
        ({"ports": [80, "8000-8080"]}, "port", "80\n8000:8080"),
    ],
)
def test_an_alias_is_stored_and_then_left_alone(
    lab: Lab, alias: dict[str, Any], alias_type: str, content: str
) -> None:
    aliases = [WEB, {"name": "x", **alias}]
    lab.up(aliases=aliases)

    stored = lab.live("alias", "staging_x")
    assert (stored["type"], stored["content"]) == (alias_type, content)
    assert not lab.up(aliases=aliases).changed


@pytest.mark.parametrize(
    ("keys", "fields"),
    [
        ({}, {"destination_net": "staging_web", "ipprotocol": "inet46", "interface": ""}),
        ({"source": "10.1.0.0/16"}, {"source_net": "10.1.0.0/16", "ipprotocol": "inet"}),
        ({"source": "FD00::1"}, {"source_net": "fd00::1", "ipprotocol": "inet6"}),
        ({"source": ["web", "bogons", "(self)"]}, {"source_net": "(self),bogons,staging_web"}),
        ({"interface": ["wan", "opt1"]}, {"interface": "opt1,wan"}),
        ({"protocol": "tcp/udp", "source_port": "80-90"}, {"source_port": "80-90"}),
        ({"protocol": "TCP", "destination_port": "80-80"}, {"destination_port": "80"}),
        ({"direction": "any"}, {"direction": "any"}),
        ({"protocol": "ANY", "action": "reject"}, {"protocol": "any", "action": "reject"}),
        ({"quick": False, "log": True, "enabled": False}, {"quick": "0", "log": "1"}),
        ({"source_not": True}, {"source_not": "1"}),
        (
            {"description": 'é "a" <b> {{ c }} '},
            {"description": '[baobab staging web] é "a" <b> {{ c }}'},
        ),
    ],
)
def test_a_rule_is_stored_and_then_left_alone(
    lab: Lab, keys: dict[str, Any], fields: dict[str, str]
) -> None:
    lab.up(rules=[rule(**keys)])
    writes = lab.writes()

    assert fields.items() <= lab.live("rule", "web").items()
    assert not lab.up(rules=[rule(**keys)]).changed
    assert lab.writes() == writes


def test_a_new_host_joins_its_groups_alias_without_restarting_unbound(lab: Lab) -> None:
    lab.up()
    lab.firewall.reloads.clear()

    outcome = lab.up(
        inventory_groups={"web": ["app1", "app2"]},
        inventory_addresses={"app1": ["10.20.0.21", ""], "app2": ["10.20.0.22", "fd00::22"]},
    )

    assert [str(change) for change in outcome.changes] == ["change alias staging_web"]
    assert lab.live("alias", "staging_web")["content"] == "10.20.0.21\n10.20.0.22\nfd00::22"
    assert lab.firewall.reloads == ["alias", "filter"]


def test_a_dropped_dns_server_reloads_only_unbound(lab: Lab) -> None:
    lab.up()
    lab.firewall.reloads.clear()

    lab.up(dns_servers=["10.20.0.11"])

    assert [f["server"] for f in lab.firewall.live["dot"].values()] == ["10.20.0.11"]
    assert lab.firewall.reloads == ["unbound"]


def test_a_key_taken_out_of_a_rule_is_cleared(lab: Lab) -> None:
    lab.up(rules=[rule(protocol="TCP", destination_port=80, interface="lan", log=True)])
    lab.up(rules=[rule()])

    stored = lab.live("rule", "web")
    assert (stored["destination_port"], stored["interface"], stored["log"]) == ("", "", "0")


def test_a_hand_edit_is_put_right_except_in_fields_that_the_role_leaves(lab: Lab) -> None:
    lab.up()
    lab.firewall.saved["rule"][lab.uuid("rule", "web")] |= {"action": "block", "categories": "c"}

    lab.up()

    stored = lab.live("rule", "web")
    assert (stored["action"], stored["categories"]) == ("pass", "c")


def test_a_new_prefix_moves_the_rules_before_the_old_aliases_go(lab: Lab) -> None:
    lab.up()
    lab.up(alias_prefix="stg")

    assert lab.live("rule", "web")["destination_net"] == "stg_web"
    assert "staging_web" not in [alias["name"] for alias in lab.firewall.live["alias"].values()]


def test_rules_follow_the_lists_order_and_avoid_taken_sequences(lab: Lab) -> None:
    lab.firewall.seed("rule", sequence="1")
    lab.firewall.seed("rule", sequence="10001")
    lab.up(rules=[rule("a"), rule("b")])
    lab.up(rules=[rule("c"), rule("b"), rule("a")])

    sequences = [lab.live("rule", name)["sequence"] for name in ("controller", "c", "b", "a")]
    assert sequences == ["2", "10000", "10002", "10003"]


def test_check_mode_reports_the_real_changes_and_writes_nothing(lab: Lab) -> None:
    predicted = lab.up(check=True)
    assert lab.writes() == []
    assert predicted == lab.up()

    writes = lab.writes()
    predicted = lab.tear_down(check=True)
    assert lab.writes() == writes
    assert sorted(map(str, predicted.changes)) == sorted(map(str, lab.tear_down().changes))


@pytest.mark.parametrize(("first", "second"), [("prod", "prod-eu"), ("prod-eu", "prod")])
def test_an_environment_leaves_one_with_a_like_name_and_hand_made_entries(
    lab: Lab, first: str, second: str
) -> None:
    lab.firewall.seed("alias", name="prod_printer", type="host", content="10.0.0.9")
    lab.firewall.seed("rule", description=f"like [baobab {first} web]")
    lab.firewall.seed("dot", domain="corp.example", server="10.0.0.9")
    lab.up(second)
    before = lab.state()

    lab.up(first)
    assert not lab.up(second).changed
    lab.tear_down(first)

    assert lab.state() == before
    assert not lab.tear_down(first).changed


def test_a_teardown_leaves_nothing_for_the_other_environment_to_change(lab: Lab) -> None:
    lab.up("staging")
    lab.up("production")
    lab.tear_down("staging")

    assert not lab.up("production").changed


def test_an_alias_name_that_another_environment_has_is_refused(lab: Lab) -> None:
    lab.up("prod-eu")
    with lab.refuses("prod_eu_web exists and belongs to prod-eu"):
        lab.up("prod", aliases=[WEB, WEB | {"name": "eu_web"}])


def test_a_hand_made_alias_is_not_taken_over(lab: Lab) -> None:
    lab.firewall.seed("alias", name="staging_web", type="host")
    with lab.refuses("staging_web exists and was not made by baobab"):
        lab.up()


def test_a_zone_that_is_forwarded_elsewhere_is_refused(lab: Lab) -> None:
    lab.firewall.seed("dot", domain="Staging.lab.example", server="10.0.0.9")
    with lab.refuses(r"already forwards staging\.lab\.example to 10\.0\.0\.9"):
        lab.up()


def test_a_cloned_rule_is_refused(lab: Lab) -> None:
    lab.up()
    lab.firewall.seed("rule", description="[baobab staging web]")
    with lab.refuses("two entries are marked as rule web"):
        lab.up()


def test_an_alias_that_another_rule_uses_is_not_removed(lab: Lab) -> None:
    lab.up()
    lab.up("production", rules=[rule(source="staging_web")])
    with lab.refuses("staging_web is to be removed.*belongs to production"):
        lab.tear_down()


def test_teardown_works_with_unbound_turned_off(lab: Lab) -> None:
    empty = lab.state()
    lab.up()
    lab.firewall.unbound = "disabled"

    lab.tear_down()

    assert lab.state() == empty
