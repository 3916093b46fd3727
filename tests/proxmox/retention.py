"""Which backups a `prune-backups` setting keeps."""

import time

from .archives import Backup
from .calls import properties

# In the order in which they choose, each with what tells one of its periods from the next.
PERIODS = {
    "keep-last": "%F %T",
    "keep-hourly": "%F %H",
    "keep-daily": "%F",
    "keep-weekly": "%G %V",
    "keep-monthly": "%Y %m",
    "keep-yearly": "%Y",
}


def parse(setting: str) -> dict[str, int]:
    """Empty where everything is kept."""
    options = properties(setting)[1]
    return {rule: int(options[rule]) for rule in PERIODS if int(options.get(rule, 0))}


def surplus(backups: list[Backup], rules: dict[str, int]) -> list[Backup]:
    """Each rule keeps the newest backup of so many periods that no earlier rule has covered."""
    undecided = sorted((b for b in backups if not b.protected), key=lambda b: -b.ctime)
    kept: list[Backup] = []
    dropped: list[Backup] = []
    for rule, count in rules.items():
        covered = {period(backup, rule) for backup in kept}
        chosen: set[str] = set()
        for backup in [each for each in undecided if period(each, rule) not in covered]:
            is_first = period(backup, rule) not in chosen
            if is_first and len(chosen) == count:
                break
            chosen.add(period(backup, rule))
            undecided.remove(backup)
            (kept if is_first else dropped).append(backup)
    return dropped + undecided if rules else []


def period(backup: Backup, rule: str) -> str:
    return time.strftime(PERIODS[rule], time.localtime(backup.ctime))
