"""The sandbox_host module's entries and plans. Its script is left to the binary's tests."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

from .proxmox_lab import REPO, write_first_release

MODULES = REPO / "terraform/modules"
ROOT = """
module "hosts" {
  source         = "./module"
  vms            = jsondecode(file("vms.json"))
  ssh_user       = "ansible"
  ssh_public_key = "key"
  subnet         = "10.200.7.0/24"
}
output "vms" { value = module.hosts.vms }
"""


class Sandbox:
    def __init__(self, folder: Path, binary: str, module: Path = MODULES / "sandbox_host") -> None:
        self.folder, self.binary = folder, binary
        (folder / "main.tf").write_text(ROOT)
        self.take(module)
        self.run("init")

    def take(self, module: Path) -> None:
        shutil.copytree(module, self.folder / "module", dirs_exist_ok=True)
        (self.folder / "module/sandbox.sh").write_text("")

    def call(self, *args: str) -> subprocess.CompletedProcess[str]:
        command = [self.binary, *args]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def run(self, *args: str) -> str:
        done = self.call(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, vms: Any) -> None:
        (self.folder / "vms.json").write_text(json.dumps(vms))

    def plan(self, vms: Any) -> Any:
        self.write(vms)
        self.run("plan", "-out=plan")
        return json.loads(self.run("show", "-json", "plan"))

    def apply(self, vms: Any) -> dict[str, str]:
        """Gives what was done to each resource that changed."""
        changes = self.plan(vms)["resource_changes"]
        self.run("apply", "plan")
        done = {
            f"{each['name']} {each.get('index', '')}": " ".join(each["change"]["actions"])
            for each in changes
        }
        return {name: actions for name, actions in done.items() if actions != "no-op"}


def warnings(plan: Any) -> str:
    instances = [each for check in plan["checks"] for each in check.get("instances", [])]
    return "".join(fault["message"] for each in instances for fault in each.get("problems", []))


def proxmox_keys() -> set[str]:
    text = (MODULES / "proxmox_vm/hosts.tf").read_text()
    return set(re.findall(r"(?m)^    (\w+) +=", text.split("defaults = {\n")[1].split("\n  }")[0]))


@pytest.fixture(params=["terraform", "tofu"])
def binary(request: pytest.FixtureRequest) -> str:
    return str(request.param)


def test_it_knows_the_keys_that_the_proxmox_module_knows(tmp_path: Path) -> None:
    sandbox = Sandbox(tmp_path, "terraform")
    shown = subprocess.check_output(
        ["terraform", "console", "-var=vms={}", "-var=ssh_user=a", "-var=ssh_public_key=k"],
        cwd=sandbox.folder / "module",
        input="jsonencode(local.known_keys)",
        text=True,
    )
    assert sorted(json.loads(json.loads(shown))) == sorted(proxmox_keys())


def test_entries_of_proxmoxs_give_its_facts_and_a_stray_key_a_warning(
    tmp_path: Path, binary: str
) -> None:
    disks = {"mp0": {"size": 8, "mount": "/srv", "backup": False}, "mp1": {"bind": "/tank"}}
    plan = Sandbox(tmp_path, binary).plan(
        {
            "media": {
                "host": 51,
                "vm_id": 7,
                "node": "pve2",
                "pci": ["igpu"],
                "network": "10.0.0.0/16",
            },
            "pi": {
                "host": 300,
                "type": "lxc",
                "memory": 512,
                "data_disks": disks,
                "started": False,
            },
            "hass": {"host": 1, "template": "none", "managed": False},
            "nas": {"template": "none", "managed": False, "vm_id": 100, "data_disks": None},
            "old": {"number": 9, "rack": "top"},
        }
    )
    vms = plan["output_changes"]["vms"]["after"]
    addresses = {name: vm["ip"] and vm["ip"].split(".")[-1] for name, vm in vms.items()}
    assert addresses == {"media": "51", "pi": "47", "hass": "254", "nas": None, "old": "9"}
    assert [name for name, vm in vms.items() if not vm["managed"]] == ["hass", "nas", "pi"]
    own = ("ip", "container", "network", "vars", "groups", "aliases", "managed", "started")
    facts = {name: {key: vm[key] for key in vm if key not in own} for name, vm in vms.items()}
    usual = {"type": "vm", "cores": 1, "memory": 1024, "disk": 16, "data_disks": {}}
    shown = {"mp0": {"size": 8, "mount": "/srv"}, "mp1": {"size": None, "mount": None}}
    assert facts["media"] == facts["nas"] == usual
    assert facts["pi"] == usual | {"type": "lxc", "memory": 512, "data_disks": shown}
    assert facts["old"] == usual | {"number": 9, "rack": "top"}
    assert vms["media"]["network"].startswith("baobab-")
    assert re.findall(r'(\w+): unknown key "(\w+)"', warnings(plan)) == [("old", "rack")]


def test_each_bad_entry_is_named(tmp_path: Path, binary: str) -> None:
    def mounting(*paths: Any) -> dict[str, Any]:
        return {"data_disks": {f"scsi{n}": {"mount": path} for n, path in enumerate(paths, 1)}}

    bad: dict[str, Any] = {
        "both: number is another word for host": {"host": 2, "number": 3},
        "lost: host must be a whole number": {},
        "half: host must be a whole number": {"host": 4.5},
        "wide: host must be a whole number": {"number": 300},
        "word: host must be a whole number": {"host": "five", "template": "none"},
        "twin: host gives it the same address as other": {"host": 6},
        "other: host gives it the same address as twin": {"number": 6},
        "list: data_disks must look like": {"host": 7, "data_disks": [100]},
        "slot: data_disks.my_disk is no slot": {"host": 8, "data_disks": {"my_disk": {}}},
        "same: two data_disks have the same mount": {"host": 9} | mounting("/a", "/a"),
        "root: data_disks.scsi1.mount must be a path": {"host": 10} | mounting("/"),
        "dots: data_disks.scsi1.mount must be a path": {"host": 11} | mounting("/a/.."),
        "flag: data_disks.scsi1.mount must be a path": {"host": 12} | mounting("/a:ro"),
    }
    sandbox = Sandbox(tmp_path, binary)
    sandbox.write({words.split(":")[0]: entry for words, entry in bad.items()})
    said = re.sub(r"\s+", " ", sandbox.call("plan", "-no-color").stderr)
    assert [words for words in bad if words not in said] == [], said
    assert said.count("Error:") == 1


def test_hosts_of_the_released_module_stay_whatever_befalls_their_disks(
    tmp_path: Path, binary: str
) -> None:
    write_first_release(tmp_path)
    sandbox = Sandbox(tmp_path, binary, tmp_path / "terraform/modules/sandbox_host")
    vms: Any = {"app": {"number": 21, "generation": 2}, "db": {"number": 31, "groups": ["db"]}}
    sandbox.apply(vms)
    sandbox.take(MODULES / "sandbox_host")
    assert sandbox.apply(vms) == {}
    vms["db"] = {"host": 31, "memory": 4096}
    assert sandbox.apply(vms) == {}

    vms["db"]["data_disks"] = {"scsi1": (disk := {"size": 1, "mount": "/srv"})}
    assert sandbox.apply(vms) == {
        "vm db": "update",
        "disk db/scsi1": "create",
        "mounts db": "create",
    }
    disk["size"] = 2
    assert sandbox.apply(vms) == {}
    del disk["mount"]
    assert sandbox.apply(vms) == {"vm db": "update", "mounts db": "delete create"}
