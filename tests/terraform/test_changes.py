"""Takes each row of "What a change does" through a real plan and apply.

What Terraform planned and what the provider then sent are kept as the fixtures of the core's unit
tests, which hold baobab's words against them. RECORD_PLANS=1 writes them anew.
"""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from .proxmox_lab import REPO, Lab, Root

RECORDED = REPO / "crates/baobab-core/tests/fixtures/plans"
# What cloud-init's instance id is made of.
SEED = ("name", "ciuser", "sshkeys", "ciupgrade", "nameserver", "searchdomain")
OF_THE_MODULE = ("template_id", "resolvers", "domain", "ssh_user", "ssh_key", "vm_id_base")
SLOTS = r"rootfs|(scsi|mp|efidisk|tpmstate|unused)\d+"
VOLUME = r"([\w-]+:(?:\d+/)?)?((?:vm|subvol)-\d+-disk-\d)"
MAC = r"BC:24:11(?::\w\w){3}"
Keys = dict[str, Any]


def data(*slots: int, size: int = 9) -> Keys:
    return {"data_disks": {f"scsi{slot}": {"size": size} for slot in slots}}


def lxc(**keys: Any) -> Keys:
    return {"type": "lxc"} | keys


def mounts(*paths: str, **keys: Any) -> Keys:
    disks = {f"mp{at}": {"size": 9, "mount": path} | keys for at, path in enumerate(paths)}
    return lxc(data_disks=disks)


def blank(**keys: Any) -> Keys:
    return {"template": "none", "iso": "local:iso/installer.iso"} | keys


UEFI: Keys = {"firmware": "uefi"}
CARD: Keys = {"bridge": "vmbr1", "vlan": 30}
ADDRESSED: Keys = {"nics": [CARD | {"address": "10.30.0.51/24"}]}

