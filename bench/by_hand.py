"""The steps that people type, as a script: plain, or with what an expert would turn on."""

from __future__ import annotations

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.measure import REPOSITORY, run

ROOT = "terraform/environments/sandbox"


class ByHand:
    def __init__(self, lab: Path, tuned: bool) -> None:
        self.lab, self.home = lab, lab.parent / ("tuned" if tuned else "plain")
        self.key = lab / "environments/sandbox/ssh_key"
        self.vms: dict[str, Any] = {}
        self.ssh_options = [
            f"-oUserKnownHostsFile={self.home}/known_hosts",
            "-oStrictHostKeyChecking=accept-new",
        ]
        self.env = {
            "TF_DATA_DIR": f"{self.home}/data",
            "TF_VAR_ssh_user": "ansible",
            "ANSIBLE_CONFIG": f"{self.home}/ansible.cfg",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": f"{self.home}/cp",
            "ANSIBLE_TIMEOUT": "30",
        }
        if tuned:
            found = "lib/*/site-packages/ansible_mitogen/plugins/strategy"
            venv = (REPOSITORY / ".tools/bin/ansible-playbook").resolve().parent.parent
            self.env |= {
                "ANSIBLE_PIPELINING": "1",
                "ANSIBLE_FORKS": "20",
                "ANSIBLE_GATHERING": "smart",
                "ANSIBLE_CACHE_PLUGIN": "jsonfile",
                "ANSIBLE_CACHE_PLUGIN_CONNECTION": f"{self.home}/facts",
                "ANSIBLE_STRATEGY": "mitogen_linear",
                "ANSIBLE_STRATEGY_PLUGINS": str(next(venv.glob(found))),
            }

    def terraform(self, *arguments: str) -> str:
        key = " ".join(self.key.with_suffix(".pub").read_text().split()[:2])
        env = self.env | {"TF_VAR_ssh_public_key": key}
        return run(["terraform", *arguments], self.lab / ROOT, env)

    def start_afresh(self, shared: dict[str, Any]) -> None:
        """The zones and the shared variables are given, as if kept by hand: they cost no time."""
        shutil.rmtree(self.home, ignore_errors=True)
        shutil.copytree(self.lab / "environments/sandbox", self.home)
        (self.home / "inventory/hosts.yml").unlink()
        (self.home / "ansible.cfg").touch()
        (self.home / "inventory/group_vars/all.json").write_text(json.dumps(shared))

    def up(self, *playbooks: str) -> None:
        self.terraform("init", "-input=false")
        self.terraform("plan", "-input=false", f"-out={self.home}/plan")
        self.terraform("apply", f"{self.home}/plan")
        self.vms = json.loads(self.terraform("output", "-json", "vms"))
        self.write_inventory(self.vms)
        self.logins()
        for playbook in playbooks:
            command = ["-i", f"{self.home}/inventory", f"playbooks/{playbook}.yml"]
            printed = run(["ansible-playbook", *command], self.lab, self.env)
            if printed.count("failed=0") != len(self.vms):
                raise SystemExit(f"{playbook} did not run on every host:\n{printed}")

    def command(self) -> None:
        hosts = ["-i", f"{self.home}/inventory", "baobab_hosts"]
        run(["ansible", *hosts, "-m", "command", "-a", "true"], self.lab, self.env)

    def logins(self) -> None:
        """One bare login to each host, side by side, which is the least that any tool must do."""
        with ThreadPoolExecutor(len(self.vms)) as pool:
            list(pool.map(self.wait_for_ssh, self.vms.values()))

    def disconnect(self) -> None:
        """As a minute without a run does."""
        for socket in self.home.glob("cp/*"):
            subprocess.call(["ssh", "-qS", socket, "-O", "exit", "host"], stderr=subprocess.DEVNULL)

    def write_inventory(self, vms: dict[str, Any]) -> None:
        connection = {
            "ansible_user": "ansible",
            "ansible_ssh_private_key_file": str(self.key),
            "ansible_ssh_common_args": " ".join(self.ssh_options),
        }
        hosts = {name: vm["vars"] | {"baobab_ip": vm["ip"]} for name, vm in vms.items()}
        groups: dict[str, Any] = {"baobab_hosts": {"hosts": hosts, "vars": connection}}
        for name, vm in vms.items():
            for group in vm["groups"]:
                groups.setdefault(group, {"hosts": {}})["hosts"][name] = {}
        (self.home / "inventory/hosts.json").write_text(json.dumps(groups))

    def wait_for_ssh(self, vm: dict[str, Any]) -> None:
        place = [f"-p{vm['vars']['ansible_port']}", f"ansible@{vm['vars']['ansible_host']}"]
        command = ["ssh", "-oBatchMode=yes", f"-i{self.key}", *self.ssh_options, *place, "true"]
        for _ in range(300):
            if subprocess.call(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0:
                return
            time.sleep(0.5)
        raise SystemExit(f"{vm['container']} never answered")

    def plan(self) -> None:
        self.terraform("plan", "-input=false", f"-out={self.home}/plan")
        self.terraform("show", "-json", f"{self.home}/plan")
