#!/usr/bin/python
"""The Ansible face of module_utils/baobab_opnsense."""

from __future__ import annotations

DOCUMENTATION = """
module: opnsense_config
short_description: Converge one environment's aliases, rules and forwards on OPNsense
description:
  - Private to the opnsense role, whose argument specs describe the options.
  - Reads the firewall, plans, applies the plan, and undoes it on failure.
"""

RETURN = """
changes:
  description: One line for each edit, in the order in which they are made.
  returned: success
  type: list
  elements: str
reloaded:
  description: The kinds of entry that were made live, of alias, rule and forward.
  returned: success
  type: list
  elements: str
baobab_warnings:
  description: The warnings once more, for baobab to show.
  returned: success
  type: list
  elements: str
"""

# Mitogen doesn't follow relative imports, and sends only the files that are named here.
from ansible.module_utils.baobab_opnsense import (  # noqa: F401
    api,
    firewall,
    model,
    options,
    plan,
    run,
    transaction,
    wanted,
)
from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    module = AnsibleModule(argument_spec=options.ARGUMENT_SPEC, supports_check_mode=True)
    try:
        outcome = run.run(module.params, check=module.check_mode)
    except model.OpnsenseError as error:
        module.fail_json(msg=str(error))
    else:
        for warning in outcome.warnings:
            module.warn(warning)
        module.exit_json(
            changed=outcome.changed,
            changes=[str(change) for change in outcome.changes],
            reloaded=sorted(outcome.reloaded),
            baobab_warnings=outcome.warnings,
            diff=outcome.diff(),
        )


if __name__ == "__main__":
    main()