# A host's keys before and after. None is no host.
ROWS: dict[str, tuple[Keys | None, Keys | None]] = {
    "new": (None, data(1)),
    "inventory": ({}, {"groups": ["db"], "aliases": ["sql"], "vars": {"a": 1}, "managed": False}),
    "template": ({}, {"template_id": 9113}),
    "account": ({}, {"ssh_user": "deploy", "ssh_key": "ssh-ed25519 AAAA second"}),
    "tags": ({}, {"tags": ["SQL"]}),
    "protection": ({}, {"protection": True}),
    "disk-larger": ({}, {"disk": 30}),
    "data-new": (data(1), data(1, 2)),
    "data-larger": (data(1), data(1, size=20)),
    "bridge": ({}, {"bridge": "vmbr1"}),
    "vlan": ({}, {"vlan": 30}),
    "node": ({}, {"node": "pve2"}),
    "cores": ({}, {"cores": 2}),
    "cpu-type": ({}, {"cpu_type": "host"}),
    "memory": ({}, {"memory": 2048}),
    "storage": ({}, {"storage": "local-zfs"}),
    "storage-of-data": (data(1), {"data_disks": {"scsi1": {"size": 9, "storage": "nas"}}}),
    "storage-from-files": ({"storage": "nas"}, {}),
    "storage-protected": ({"protection": True}, {"protection": True, "storage": "local-zfs"}),
    "network": ({}, {"network": "10.21.0.0/24", "gateway": "10.21.0.1"}),
    "gateway": ({}, {"gateway": "10.20.0.254"}),
    "resolvers": ({}, {"resolvers": ["10.1.0.1"]}),
    "domain": ({}, {"domain": "home.example"}),
    "address": ({"vm_id": 701}, {"vm_id": 701, "host": 22}),
    "disk-smaller": ({}, {"disk": 10}),
    "data-removed": (data(1, 2), data(2)),
    "data-removed-protected": (data(1) | {"protection": True}, {}),
    "data-lower-slot": (data(2), data(1, 2)),
    "data-swapped": (data(1, 2), data(2, 3)),
    "data-other-slot": (data(1), data(2)),
    "vm-id": ({"vm_id": 702}, {"vm_id": 703}),
    "vm-id-base": ({"vm_id_base": 800}, {"vm_id_base": 900}),
    "host": ({}, {"host": 22}),
    "name": ({"vm_id": 704}, {"vm_id": 705, "name": "renamed"}),
    "removed": (data(1), None),
    "removed-protected": ({"protection": True}, None),
    "firmware-uefi": ({}, UEFI),
    "firmware-bios": (UEFI, {}),
    "firmware-bios-of-blank": (blank(**UEFI), blank()),
    "efi-keys": (UEFI, UEFI | {"efi_disk": {"secure_boot": True}}),
    "storage-of-keys": (UEFI | {"tpm": True}, UEFI | {"tpm": True, "storage": "local-zfs"}),
    "tpm-new": (UEFI, UEFI | {"tpm": True}),
    "tpm-removed": (UEFI | {"tpm": True}, UEFI),
    "machine": ({}, {"machine": "q35"}),
    "pci-new": ({"machine": "q35"}, {"machine": "q35", "pci": ["igpu"]}),
    "usb-removed": ({"usb": ["tuner"]}, {}),
    "card-new": ({}, {"nics": [CARD]}),
    "card-new-addressed": ({}, ADDRESSED),
    "card-removed-addressed": (ADDRESSED, {}),
    "card-removed-middle": (blank(nics=[{"bridge": "vmbr1"}, CARD]), blank(nics=[CARD])),
    "mac": ({}, {"mac": "02:00:00:00:00:21"}),
    "dhcp": ({}, {"dhcp": True}),
    "startup": ({}, {"startup": {"order": 3}, "on_boot": False}),
    "stopped": ({}, {"started": False}),
    "off": ({"started": False}, {"started": False, "memory": 2048}),
    "blank-iso": (blank(), {"template": "none"}),
    "blank-host": (blank(mac="02:00:00:00:00:22"), blank(mac="02:00:00:00:00:22", host=22)),
    "blank-from-clone": ({"vm_id": 706}, blank(vm_id=707)),
    "lxc-new": (None, mounts("/srv")),
    "lxc-account": (lxc(), lxc(ssh_key="ssh-ed25519 AAAA second")),
    "lxc-in-place": (lxc(), lxc(cores=2, disk=30, tags=["dns"], startup={"order": 1})),
    "lxc-memory": (lxc(), lxc(memory=2048)),
    "lxc-address": (lxc(vm_id=708), lxc(vm_id=708, host=22)),
    "lxc-card-removed": (lxc(**ADDRESSED), lxc()),
    "lxc-stopped": (lxc(), lxc(started=False, memory=2048)),
    "lxc-nesting": (lxc(nesting=True), lxc(nesting=False)),
    "lxc-disk-protected": (lxc(protection=True), lxc(disk=30)),
    "lxc-mount-path": (mounts("/srv"), mounts("/data")),
    "lxc-mount-new": (mounts("/srv"), mounts("/srv", "/data")),
    "lxc-mount-removed": (mounts("/srv"), lxc()),
    "lxc-mount-larger": (mounts("/srv"), mounts("/srv", size=20)),
    "lxc-mount-storage": (mounts("/srv"), mounts("/srv", storage="local-zfs")),
    "lxc-node": (lxc(), lxc(node="pve2")),
    "lxc-host": (lxc(), lxc(host=22)),
    "lxc-storage": (lxc(), lxc(storage="local-zfs")),
    "lxc-disk-smaller": (lxc(disk=16), lxc(disk=8)),
    "lxc-privileged": (lxc(nesting=False), lxc(nesting=False, unprivileged=False)),
}


def write_side(root: Root, side: int) -> None:
    rows = {}
    for index, (row, sides) in enumerate(ROWS.items()):
        keys: Keys = {"host": 21, "name": row} | (sides[side] or {})
        module: Keys = {"vm_id_base": 1000 + 100 * index}
        module |= {key: keys.pop(key) for key in OF_THE_MODULE if key in keys}
        rows[row] = module | {"vms": {} if sides[side] is None else {keys.pop("name"): keys}}
    (root.dir / "terraform.tfvars.json").write_text(json.dumps({"rows": rows}))


def in_brief(request: Any) -> str:
    values = request["values"]
    deleted = str(values.get("delete")) if request["word"] == "config" else ""
    removed = re.findall(r"scsi\d+", deleted)
    words = [request["word"], values.get("disk"), *(f"-{slot}" for slot in removed)]
    return " ".join(filter(None, [*words, request["failed"] and "FAILED"]))


def volumes(config: Keys) -> dict[str, str]:
    slots = (key for key in config if re.fullmatch(SLOTS, key))
    return {slot: config[slot].split(",")[0] for slot in slots}


