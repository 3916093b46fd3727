"""Bad variables and bad access are refused, by name, before the first write."""

from __future__ import annotations

import ssl
import subprocess
from pathlib import Path
from typing import Any

import pytest

from baobab_opnsense import run
from opnsense_lab import WEB, Lab, rule
from server import PRIVILEGES, TLS_NAME, make_certificates

FOR_STATUS = {
    "page-system-status": "System: Status",
    "page-diagnostics-logs-firewall-general": "Diagnostics: Log: Firewall: General",
}


@pytest.mark.parametrize(
    ("alias", "message"),
    [
        ({"name": "a-b", "ports": [1]}, "only letters, digits and _"),
        ({"name": "x" * 24, "ports": [1]}, "has 32 characters.*opnsense_alias_prefix"),
        ({"name": "controller", "ports": [1]}, "reserved"),
        (WEB, "defined twice"),
        ({"name": "x"}, "either ports, or"),
        ({"name": "x", "ports": [1], "hosts": ["app1"]}, "either ports, or"),
        ({"name": "x", "ports": ["90-80"]}, "not one port"),
        ({"name": "x", "ports": [65536]}, "not one port"),
        ({"name": "x", "groups": ["wbe"]}, "no group 'wbe'; it has spare, web"),
        ({"name": "x", "hosts": ["app9"]}, "no host 'app9'"),
        ({"name": "x", "hosts": ["nas"]}, "nas has no IP address"),
        ({"name": "x", "addresses": ["10.0.0.1/24"]}, "has host bits set"),
        ({"name": "x", "addresses": ["10.0.0.1\n0.0.0.0/0"]}, "does not appear to be"),
    ],
)
def test_a_bad_alias_is_refused(lab: Lab, alias: dict[str, Any], message: str) -> None:
    with lab.refuses(message):
        lab.up(aliases=[WEB, alias])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"name": "bare"}, "missing required arguments: destination, source"),
        (rule(source=None), "source"),
        (rule(source=[]), "rule web: source: it is empty"),
        (rule(destination=""), "rule web: destination: it is empty"),
        (rule(destination_prot=22), "destination_prot"),
        (rule("a] b"), "a name may hold only"),
        (rule("controller"), "reserved"),
        (rule(destination_port=22), "needs the protocol"),
        (rule(protocol="TCP", destination_port=[80, 443]), "not one port"),
        (rule(protocol="TCP", destination_port=0), "not one port"),
        (rule(protocol="TCP", destination_port=None), "destination_port: it is empty"),
        (rule(interface=None), "interface"),
        (rule(source=["10.0.0.1", "lan"]), "put addresses in an alias"),
        (rule(source=["lan", "opt1"], source_not=True), "needs a single target"),
        (rule(source="10.0.0.1", destination="fd00::1"), "one IP family"),
        (rule(source="10.0.0.1", ipprotocol="inet46"), "one IP family"),
        (rule(description="a\nb"), "one line"),
        (rule(description="x" * 250), "over 255"),
    ],
)
def test_a_bad_rule_is_refused(lab: Lab, bad: dict[str, Any], message: str) -> None:
    with lab.refuses(message):
        lab.up(rules=[bad])


