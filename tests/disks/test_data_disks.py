"""The data_disks role, on loop devices."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from .machine import BY_SLOT, Machine, host

MIB = 1 << 20
CAP_SYS_RESOURCE = 1 << 24


@pytest.fixture
def vm(tmp_path: Path) -> Iterator[Machine]:
    machine = Machine(tmp_path)
    yield machine
    machine.close()


def mebibytes(vm: Machine, path: str) -> int:
    return int(vm.sh(f"df --block-size 1M --output=size {path} | tail -n 1"))


def test_a_blank_disk_is_formatted_once_and_follows_its_mount(vm: Machine) -> None:
    # The later slot gets the earlier device.
    vm.plug("scsi2", 64)
    disk = vm.plug("scsi1", 96)
    mounts: dict[str, str | None] = {"scsi1": "/srv/my photos", "scsi2": None}
    steps = ["write /etc/fstab", "format scsi1 as ext4", "mount scsi1 at /srv/my photos"]
    assert vm.role(mounts, "--check")["changes"] == steps
    assert vm.sh(f"wipefs {disk}; cat /etc/fstab; ls /srv") == "# mine\nlost+found"
    assert vm.role(mounts)["changes"] == steps
    assert mebibytes(vm, "'/srv/my photos'") > 64
    assert vm.sh(f"wipefs {BY_SLOT}scsi2") == ""
    vm.sh("echo kept >'/srv/my photos/one'")
    again = vm.role(mounts)
    assert (again["changed"], again["baobab_warnings"]) == (False, [])

    # As a boot with the disk missing, and then one with it.
    vm.sh(f"umount '/srv/my photos'; mv {disk} /dev/away; mount --all")
    assert "not permitted" in vm.call("touch", "/srv/my photos/stray").stderr
    assert vm.sh(f"mv /dev/away {disk}; mount --all; cat '/srv/my photos/one'") == "kept"

    mounts = {"scsi1": "/srv/data/photos", "scsi2": "/srv/data"}
    vm.sh("mkdir '/srv/my photos/busy'; mount -t tmpfs busy '/srv/my photos/busy'")
    assert "Stop what uses /srv/my photos" in vm.role(mounts)["msg"]
    assert "my\\040photos" in vm.sh("umount '/srv/my photos/busy'; cat /etc/fstab")
    assert vm.role(mounts)["changes"][-1] == "mount scsi1 at /srv/data/photos"
    assert vm.sh("cat /srv/data/photos/one; ls /srv") == "kept\ndata\nlost+found"

    vm.role({"scsi1": None, "scsi2": None})
    assert vm.sh("cat /etc/fstab; ls /srv") == "# mine\nlost+found"
    assert vm.sh(f"mount {disk} /srv; cat /srv/one") == "kept"


def lvm_label() -> bytes:
    rest = struct.pack("<I8s32s", 32, b"LVM2 001", b"a" * 32).ljust(492, b"\0")
    checksum = zlib.crc32(rest, 0xF597A6CF ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
    return struct.pack("<8sQI", b"LABELONE", 1, checksum) + rest


PARTITION = struct.pack("<B3sB3sII", 0, b"", 0x83, b"", 2048, 2048).ljust(64, b"\0") + b"\x55\xaa"
# What the refusal says, and the bytes at each offset of a disk of 64 MiB.
OCCUPIED = {
    "holds dos": {446: PARTITION},
    "holds LVM2_member": {512: lvm_label()},
    "holds crypto_LUKS": {0: b"LUKS\xba\xbe\0\1"},
    "holds linux_raid_member": {64 * MIB - 65536: struct.pack("<III", 0xA92B4EFC, 0, 90)},
    "holds swap": {1024: struct.pack("<II", 1, 100), 4086: b"SWAPSPACE2"},
    "holds data of an unknown kind": {64 * MIB - 131072: struct.pack("<Q", 0x00BAB10C)},
}


def test_a_disk_that_holds_anything_or_cannot_be_read_is_left_as_it_is(vm: Machine) -> None:
    reasons = {}
    for number, (reason, marks) in enumerate(OCCUPIED.items(), 1):
        with vm.image(f"scsi{number}").open("wb") as image:
            for offset, mark in marks.items():
                image.seek(offset)
                image.write(mark)
        vm.plug(f"scsi{number}", 64)
        reasons[f"scsi{number}"] = reason
    # Nothing can be read from this one, and no signature is found on it.
    vm.plug("scsi7", 64)
    vm.plug("scsi7", 0)
    reasons |= {"scsi7": "scsi7: ", "scsi8": f"There is no {BY_SLOT}scsi8"}
    vm.plug("scsi9", 64)

    def digests() -> list[bytes]:
        slots = [f"scsi{number}" for number in (1, 2, 3, 4, 5, 6, 9)]
        return [hashlib.sha1(vm.image(slot).read_bytes()).digest() for slot in slots]

    before = digests()
    hosts = {slot: host({"scsi9": "/srv/a", slot: "/srv/b"}) for slot in reversed(reasons)}
    for slot, result in vm.play(hosts).items():
        assert reasons[slot] in result["msg"]
    vm.sh("sync")
    assert digests() == before
    assert vm.sh("cat /etc/fstab; ls /srv") == "# mine\nlost+found"


def test_files_and_mounts_of_the_owners_are_never_hidden_or_taken_over(vm: Machine) -> None:
    blank, own = vm.plug("scsi1", 64), vm.plug("scsi2", 64)
    vm.sh("mkdir -p /srv/old/deep /srv/own /srv/above/tmp; touch /srv/old/deep/letter")
    vm.sh(f"mkfs.ext4 -q {own}; mount -t tmpfs tmp /srv/above/tmp")
    fstab = f"# mine\n{own} /srv/own/ ext4 noatime 0 0\nnas:/x /srv/nas nfs noauto 0 0"
    vm.sh(f"echo '{fstab}' >/etc/fstab; mount /srv/own")
    refused = {
        "hide the files in /srv/old, such as /srv/old/deep/letter": host({"scsi1": "/srv/old"}),
        "hide the mount at /srv/above/tmp": host({"scsi1": "/srv/above"}),
        "is mounted at /srv/own. Choose another": host({"scsi1": "/srv/own"}),
        "It is mounted at /srv/own": host({"scsi2": "/srv/new"}),
        "a line of yours for /srv/nas": host({"scsi1": "/srv/nas"}),
        "letter is no folder": host({"scsi1": "/srv/old/deep/letter"}),
        "Nothing is mounted at /srv/new": host({"mp0": "/srv/new"}, type="lxc"),
        "Nothing is mounted at /srv/old": host({"scsi1": "/srv/old"}, container="lab-db"),
        "may be another disk": host({"scsi1": "/srv/new"})
        | {"data_disks_devices": {"scsi1": "/dev/x"}},
    }
    hosts = {f"bad{number}": each for number, each in enumerate(refused.values())}
    hosts |= {"vm": host({"scsi2": "/srv/own"}), "lxc": host({"mp0": "/srv/own"}, type="lxc")}
    results = vm.play(hosts)
    for number, reason in enumerate(refused):
        assert reason in results[f"bad{number}"]["msg"]
    assert {name for name, result in results.items() if "msg" not in result} == {"vm", "lxc"}
    assert not any(result["changed"] for result in results.values())
    assert vm.sh(f"wipefs {blank}; cat /etc/fstab") == fstab

    vm.sh(f"mv {blank} /dev/disk/by-id/serial")
    devices = {"scsi1": "/dev/disk/by-id/serial"}
    allowed = vm.role(
        {"scsi1": "/srv/old"}, data_disks_may_hide=["/srv/old"], data_disks_devices=devices
    )
    assert ["/srv/old/deep/letter, are hidden" in each for each in allowed["baobab_warnings"]] == [
        True
    ]

    # The owner takes the mount over.
    vm.sh("echo '/dev/disk/by-id/serial /srv/old ext4 noatime 0 0' >>/etc/fstab")
    assert vm.role({"scsi1": None})["changes"] == ["write /etc/fstab"]
    assert vm.sh("ls /srv/old; umount /srv/old; ls /srv/old/deep") == "lost+found\nletter"


def test_a_file_system_that_is_there_is_mounted_and_grows_with_its_disk(vm: Machine) -> None:
    kinds = {"scsi1": "xfs", "scsi2": "btrfs", "scsi3": "ext4"}
    mounts: dict[str, str | None] = {slot: f"/srv/{kind}" for slot, kind in kinds.items()}
    for slot, kind in kinds.items():
        disk = vm.plug(slot, 320)
        vm.sh(f"mkfs.{kind} -q {disk}; mkdir /run/{kind}; mount {disk} /run/{kind}")
        vm.sh(f"echo {kind} >/run/{kind}/file; umount /run/{kind}")
    vm.plug("scsi1", 512)
    vm.role(mounts)
    assert vm.sh("cat /srv/xfs/file /srv/btrfs/file /srv/ext4/file").split() == [*kinds.values()]
    assert mebibytes(vm, "/srv/xfs") > 400

    vm.plug("scsi1", 1024)
    vm.plug("scsi2", 1024)
    assert vm.role(mounts)["changes"] == ["grow /srv/btrfs", "grow /srv/xfs"]
    assert min(mebibytes(vm, "/srv/xfs"), mebibytes(vm, "/srv/btrfs")) > 900

    vm.plug("scsi3", 1024)
    assert vm.role(mounts, "--check")["changes"] == ["grow /srv/ext4"]
    result = vm.role(mounts)
    # Growing a mounted ext4 needs this capability, which some CI machines withhold from root.
    if int(vm.sh("sed -n 's/^CapEff:.//p' /proc/self/status"), 16) & CAP_SYS_RESOURCE:
        assert mebibytes(vm, "/srv/ext4") > 900
    else:
        assert "Permission denied to resize" in result["msg"]
