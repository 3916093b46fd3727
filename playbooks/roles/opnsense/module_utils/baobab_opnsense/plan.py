"""Compare what an environment wants with what the firewall holds. Pure.

Any reload, by anyone, makes saved edits live, so each step of a plan must be safe by itself:
an alias exists for as long as a rule names it, and the controller's rule is the first rule to
come and the last to go.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .model import ALIAS, CONTROLLER, FORWARD, KINDS, RULE, Entry, Kind, OpnsenseError

# An environment's rules take sequences from a block of this size. The first block is for the
# controller rules of all environments.
BLOCK = 1000
MAX_SEQUENCE = 999_999

_NAMING_FIELDS = ("source_net", "destination_net", "source_port", "destination_port", "content")


@dataclass(frozen=True)
class Change:
    """A creation (nothing before), an update, or a deletion (nothing after)."""

    entry: Entry
    before: Entry | None
    after: Entry | None

    def __str__(self) -> str:
        verb = "add" if self.before is None else "remove" if self.after is None else "change"
        return f"{verb} {self.entry}"


def plan(owner: str, wanted: list[Entry], present: list[Entry]) -> list[Change]:
    """The changes that give `owner` exactly `wanted`; refuses any that would touch others."""
    own = [entry for entry in present if entry.owner == owner]
    foreign = [entry for entry in present if entry.owner != owner]
    _refuse_duplicates(own)
    _refuse_clashes(wanted, foreign)
    changes = difference(own, wanted)
    _refuse_dangling(changes, foreign + wanted)
    return changes


def difference(present: list[Entry], wanted: list[Entry]) -> list[Change]:
    """The changes that turn one set of entries into another, in the safe order."""
    left = {(entry.kind, entry.id): entry for entry in present}
    saves = []
    for entry in sorted(wanted, key=_rank):
        before = left.pop((entry.kind, entry.id), None)
        if before is None or before.settings != entry.settings:
            saves.append(Change(entry, before, entry))
    unwanted = sorted(left.values(), key=_rank, reverse=True)
    return saves + [Change(entry, entry, None) for entry in unwanted]


def _rank(entry: Entry) -> tuple[int, bool, int]:
    return KINDS.index(entry.kind), entry.id != CONTROLLER, entry.sequence


def number_rules(owner: str, wanted: list[Entry], present: list[Entry], first: int) -> list[Entry]:
    """Give the wanted rules rising sequences that no other rule has.

    A rule keeps its number when it can, so another environment's coming or going changes nothing.
    """
    if not BLOCK <= first <= MAX_SEQUENCE + 1 - BLOCK:
        raise OpnsenseError(
            f"opnsense_first_sequence must be from {BLOCK} to {MAX_SEQUENCE + 1 - BLOCK}"
        )
    rules = _of(RULE, present)
    taken = {rule.sequence for rule in rules if rule.owner != owner}
    current = {rule.id: rule.sequence for rule in rules if rule.owner == owner}

    numbered = [entry for entry in wanted if entry.kind != RULE]
    last = 0
    for rule in _of(RULE, wanted):
        start, end = (1, BLOCK) if rule.id == CONTROLLER else (first, first + BLOCK)
        free = [n for n in range(max(start, last + 1), end) if n not in taken]
        if not free:
            raise OpnsenseError(
                f"{rule}: no sequence from {start} to {end - 1} is free; "
                "set another opnsense_first_sequence"
            )
        last = current[rule.id] if current.get(rule.id) in free else free[0]
        numbered.append(replace(rule, fields={**rule.fields, "sequence": str(last)}))
    return numbered


def controller_access(owner: str, present: list[Entry]) -> list[Entry]:
    """The environment's controller rule, and the alias that it names."""
    own = [entry for entry in present if entry.owner == owner]
    rules = [rule for rule in _of(RULE, own) if rule.id == CONTROLLER]
    sources = {name for rule in rules for name in rule.members("source_net")}
    return rules + [alias for alias in _of(ALIAS, own) if alias["name"] in sources]


def _of(kind: Kind, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind == kind]


def _whose(entry: Entry) -> str:
    return f"belongs to {entry.owner}" if entry.owner else "was not made by baobab"


def _refuse_duplicates(own: list[Entry]) -> None:
    seen: dict[tuple[Kind, str], Entry] = {}
    for entry in own:
        first = seen.setdefault((entry.kind, entry.id), entry)
        if first is not entry:
            raise OpnsenseError(
                f"two entries are marked as {entry} ({first.uuid} and {entry.uuid}); "
                "delete the copy, or take the marker out of its description"
            )


def _refuse_clashes(wanted: list[Entry], foreign: list[Entry]) -> None:
    names = {alias["name"] for alias in _of(ALIAS, wanted)}
    for alias in _of(ALIAS, foreign):
        if alias["name"] in names:
            raise OpnsenseError(
                f"an alias named {alias['name']} exists and {_whose(alias)}; "
                "rename one of them, or set opnsense_alias_prefix"
            )

    # Unbound merges the entries of one domain, and then asks any of their servers.
    forwards = _of(FORWARD, wanted)
    for other in _of(FORWARD, foreign):
        zone = other["domain"].lower().removesuffix(".")
        servers = {forward["server"] for forward in forwards if forward["domain"] == zone}
        if servers and other["enabled"] == "1" and other["server"] not in servers:
            raise OpnsenseError(
                f"Unbound already forwards {zone} to {other['server']}, by an entry that "
                f"{_whose(other)}; remove that, or leave the zone out of opnsense_forward_zones"
            )


def _refuse_dangling(changes: list[Change], remaining: list[Entry]) -> None:
    going = {c.entry["name"] for c in changes if c.after is None and c.entry.kind == ALIAS}
    for entry in remaining:
        needed = going & {name for field in _NAMING_FIELDS for name in entry.members(field)}
        if needed:
            raise OpnsenseError(
                f"alias {min(needed)} is to be removed, but is used by {entry}, which "
                f"{_whose(entry)}; change that first"
            )
