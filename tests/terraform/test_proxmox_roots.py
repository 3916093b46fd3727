"""The shipped roots and the proxmox_vm module."""

import zipfile

import pytest

from .proxmox_lab import KEY, TOKEN, Lab, Root

APP1 = "disk = 20 }"


@pytest.mark.parametrize("binary", ["terraform", "tofu"])
def test_the_example_plans_known_hosts_and_settles_without_storing_the_token(
    lab: Lab, binary: str
) -> None:
    lab.binary = binary
    staging = lab.environment("staging")
    output = staging.plan()["output_changes"]["vms"]
    assert output["after_unknown"] is False
    assert output["after"]["app1"] == {
        "ip": "10.20.0.21",
        "groups": ["web"],
        "aliases": ["www"],
        "vars": {},
        "managed": True,
        "vm_id": 2021,
        "node": "pve1",
        "cores": 2,
        "memory": 2048,
    }
    staging.run("apply", "plan")
    staging.run("plan", "-detailed-exitcode")
    assert lab.guests()[2011]["initialization"][0]["dns"][0]["servers"] == ["10.20.0.1"]

    with zipfile.ZipFile(staging.dir / "plan") as plan:
        stored = [plan.read(name) for name in plan.namelist()]
    stored.append((staging.dir / "terraform.tfstate").read_bytes())
    assert not any(TOKEN.encode() in content for content in stored)


def test_templates_and_environments_leave_each_other_alone(lab: Lab) -> None:
    templates = Root(lab, "templates")
    assert "Copy it from the SHA512SUMS file" in templates.fail("plan")
    templates.edit("terraform.tfvars", "PASTE-THE-SHA512-HERE", "a" * 128)
    templates.apply()
    staging, production = lab.environment("staging"), lab.environment("production")
    staging.apply()
    production.apply()
    before = lab.guests()

    staging.run("destroy", "-auto-approve")
    assert lab.guests() == {key: before[key] for key in (1011, 1012, 1021, 9013)}

    templates.edit("terraform.tfvars", "a" * 128, "b" * 128)
    actions = [item["change"]["actions"] for item in templates.plan()["resource_changes"]]
    assert actions == [["delete", "create"]] * 2


def test_a_new_template_key_or_node_replaces_nothing(lab: Lab) -> None:
    staging = lab.environment("staging")
    staging.apply()
    new_key = KEY.replace("first", "second")
    lab.env["TF_VAR_ssh_public_key"] = new_key
    lab.env["TF_VAR_templates"] = "{ debian-13 = 9113 }"
    staging.edit("main.tf", APP1, 'disk = 20, node = "pve2" }\n app2 = { host = 22 }')

    changes = staging.changes()
    assert {name: change["actions"] for name, change in changes.items()} == {
        "app1": ["update"],
        "app2": ["create"],
    }
    assert changes["app1"]["after"] == changes["app1"]["before"] | {"node_name": "pve2"}
    app2 = changes["app2"]["after"]
    assert app2["clone"][0]["vm_id"] == 9113
    assert app2["initialization"][0]["user_account"][0]["keys"] == [new_key]


def test_a_host_overrides_the_defaults(lab: Lab) -> None:
    staging = lab.environment("staging")
    staging.edit(
        "main.tf",
        APP1,
        """disk = 20 }
        db1 = {
          host = 5, network = "10.21.0.0/25", gateway = "10.21.0.1", vlan = 21, storage = "fast"
          node = "pve2", tags = ["SQL", "baobab"], vars = { port = 5432, tls = true }
          data_disks = { scsi2 = { size = 9 }, scsi1 = { size = 50, storage = "tank" } }
        }""",
    )
    plan = staging.plan()
    assert plan["output_changes"]["vms"]["after"]["db1"]["vars"] == {"port": 5432, "tls": True}
    (db1,) = (c["change"]["after"] for c in plan["resource_changes"] if c["index"] == "db1")
    assert [(d["interface"], d["size"], d["datastore_id"]) for d in db1["disk"]] == [
        ("scsi0", 16, "fast"),
        ("scsi1", 50, "tank"),
        ("scsi2", 9, "fast"),
    ]
    assert db1["tags"] == ["baobab", "sql", "staging"]
    assert db1["clone"][0]["node_name"] == "pve1"
    assert db1["network_device"][0]["vlan_id"] == 21
    assert db1["initialization"][0]["ip_config"][0]["ipv4"][0]["address"] == "10.21.0.5/25"


def test_each_mistake_is_reported_with_its_host(lab: Lab) -> None:
    mistakes = {
        "typo": ("host = 30, memroy = 1", 'unknown key "memroy"'),
        "twin": ("host = 11, vm_id = 3000", "dns1 has the address 10.20.0.11 too"),
        "same-id": ("host = 31, vm_id = 2012", "dns2 has the VM id 2012 too"),
        "bad_name": ("host = 32", "a host's name has only"),
        "no-host": ("", "host must be"),
        "far": ("host = 300", "host must be"),
        "broadcast": ("host = 255", "host must be"),
        "router": ("host = 1", "its address is the gateway's"),
        "lost": ('host = 33, gateway = "10.9.0.1"', 'the gateway "10.9.0.1" must be'),
        "tiny": ("host = 34, memory = 2", "memory must be"),
        "words": ('host = 35, disk = "20G"', "disk must be"),
        "tagged": ('host = 36, tags = ["a b"]', "tags must be"),
        "old": ('host = 37, template = "debian-9"', "template must be one of debian-13"),
        "boot": ("host = 38, data_disks = { scsi0 = { size = 1 } }", "data_disks must"),
        "flat": ("host = 39, data_disks = { scsi1 = 10 }", "data_disks must"),
        "single": ('host = 40, groups = "web"', "groups must be a list"),
        "trunk": ("host = 41, vlan = 5000", "vlan must be"),
        "clash": ("host = 42, vm_id = 9013", "its VM id is a template's"),
        "odd-id": ('host = 43, vm_id = "x"', "vm_id must be"),
    }
    staging = lab.environment("staging")
    entries = "".join(f"\n{name} = {{ {keys} }}" for name, (keys, _) in mistakes.items())
    staging.edit("main.tf", APP1, APP1 + entries)
    errors = staging.fail("plan")
    assert [name for name, (_, text) in mistakes.items() if f"{name}: {text}" not in errors] == []
