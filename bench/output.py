"""baobab's own memory under much output."""

from __future__ import annotations

from pathlib import Path

from bench.measure import own, table, write_files

MAIN = """
output "vms" {
  value = { host0 = { ip = "10.99.0.1", vars = { ansible_connection = "local" } } }
}
"""


def measure(folder: Path, rounds: int) -> None:
    """A hook's output goes the way of every tool's: spool, redaction, log, view."""
    peaks = []
    for megabytes in (1, 100):
        flood = f"yes a line of what a tool might print as it works | head -c {megabytes}M"
        settings = (
            f"hooks: {{before_up: [[sh, -c, '{flood}']]}}\nsecrets: {{SAMPLE: {{env: PATH}}}}\n"
        )
        files = {
            "terraform/environments/lab/main.tf": MAIN,
            "playbooks/site.yml": "- {hosts: all, gather_facts: false, tasks: [raw: 'true']}\n",
            "baobab.yml": settings,
        }
        lab = folder / str(megabytes)
        write_files(lab, files)
        peaks.append(max(own(["-v", "up", "lab", "--yes"], lab).megabytes for _ in range(rounds)))
    cells = [f"{peak:.1f} MB" for peak in peaks]
    header = ["1 MB of output", "100 MB of output", "ratio"]
    table([header, [*cells, f"{peaks[1] / peaks[0]:.2f}"]])
