"""The scratch lab that scripts/with-proxmox made, with staging cut down to one VM."""

import json
import re
import subprocess
import time
from pathlib import Path

from . import gateway

ADDRESS = "10.20.0.11"
VM_ID = 2011
ZONE = "staging.lab.example"
MAIN_TF = Path("terraform/environments/staging/main.tf")
TFVARS = Path("terraform/environments/staging/terraform.tfvars")
FIRST_KEY = Path.home() / ".ssh/id_ed25519"
SECOND_KEY = Path.home() / ".ssh/second"


def run(*command: str | Path) -> str:
    """Gives all that a command printed, once it has succeeded."""
    ran = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print("$", *command, f"\n{ran.stdout}")
    assert ran.returncode == 0
    return ran.stdout.strip()


def baobab(words: str) -> str:
    return run("baobab", *words.split())


def on_vm(script: str) -> str:
    return run("baobab", "ssh", "staging", "dns1", "--", script)


def wait_for_ssh() -> None:
    deadline = time.monotonic() + 1200
    while subprocess.run(
        ["baobab", "ssh", "staging", "dns1", "--", "true"], check=False
    ).returncode:
        assert time.monotonic() < deadline, "the VM did not come up"
        time.sleep(10)


def edit(file: Path, pattern: str, new: str) -> None:
    text, count = re.subn(pattern, new, file.read_text(), count=1)
    assert count, f"{file} lacks {pattern}"
    file.write_text(text)


def set_variable(name: str, value: object) -> None:
    folder = Path("environments/staging/inventory/host_vars/dns1")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps({name: value}))


def public_half(key: Path) -> str:
    return key.with_suffix(".pub").read_text().split()[1]


def cut_down() -> None:
    disks = '{ scsi1 = { size = 1, mount = "/srv/photos" }, scsi2 = { size = 3 } }'
    host = f'dns1 = {{ host = 11, groups = ["dns", "web"], memory = 1024, data_disks = {disks} }}'
    edit(MAIN_TF, r"(?s)vms = \{\n.*?\n  \}", f"vms = {{\n    {host}\n  }}")
    # An emulated CPU boots slowly, and more so on a busy machine.
    edit(Path("baobab.yml"), r"(?m)^ssh:$", "ssh:\n  timeout: 1200")
    # There is no other host to ask from.
    edit(Path("baobab.yml"), r"(?m)^ +- \{ tcp: 80 \}\n", "")
    set_variable("dns_forwarders", [gateway.ADDRESS])

    # Port 53 is then closed to containers, as on a host that is no DNS server.
    dns = [{"port": 53, "proto": proto, "from": ["10.20.0.0/24"]} for proto in ("udp", "tcp")]
    set_variable("baseline_group_ports", {"dns": dns, "web": [{"port": 80}]})
    set_variable("baseline_replaces", {"baseline_group_ports": ["baobab_hosts"]})

    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", SECOND_KEY)
    set_variable("baseline_authorized_keys", [SECOND_KEY.with_suffix(".pub").read_text()])
