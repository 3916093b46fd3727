"""The stand-in refuses and fails as its README says, or tests that rely on it prove nothing."""

import json

from .proxmox_lab import KEY, Lab, Root

APPLY = ("apply", "-auto-approve")


def root_with(lab: Lab, **vms: str) -> Root:
    root = lab.environment("staging")
    (root.dir / "outputs.tf").unlink()
    write(root, **vms)
    return root


def write(root: Root, **vms: str) -> None:
    (root.dir / "main.tf").write_text(
        "".join(
            f'resource "proxmox_virtual_environment_vm" "{name}" {{\n'
            f'name = "{name}"\nnode_name = "pve1"\n{body}\n}}\n'
            for name, body in vms.items()
        )
    )


def disk(interface: str, size: int) -> str:
    return f'disk {{\ninterface = "{interface}"\nsize = {size}\n}}\n'


def test_values_outside_the_schema_are_refused(lab: Lab) -> None:
    errors = root_with(
        lab,
        a='bios = "uefi"\nvm_id = 99\nhotplug = "cpu,cpu"\nmemory { hugepages = "2" }',
        b='cpu {\ncores = 1.5\naffinity = "x"\n}\nagent { timeout = "soon" }\nvga {}\nvga {}',
    ).fail("validate")
    for name in ("bios", "vm_id", "hotplug", "hugepages", "cores", "affinity", "timeout"):
        assert f"Error: {name}: " in errors
    assert "Too many vga blocks" in errors


def test_force_new_follows_the_schema(lab: Lab) -> None:
    root = root_with(lab, a="clone { vm_id = 900 }", b="", c="migrate = true", d="efi_disk {}")
    root.apply()
    write(root, a="clone { vm_id = 901 }", b="vm_id = 500", c="migrate = true\nefi_disk {}", d="")
    root.edit("main.tf", '"b"\nnode_name = "pve1"', '"b"\nnode_name = "pve2"')
    root.edit("main.tf", '"c"\nnode_name = "pve1"', '"c"\nnode_name = "pve2"')
    assert {name: sorted(c.get("replace_paths", [])) for name, c in root.changes().items()} == {
        "a": [["clone", 0, "vm_id"]],
        "b": [["node_name"], ["vm_id"]],
        "c": [],
        "d": [],
    }


def test_some_mistakes_fail_only_at_apply(lab: Lab) -> None:
    kept = {"small": "vm_id = 201\n" + disk("scsi0", 9), "boot": "vm_id = 202\n" + disk("scsi0", 9)}
    root = root_with(lab, safe="vm_id = 203\nprotection = true", **kept)
    root.apply()
    write(
        root,
        small='vm_id = 201\ndescription = "sent"\n' + disk("scsi0", 8),
        boot="vm_id = 202\n" + disk("scsi1", 9),
        twin="vm_id = 201",
        tagged='tags = ["a b"]',
    )
    errors = root.fail(*APPLY)
    for text in ("Cannot shrink", "boot disk", "already exists", "in tag", "protection mode"):
        assert text in errors
    guests = lab.guests()
    assert sorted(guests) == [201, 202, 203]
    assert (guests[201]["description"], guests[201]["disk"][0]["size"]) == ("sent", 9)


def test_faults_taint_run_out_and_reach_the_log_but_not_the_hook(lab: Lab) -> None:
    hook = lab.dir / "hook"
    hook.write_text(
        '#!/bin/sh\necho "$STANDIN_OPERATION $STANDIN_NAME $STANDIN_ADDRESS $STANDIN_KEYS"'
        ' >>"$STANDIN_DIR/calls"\n'
    )
    hook.chmod(0o755)
    lab.env["STANDIN_HOOK"] = str(hook)
    fault = {"operation": "create", "error": "got timeout", "times": 1}
    faults = [fault | {"name": "dns1", "leave": True}, fault | {"name": "dns2"}]
    (lab.cluster / "faults.json").write_text(json.dumps(faults))
    staging = lab.environment("staging")
    assert "got timeout" in staging.fail(*APPLY)
    assert (lab.cluster / "calls").read_text() == f"create app1 10.20.0.21 {KEY}\n"
    log = map(json.loads, (lab.cluster / "log.jsonl").read_text().splitlines())
    assert {line["name"] for line in log if line["error"]} == {"dns1", "dns2"}

    (lab.cluster / "2021.json").unlink()
    assert {name: (c["actions"], c["why"]) for name, c in staging.changes().items()} == {
        "app1": (["create"], None),
        "dns1": (["delete", "create"], "replace_because_tainted"),
        "dns2": (["create"], None),
    }
    staging.run("apply", "plan")
    assert sorted(lab.guests()) == [2011, 2012, 2021]


def test_a_wrong_token_is_refused(lab: Lab) -> None:
    lab.env["TF_VAR_proxmox_api_token"] = "baobab@pve!test=wrong"
    assert "HTTP 401" in lab.environment("staging").fail("plan")


def test_imported_guests_show_no_change(lab: Lab) -> None:
    staging = lab.environment("staging")
    (staging.dir / "lxc.tf").write_text(
        'resource "proxmox_virtual_environment_container" "ct" {\n'
        'node_name = "pve1"\nvm_id = 300\ninitialization { hostname = "ct" }\n}\n'
    )
    staging.apply()
    guests = {
        'module.vms.proxmox_virtual_environment_vm.vm["app1"]': "pve1/2021",
        "proxmox_virtual_environment_container.ct": "pve1/300",
    }
    staging.run("state", "rm", *guests)
    for address, guest in guests.items():
        staging.run("import", address, guest)
    assert staging.changes() == {}
