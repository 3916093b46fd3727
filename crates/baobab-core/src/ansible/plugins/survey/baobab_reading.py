"""How the survey reads: what it opened, what it could not, and values as JSON can hold them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import ansible.template
from ansible import constants as C
from ansible.parsing.vault import is_encrypted
from ansible.plugins.loader import lookup_loader
from ansible.template import Templar

PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")
VAULT_WORDS = re.compile("decrypt|vault secret|vault password|vault format", re.IGNORECASE)
VAULT_MARK = b"$ANSIBLE_VAULT;"
NOT_RUN = "is not run by validate"


def plain(value: Any, reveal: bool = False) -> Any:
    """A value for JSON. Unless it is to be revealed, an encrypted one stands for itself."""
    if not reveal and hasattr(value, "_ciphertext"):
        return str(value._ciphertext)
    if isinstance(value, Mapping):
        return {str(key): plain(item, reveal) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, reveal) for item in value]
    return value if value is None or isinstance(value, (int, float)) else str(value)


def _is_template(text: str) -> bool:
    """Up to Ansible 2.18 any text is one unless it is marked, and from 2.19 only if it is."""
    is_trusted = getattr(ansible.template, "is_trusted_as_template", None)
    return bool(is_trusted(text)) if is_trusted else not hasattr(text, "__UNSAFE__")


def exact(value: Any) -> Any:
    """A value for JSON that differs wherever a template could tell two values apart."""
    if hasattr(value, "_ciphertext"):
        return plain(value)
    if isinstance(value, Mapping):
        return {
            str(key) if isinstance(key, str) else f"\0{key}": exact(item)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [exact(item) for item in value]
    if isinstance(value, str):
        return str(value) if "{" not in value or _is_template(value) else f"\0{value}"
    return value if value is None or isinstance(value, (int, float)) else f"\0{value}"


def words(error: BaseException) -> str:
    """An error's message and its place in a file, which Ansible 2.19 keeps apart."""
    cause: BaseException | None = error
    place = ""
    while cause:
        place = getattr(cause, "_formatted_source_context", None) or place
        # Some plugins pass an error on by its words alone.
        quoted = cause.__context__ if str(cause.__context__) in str(cause) else None
        cause = cause.__cause__ or quoted
    return f"{error}\n{place}".strip()


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _values(loader: Any, path: str) -> list[Any]:
    """Of a file with a typo, what follows each key, since the error may quote that."""
    try:
        return list(_leaves(loader.load_from_file(path, unsafe=True)))
    except Exception:
        lines = loader._get_file_contents(path)[0].decode().splitlines()
        return [line.split(": ", 1)[-1].strip(" \t\"'") for line in lines]


def vault_values(loader: Any, paths: list[str]) -> list[Any]:
    """What Vault hides in these files. One that stays shut can't be printed by a task either."""
    found = []
    for path in paths:
        try:
            with open(path, "rb") as file:
                is_whole = is_encrypted(file.read())
            if is_whole and os.path.splitext(path)[1] not in ("", ".yml", ".yaml", ".json"):
                found.append(loader._get_file_contents(path)[0].decode())
                continue
            leaves = _values(loader, path)
        except Exception:
            continue
        for leaf in leaves:
            try:
                if hasattr(leaf, "_ciphertext") or (is_whole and "{{" not in str(leaf)):
                    found.append(plain(leaf, reveal=True))
            except Exception:
                continue
    return found


class Reading:
    """Notes each file that Ansible reads, and what no file vouches for."""

    def __init__(self, loader: Any, question: dict[str, Any]) -> None:
        self.loader, self.question = loader, question
        self.problems: dict[str, dict[str, Any]] = {}
        self.files: set[str] = set()
        # The files that hold Vault data, and those of them that can't be opened.
        self.vaults: set[str] = set()
        self.shut: set[str] = set(question["shut"])
        # What a shut file counts as, so that the rest can still be checked.
        self.blank = b""
        # A vars plugin was not run.
        self.lacks_variables = False
        self.volatile = False
        self.unchecked: set[str] = set()
        self.resolved: dict[tuple[int, str], tuple[Any, Any]] = {}
        self.contents, self.lookup = loader._get_file_contents, lookup_loader.get
        loader._get_file_contents, lookup_loader.get = self.noting_contents, self.noting_lookup

    def noting_contents(self, name: Any) -> Any:
        path = os.path.abspath(self.loader.path_dwim(os.fsdecode(name)))
        self.files.add(path)
        try:
            content, was_plain = self.contents(name)
        except Exception as error:
            if not VAULT_WORDS.search(str(error)):
                raise
            self.vaults.add(path)
            self.shut.add(path)
            self.problem(path, error)
            return self.blank, True
        if not was_plain or VAULT_MARK in content:
            self.vaults.add(path)
            self.files.update(self.password_files())
        return content, was_plain

    @staticmethod
    def password_files() -> list[str]:
        """Any program among them is baobab's, and its password is part of the cache's key."""
        named = [each.split("@", 1)[-1] for each in C.DEFAULT_VAULT_IDENTITY_LIST]
        paths = [
            os.path.expanduser(each) for each in [*named, C.DEFAULT_VAULT_PASSWORD_FILE] if each
        ]
        return [os.path.abspath(path) for path in paths if not os.access(path, os.X_OK)]

    def noting_lookup(self, name: str, *args: Any, **keywords: Any) -> Any:
        self.volatile = True
        if self.question["sealed"] and name.rsplit(".", 1)[-1] not in self.question["harmless"]:
            self.unchecked.add(f"the lookup {name} was not run")
            raise ValueError(f"the lookup {name} {NOT_RUN}")
        return self.lookup(name, *args, **keywords)

    def problem(self, place: str, error: BaseException) -> None:
        text = words(error)
        if NOT_RUN in text or ((self.shut or self.lacks_variables) and "undefined" in text):
            return
        vault = bool(VAULT_WORDS.search(str(error)))
        fault = {"place": place, "words": text, "vault": vault}
        self.problems.setdefault(place if vault else text, fault)

    def resolve(self, variables: Any, value: Any) -> Any:
        """Fails on an undefined variable."""
        text = str(plain(value))
        if "{" not in text:
            return plain(value, reveal=True)
        # Compiling is slow, and a group's template of plain variables often has one answer.
        filling = str([plain(variables.get(name)) for name in PLACEHOLDER.findall(text)])
        key = (id(value), filling)
        if key not in self.resolved or "{" in PLACEHOLDER.sub("", text) + filling:
            answer = Templar(loader=self.loader, variables=variables).template(value)
            self.resolved[key] = (value, plain(answer, reveal=True))
        return self.resolved[key][1]
