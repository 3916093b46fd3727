"""The shipped playbooks and group_vars under the real ansible-playbook."""

from __future__ import annotations

import base64
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from fake_pf import ADDRESSES, Packet, passes
from fake_schema import DEFAULTS
from server import Server

ROOT = Path(__file__).resolve().parents[2]
NETWORKS = {"staging": "10.20.0", "production": "10.10.0"}
ZONES = {
    "staging": ["staging.lab.example", "0.20.10.in-addr.arpa"],
    "production": ["lab.example", "0.10.10.in-addr.arpa"],
}


def generated_hosts(name: str) -> dict[str, Any]:
    ips = {
        host: f"{NETWORKS[name]}.{number}"
        for host, number in (("dns1", 11), ("dns2", 12), ("app1", 21))
    }
    dns = {
        "servers": [{"name": host, "ip": ips[host]} for host in ("dns1", "dns2")],
        "zones": [{"name": z, "file": "{{ inventory_dir }}/../dns/" + z} for z in ZONES[name]],
    }
    hosts = {host: {"ansible_host": "127.0.0.1", "baobab_ip": ip} for host, ip in ips.items()}
    hosts["app1"]["baobab_ipv6"] = f"2001:db8:{NETWORKS[name].split('.')[1]}::21"
    children = {
        "baobab_hosts": {"hosts": hosts},
        "dns": {"hosts": {"dns1": None, "dns2": None}},
        "web": {"hosts": {"app1": None}},
    }
    return {"all": {"vars": {"baobab_env": name, "baobab_dns": dns}, "children": children}}


