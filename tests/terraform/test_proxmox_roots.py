"""The shipped roots and the proxmox_vm module."""

import shutil
import zipfile

from .proxmox_lab import REPO, Lab, Root, write_first_release

APP1 = "disk = 20 }"


def use_released(lab: Lab) -> None:
    """Puts the first release's Terraform files in the place of today's."""
    shutil.rmtree(lab.dir / "terraform/modules")
    for file in (lab.dir / "terraform").rglob("*.tf"):
        file.unlink()
    write_first_release(lab.dir)
    # That release knew no containers, so its owner asks for no template of one.
    tfvars = lab.dir / "terraform/templates/terraform.tfvars"
    tfvars.write_text(tfvars.read_text().partition("container_templates = {")[0])


def use_todays_templates(templates: Root) -> None:
    for file in (REPO / "terraform/templates").glob("*.tf"):
        shutil.copy(file, templates.dir)


def test_every_root_settles_with_the_documented_token_and_leaves_the_others_alone(
    either: Lab,
) -> None:
    lab, templates = either, Root(either, "templates")
    templates.apply()
    staging, production = lab.environment("staging"), lab.environment("production")
    output = staging.plan()["output_changes"]["vms"]
    assert output["after_unknown"] is False
    assert output["after"]["app1"] == {
        "ip": "10.20.0.21",
        "groups": ["web"],
        "aliases": ["www"],
        "vars": {},
        "managed": True,
        "started": True,
        "type": "vm",
        "vm_id": 2021,
        "node": "pve1",
        "cores": 2,
        "memory": 2048,
        "disk": 20,
        "data_disks": {},
    }
    staging.run("apply", "plan")
    production.apply()
    assert [root.is_settled() for root in (templates, staging, production)] == [True] * 3
    before = lab.guests()
    assert before[2011]["config"]["nameserver"] == "10.20.0.1"

    with zipfile.ZipFile(staging.dir / "plan") as plan:
        stored = [plan.read(name) for name in plan.namelist()]
    stored.append((staging.dir / "terraform.tfstate").read_bytes())
    assert not any(lab.env["TF_VAR_proxmox_api_token"].encode() in content for content in stored)

    staging.run("destroy", "-auto-approve")
    assert lab.guests() == {key: before[key] for key in (1011, 1012, 1021, 9013)}

    templates.edit("terraform.tfvars", "a" * 128, "b" * 128)
    templates.apply()
    assert lab.guests()[9013]["config"]["vmgenid"] != before[9013]["config"]["vmgenid"]
    assert production.is_settled()
    assert [request for request in lab.order("sent") if request["failed"]] == []


def test_the_templates_root_takes_over_no_guest_that_has_its_id(either: Lab) -> None:
    lab, templates = either, Root(either, "templates")
    lab.order("add_vm", 9013, "photos", "pve2")
    assert "The VM id 9013 is taken by photos on pve2" in templates.fail("apply", "-auto-approve")
    lab.order("remove", 9013)
    lab.order("add_ct", 9013, "pihole")
    assert "taken by pihole on pve1" in templates.fail("apply", "-auto-approve")
    assert lab.order("sent") == []

    templates.edit("terraform.tfvars", "a" * 128, "PASTE-THE-SHA512-HERE")
    assert "Copy it from the SHA512SUMS file" in templates.fail("plan")


def test_a_stranger_that_the_released_root_took_over_is_not_deleted(lab: Lab) -> None:
    use_released(lab)
    lab.order("add_vm", 9013, "photos")
    lab.order("attach", 9013, "scsi0", "local-lvm", 50)
    templates, photos = Root(lab, "templates"), lab.guests()
    assert "shrinking disks is not supported" in templates.fail("apply", "-auto-approve")
    assert templates.changes()["debian-13"]["why"] == "replace_because_tainted"

    use_todays_templates(templates)
    assert "terraform state rm" in templates.fail("apply", "-auto-approve")
    assert lab.guests() == photos


def test_todays_files_neither_replace_nor_restart_what_the_released_ones_made(lab: Lab) -> None:
    use_released(lab)
    templates, staging = Root(lab, "templates"), lab.environment("staging")
    staging.edit("main.tf", "host = 11,", 'host = 11, storage = "nas", protection = true,')
    staging.edit("main.tf", "host = 12,", 'host = 12, node = "pve2", vlan = 20,')
    staging.edit("main.tf", APP1, "disk = 20, data_disks = { scsi1 = { size = 9 } } }")
    templates.apply()
    staging.apply()
    before = lab.guests()
    lab.order("sent")

    shutil.copytree(REPO / "terraform/modules", lab.dir / "terraform/modules", dirs_exist_ok=True)
    use_todays_templates(templates)
    for root in (templates, staging):
        root.apply()
        assert root.is_settled()
    assert {(sent["word"], *sent["values"]) for sent in lab.order("sent")} == {("config", "name")}
    assert lab.guests() == before


