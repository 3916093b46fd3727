"""A mount namespace in which loop devices are a VM's data disks, for the real role to work on."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
BY_SLOT = "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-"
PLAYBOOK = "- { hosts: all, gather_facts: false, roles: [data_disks] }\n"
# It gets an fstab and names of disks of its own, and no way to systemd.
SET_UP = """
set -e
mkdir own && mount -t tmpfs own own && mkdir own/etc own/work own/dev
mount -t overlay etc -o lowerdir=/etc,upperdir=own/etc,workdir=own/work /etc
rm -f /etc/fstab && echo '# mine' >/etc/fstab
mount -t tmpfs run /run
cp -a /dev/null /dev/zero /dev/urandom /dev/random own/dev
mkdir -p own/dev/shm own/dev/disk/by-id && mount --bind own/dev /dev
echo ready && read -r _
"""


class Machine:
    def __init__(self, folder: Path) -> None:
        assert os.geteuid() == 0, "loop devices need root"
        self._folder = folder
        self._env = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_ROLES_PATH": str(REPO / "playbooks/roles"),
            "ANSIBLE_PIPELINING": "1",
        }
        self._loops: dict[str, str] = {}
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", SET_UP]
        pipe = subprocess.PIPE
        self._holder = subprocess.Popen(command, cwd=folder, env=self._env, stdin=pipe, stdout=pipe)
        assert self._holder.stdout
        assert self._holder.stdout.readline() == b"ready\n"
        # A file system like a VM's root, whose folders can be locked.
        self.plug("system", 64)
        self.sh(f"mkfs.ext4 -q {BY_SLOT}system && mount {BY_SLOT}system /srv")

    def close(self) -> None:
        self._holder.communicate()
        for loop in self._loops.values():
            self._outside("losetup", "--detach", loop)

    def _outside(self, *command: str | Path) -> str:
        return subprocess.check_output(command, env=self._env, text=True).strip()

    def call(self, *command: str) -> subprocess.CompletedProcess[str]:
        inside = ["nsenter", "--mount", f"--target={self._holder.pid}", f"--wd={self._folder}"]
        return subprocess.run(
            [*inside, *command],
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def sh(self, script: str) -> str:
        ran = self.call("sh", "-ec", script)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def image(self, slot: str) -> Path:
        return self._folder / f"{slot}.img"

    def plug(self, slot: str, mebibytes: int) -> str:
        """Adds a disk, or resizes it. Gives its path."""
        self._outside("truncate", "--size", f"{mebibytes}M", self.image(slot))
        if slot in self._loops:
            self._outside("losetup", "--set-capacity", self._loops[slot])
        else:
            loop = self._outside("losetup", "--find", "--show", self.image(slot))
            self._loops[slot], number = loop, os.stat(loop).st_rdev
            self.sh(f"mknod {loop} b {os.major(number)} {os.minor(number)}")
            self.sh(f"ln -s {loop} {BY_SLOT}{slot}")
        return BY_SLOT + slot

    def play(self, hosts: dict[str, dict[str, Any]], *flags: str) -> dict[str, Any]:
        """Runs the role for hosts that are all this machine, and gives the result of each."""
        local = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3"}
        inventory = {"all": {"hosts": hosts, "vars": local}}
        (self._folder / "hosts.json").write_text(json.dumps(inventory))
        (self._folder / "play.yml").write_text(PLAYBOOK)
        ran = self.call("ansible-playbook", "-v", "-i", "hosts.json", "play.yml", *flags)
        found = re.findall(r"(?m)^\w+: \[(\S+)\].*? => (\{.*\"changes\".*\})$", ran.stdout)
        assert len(found) == len(hosts), ran.stdout + ran.stderr
        return {host: json.loads(result) for host, result in found}

    def role(self, mounts: dict[str, str | None], *flags: str, **variables: Any) -> Any:
        return self.play({"vm": host(mounts) | variables}, *flags)["vm"]


def host(mounts: dict[str, str | None], **facts: str) -> dict[str, Any]:
    disks = {slot: {"size": 1, "mount": path} for slot, path in mounts.items()}
    return {"baobab_vm": {"type": "vm", "data_disks": disks} | facts}