def seed(config: Keys) -> list[Any]:
    """A card counts where it has an address. A guest with no cloud-init has none of this."""
    cards = [key.removeprefix("ipconfig") for key in sorted(config) if key.startswith("ipconfig")]
    addresses = [
        (config[f"ipconfig{at}"], config.get(f"net{at}", "").split(",")[0]) for at in cards
    ]
    return [*map(config.get, SEED), *addresses] if cards else []


def outcome(old: Any, new: Any, is_settled: bool) -> Any:
    """What became of a guest that stayed."""
    before, after = volumes(old["config"]), volumes(new["config"])
    unused = [volume for slot, volume in after.items() if slot.startswith("unused")]
    if new["config"].get("bios") != "ovmf":
        unused.append(after.get("efidisk0", ""))
    return {
        "power": new["power"],
        "disks": after,
        "given_up": [slot for slot, volume in before.items() if volume in unused],
        "new_seed": seed(old["config"]) != seed(new["config"]),
        "settled": is_settled,
    }


def steady(text: str, *configs: Keys) -> str:
    """MACs are random, and the provider makes a VM's disks in any order: name them by slot."""
    names: dict[str, str] = {}
    for config in configs:
        for slot, volume in volumes(config).items():
            if found := re.search(VOLUME, volume):
                for name in (found[0], found[2]):
                    names.setdefault(name, name[:-1] + slot.removeprefix("scsi"))
    text = re.sub(VOLUME, lambda name: names.get(name[0], name[0]), text)
    macs = list(dict.fromkeys(re.findall(MAC, text)))
    return re.sub(MAC, lambda mac: f"BC:24:11:00:00:0{macs.index(mac[0]) + 1}", text)


def by_name(lab: Lab) -> dict[str, Any]:
    guests = lab.guests().values()
    return {guest["config"].get("name") or guest["config"]["hostname"]: guest for guest in guests}


def essence(text: str) -> Any:
    """Without what differs between runs and programs, such as an empty list that may be null."""
    record = json.loads(text.replace(": []", ": null"))
    sent = record["sent"] or []
    if record["outcome"] is None or sum("move_disk" in word for word in sent) > 1:
        sent.sort()
    keys = ("actions", "before", "after", "after_unknown", "replace_paths")
    record["resource_changes"] = [
        [item["address"], item.get("action_reason"), *map(item["change"].get, keys)]
        for item in record["resource_changes"]
    ]
    return record


def test_the_recorded_plans_and_requests_are_what_the_provider_gives(either: Lab) -> None:
    lab = either
    lab.order("add_template", 9013)
    lab.order("add_file", "local:vztmpl/baobab-debian-13.tar.zst")
    lab.env["PROXMOX_VE_ENDPOINT"] = lab.env["PROXMOX_URL"]
    lab.env["PROXMOX_VE_API_TOKEN"] = lab.env["TF_VAR_proxmox_api_token"]
    shutil.copytree(Path(__file__).parent / "changes", lab.dir / "terraform/changes")
    root = Root(lab, "changes")
    write_side(root, 0)
    root.run("apply", "-auto-approve", "-parallelism=40")
    before = by_name(lab)
    lab.order("sent")

    write_side(root, 1)
    planned = root.plan()["resource_changes"]
    root.fail("apply", "-parallelism=40", "plan")
    sent = lab.order("sent")
    after = by_name(lab)
    pending = (
        item for item in root.plan()["resource_changes"] if item["change"]["actions"] != ["no-op"]
    )
    unsettled = {item["module_address"] for item in pending}

    for row, (_, keys) in ROWS.items():
        module = f'module.row["{row}"]'
        changes = [item for item in planned if item["module_address"] == module]
        for item in changes:
            del item["provider_name"]
        names = sorted({row, (keys or {}).get("name", row)})
        stays = [item["change"]["actions"] for item in changes] == [["update"]]
        record = {
            "sent": [in_brief(each) for name in names for each in sent if each["guest"] == name],
            "outcome": outcome(before[row], after[row], module not in unsettled) if stays else None,
            "resource_changes": changes,
        }
        parts = (f' "{key}": {json.dumps(value, sort_keys=True)}' for key, value in record.items())
        configs = (side[row]["config"] for side in (before, after) if row in side)
        text = steady("{\n" + ",\n".join(parts) + "\n}\n", *configs)
        if os.environ.get("RECORD_PLANS") and lab.binary == "terraform":
            (RECORDED / f"{row}.json").write_text(text)
        assert essence(text) == essence((RECORDED / f"{row}.json").read_text()), row
    assert sorted(file.stem for file in RECORDED.iterdir()) == sorted(ROWS)
