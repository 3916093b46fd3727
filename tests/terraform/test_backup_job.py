"""The module's backup job."""

import re

from .proxmox_lab import Lab, Root

EXAMPLE = '# backup_job = { storage = "pbs", keep = { daily = 7, weekly = 4 } }'
CONTAINER = "local:vztmpl/debian-13-standard_13.1-2_amd64.tar.zst"


def with_guests(root: Root, entries: str) -> None:
    main = root.dir / "main.tf"
    guests = f"  vms = {{\n{entries}\n  }}\n}}\n"
    main.write_text(re.sub(r"(?s)  vms = \{\n.*?\n  \}\n\}\n", guests, main.read_text(), count=1))


def test_the_job_follows_the_guests_of_its_environment(lab: Lab) -> None:
    lab.order("add_template", 9013)
    lab.order("add_vm", 1021, "photos")
    grants = lab.order("grants")
    lab.order("grant_only", grants | {"/storage/pbs": grants["/storage/STORAGE"]})
    staging = lab.environment("staging")
    staging.edit("main.tf", EXAMPLE, EXAMPLE.removeprefix("# "))
    others = f"""
        ct = {{ host = 41, type = "lxc", template = "{CONTAINER}" }}
        blank = {{ template = "none", vm_id = 170, managed = false, started = false }}"""

    with_guests(staging, "app1 = { host = 21 }" + others)
    staging.apply()
    job = lab.order("jobs")["baobab-2000"]
    assert (job["vmid"], job["notes-template"]) == ("170,2021,2041", "{{guestname}}")
    assert job["prune-backups"] == "keep-daily=7,keep-weekly=4"

    module = "-replace=module.vms.proxmox_virtual_environment"
    kinds = ('vm.vm["app1"]', 'vm.plain["blank"]', 'container.container["ct"]')
    staging.run("apply", "-auto-approve", *(f"{module}_{kind}" for kind in kinds))
    assert lab.order("jobs") == {"baobab-2000": job}

    with_guests(staging, "app1 = { host = 22 }\ndb1 = { host = 31 }" + others)
    staging.edit("main.tf", "{ daily = 7, weekly = 4 }", '"all", schedule = "mon..fri 2,22:30"')
    staging.apply()
    job = lab.order("jobs")["baobab-2000"]
    assert (job["vmid"], job["prune-backups"]) == ("170,2022,2031,2041", "keep-all=1")
    assert staging.is_settled()

    with_guests(staging, "")
    staging.apply()
    assert lab.order("jobs") == {}


def test_each_mistake_in_the_job_is_named(lab: Lab) -> None:
    staging = lab.environment("staging")
    wrong = 'storage = "a b", keep = { daily = 0 }, schedule = "0 2 * * *", mode = "x", name = "1"'
    staging.edit("main.tf", EXAMPLE, f"backup_job = {{ {wrong}, shedule = 1 }}")
    errors = staging.fail("plan")
    keys = ("storage", "keep", "schedule", "mode", "name")
    assert [key for key in keys if f"backup_job.{key} must" not in errors] == []
    assert "Its only other keys are" in errors
