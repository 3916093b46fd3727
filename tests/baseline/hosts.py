"""A network namespace with no way out, and on its LAN hosts that can run containers of their own.

The namespace is the controller, the gateway, and the lab's DNS server. The gateway knows none of
the lab's names. Each host is a container with systemd, in a namespace that a reboot makes anew.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
ZONE = "lab.example"
GATEWAY, LAB_SERVER = "10.20.0.1", "10.20.0.11"
PODMAN = "podman --runtime runc"

NAMED = f"""
options {{
  directory "."; pid-file none; session-keyfile none; dnssec-validation no; notify no;
  listen-on {{ any; }}; listen-on-v6 {{ none; }}; allow-recursion {{ 10.20.0.0/24; }};
}};
controls {{ }};
view lab {{ match-destinations {{ {LAB_SERVER}; }};
  zone "." {{ type primary; file "root"; }}; zone "{ZONE}" {{ type primary; file "lab"; }}; }};
view gateway {{ zone "." {{ type primary; file "root"; }}; }};
"""
APEX = f"$TTL 60\n@ SOA ns root 1 60 60 60 60\n@ NS ns\nns A {LAB_SERVER}\n"

# An engine needs to write its network's sysctls and its own cgroups, which Podman mounts read-only.
# Both are the host's own namespaces.
BOOT = """
set -e
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET |
  xargs -n 1 mount -o remount,bind,rw
if ! id ansible; then
  useradd --create-home --shell /bin/bash --password '*' ansible
  install -D -o ansible /seed/key.pub /home/ansible/.ssh/authorized_keys
  chown ansible /home/ansible/.ssh
  echo 'ansible ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/seed
  echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
  ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
  cp "/seed/$(hostname).network" /etc/systemd/network/eth0.network
  # The overlay driver can't stand on the overlay that this host's root is.
  mkdir -p /etc/docker
  echo '{"storage-driver": "vfs"}' >/etc/docker/daemon.json
  printf '[storage]\\ndriver="vfs"\\nrunroot="/run/box"\\ngraphroot="/var/lib/box"\\n' \\
    >/etc/containers/storage.conf
  printf '[containers]\\ndefault_ulimits=["nofile=1024:1024", "nproc=1024:1024"]\\n' \\
    >/etc/containers/containers.conf
  systemctl enable systemd-networkd podman-restart
  # Docker's policy for forwarded packets would cut Podman's containers off.
  [ "$(hostname)" = docker ] || systemctl mask docker.service docker.socket containerd.service
