"""How the role's lists add up, and which settings it refuses. No host is reached.

Starting Ansible is the cost, so a run has a host for each case. BAOBAB_TEST_ANSIBLE names the
folder of another Ansible's programs.
"""

import base64
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

REPO = Path(__file__).resolve().parents[2]
ROLE = REPO / "playbooks/roles/baseline"
PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - { baseline_settings: {}, register: result, ignore_errors: true }
    - debug: { msg: "RESULT {{ inventory_hostname }} {{ result | to_json | b64encode }}" }
"""
SOPS_LIKE = """
from ansible.plugins.vars import BaseVarsPlugin

class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities):
        is_asked = path.endswith("inventory") and any(each.name == "mail" for each in entities)
        return {"baseline_ports": [{"port": 25}]} if is_asked else {}
"""


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.printed = ""
        self.write("playbooks/site.yml", PLAYBOOK)
        self.write("password", "password-51c7")

    def write(self, path: str, content: Any) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / path).write_text(text)

    def call(self, program: str, *arguments: str) -> str:
        ran = subprocess.run(
            [os.path.join(os.environ.get("BAOBAB_TEST_ANSIBLE", ""), program), *arguments],
            cwd=self.folder,
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(self.folder),
                "LC_ALL": "C.UTF-8",
                "PYTHONDONTWRITEBYTECODE": "1",
                "ANSIBLE_ACTION_PLUGINS": str(ROLE / "action_plugins"),
                "ANSIBLE_VAULT_PASSWORD_FILE": "password",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        self.printed = ran.stdout + ran.stderr
        assert ran.returncode == 0, self.printed
        return ran.stdout

    def run(self, hosts: dict[str, str], *flags: str) -> dict[str, Any]:
        """`hosts` gives each one's groups. Returns the result of each."""
        groups: dict[str, Any] = {}
        for host, names in hosts.items():
            for name in names.split() or ["ungrouped"]:
                groups.setdefault(name, {"hosts": {}})["hosts"][host] = {}
        shared = {"ansible_connection": "local", "baobab_ssh_public_key": "lab-key"}
        self.write("inventory/hosts.yml", {"all": {"children": groups, "vars": shared}})
        out = self.call("ansible-playbook", "-i", "inventory", "playbooks/site.yml", *flags)
        found = re.findall(r'RESULT (\S+) ([\w+/=]+)"', out)
        assert len(found) == len(hosts), self.printed
        return {host: json.loads(base64.b64decode(result)) for host, result in found}


@pytest.fixture
def lab(tmp_path: Path) -> Lab:
    return Lab(tmp_path)


def ports(*numbers: int | str, name: str = "baseline_ports") -> dict[str, Any]:
    return {name: [{"port": number} for number in numbers]}


def opened(result: Any) -> list[int | str]:
    assert not result["failed"], result["msg"]
    return [entry["port"] for entry in result["ports"]]


def hidden(result: Any) -> tuple[str, ...]:
    """The file that wins, then those that it hides."""
    assert result["failed"], result
    return tuple(re.findall(r"(?: in | and )(\S+) \(for ", result["msg"]))


def test_lists_with_names_of_their_own_add_up(lab: Lab) -> None:
    shipped = (REPO / "playbooks/group_vars/baobab_hosts.yml").read_text()
    page = (REPO / "docs/new-service.md").read_text()
    lab.write("playbooks/group_vars/baobab_hosts.yml", shipped)
    lab.write("inventory/group_vars/wiki.yml", page.split("```")[7].removeprefix("yaml"))
    lab.write("inventory/group_vars/all.yml", {"baseline_add_authorized_keys_me": ["mine\n"]})
    key = lab.call("ansible-vault", "encrypt_string", "--name", "secret", "theirs")
    mail = {
        "baseline_add_ports_mail": "{{ [{'port': mail_port}] }}",
        "baseline_add_trusted_interfaces_mail": ["br-*"],
        "baseline_add_authorized_keys_mail": ["{{ secret }}", "mine"],
        "mail_port": 25,
        # A lab's own helper, which it may be using for some hosts alone.
        "baseline_ports_spare": [{"port": 23}],
    }
    lab.write("playbooks/group_vars/mail/main.yml", mail)
    lab.write("playbooks/group_vars/mail/key.yml", key)
    lab.write("inventory/host_vars/all3.yml", ports(7) | {"baseline_trusted_interfaces": ["wg0"]})

    results = lab.run({"all3": "baobab_hosts web wiki mail", "wiki1": "baobab_hosts wiki"})
    assert opened(results["all3"]) == [80, 7, 25, 8080]
    assert results["all3"]["trusted_interfaces"] == ["wg0", "br-*"]
    assert results["all3"]["authorized_keys"] == ["lab-key", "theirs", "mine"]
    assert opened(results["wiki1"]) == [8080]
    assert results["wiki1"]["authorized_keys"] == ["lab-key", "mine"]


