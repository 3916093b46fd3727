"""The same Terraform files and playbooks on six sandbox hosts: by hand, tuned, and by baobab."""

from __future__ import annotations

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.by_hand import ROOT, ByHand
from bench.measure import REPOSITORY, run, seconds, table

WAYS = ["baobab", "by hand", "tuned"]
FIRST, AGAIN = "first `up`, from nothing", "`up` with nothing to change"
IDLE, ONE = "`up --changed`, nothing changed", "`up --changed`, one host's variable"
MORE_HOSTS = "".join(f'app{n} = {{ host = 2{n}, groups = ["web"] }}\n' for n in (2, 3, 4))


class Bench:
    def __init__(self, folder: Path) -> None:
        self.lab = folder / "lab"
        self.times: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.shared: dict[str, Any] = {}
        parts = ["baobab.yml", "playbooks", "environments/sandbox", "terraform/modules", ROOT]
        for name in run(["git", "ls-files", *parts], REPOSITORY).splitlines():
            (self.lab / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.lab / name)
        main = self.lab / ROOT / "main.tf"
        main.write_text(main.read_text().replace("vms = {\n", "vms = {\n" + MORE_HOSTS, 1))

    def baobab(self, *arguments: str) -> str:
        return run(["baobab", *arguments], self.lab)

    def time(self, case: str, way: str, work: Callable[[], object]) -> None:
        self.times[case, way].append(seconds(work))
        print(f"{way}: {case}: {self.times[case, way][-1]:.2f} s", file=sys.stderr, flush=True)

    def with_baobab(self) -> None:
        shutil.rmtree(self.lab / ".baobab", ignore_errors=True)
        shutil.rmtree(self.lab / "environments/sandbox/dns", ignore_errors=True)
        (self.lab / "environments/sandbox/inventory/hosts.yml").unlink(missing_ok=True)
        self.time(FIRST, "baobab", partial(self.baobab, "up", "sandbox", "--yes"))
        self.time(AGAIN, "baobab", partial(self.baobab, "up", "sandbox"))
        self.time(IDLE, "baobab", partial(self.baobab, "up", "sandbox", "--changed"))

        inventory = ["ansible-inventory", "-i", "environments/sandbox/inventory", "--host", "app1"]
        variables = json.loads(run(inventory, self.lab))
        wanted = ("domain", "baobab_env", "baobab_ssh_user", "baobab_ssh_public_key", "baobab_dns")
        self.shared = {name: variables[name] for name in wanted}

        edited = self.lab / "environments/sandbox/inventory/host_vars/app1.yml"
        edited.parent.mkdir(exist_ok=True)
        edited.write_text("web_title: Changed\n")
        self.time(ONE, "baobab", partial(self.baobab, "up", "sandbox", "--changed"))
        edited.unlink()

    def with_script(self, way: str) -> None:
        script = ByHand(self.lab, tuned=way == "tuned")
        script.start_afresh(self.shared)
        self.time(FIRST, way, script.up)
        self.time(AGAIN, way, script.up)

    def destroy(self) -> None:
        """By Terraform alone, which leaves the zones that the scripts install."""
        self.baobab("tf", "sandbox", "--", "destroy", "-auto-approve")

    def report(self) -> None:
        rows = [["case", "by hand", "tuned", "baobab", "÷ by hand", "÷ tuned"]]
        for case in (FIRST, AGAIN, IDLE, ONE):
            # A script has no --changed: it runs everything.
            same = AGAIN if case in (IDLE, ONE) else case
            ours = median(self.times[case, "baobab"])
            theirs = [median(self.times[same, way]) for way in ("by hand", "tuned")]
            shown = [f"{time:.2f} s" for time in (*theirs, ours)]
            rows.append([case, *shown, *(f"{ours / time:.3f}" for time in theirs)])
        table(rows)


def measure(folder: Path, rounds: int) -> None:
    bench = Bench(folder)
    for number in range(rounds):
        # Each way takes each place in turn. baobab is first, since the others borrow its zones.
        for way in WAYS[number % 3 :] + WAYS[: number % 3]:
            try:
                if way == "baobab":
                    bench.with_baobab()
                else:
                    bench.with_script(way)
            finally:
                bench.destroy()
    bench.report()


def repeated_plan(folder: Path, rounds: int) -> None:
    bench = Bench(folder)
    try:
        bench.baobab("tf", "sandbox", "--", "apply", "-auto-approve")
        bench.baobab("inventory", "sandbox")
        script, ours = ByHand(bench.lab, tuned=False), partial(bench.baobab, "plan", "sandbox")
        script.start_afresh({})
        script.terraform("init", "-input=false")
        ours()
        # Booting hosts would take the cores.
        for vm in json.loads(script.terraform("output", "-json", "vms")).values():
            script.wait_for_ssh(vm)
        pairs = [(seconds(script.plan), seconds(ours)) for _ in range(7 * rounds)]
    finally:
        bench.destroy()
    theirs, own = (median(times) for times in zip(*pairs, strict=True))
    header = ["`terraform plan` + `show -json`", "a repeated `baobab plan`", "ratio"]
    table([header, [f"{theirs:.2f} s", f"{own:.2f} s", f"{own / theirs:.2f}"]])
