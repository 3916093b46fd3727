"""Apply a plan whole, or put back what was there.

Mark the environment as unfinished, save every edit, read them back, reload, check on a new
connection, and drop the mark. OPNsense doesn't say whether what is saved is also live, so the
mark (an empty category) is how the run after a killed one knows to reload.

Savepoints are not used: they cover neither aliases nor Unbound, and are gone from 26.7.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .api import UnreachableError
from .firewall import Firewall
from .model import ALIAS, FORWARD, KINDS, RULE, Entry, Kind, OpnsenseError
from .plan import Change, difference

# An undo's requests besides its edits: a reading of each kind, and the reload of the filter.
UNDO_OVERHEAD = len(KINDS) + 4


class LockoutError(OpnsenseError):
    """The new rules shut the controller out."""


class UndoError(OpnsenseError):
    """A failure after which the firewall could not be put back."""


def mark_name(owner: str) -> str:
    return f"baobab {owner} unfinished"


def stale_kinds(changes: list[Change], *, unfinished: bool) -> list[Kind]:
    """What has to be reloaded."""
    return [kind for kind in KINDS if unfinished or any(c.entry.kind == kind for c in changes)]


def _alias_names(entries: list[Entry]) -> set[str]:
    return {entry["name"] for entry in entries if entry.kind == ALIAS}


def _targets(entries: list[Entry]) -> set[str]:
    sides = ("source_net", "destination_net")
    return {name for entry in entries for side in sides for name in entry.members(side)}


@dataclass
class Transaction:
    firewall: Firewall
    owner: str
    before: list[Entry]
    wanted: list[Entry]
    earlier_mark: str | None
    unbound_runs: bool
    _created: set[str] = field(default_factory=set)
    _reloaded: set[Kind] = field(default_factory=set)

    def commit(self, changes: list[Change]) -> None:
        mark = self.earlier_mark or self._mark()
        try:
            self._save(changes)
            self._read_back()
            # An undo after a lockout has only the connections that were open before it.
            self.firewall.api.close()
            self.firewall.api.reserve(len(changes) + UNDO_OVERHEAD)
            kinds = stale_kinds(changes, unfinished=bool(self.earlier_mark))
            self._reload(kinds, _alias_names(self.wanted) | _targets(self.wanted))
        except OpnsenseError as error:
            raise self._undo(error, mark) from None
        self.firewall.delete_category(mark)
        self.firewall.api.close()

    def _mark(self) -> str:
        try:
            return self.firewall.add_category(mark_name(self.owner))
        except OpnsenseError as error:
            raise OpnsenseError(f"cannot save to the firewall: {error}") from None

    def _own(self) -> list[Entry]:
        entries = self.firewall.entries()
        return [e for e in entries if e.owner == self.owner or e.uuid in self._created]

    def _save(self, changes: list[Change]) -> None:
        for change in changes:
            try:
                if change.before is None:
                    self._created.add(self.firewall.add(change.entry))
                elif change.after is None:
                    self.firewall.delete(change.entry)
                else:
                    self.firewall.update(change.before.uuid, change.entry)
            except OpnsenseError as error:
                raise OpnsenseError(f"cannot {change}: {error}") from None

    def _read_back(self) -> None:
        """OPNsense answers "saved" even when it drops a field that it doesn't know."""
        if left := difference(self._own(), self.wanted):
            first = left[0]
            detail = "baobab needs OPNsense 25.1 or later"
            if first.before and first.after:
                stored, sent = first.before.settings, first.after.settings
                detail = ", ".join(f"{f} is {stored[f]!r}" for f in sent if stored[f] != sent[f])
            raise OpnsenseError(f"OPNsense did not store {first.entry} as it was sent: {detail}")

    def _reload(self, kinds: list[Kind], needed_aliases: set[str]) -> None:
        if ALIAS in kinds or RULE in kinds:
            self._reloaded |= set(kinds) - {FORWARD}
            self.firewall.reload_filter(aliases=ALIAS in kinds, needed=needed_aliases)
            try:
                self.firewall.api.probe()
            except UnreachableError as error:
                raise LockoutError(
                    f"the new rules shut the controller out ({error}); if the firewall sees it "
                    "at another address, add that to opnsense_controller_addresses"
                ) from None
        if FORWARD in kinds:
            self._reloaded.add(FORWARD)
            self.firewall.reload_unbound(must_run=self.unbound_runs)

    def _undo(self, cause: OpnsenseError, mark: str) -> OpnsenseError:
        """Work from a fresh reading, since an edit whose reply was lost may have been saved."""
        self.firewall.api.use_reserve()
        try:
            self._save(difference(self._own(), self.before))
            self._reload(list(self._reloaded), _alias_names(self.before))
            if not self.earlier_mark:
                self.firewall.delete_category(mark)
        except OpnsenseError as error:
            return UndoError(
                f"{cause}. Undoing failed too: {error}. Some edits may be saved or live; "
                "mend the cause and run again, and the run will finish them"
            )
        return type(cause)(f"{cause}. The edits were undone")
