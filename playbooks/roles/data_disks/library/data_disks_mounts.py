#!/usr/bin/python
"""The Ansible face of module_utils/baobab_disks."""

from __future__ import annotations

DOCUMENTATION = """
module: data_disks_mounts
short_description: Format a VM's data disks once, mount them, and grow their file systems
description:
  - Private to the data_disks role, whose defaults describe the options.
  - Looks at every disk before it changes any.
"""

RETURN = """
changes:
  description: One line for each step, in the order in which they are taken.
  returned: always
  type: list
  elements: str
baobab_warnings:
  description: The warnings once more, for baobab to show.
  returned: success
  type: list
  elements: str
"""

# Mitogen doesn't follow relative imports, and sends only the files that are named here.
from ansible.module_utils.baobab_disks import content, fstab, growth, host, plan  # noqa: F401
from ansible.module_utils.basic import AnsibleModule

ARGUMENT_SPEC = {
    "disks": {"type": "dict", "required": True},
    "by_platform": {"type": "bool", "required": True},
    "devices": {"type": "dict", "required": True},
    "may_hide": {"type": "list", "elements": "str", "required": True},
}


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENT_SPEC, supports_check_mode=True)
    given, done = module.params, []
    wanted = {slot: disk["mount"] for slot, disk in given["disks"].items() if disk.get("mount")}
    work = plan.Plan(given["devices"], given["may_hide"])
    try:
        if given["by_platform"]:
            plan.verify(wanted)
        else:
            work.make(wanted)
        for words, act in work.steps:
            if not module.check_mode:
                act()
            done.append(words)
    except (host.DiskError, OSError) as error:
        module.fail_json(msg=str(error), changed=bool(done), changes=done)
    for warning in work.warnings:
        module.warn(warning)
    module.exit_json(
        changed=bool(done),
        changes=done,
        baobab_warnings=work.warnings,
        diff={"prepared": "".join(f"{words}\n" for words in done)},
    )


if __name__ == "__main__":
    main()
