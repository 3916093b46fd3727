"""Usage: guests start|stop|destroy|plug VMID, with the VM's configuration as JSON on stdin.

Runs a guest of the test API under QEMU, on a bridge that has its gateway's address. Its files lie
in $PROXMOX_GUESTS_DIR/VMID, and $VM_IMAGE names the folder that image/build.sh printed.
"""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from . import agent, seed

BRIDGE = "vmbr0"
SHUTDOWN_PATIENCE = 300


def accelerator() -> str:
    # Inside another VM the device can be there though the processor offers nothing for it.
    has_support = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    return "kvm" if has_support and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"


def ip(words: str) -> str:
    return subprocess.check_output(["ip", *words.split()], text=True)


def make_bridge(card: seed.Card) -> None:
    links = {link["ifname"] for link in json.loads(ip("-json link"))}
    if BRIDGE not in links:
        if ip("route show default"):
            sys.exit("error: this network has a way out; run it under scripts/with-proxmox")
        # A bridge would otherwise take a new address from each tap.
        ip(f"link add {BRIDGE} address 02:00:00:00:00:01 up type bridge")
    ip(f"address replace {card.gateway}/{card.address.network.prefixlen} dev {BRIDGE}")


class Guest:
    def __init__(self, guests: Path, vm_id: int) -> None:
        self._folder = guests / str(vm_id)
        self._tap = f"tap{vm_id}"
        self._pid_file = self._folder / "pid"
        self.agent_socket = self._folder / "agent"
        self.console = self._folder / "console"

    def start(self, config: seed.Config) -> None:
        image, card = Path(os.environ["VM_IMAGE"]), seed.Card.of(config)
        disk, iso = self._folder / "disk.qcow2", self._folder / "seed.iso"
        self._folder.mkdir(exist_ok=True)
        if not disk.exists():
            backing = ["-F", "raw", "-b", str(image / "disk.raw")]
            subprocess.run(["qemu-img", "create", "-qf", "qcow2", *backing, disk], check=True)
        seed.write(config, iso)
        make_bridge(card)

        # The devices are those that Proxmox gives the module's VMs.
        options = [
            ("-accel", accelerator()),
            ("-smp", str(config.get("cores", 1))),
            ("-m", str(config["memory"])),
            ("-kernel", str(image / "vmlinuz")),
            ("-initrd", str(image / "initrd")),
            ("-append", "root=/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_disk ro console=ttyS0"),
            ("-device", "virtio-scsi-pci,id=virtioscsi0"),
            ("-drive", f"id=disk,if=none,cache=unsafe,file={disk}"),
            ("-device", "scsi-hd,bus=virtioscsi0.0,drive=disk"),
            *self._data_disks(config),
            ("-drive", f"if=ide,index=2,media=cdrom,format=raw,file={iso}"),
            ("-netdev", f"tap,id=net0,ifname={self._tap},script=no,downscript=no"),
            ("-device", f"virtio-net-pci,netdev=net0,mac={card.mac},addr=0x12,romfile="),
            ("-chardev", f"socket,id=agent,server=on,wait=off,path={self.agent_socket}"),
            ("-device", "virtio-serial"),
            ("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
            ("-chardev", f"file,id=console,append=on,path={self.console}"),
            ("-serial", "chardev:console"),
            ("-display", "none"),
            ("-pidfile", str(self._pid_file)),
        ]
        words = [word for option in options for word in option]
        subprocess.run(["qemu-system-x86_64", "-nodefaults", "-daemonize", *words], check=True)
        ip(f"link set {self._tap} master {BRIDGE} up")

    def _data_disks(self, config: seed.Config) -> list[tuple[str, str]]:
        """Each has a controller of its own. They come last slot first, so that sdb is not scsi1."""
        options = []
        for slot in sorted(
            (key for key in config if re.fullmatch(r"scsi[1-9]", key)), reverse=True
        ):
            file, size = self._folder / f"{slot}.raw", re.findall(r"size=(\w+)", config[slot])[0]
            subprocess.run(["truncate", "--size", size, file], check=True)
            options += [
                ("-device", f"virtio-scsi-pci,id=virtio{slot}"),
                ("-drive", f"id=drive-{slot},if=none,cache=unsafe,format=raw,file={file}"),
                ("-device", f"scsi-hd,bus=virtio{slot}.0,lun={slot[-1]},drive=drive-{slot}"),
            ]
        return options

    def stop(self) -> None:
        """A shutdown through the agent, as Proxmox does it; with no agent, the power is cut."""
        if not self._pid_file.exists():
            return
        process = os.pidfd_open(int(self._pid_file.read_text()))
        try:
            agent.shut_down(self.agent_socket)
        except TimeoutError:
            signal.pidfd_send_signal(process, signal.SIGTERM)
        wait_for_end(process)

    def destroy(self) -> None:
        if self._pid_file.exists():
            process = os.pidfd_open(int(self._pid_file.read_text()))
            signal.pidfd_send_signal(process, signal.SIGTERM)
            wait_for_end(process)
        if self._folder.exists():
            shutil.rmtree(self._folder)


def wait_for_end(process: int) -> None:
    ended, _, _ = select.select([process], [], [], SHUTDOWN_PATIENCE)
    if not ended:
        sys.exit("error: the guest did not shut down")


def main() -> None:
    guests = Path(os.environ["PROXMOX_GUESTS_DIR"])
    match sys.argv[1:]:
        case ["start", vm_id]:
            Guest(guests, int(vm_id)).start(json.load(sys.stdin))
        case ["plug", _]:
            # Disks come, go and grow at its next start.
            pass
        case ["stop", vm_id]:
            Guest(guests, int(vm_id)).stop()
        case ["destroy", vm_id]:
            Guest(guests, int(vm_id)).destroy()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