@pytest.mark.parametrize("key", ["interface", "enabled", "protocol"])
def test_an_empty_key_that_an_old_ansible_lets_through_is_refused(
    lab: Lab, key: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    def run_with_it_empty(options: dict[str, Any], *, check: bool) -> run.Outcome:
        options["rules"][0][key] = None
        return run.run(options, check=check)

    monkeypatch.setattr("opnsense_lab.run", run_with_it_empty)
    with lab.refuses(f"rule web: {key}: it is empty"):
        lab.up()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"zones": [""]}, "not a zone's name"),
        ({"zones": ["."]}, "not a zone's name"),
        ({"dns_servers": []}, "no DNS server"),
        ({"dns_servers": ["dns1"]}, "'dns1' does not appear to be"),
        ({"owner": "a b"}, "baobab_env 'a b'"),
        ({"owner": "2nd"}, "set opnsense_alias_prefix"),
        ({"first_sequence": 1}, "must be from 1000"),
        ({"controller_addresses": ["laptop"]}, "opnsense_controller_addresses"),
        ({"url": "http://127.0.0.1"}, "must have the form"),
        ({"url": "https://user:password@127.0.0.1"}, "must have the form"),
        ({"url": "https://127.0.0.1:port"}, "must have the form"),
        ({"api_secret": ""}, "no API key"),
        ({"api_secret": "wrong"}, "refused the API key"),
        ({"ca_file": ""}, "not trusted"),
        ({"ca_file": "/nonexistent/ca.pem"}, "cannot use opnsense_ca_file"),
        ({"tls_name": "other.test"}, "not trusted.*other.test"),
    ],
)
def test_a_bad_setting_is_refused(lab: Lab, overrides: dict[str, Any], message: str) -> None:
    with lab.refuses(message):
        lab.up(**overrides)


def test_a_certificate_from_another_ca_gets_no_request(lab: Lab, tmp_path: Path) -> None:
    make_certificates(tmp_path)
    with lab.refuses("not trusted"):
        lab.up(ca_file=str(tmp_path / "ca.pem"))
    assert lab.server.requests == []


def test_an_old_ca_with_no_key_usage_serves_on_any_python(
    lab: Lab, certificates: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    old_ca = tmp_path / "old.pem"
    same_ca = ["-key", str(certificates / "ca.key"), "-subj", "/CN=test ca"]
    subprocess.run(["openssl", "req", "-x509", *same_ca, "-out", str(old_ca)], check=True)
    usual = ssl.create_default_context

    def as_in_python_3_13(cafile: str) -> ssl.SSLContext:
        context = usual(cafile=cafile)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    assert lab.up(ca_file=str(old_ca)).changed


def test_the_certificate_can_be_checked_against_a_name(lab: Lab) -> None:
    assert lab.up(tls_name=TLS_NAME).changed


def test_a_name_of_the_greatest_length_is_accepted(lab: Lab) -> None:
    lab.up(aliases=[WEB, {"name": "x" * 23, "ports": [1]}])
    assert len(lab.live("alias", f"staging_{'x' * 23}")["name"]) == 31


@pytest.mark.parametrize("privilege", sorted(set(PRIVILEGES.values()) - set(FOR_STATUS)))
def test_a_missing_privilege_is_named(lab: Lab, privilege: str) -> None:
    lab.server.privileges.remove(privilege)
    with lab.refuses(f'needs the privilege "[A-Z].*" .{privilege}'):
        lab.up()


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("privilege", FOR_STATUS)
def test_a_run_that_cannot_see_a_rejection_works_and_says_so(
    lab: Lab, privilege: str, check: bool
) -> None:
    lab.server.privileges.remove(privilege)
    (warning,) = lab.up(check=check).warnings
    assert "cannot tell whether pf accepts" in warning
    assert f'"{FOR_STATUS[privilege]}" ({privilege})' in warning


def test_forwarding_needs_a_running_unbound(lab: Lab) -> None:
    lab.firewall.unbound = "disabled"
    with lab.refuses("Unbound is disabled"):
        lab.up()
    assert lab.up(zones=[]).reloaded == {"alias", "rule"}


@pytest.mark.parametrize("check", [True, False])
def test_a_firewall_before_25_1_is_told_to_upgrade(lab: Lab, check: bool) -> None:
    lab.firewall.version = (24, 7, 12)
    with lab.refuses(r"rule controller: .* no ipprotocol inet46; upgrade it to 25\.1"):
        lab.up(check=check)


def test_25_1_takes_all_but_rules_for_both_directions_and_high_sequences(lab: Lab) -> None:
    lab.firewall.version = (25, 1)
    assert lab.up(rules=[rule(source=["lan", "controller"])]).changed

    with lab.refuses(r"rule web: .* no direction any; upgrade it to 26\.1 or later, or write"):
        lab.up(rules=[rule(direction="any")])
    with lab.fails_cleanly("rule.sequence.*undone"):
        lab.up(first_sequence=100_000)
