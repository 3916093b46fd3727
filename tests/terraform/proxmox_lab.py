"""A copy of the shipped Terraform files, run with the real provider against the test API."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

REPO = Path(__file__).resolve().parents[2]
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEZpcnN0 first"


def write_first_release(folder: Path) -> None:
    """The .tf files that the first `init` wrote."""
    patch = REPO / "crates/baobab-core/releases/1.patch"
    outside = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    command = ["git", "apply", "--include=terraform/*.tf", str(patch)]
    subprocess.run(command, cwd=folder, env=outside, check=True)


class Root:
    def __init__(self, lab: "Lab", path: str) -> None:
        self.lab = lab
        self.dir = lab.dir / "terraform" / path
        self.run("init")

    def call(self, *args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.lab.binary, *args],
            cwd=self.dir,
            env=self.lab.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def run(self, *args: str) -> str:
        done = self.call(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fail(self, command: str, *args: str) -> str:
        """The errors of a command that must fail, unwrapped."""
        done = self.call(command, "-no-color", *args)
        assert done.returncode == 1, done.stdout
        return re.sub(r"\s+", " ", done.stderr)

    def apply(self) -> None:
        self.run("apply", "-auto-approve")

    def is_settled(self) -> bool:
        return self.call("plan", "-detailed-exitcode").returncode == 0

    def plan(self) -> Any:
        self.run("plan", "-out=plan")
        return json.loads(self.run("show", "-json", "plan"))

    def changes(self) -> dict[str, Any]:
        """The planned changes by for_each key, or else by resource name."""
        return {
            item.get("index", item["name"]): item["change"] | {"why": item.get("action_reason")}
            for item in self.plan()["resource_changes"]
            if item["change"]["actions"] != ["no-op"]
        }

    def edit(self, file: str, old: str, new: str) -> None:
        text = (self.dir / file).read_text()
        assert old in text
        (self.dir / file).write_text(text.replace(old, new))


class Lab:
    """The roots' common cluster and environment."""

    def __init__(self, folder: Path) -> None:
        self.dir = folder
        self.binary = "terraform"
        private = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars")
        for part in ("terraform", "environments"):
            shutil.copytree(REPO / part, folder / part, ignore=private)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        command = [sys.executable, "-B", "-m", "tests.proxmox", f"{folder}/cluster", str(folder)]
        self.api = subprocess.Popen(command, cwd=REPO, env=self.env, stdout=subprocess.PIPE)
        assert self.api.stdout
        self.env |= json.loads(self.api.stdout.readline())
        self.env |= {
            "SSL_CERT_FILE": self.env["PROXMOX_CA_FILE"],
            "TF_VAR_domain": "lab.example",
            "TF_VAR_ssh_user": "ansible",
            "TF_VAR_ssh_public_key": KEY,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.terminate()
        self.api.communicate()

    def environment(self, name: str) -> Root:
        return Root(self, f"environments/{name}")

    def order(self, *order: Any) -> Any:
        """Calls a method in tests/proxmox/orders.py."""
        command = [f"{REPO}/tests/proxmox/bin/pve-order", *map(json.dumps, order)]
        return json.loads(subprocess.check_output(command, env=self.env))

    def guests(self) -> dict[int, Any]:
        return {int(vmid): guest for vmid, guest in self.order("guests").items()}