def test_each_node_can_have_a_template_of_its_own(lab: Lab) -> None:
    lab.order("set_storage", "local-zfs", {"nodes": "pve2"})
    templates, staging = Root(lab, "templates"), lab.environment("staging")
    templates.edit("terraform.tfvars", "= 9013", '= 9113\nnode = "pve2"\nstorage = "local-zfs"')
    templates.apply()
    lab.order("add_template", 9013)
    lab.env["TF_VAR_templates"] = "{ debian-13 = 9013, second = 9113 }"
    there = 'node = "pve2", storage = "local-zfs", template = "second", template_node = "pve2"'
    staging.edit("main.tf", APP1, f"{there} }}")
    staging.apply()
    app1 = lab.guests()[2021]
    assert (app1["node"], app1["config"]["scsi0"].partition(":")[0]) == ("pve2", "local-zfs")


def test_a_host_overrides_the_defaults(lab: Lab) -> None:
    staging = lab.environment("staging")
    staging.edit(
        "main.tf",
        APP1,
        """disk = 20 }
        db1 = {
          host = 5, network = "10.21.0.0/25", gateway = "10.21.0.1", vlan = 21, storage = "fast"
          nics = null, pci = null, tpm = null, startup = {}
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
        "kind": ('host = 44, type = "docker"', "type must be"),
        "both": ("host = 45, number = 46", "number is another word for host"),
        "gpu": ('host = 47, type = "lxc", pci = ["igpu"]', "pci is for VMs"),
        "nested": ("host = 48, nesting = true", "nesting is for containers"),
        "keyring": ('host = 49, type = "lxc", keyctl = true', "keyctl: only the root@pam login"),
        "rooted": (
            'host = 50, type = "lxc", unprivileged = false, nesting = true',
            "nesting on a privileged container: only the root@pam login",
        ),
        "bound": (
            'host = 51, type = "lxc", data_disks = { mp0 = { bind = "tank", mount = "/t" } }',
            "data_disks.mp0.bind must be a folder of the node",
        ),
        "bare": (
            'host = 52, type = "lxc", data_disks = { mp0 = { size = 1 } }',
            "data_disks.mp0 needs a mount",
        ),
        "gap": (
            'host = 53, type = "lxc", data_disks = { mp1 = { size = 1, mount = "/a" } }',
            "data_disks: mount points are numbered from mp0",
        ),
        "distro": ('host = 54, type = "lxc", template = "alpine"', "template must be one of"),
        "climbs": (
            'host = 55, data_disks = { scsi1 = { size = 1, mount = "/srv/../etc" } }',
            "data_disks.scsi1.mount must be a path",
        ),
        "twice": (
            "host = 56, data_disks = "
            '{ scsi1 = { size = 1, mount = "/a" }, scsi2 = { size = 1, mount = "/a" } }',
            "two data_disks have the same mount",
        ),
        "option": (
            "host = 57, data_disks = { scsi1 = { size = 1, mont = 1 } }",
            'data_disks.scsi1 has the unknown key "mont"',
        ),
        "cached": ('host = 58, disk_options = { cache = "yes" }', "disk_options.cache must be"),
        "routes": (
            'host = 59, nics = [{ bridge = "vmbr1", gateway = "10.30.0.1" }]',
            "nics[0].gateway would be a second one",
        ),
        "card": ('host = 60, nics = { bridge = "vmbr1" }', "nics must look like"),
        "loose": ("host = 61, nics = [{ vlan = 3 }]", "nics[0].bridge must be"),
        "prefix": (
            'host = 62, nics = [{ bridge = "b", address = "10.30.0.5" }]',
            "nics[0].address must be",
        ),
        "order": (
            'host = 63, nics = [{ bridge = "b" }, { bridge = "b", dhcp = true }]',
            "nics[1].address: cards with an address",
        ),
        "taken": (
            'host = 64, nics = [{ bridge = "b", address = "10.20.0.21/24" }]',
            "nics[0].address: app1 has the address 10.20.0.21 too",
        ),
        "mac-a": ('host = 65, mac = "BC:24:11:00:00:0A"', "mac: mac-b has the MAC"),
        "mac-b": (
            'host = 66, nics = [{ bridge = "b", mac = "bc:24:11:00:00:0a" }]',
            "nics[0].mac: mac-a has the MAC BC:24:11:00:00:0A too",
        ),
        "jumbo": ('host = 75, nic_options = { mtu = "big" }', "nic_options.mtu must be a number"),
        "group": ('host = 67, mac = "01:00:5E:00:00:01"', "mac must be a unicast MAC"),
        "raw": ('host = 68, pci = ["0000:00:02.0"]', "pci must be a list"),
        "stick": ('host = 69, usb = "tuner"', "usb must be a list"),
        "efi": ('host = 70, firmware = "ovmf"', "firmware must be"),
        "chip": ('host = 71, tpm = "yes"', "tpm must be a map"),
        "first": ("host = 72, startup = 3", "startup must look like"),
        "disc": ('host = 73, iso = "local:iso/a.iso"', 'iso needs template = "none"'),
        "nowhere": ('template = "none", vm_id = 174', "without host it has no address"),
        "no-id": ('template = "none", managed = false', "vm_id must be"),
    }
    staging = lab.environment("staging")
    entries = "".join(f"\n{name} = {{ {keys} }}" for name, (keys, _) in mistakes.items())
    staging.edit("main.tf", APP1, APP1 + entries)
    errors = staging.fail("plan")
    assert [name for name, (_, text) in mistakes.items() if f"{name}: {text}" not in errors] == []
