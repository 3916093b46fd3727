"""Rehearsals of production on six hosts, against a first `up` of the same six in the sandbox."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path

from bench.measure import seconds, spread, table
from bench.sandbox import Bench

ROOT = "terraform/environments/production"
REHEARSE = ("rehearse", "production")
PAGE = "playbooks/roles/web/templates/index.html.j2"
CASES = ["a first rehearsal", "one after an edit of the `web` role"]


def first_up(bench: Bench) -> float:
    bench.forget()
    try:
        return seconds(partial(bench.baobab, "up", "sandbox", "--yes"))
    finally:
        bench.destroy()


def rehearsals(bench: Bench) -> list[float]:
    rehearse = partial(bench.baobab, *REHEARSE)
    try:
        first = seconds(rehearse)
        with bench.edited(PAGE, lambda text: text * 2):
            return [first, seconds(rehearse)]
    finally:
        bench.baobab(*REHEARSE, "--remove")


def measure(folder: Path, rounds: int) -> None:
    bench = Bench(folder)
    bench.add_environment("production")
    values = bench.lab / ROOT / "terraform.tfvars"
    shutil.copy(f"{values}.example", values)
    ups, rehearsed = [], []
    for number in range(rounds):
        if number % 2:
            rehearsed.append(rehearsals(bench))
        ups.append(first_up(bench))
        if not number % 2:
            rehearsed.append(rehearsals(bench))
    rows = [["case", "first `up`", "rehearsal", "ratio"]]
    for case, times in zip(CASES, zip(*rehearsed, strict=True), strict=True):
        ratios = [ours / theirs for ours, theirs in zip(times, ups, strict=True)]
        rows.append([case, spread(ups, 1, " s"), spread(times, 1, " s"), spread(ratios, 2)])
    table(rows)