def test_a_hidden_list_is_refused_with_both_files_wherever_it_is(lab: Lab) -> None:
    wiki = "inventory/group_vars/wiki.yml"
    lab.write(wiki, ports(8080))
    lab.write("inventory/group_vars/mail.yml", ports(25))
    lab.write("inventory/group_vars/split/a.yml", ports(1))
    lab.write("inventory/group_vars/split/b.yml", ports(2))
    lab.write("playbooks/group_vars/beside.yml", ports(3))
    # The newest Ansible blanks a Vault's values in all that it prints, so a short one won't do.
    lab.write("inventory/group_vars/sealed/vault.yml", ports(65444))
    lab.call("ansible-vault", "encrypt", "inventory/group_vars/sealed/vault.yml")
    lab.write("inventory/group_vars/parent.yml", ports(5))
    lab.write("inventory/group_vars/child.yml", ports(6))
    lab.write("inventory/host_vars/own.yml", ports())
    lab.write("inventory/group_vars/broken.yml", {"baseline_ports": "{{ missing }}"})
    manual = {
        "inline": {"vars": ports(7)},
        "twice": {"vars": ports(8)},
        "parent": {"children": {"child": {}}},
    }
    lab.write("inventory/manual.yml", manual)
    lab.write("inventory/more", "[twice:vars]\nbaseline_ports=[{'port': 9}]\n")
    expected = {
        "mail wiki": (wiki, "inventory/group_vars/mail.yml"),
        "split": ("inventory/group_vars/split/b.yml", "inventory/group_vars/split/a.yml"),
        "beside wiki": ("playbooks/group_vars/beside.yml", wiki),
        "sealed wiki": (wiki, "inventory/group_vars/sealed/vault.yml"),
        "child": ("inventory/group_vars/child.yml", "inventory/group_vars/parent.yml"),
        "inline wiki": (wiki, "inventory/manual.yml"),
        "twice": ("inventory/more", "inventory/manual.yml"),
        "broken wiki": (wiki, "inventory/group_vars/broken.yml"),
    }
    hosts = {f"in_{groups.replace(' ', '_')}": groups for groups in expected}

    results = lab.run(hosts | {"own": "wiki", "alone": "wiki"})
    assert {groups: hidden(results[host]) for host, groups in hosts.items()} == expected
    assert hidden(results["own"]) == ("inventory/host_vars/own.yml", wiki)
    assert opened(results["alone"]) == [8080]
    assert results["in_mail_wiki"]["msg"] == (
        "baseline_ports in inventory/group_vars/wiki.yml (for wiki) hides the one in "
        "inventory/group_vars/mail.yml (for mail), so this host would lose ports. "
        "To have them all, give each list a name of its own, such as baseline_add_ports_mail. "
        "If the loss is meant, write beside the first: baseline_replaces: {baseline_ports: [mail]}"
    )


def test_every_kind_of_list_is_refused_only_if_something_is_lost(lab: Lab) -> None:
    lan = {"port": 80, "from": ["10.0.0.0/8"]}
    # The variable, the hidden value, the one that wins, and whether something is lost.
    cases: list[tuple[str, Any, Any, bool]] = [
        ("ports", [{"port": 80}], [{"port": "80", "proto": "tcp"}, {"port": 81}], False),
        ("ports", [lan, {"port": "81-82"}], [{"port": "80-90"}], False),
        ("ports", [{"port": 80}], [lan], True),
        ("ports", [{"port": 80}], [{"port": 80, "proto": "udp"}], True),
        ("ports", [{"port": "80-82"}], [{"port": "80-81"}], True),
        ("ports", [{"port": 80}], None, True),
        ("add_ports_same", [{"port": 80}], [{"port": 81}], True),
        ("group_ports", {"both": [lan]}, {"other": [lan]}, True),
        ("group_ports", {"other": [lan]}, {"both": [{"port": 81}]}, False),
        ("trusted_interfaces", ["docker0"], ["wg0"], True),
        ("trusted_interfaces", ["br-1"], ["br-*"], False),
        ("authorized_keys", ["one"], ["two"], True),
        ("authorized_keys", ["one\n", "lab-key"], ["two\none"], False),
    ]
    for number, (name, below, above, _) in enumerate(cases):
        lab.write(f"inventory/group_vars/a{number}.yml", {f"baseline_{name}": below})
        lab.write(f"inventory/group_vars/b{number}.yml", {f"baseline_{name}": above})

    results = lab.run({f"h{number}": f"both a{number} b{number}" for number in range(len(cases))})
    for number, case in enumerate(cases):
        assert ("hides the one" in results[f"h{number}"].get("msg", "")) == case[3], case
        assert results[f"h{number}"]["failed"] == case[3], case


