"""The same Terraform files and playbooks on six sandbox hosts: by hand, tuned, and by baobab."""

from __future__ import annotations

import json
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.by_hand import ByHand
from bench.measure import REPOSITORY, run, seconds, spread, table, write_files

WAYS = ["baobab", "by hand", "tuned"]
FIRST, AGAIN = "first `up`, from nothing", "`up` with nothing to change"
IDLE = "`--changed`, nothing changed, no `health`"
CHECKED = "the same with the shipped `health`"
ONE, ROLE = "`--changed`, one host's variable", "`--changed`, an edit of the `web` role"
EXEC = "`exec` of `true`, or `ansible -m command`"
LOGINS = "a bare `ssh HOST true` for each"
ENVIRONMENT = "environments/sandbox"
CHANGED = ("up", "sandbox", "--changed", "--json")
HEALTH = re.compile(r"^health:\n( .*\n)+", re.MULTILINE)
MORE_HOSTS = "".join(f'app{n} = {{ host = 2{n}, groups = ["web"] }}\n' for n in (2, 3, 4))


class Bench:
    def __init__(self, folder: Path) -> None:
        self.lab = folder / "lab"
        self.times: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.shared: dict[str, Any] = {}
        self.copy("baobab.yml", "playbooks", "terraform/modules")
        self.add_environment("sandbox")

    def copy(self, *parts: str) -> None:
        for name in run(["git", "ls-files", *parts], REPOSITORY).splitlines():
            (self.lab / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.lab / name)

    def add_environment(self, name: str) -> None:
        """A shipped one, with six hosts."""
        self.copy(f"environments/{name}", f"terraform/environments/{name}")
        main = self.lab / "terraform/environments" / name / "main.tf"
        main.write_text(main.read_text().replace("vms = {\n", "vms = {\n" + MORE_HOSTS, 1))

    def baobab(self, *arguments: str) -> str:
        return run(["baobab", *arguments], self.lab)

    def time(self, case: str, way: str, work: Callable[[], object]) -> None:
        self.times[case, way].append(seconds(work))
        print(f"{way}: {case}: {self.times[case, way][-1]:.2f} s", file=sys.stderr, flush=True)

    def forget(self) -> None:
        """All that an earlier `up` has left in the lab."""
        shutil.rmtree(self.lab / ".baobab", ignore_errors=True)
        shutil.rmtree(self.lab / ENVIRONMENT / "dns", ignore_errors=True)
        (self.lab / ENVIRONMENT / "inventory/hosts.yml").unlink(missing_ok=True)

    def with_baobab(self) -> None:
        self.forget()
        self.time(FIRST, "baobab", partial(self.baobab, "up", "sandbox", "--yes"))
        self.time(AGAIN, "baobab", partial(self.baobab, "up", "sandbox"))
        self.time(EXEC, "baobab", partial(self.baobab, "exec", "sandbox", "--", "true"))
        self.changed(CHECKED, [])
        with self.edited("baobab.yml", lambda text: HEALTH.sub("", text)):
            # Ansible reads the lab again after an edit, and the case is that of no edit.
            self.baobab("plan", "sandbox")
            self.changed(IDLE, [])

        inventory = ["ansible-inventory", "-i", f"{ENVIRONMENT}/inventory", "--host", "app1"]
        variables = json.loads(run(inventory, self.lab))
        wanted = ("domain", "baobab_env", "baobab_ssh_user", "baobab_ssh_public_key", "baobab_dns")
        self.shared = {name: variables[name] for name in wanted}

        with self.edited(f"{ENVIRONMENT}/inventory/host_vars/app1.yml", lambda _: "web_title: New"):
            self.changed(ONE, ["app1"])
            with self.edited("playbooks/roles/web/templates/index.html.j2", lambda text: text * 2):
                self.changed(ROLE, ["app1", "app2", "app3", "app4"])

    def changed(self, case: str, expected: list[str]) -> None:
        printed: list[str] = []
        self.time(case, "baobab", lambda: printed.append(self.baobab(*CHANGED)))
        events = map(json.loads, printed[0].splitlines())
        ran = {each["host"] for each in events if each.get("step") == "site" and "host" in each}
        if sorted(ran) != expected:
            raise SystemExit(f"{case}: site ran on {sorted(ran)}, not on {expected}")

    @contextmanager
    def edited(self, name: str, change: Callable[[str], str]) -> Iterator[None]:
        path = self.lab / name
        before = path.read_text() if path.exists() else ""
        if change(before) == before:
            raise SystemExit(f"the edit of {name} changes nothing")
        write_files(self.lab, {name: change(before)})
        try:
            yield
        finally:
            if before:
                path.write_text(before)
            else:
                path.unlink()

    def with_script(self, way: str) -> None:
        script = ByHand(self.lab, tuned=way == "tuned")
        script.start_afresh(self.shared)
        self.time(FIRST, way, partial(script.up, "bootstrap", "site"))
        self.time(AGAIN, way, partial(script.up, "site"))
        script.disconnect()
        self.time(EXEC, way, script.command)
        script.disconnect()
        self.time(LOGINS, way, script.logins)

    def destroy(self) -> None:
        """By Terraform alone, which leaves the zones that the scripts install."""
        self.baobab("tf", "sandbox", "--", "destroy", "-auto-approve")

    def report(self) -> None:
        rows = [["case", "by hand", "tuned", "baobab", "÷ by hand", "÷ tuned"]]
        for case in (FIRST, AGAIN, IDLE, CHECKED, ONE, ROLE, EXEC):
            # A script has no --changed: it runs everything.
            same = case if case in (FIRST, EXEC) else AGAIN
            ours = self.times[case, "baobab"]
            theirs = [self.times[same, way] for way in ("by hand", "tuned")]
            ratios = [[a / b for a, b in zip(ours, times, strict=True)] for times in theirs]
            shown = [spread(times, 1 if min(times) > 3 else 2, " s") for times in (*theirs, ours)]
            rows.append([case, *shown, *(spread(each, 3) for each in ratios)])
        table(rows)
        ours, bare = self.times[EXEC, "baobab"], self.times[LOGINS, "by hand"]
        to_bare = [a / b for a, b in zip(ours, bare, strict=True)]
        shown = [spread(bare, 2, " s"), spread(ours, 2, " s"), spread(to_bare, 2)]
        table([[LOGINS, "`exec` of `true`", "ratio"], shown])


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
