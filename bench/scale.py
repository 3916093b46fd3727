"""How baobab's own time and memory grow with the fleet. It fails past the limits."""

from __future__ import annotations

import json
import shutil
import sys
import uuid
from pathlib import Path
from statistics import median

from bench.measure import Own, own, run, table, write_files

SIZES = (1_000, 10_000)
MOST_GROWTH = 12
MOST_MEGABYTES = 150

ROOT = "terraform/environments/lab"
# Terraform's own time grows with the square of a block's instances, so each module has few.
IN_A_MODULE = 50
MAIN = """
variable "machines" { default = HOSTS }
module "rack" {
  source = "./rack"
  count  = ceil(var.machines / IN_A_MODULE)
  first  = count.index * IN_A_MODULE
  size   = min(IN_A_MODULE, var.machines - count.index * IN_A_MODULE)
}
output "vms" { value = jsondecode(file("vms.json")) }
""".replace("IN_A_MODULE", str(IN_A_MODULE))
RACK = """
variable "first" {}
variable "size" {}
resource "terraform_data" "vm" {
  count = var.size
  input = { name = "host${var.first + count.index}" }
}
"""


def files_of(hosts: int) -> dict[str, str]:
    vms = {
        f"host{number}": {
            "ip": f"10.99.{number // 250}.{number % 250 + 1}",
            "groups": ["dns" if number < 2 else f"group{number // 10}"],
            "aliases": [f"alias{number}"],
            "vars": {"ansible_port": 22, "number": number},
        }
        for number in range(hosts)
    }
    return {
        f"{ROOT}/main.tf": MAIN.replace("HOSTS", str(hosts)),
        f"{ROOT}/rack/main.tf": RACK,
        f"{ROOT}/vms.json": json.dumps(vms),
        "playbooks/site.yml": "- {hosts: all, vars: {ansible_user: admin}, tasks: [raw: 'true']}\n",
        "baobab.yml": "dns: {zone: lab.test, verify: false}\n",
    }


def make_state(lab: Path, hosts: int) -> None:
    """Terraform takes minutes to apply 1,000 resources, so it applies one, which is copied."""
    run(["baobab", "tf", "lab", "--", "apply", "-auto-approve", "-var=machines=1"], lab)
    file = lab / ROOT / "terraform.tfstate"
    state = json.loads(file.read_text())
    rack = state["resources"].pop()
    first = json.dumps(rack["instances"][0])
    for number in range(hosts):
        module, index = divmod(number, IN_A_MODULE)
        if index == 0:
            state["resources"].append({**rack, "module": f"module.rack[{module}]", "instances": []})
        instance = json.loads(first.replace('"host0"', f'"host{number}"'))
        instance["index_key"], instance["attributes"]["id"] = index, str(uuid.uuid4())
        state["resources"][-1]["instances"].append(instance)
    file.write_text(json.dumps(state, indent=2))


def one_round(lab: Path, hosts: int) -> dict[str, Own]:
    """A lab's life, from before its machines are made."""

    def afresh(command: str) -> Own:
        shutil.rmtree(lab / ".baobab/envs/lab/surveys")
        return own([command, "lab"], lab)

    write_files(lab, files_of(hosts))
    took = {"`plan`, all to be made": own(["plan", "lab"], lab)}
    make_state(lab, hosts)
    took["`inventory`, the first"] = afresh("inventory")
    took["`inventory`, again"] = own(["inventory", "lab"], lab)
    took["`plan`, nothing to change"] = own(["plan", "lab"], lab)
    write_files(lab, files_of(hosts + 1))
    took["`plan`, one host more"] = own(["plan", "lab"], lab)
    took["`graph`"] = afresh("graph")
    return took


def measure(folder: Path, rounds: int) -> None:
    results = [
        [one_round(folder / f"{hosts}.{number}", hosts) for hosts in SIZES]
        for number in range(rounds)
    ]
    rows = [["command", *(f"{hosts:,} hosts" for hosts in SIZES), "CPU ratio", "the tools' CPU"]]
    past_limits = []
    for case in results[0][0]:
        sizes = [[each[case] for each in size] for size in zip(*results, strict=True)]
        cpu = [median(each.cpu for each in size) for size in sizes]
        peak = [max(each.megabytes for each in size) for size in sizes]
        tools = " → ".join(f"{median(each.tools_cpu for each in size):.1f} s" for size in sizes)
        cells = [f"{time:.2f} s, {most:.0f} MB" for time, most in zip(cpu, peak, strict=True)]
        rows.append([case, *cells, f"{cpu[1] / cpu[0]:.1f}", tools])
        if cpu[1] / cpu[0] > MOST_GROWTH or max(peak) >= MOST_MEGABYTES:
            past_limits.append(case)
    table(rows)
    if past_limits:
        sys.exit(
            f"past {MOST_GROWTH} times the CPU or {MOST_MEGABYTES} MB: {'; '.join(past_limits)}"
        )
