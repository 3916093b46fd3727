"""One run of the module: read, plan, and apply unless it is a check."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from .api import Api
from .firewall import Firewall
from .model import ALIAS, FORWARD, RULE, Entry, OpnsenseError
from .plan import Change, controller_access, number_rules, plan
from .transaction import LockoutError, Transaction, mark_name, stale_kinds
from .wanted import wanted_entries


@dataclass
class Outcome:
    changes: list[Change] = field(default_factory=list)
    reloaded: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.reloaded)

    def diff(self) -> list[dict[str, Any]]:
        return [
            {
                "before_header": str(change.entry),
                "after_header": str(change.entry),
                "before": change.before.settings if change.before else "",
                "after": change.after.settings if change.after else "",
            }
            for change in self.changes
        ]


def run(options: Mapping[str, Any], *, check: bool) -> Outcome:
    owner = options["owner"]
    if not re.fullmatch(r"[\w.-]+", owner, re.ASCII):
        raise OpnsenseError(f"baobab_env {owner!r} may hold only letters, digits, _, . and -")
    with closing(Api(options)) as api:
        firewall = Firewall(api)
        session = _Session(firewall, owner, check, Outcome(warnings=firewall.warnings))
        if options["state"] == "absent":
            session.tear_down()
        else:
            wanted = wanted_entries(options, api.own_address(), api.port)
            present = firewall.entries()
            numbered = number_rules(owner, wanted, present, options["first_sequence"])
            session.converge(numbered, present)
    return session.outcome


@dataclass
class _Session:
    firewall: Firewall
    owner: str
    check: bool
    outcome: Outcome

    def converge(self, wanted: list[Entry], present: list[Entry]) -> None:
        changes = plan(self.owner, wanted, present)
        self.firewall.check_version([c.after for c in changes if c.after and c.after.kind == RULE])
        mark = self.firewall.find_category(mark_name(self.owner))
        stale = stale_kinds(changes, unfinished=bool(mark))
        if mark:
            self.firewall.warn("an earlier run did not finish, so everything needs a reload")
        if ALIAS in stale or RULE in stale:
            self.firewall.check_status_access()
        # An earlier run may be why Unbound is down, and then this one is the cure.
        forwards = any(entry.kind == FORWARD for entry in wanted)
        status = self.firewall.unbound_status() if forwards or FORWARD in stale else ""
        if forwards and status != "running" and not mark:
            raise OpnsenseError(
                f"Unbound is {status}, so it can't forward the lab's zones; "
                "start it, or set opnsense_forward_zones to []"
            )
        if stale and not self.check:
            own = [entry for entry in present if entry.owner == self.owner]
            must_run = forwards or status == "running"
            Transaction(self.firewall, self.owner, own, wanted, mark, must_run).commit(changes)
        self.outcome.changes += changes
        self.outcome.reloaded |= {kind.name for kind in stale}

    def tear_down(self) -> None:
        """The controller's rule goes in a step of its own, small enough to undo from outside."""
        present = self.firewall.entries()
        # Planning the whole removal first finds a conflict before either step changes anything.
        if not plan(self.owner, [], present) or self.check:
            self.converge([], present)
            return
        self.converge(controller_access(self.owner, present), present)
        try:
            self.converge([], self.firewall.entries())
        except LockoutError:
            self.firewall.warn(
                f"kept the controller rule of {self.owner} and its alias, "
                "because no other rule lets this machine reach the API"
            )