def test_an_override_that_is_meant_stands_and_excuses_no_other(lab: Lab) -> None:
    lab.write("inventory/group_vars/all.yml", {"baseline_authorized_keys": ["guest"]})
    lab.write("inventory/group_vars/web.yml", ports(80, 443))
    lab.write("inventory/group_vars/mail.yml", ports(25))
    locked = {"baseline_replaces": {"baseline_authorized_keys": ["all"]}}
    lab.write("inventory/group_vars/locked.yml", locked | {"baseline_authorized_keys": []})
    for host in ("one", "two"):
        shorter = ports(443) | {"baseline_replaces": {"baseline_ports": ["web"]}}
        lab.write(f"inventory/host_vars/{host}.yml", shorter)
    lab.write("inventory/host_vars/three.yml", {"baseline_authorized_keys": []})
    hosts = {"one": "web locked", "two": "web mail", "three": ""}

    results = lab.run(hosts)
    assert opened(results["one"]) == [443]
    assert results["one"]["authorized_keys"] == ["lab-key"]
    assert hidden(results["two"])[1:] == ("inventory/group_vars/mail.yml",)
    assert hidden(results["three"])[1:] == ("inventory/group_vars/all.yml",)

    results = lab.run(hosts, "-e", json.dumps(ports(8)))
    assert opened(results["two"]) == [8]
    (warning,) = results["two"]["baobab_warnings"]
    assert "inventory/group_vars/mail.yml" in warning
    assert "[WARNING]: The extra variable baseline_ports replaces" in lab.printed


def test_a_play_and_a_vars_plugin_count_as_places(lab: Lab) -> None:
    lab.write("playbooks/site.yml", f"{PLAYBOOK}  vars: {json.dumps(ports(9))}\n")
    lab.write("playbooks/vars_plugins/own.py", SOPS_LIKE)
    lab.write("inventory/group_vars/wiki.yml", ports(8080))

    results = lab.run({"wiki1": "wiki", "mail1": "mail", "bare": ""})
    assert "in the play, a role or a task hides the one in inventory/" in results["wiki1"]["msg"]
    assert "a vars plugin's file in inventory/group_vars (for mail)" in results["mail1"]["msg"]
    assert opened(results["bare"]) == [9]


def test_a_setting_of_the_wrong_form_is_refused(lab: Lab) -> None:
    cases: list[tuple[dict[str, Any], str]] = [
        ({"ansible_user": "root"}, "turns off root's login"),
        ({"baobab_ssh_public_key": " "}, "No key would be left"),
        ({"baseline_add_ports_a": [80]}, "Not a port: 80."),
        (ports("80\n", name="baseline_add_ports_a"), "Not a port"),
        ({"baseline_ports": [{"port": 80, "from": "10.0.0.1"}]}, "Not a port"),
        ({"baseline_ports": [{"port": 80, "protocol": "udp"}]}, "Not a port"),
        ({"baseline_add_ports_a": {"port": 80}}, "baseline_add_ports_a is a list"),
        (ports(80, name="baseline_add_port_a"), "baseline_add_port_a adds to nothing"),
        (ports(80, name="baseline_group_ports"), "baseline_group_ports is a map"),
        ({"baseline_add_trusted_interfaces_a": ["*"]}, "Not an interface: *."),
        ({"baseline_resolver_zones": "lab"}, "Write [NAME]"),
    ]
    for number, (variables, _) in enumerate(cases):
        lab.write(f"inventory/host_vars/h{number}.yml", variables)

    results = lab.run({f"h{number}": "" for number in range(len(cases))})
    for number, (_, words) in enumerate(cases):
        assert words in results[f"h{number}"]["msg"]