fi
exec /sbin/init
"""


def call(script: str, *prefix: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*prefix, "sh", "-ec", script],
        env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=600,
    )


def sh(script: str, *prefix: str) -> str:
    ran = call(script, *prefix)
    assert ran.returncode == 0, f"{script}\n{ran.stdout}{ran.stderr}"
    return ran.stdout.strip()


def wait_until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)


class Lan:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        assert os.geteuid() == 0, "network namespaces need root"
        self.folder, self.name = folder, f"baobab-engines-{os.getpid()}"
        self.inside = ("nsenter", f"--net=/run/netns/{self.name}", f"--wd={folder}")
        sh(f"ip netns add {self.name}")
        cleanup.callback(sh, f"ip netns delete {self.name}")
        self.sh(f"""
            ip link set lo up
            ip link add lan up type bridge
            ip address add {GATEWAY}/24 dev lan
            ip address add {LAB_SERVER}/24 dev lan
            ip address add fd00:20::1/64 dev lan nodad
            mkdir seed && ssh-keygen -q -t ed25519 -N '' -f key && cp key.pub seed
        """)
        (folder / "named.conf").write_text(NAMED)
        (folder / "root").write_text(f"{APEX}mirror.outside.example. A {GATEWAY}\n")
        (folder / "lab").write_text(f"{APEX}nas A {GATEWAY}\n")
        (folder / "seed/index.html").write_text("hello")
        self._serve(cleanup, "named", "-g", "-n", "1", "-c", "named.conf")
        self._serve(cleanup, "python3", "-m", "http.server", "-d", "seed", "-b", GATEWAY, "80")

    def _serve(self, cleanup: ExitStack, *command: str) -> None:
        log = cleanup.enter_context((self.folder / f"{command[0]}.log").open("w"))
        server = subprocess.Popen([*self.inside, *command], stdout=log, stderr=log)
        cleanup.callback(server.wait)
        cleanup.callback(server.terminate)

    def sh(self, script: str) -> str:
        return sh(script, *self.inside)

    def reaches(self, address: str) -> bool:
        fetch = f"curl --silent --noproxy '*' --connect-timeout 1.5 http://{address}/"
        return call(fetch, *self.inside).stdout == "hello"

    def baseline(self, hosts: list["Host"], **variables: Any) -> str:
        """Runs the real role over SSH, and gives what Ansible printed."""
        variables |= {
            "ansible_user": "ansible",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_private_key_file": "key",
            "ansible_ssh_common_args": "-F /dev/null -o UserKnownHostsFile=/dev/null",
            "baobab_ssh_public_key": (self.folder / "key.pub").read_text(),
            "baobab_dns": {"zone": ZONE, "servers": [{"ip": LAB_SERVER}]},
        }
        members = {host.engine: {"ansible_host": host.ip} for host in hosts}
        inventory = {"all": {"hosts": members, "vars": variables}}
        (self.folder / "hosts.json").write_text(json.dumps(inventory))
        play = "- { hosts: all, become: true, gather_facts: false, roles: [baseline] }"
        (self.folder / "play.yml").write_text(play)
        program = os.path.join(os.environ.get("BAOBAB_TEST_ANSIBLE", ""), "ansible-playbook")
        return self.sh(f"""
            export HOME=$PWD LC_ALL=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 ANSIBLE_PIPELINING=1
            export ANSIBLE_HOST_KEY_CHECKING=0 ANSIBLE_ROLES_PATH='{REPO}/playbooks/roles'
            # A connection that was kept would not outlast a reboot.
            trap 'for each in .ansible/cp/*; do ssh -O exit -S "$each" host || true; done' EXIT
            '{program}' -i hosts.json play.yml
        """)


class Host:
    def __init__(self, lan: Lan, engine: str, number: int, cleanup: ExitStack) -> None:
        self.lan, self.engine = lan, engine
        self.ip, self.ipv6 = f"10.20.0.{number}", f"fd00:20::{number}"
        self._name = f"{lan.name}-{engine}"
        self._mac = f"02:ba:00:00:00:{number}"
        # As cloud-init leaves a VM's link.
        (lan.folder / f"seed/{engine}.network").write_text(
            f"[Match]\nName=eth0\n[Network]\nAddress={self.ip}/24\nAddress={self.ipv6}/64\n"
            f"Gateway={GATEWAY}\nDNS={GATEWAY}\nDomains={ZONE}\nIPv6AcceptRA=no\n"
        )
        (lan.folder / "seed/boot").write_text(BOOT)
        self._plug()
        cleanup.callback(self._unplug)
        cleanup.callback(sh, f"{PODMAN} rm --force --ignore --time 0 {self._name}")
        # Docker grants each container the console's device, and fails unless it has that itself.
        sh(f"""
            {PODMAN} run --detach --pull=never --name {self._name} --hostname {engine} \
              --network ns:/run/netns/{self._name} --dns=none --no-hosts --http-proxy=false \
              --systemd=always --cgroupns=private --volume '{lan.folder}/seed:/seed:ro' \
              --cap-add SYS_ADMIN,SYS_PTRACE,NET_ADMIN,NET_RAW,AUDIT_WRITE,MKNOD \
              --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
              --device-cgroup-rule 'c 5:1 rwm' \
              --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 \
              "$('{REPO}/tests/baseline/image.sh')" sh /seed/boot
        """)

    def _plug(self) -> None:
        sh(f"ip netns add {self._name}")
        peer = f"peer name eth0 address {self._mac} netns {self._name}"
        self.lan.sh(f"ip link add {self.engine} up master lan type veth {peer}")

    def _unplug(self) -> None:
        self.lan.sh(f"ip link delete {self.engine}")
        sh(f"ip netns delete {self._name}")

    def call(self, script: str) -> subprocess.CompletedProcess[str]:
        return call(script, *PODMAN.split(), "exec", self._name)

    def sh(self, script: str) -> str:
        return sh(script, *PODMAN.split(), "exec", self._name)

    def wait_for_boot(self) -> None:
        state = "systemctl is-system-running --wait"
        wait_until(lambda: self.call(state).stdout.strip() in ("running", "degraded"), "the boot")

    def reboot(self) -> None:
        sh(f"{PODMAN} stop --time 60 {self._name}")
        self._unplug()
        self._plug()
        sh(f"{PODMAN} start {self._name}")