@dataclass
class Site:
    """Two inventories, and the test server run as a program."""

    folder: Path
    server: dict[str, str]

    def __post_init__(self) -> None:
        (self.folder / "ansible.cfg").touch()
        firewall = {
            "ansible_connection": "local",
            "ansible_host": "127.0.0.1",
            "opnsense_port": int(self.server["url"].rpartition(":")[2]),
            "opnsense_ca_file": self.server["ca_file"],
        }
        for name in NETWORKS:
            group_vars = self.folder / name / "group_vars"
            group_vars.mkdir(parents=True)
            shutil.copy(ROOT / f"environments/{name}/inventory/group_vars/opnsense.yml", group_vars)
            self.write(f"{name}/hosts.yml", generated_hosts(name))
            self.write(f"{name}/manual.yml", {"opnsense": {"hosts": {"firewall": firewall}}})

    def write(self, path: str, value: Any) -> None:
        (self.folder / path).write_text(json.dumps(value))

    def state(self) -> Any:
        return json.loads(Path(self.server["state_file"]).read_text())

    def ansible(self, tool: str, *arguments: str, code: int = 0, **variables: str) -> str:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ANSIBLE_")} | {
            "ANSIBLE_HOME": str(self.folder / "home"),
            "OPNSENSE_API_KEY": self.server["api_key"],
            "OPNSENSE_API_SECRET": self.server["api_secret"],
        }
        done = subprocess.run(
            [sys.executable, "-m", "ansible", tool, *arguments],
            cwd=self.folder,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == code, done.stdout
        key, secret = self.server["api_key"], self.server["api_secret"]
        for marker in (key, secret, base64.b64encode(f"{key}:{secret}".encode()).decode()):
            assert marker not in done.stdout
        return done.stdout

    def play(self, playbook: str, name: str, *flags: str, code: int = 0, **variables: str) -> str:
        path = str(ROOT / f"playbooks/{playbook}.yml")
        arguments = ("-vvvv", "--diff", "-i", name, path, *flags)
        return self.ansible("playbook", *arguments, code=code, **variables)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    program = [sys.executable, str(Path(__file__).with_name("server.py"))]
    with subprocess.Popen(program, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield Site(tmp_path, json.loads(process.stdout.readline()))
        finally:
            process.terminate()
    assert process.returncode == 0


def test_two_environments_share_a_firewall_and_one_leaves(site: Site) -> None:
    site.play("prepare", "production")
    production = site.state()

    output = site.play("prepare", "staging", "--check")
    assert "ESTABLISH LOCAL CONNECTION" in output
    assert " PUT " not in output, "the arguments went through a file"
    assert "changed=1" in output
    assert '+        "10.20.0.21"' in output
    assert site.state()["saved"] == production["saved"]

    assert "changed=1" in site.play("prepare", "staging")
    both = site.state()
    aliases = {alias["name"]: alias["content"] for alias in both["live"]["alias"].values()}
    assert aliases["staging_dns"] == "10.20.0.11\n10.20.0.12"
    assert aliases["production_web"] == "10.10.0.21\n2001:db8:10::21"
    assert {(f["domain"], f["server"]) for f in both["live"]["dot"].values()} == {
        (zone, f"{NETWORKS[name]}.{host}")
        for name, zones in ZONES.items()
        for zone in zones
        for host in (11, 12)
    }

    assert "changed=0" in site.play("prepare", "staging")
    assert site.state()["reloads"] == both["reloads"]

    # By now the variables may be broken, which must not stand in the way of a destroy.
    site.write("staging/group_vars/opnsense.yml", {"opnsense_rules": "{{ gone }}"})
    site.play("teardown", "staging")
    assert site.state()["saved"] == production["saved"]
    assert site.state()["live"] == production["live"]


def test_the_shipped_rules_let_vms_out_but_not_into_other_networks(site: Site) -> None:
    site.play("prepare", "production")
    site.play("prepare", "staging")
    live = site.state()["live"]
    internet = "198.51.100.7"

    for interface, vm, bind, other_vm in [
        ("opt1", "10.20.0.21", "10.20.0.11", "10.10.0.21"),
        ("opt2", "10.10.0.21", "10.10.0.11", "10.20.0.21"),
    ]:
        gateway = ADDRESSES[interface]
        needed = [(vm, internet, 80, "TCP"), (vm, internet, 443, "TCP"), (vm, internet, 123, "UDP")]
        needed += [
            (bind, internet, 53, "UDP"),
            (bind, internet, 53, "TCP"),
            (vm, gateway, 53, "UDP"),
        ]
        for way in needed:
            assert passes(live, Packet(interface, *way)), way
        inside = [other_vm, "10.1.0.2", "172.16.0.1", "192.168.1.1", "100.64.0.1"]
        for address in [*inside, *ADDRESSES.values()]:
            assert not passes(live, Packet(interface, vm, address, 443)), address
        assert not passes(live, Packet(interface, vm, internet, 25))
    assert not passes(live, Packet("opt1", "2001:db8:20::21", "2001:db8:1::2", 443))
    assert not passes(live, Packet("wan", internet, "10.20.0.21", 443))

    settings = (ROOT / "environments/production/environment.yml").read_text()
    delegated = re.findall(r"\.staging, type: A, value: ([\d.]+)", settings)
    assert len(delegated) == 2
    for server in delegated:
        assert passes(live, Packet("opt2", "10.10.0.12", server, 53, "UDP"))
        assert not passes(live, Packet("opt2", "10.10.0.21", server, 53, "UDP"))
    assert not passes(live, Packet("opt1", "10.20.0.11", "10.10.0.11", 53, "UDP"))

    block = {"action": "block", "interface": "opt1", "source_net": "any", "destination_net": "any"}
    live["rule"]["by hand"] = DEFAULTS["rule"] | block | {"sequence": "1"}
    assert not passes(live, Packet("opt1", "10.20.0.21", internet, 443))


def test_it_works_under_mitogen(site: Site) -> None:
    package = importlib.util.find_spec("ansible_mitogen")
    assert package
    assert package.origin
    mitogen = {
        "ANSIBLE_STRATEGY": "mitogen_linear",
        "ANSIBLE_STRATEGY_PLUGINS": str(Path(package.origin).parent / "plugins/strategy"),
    }
    empty = site.state()["live"]

    output = site.play("prepare", "staging", code=0, **mitogen)
    assert "ESTABLISH LOCAL CONNECTION" not in output, "Ansible's own connection was used"
    assert len(site.state()["live"]["rule"]) == 7

    # A key from a variable travels in Mitogen's calls, which one from the environment doesn't.
    key = {f"opnsense_{name}": site.server[name] for name in ("api_key", "api_secret")}
    site.write("staging/group_vars/all.yml", key)
    site.play("teardown", "staging", code=0, **mitogen)
    assert site.state()["live"] == empty


def test_a_key_from_vault_wins_and_stays_hidden_in_a_failure(site: Site) -> None:
    vault = {f"vault_opnsense_{name}": site.server[name] for name in ("api_key", "api_secret")}
    site.write("staging/group_vars/all.yml", vault)
    site.write("password", "for this test")
    password = "--vault-password-file=password"
    site.ansible("vault", "encrypt", password, "staging/group_vars/all.yml")
    bad = {"name": "bad", "source": "nowhere", "destination": "any"}
    site.write("staging/group_vars/opnsense.yml", {"opnsense_rules": [bad]})
    empty = site.state()["saved"]

    output = site.play("prepare", "staging", password, code=2, OPNSENSE_API_SECRET="wrong")

    assert "cannot add rule bad: OPNsense refused it: rule.source_net: nowhere" in output
    assert site.state()["saved"] == empty


def test_an_environment_without_dns_gets_no_forwards_and_hand_kept_hosts_count(site: Site) -> None:
    hosts = {"nas": {"ansible_host": "10.0.0.5", "baobab_ipv6": "fd00::5"}, "other": None}
    site.write("staging/hosts.yml", {"all": {"vars": {"baobab_env": "staging"}, "hosts": hosts}})
    variables = {"opnsense_aliases": [{"name": "nas", "hosts": ["nas"]}]}
    site.write("staging/group_vars/opnsense.yml", variables | {"opnsense_url": site.server["url"]})

    site.play("prepare", "staging")

    state = site.state()
    assert "10.0.0.5\nfd00::5" in [alias["content"] for alias in state["live"]["alias"].values()]
    assert state["reloads"] == ["alias", "filter"]


def test_a_warning_is_handed_to_baobab(server: Server, tmp_path: Path) -> None:
    server.privileges.remove("page-diagnostics-logs-firewall-general")
    details = {
        key: str(getattr(server, key)) for key in ("url", "ca_file", "api_key", "api_secret")
    }

    output = Site(tmp_path, details).play("prepare", "staging", "--check")

    assert re.search(r'"baobab_warnings": \[\s*"cannot tell whether pf accepts', output)


def test_a_lab_without_a_firewall_is_not_stopped(site: Site) -> None:
    (site.folder / "staging/manual.yml").unlink()

    output = site.play("prepare", "staging", str(ROOT / "playbooks/teardown.yml"))

    assert output.count("no hosts matched") == 2
    assert site.state()["requests"] == []
