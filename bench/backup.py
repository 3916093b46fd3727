"""Backups on the sandbox: baobab's own memory by their size, and what going side by side gains."""

from __future__ import annotations

import os
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from bench.by_hand import ROOT
from bench.measure import own, seconds, table
from bench.sandbox import Bench

HOSTS = ["dns1", "dns2", "app1", "app2", "app3", "app4"]
DISK = 'host = 21, data_disks = { scsi1 = { size = 4, mount = "/srv/data" } },'
CREATE = ["backup", "create", "sandbox"]
RESTORE = ["restore", "sandbox", "app1", "--yes", "--allow-destroy", "app1", "--skip-backup"]


def peaks(bench: Bench, megabytes: int, rounds: int) -> list[float]:
    """Of a backup and of a restore, with this much on the data disk."""
    fill = f"sudo dd if=/dev/urandom of=/srv/data/file bs=1M count={megabytes}"
    bench.baobab("ssh", "sandbox", "app1", "--", fill)
    commands = [[*CREATE, "--host", "app1"], RESTORE]
    return [max(own(command, bench.lab).megabytes for _ in range(rounds)) for command in commands]


def in_turn(bench: Bench) -> None:
    for host in HOSTS:
        bench.baobab(*CREATE, "--host", host)


def measure(folder: Path, rounds: int) -> None:
    bench = Bench(folder)
    main, settings = bench.lab / ROOT / "main.tf", bench.lab / "baobab.yml"
    main.write_text(main.read_text().replace("host = 21,", DISK))
    storage = f"bench-{os.getpid()}"
    settings.write_text(settings.read_text() + f"backup: {{ storage: {storage} }}\n")
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    try:
        bench.baobab("up", "sandbox", "--yes")
        at_once = partial(bench.baobab, *CREATE)
        pairs = [(seconds(partial(in_turn, bench)), seconds(at_once)) for _ in range(rounds)]
        small, large = (peaks(bench, megabytes, rounds) for megabytes in (10, 2000))
    finally:
        bench.destroy()
        shutil.rmtree(data / "baobab/backups" / storage, ignore_errors=True)
    rows = [["command", "10 MB of data", "2 GB of data", "ratio"]]
    for name, low, high in zip(["`backup create`", "`restore`"], small, large, strict=True):
        rows.append([name, f"{low:.1f} MB", f"{high:.1f} MB", f"{high / low:.2f}"])
    table(rows)
    apart, together = (median(times) for times in zip(*pairs, strict=True))
    header = ["six hosts, one after another", "side by side", "ratio"]
    table([header, [f"{apart:.2f} s", f"{together:.2f} s", f"{together / apart:.2f}"]])
