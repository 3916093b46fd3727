"""A copy of the shipped Terraform files, run against the stand-in provider."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
TOKEN = "baobab@pve!test=6d61726b-6572-4000-8000-000000000001"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEZpcnN0 first"


class Root:
    """One Terraform root, with its example file copied as the docs say."""

    def __init__(self, lab: "Lab", path: str) -> None:
        self.lab = lab
        self.dir = lab.dir / "terraform" / path
        shutil.copy(self.dir / "terraform.tfvars.example", self.dir / "terraform.tfvars")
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

    def __init__(self, folder: Path, cli_config: str) -> None:
        self.dir = folder
        self.binary = "terraform"
        self.cluster = folder / "cluster"
        self.cluster.mkdir()
        (self.cluster / "token").write_text(TOKEN)
        private = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars")
        shutil.copytree(REPO / "terraform", folder / "terraform", ignore=private)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TF_CLI_CONFIG_FILE": cli_config,
            # Making a certificate at each of the provider's many starts is slow.
            "TF_DISABLE_PLUGIN_TLS": "1",
            "STANDIN_DIR": str(self.cluster),
            "TF_VAR_proxmox_api_token": TOKEN,
            "TF_VAR_domain": "lab.example",
            "TF_VAR_ssh_user": "ansible",
            "TF_VAR_ssh_public_key": KEY,
        }

    def environment(self, name: str) -> Root:
        return Root(self, f"environments/{name}")

    def guests(self) -> dict[int, Any]:
        return {
            int(path.stem): json.loads(path.read_text())["state"]
            for path in self.cluster.glob("[0-9]*.json")
        }
