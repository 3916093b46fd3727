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
SEED = ("name", "ciuser", "sshkeys", "ciupgrade", "ipconfig0", "nameserver", "searchdomain")
OF_THE_MODULE = ("template_id", "resolvers", "domain", "ssh_user", "ssh_key", "vm_id_base")
Keys = dict[str, Any]


def data(*slots: int, size: int = 9) -> Keys:
    return {"data_disks": {f"scsi{slot}": {"size": size} for slot in slots}}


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
    removed = re.findall(
        r"scsi\d+", values.get("delete", "") if request["word"] == "config" else ""
    )
    words = [request["word"], values.get("disk"), *(f"-{slot}" for slot in removed)]
    return " ".join(filter(None, [*words, request["failed"] and "FAILED"]))


def outcome(old: Any, new: Any) -> Any:
    """What became of a guest that stayed."""
    config = new["config"]
    disks = {k: v.split(",")[0] for k, v in config.items() if re.fullmatch(r"(scsi|unused)\d+", k)}
    seeds = [[*map(side.get, SEED), side["net0"].split(",")[0]] for side in (old["config"], config)]
    return {"power": new["power"], "disks": disks, "new_seed": seeds[0] != seeds[1]}


def steady(text: str, config: Keys) -> str:
    """MACs are random, and the provider makes a VM's disks in any order: number them by slot."""
    disks = {slot: re.search(r"(vm-\d+-disk-)\d", str(value)) for slot, value in config.items()}
    names = {name[0]: name[1] + slot[-1] for slot, name in disks.items() if name}
    text = re.sub(r"vm-\d+-disk-\d", lambda name: names.get(name[0], name[0]), text)
    return re.sub(r"BC:24:11(:\w\w){3}", "BC:24:11:00:00:01", text)


def essence(text: str) -> Any:
    """Without what differs between runs and programs, such as an empty list that may be null."""
    record = json.loads(text.replace(": []", ": null"))
    if record["sent"] and record["outcome"] is None:
        record["sent"].sort()
    keys = ("actions", "before", "after", "after_unknown", "replace_paths")
    record["resource_changes"] = [
        [item["address"], item.get("action_reason"), *map(item["change"].get, keys)]
        for item in record["resource_changes"]
    ]
    return record


def test_the_recorded_plans_and_requests_are_what_the_provider_gives(either: Lab) -> None:
    lab = either
    lab.order("add_template", 9013)
    lab.env["PROXMOX_VE_ENDPOINT"] = lab.env["PROXMOX_URL"]
    lab.env["PROXMOX_VE_API_TOKEN"] = lab.env["TF_VAR_proxmox_api_token"]
    shutil.copytree(Path(__file__).parent / "changes", lab.dir / "terraform/changes")
    root = Root(lab, "changes")
    write_side(root, 0)
    root.run("apply", "-auto-approve", "-parallelism=40")
    before = {guest["config"]["name"]: guest for guest in lab.guests().values()}
    lab.order("sent")

    write_side(root, 1)
    planned = root.plan()["resource_changes"]
    root.fail("apply", "-parallelism=40", "plan")
    sent = lab.order("sent")
    after = {guest["config"]["name"]: guest for guest in lab.guests().values()}

    for row, (_, keys) in ROWS.items():
        changes = [item for item in planned if item["module_address"] == f'module.row["{row}"]']
        for item in changes:
            del item["provider_name"]
        names = sorted({row, (keys or {}).get("name", row)})
        stays = [item["change"]["actions"] for item in changes] == [["update"]]
        record = {
            "sent": [in_brief(each) for name in names for each in sent if each["guest"] == name],
            "outcome": outcome(before[row], after[row]) if stays else None,
            "resource_changes": changes,
        }
        parts = (f' "{key}": {json.dumps(value, sort_keys=True)}' for key, value in record.items())
        text = steady("{\n" + ",\n".join(parts) + "\n}\n", before.get(row, {}).get("config", {}))
        if os.environ.get("RECORD_PLANS") and lab.binary == "terraform":
            (RECORDED / f"{row}.json").write_text(text)
        assert essence(text) == essence((RECORDED / f"{row}.json").read_text()), row
    assert sorted(file.stem for file in RECORDED.iterdir()) == sorted(ROWS)
