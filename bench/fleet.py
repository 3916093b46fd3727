"""baobab's own time and memory, with many hosts and with much output."""

from __future__ import annotations

from pathlib import Path
from statistics import median

from bench.measure import own, run, table

MAIN = """
locals {
  vms = { for n in range(HOSTS) : "host${n}" => {
    ip      = cidrhost("10.99.0.0/16", n + 1)
    groups  = [n < 2 ? "dns" : "group${n % 10}"]
    aliases = ["alias${n}"]
    vars    = { ansible_connection = "local", number = n }
  } }
}
variable "machines" { default = true }
resource "terraform_data" "vm" {
  for_each = { for name, vm in local.vms : name => vm if var.machines }
  input    = each.value
}
output "vms" { value = local.vms }
"""
SITE = "- hosts: host0\n  gather_facts: false\n  tasks: [{raw: 'true'}]\n"


def make_lab(lab: Path, hosts: int, settings: str = "") -> Path:
    files = {
        "terraform/environments/lab/main.tf": MAIN.replace("HOSTS", str(hosts)),
        "playbooks/site.yml": SITE,
        "baobab.yml": "dns: {zone: lab.test, verify: false}\n" + settings,
    }
    for name, text in files.items():
        (lab / name).parent.mkdir(parents=True, exist_ok=True)
        (lab / name).write_text(text)
    return lab


def scale(folder: Path, rounds: int) -> None:
    labs = [make_lab(folder / str(hosts), hosts) for hosts in (100, 1000)]
    for lab in labs:
        # Terraform takes minutes to apply 1,000 resources, so the state gets only the output.
        run(["baobab", "tf", "lab", "--", "apply", "-auto-approve", "-var=machines=false"], lab)
    rows = [["command", "100 hosts", "1,000 hosts", "time, 1,000 ÷ 100"]]
    for command in ("inventory", "plan"):
        results = [[own([command, "lab"], lab) for lab in labs] for _ in range(rounds)]
        by_size = list(zip(*results, strict=True))
        cpu = [median(result.cpu for result in size) for size in by_size]
        peak = [max(result.megabytes for result in size) for size in by_size]
        cells = [
            f"{time * 1000:.0f} ms, {most:.0f} MB" for time, most in zip(cpu, peak, strict=True)
        ]
        rows.append([f"`{command}`", *cells, f"{cpu[1] / cpu[0]:.1f}"])
    table(rows)


def output(folder: Path, rounds: int) -> None:
    """A hook's output goes the way of every tool's: spool, redaction, log, view."""
    peaks = []
    for megabytes in (1, 100):
        flood = f"yes a line of what a tool might print as it works | head -c {megabytes}M"
        settings = (
            f"hooks: {{before_up: [[sh, -c, '{flood}']]}}\nsecrets: {{SAMPLE: {{env: PATH}}}}\n"
        )
        lab = make_lab(folder / str(megabytes), 3, settings)
        peaks.append(max(own(["-v", "up", "lab", "--yes"], lab).megabytes for _ in range(rounds)))
    cells = [f"{peak:.1f} MB" for peak in peaks]
    header = ["1 MB of output", "100 MB of output", "ratio"]
    table([header, [*cells, f"{peaks[1] / peaks[0]:.2f}"]])
