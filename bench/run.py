"""baobab's benchmarks. Every figure is a ratio within one run; see docs/performance.md.

Usage: python3 bench/run.py [--rounds N] [sandbox] [plan] [rehearsal] [output] [backup] [scale]
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench import backup, output, rehearsal, sandbox, scale
from bench.measure import REPOSITORY

PARTS = {
    "sandbox": sandbox.measure,
    "plan": sandbox.repeated_plan,
    "rehearsal": rehearsal.measure,
    "output": output.measure,
    "backup": backup.measure,
    "scale": scale.measure,
}
INSIDE = "BAOBAB_BENCH_NAMESPACE"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if INSIDE not in os.environ:
        # With no route out, a wrong address can reach nothing.
        user = [] if os.geteuid() == 0 else ["podman", "unshare"]
        command = [*user, "unshare", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, {**os.environ, INSIDE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    for name in [name for name in os.environ if name.startswith(("TF_", "ANSIBLE_"))]:
        del os.environ[name]
    folders = [REPOSITORY / "target/release", REPOSITORY / ".tools/bin", os.environ["PATH"]]
    os.environ.update(PATH=":".join(map(str, folders)), LC_ALL="C.UTF-8", CHECKPOINT_DISABLE="1")
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="bench.") as folder:
            PARTS[part](Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
