"""Reads the table of functions and the table of constants. mpi/README.md has their syntax."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kinds import KINDS, Form, Kind, kind_of

ENDINGS = {"waits", "reports", "starts", "persists", "begins"}
FLAGS = ENDINGS | {"large", "collective", "inline", "cast", "unsupported", "c_only", "by_hand"}
FLAGS |= {"extension"}


@dataclass(frozen=True)
class Parameter:
    kind: Kind
    names: tuple[str, ...]


@dataclass(frozen=True)
class Function:
    name: str  # Without MPI_.
    parameters: tuple[Parameter, ...]  # Those of the implementation.
    flags: frozenset[str]
    implementation: str
    returns: str  # Empty for an error code.
    quick: str  # The path that is tried first, if it has one.
    is_large: bool = False

    @property
    def ending(self) -> str:
        """What the binding does with the operation that the implementation has started."""
        return next(iter(self.flags & ENDINGS), "")

    @property
    def symbol(self) -> str:
        return ("MPIX_" if "extension" in self.flags else "MPI_") + self.name

    @property
    def is_tool(self) -> bool:
        return self.name.startswith("T_")

    @property
    def all_parameters(self) -> tuple[Parameter, ...]:
        added = {"reports": ["status*"], "starts": ["request*"], "persists": ["request*"]}
        kinds = added.get(self.ending, [])
        if self.flags >= {"collective", "persists"}:
            kinds = ["hints", *kinds]
        names = {"status*": "status", "request*": "request", "hints": "info"}
        return self.parameters + tuple(Parameter(KINDS[each], (names[each],)) for each in kinds)

    def forms(self) -> Iterator[tuple[Form, str]]:
        for each in self.all_parameters:
            yield from zip(each.kind.forms, each.names)


@dataclass(frozen=True)
class Constant:
    type: str
    name: str
    value: str
    fortran: str  # Empty if Fortran lacks it.
    comment: str


def rows_of(path: Path) -> list[str]:
    """A line that is indented continues the one before."""
    lines = re.sub(r"\n +", " ", path.read_text(encoding="utf-8")).splitlines()
    return [each for each in lines if each and not each.startswith("#")]


def parse_parameter(text: str) -> Parameter:
    kind, *names = re.findall(r"\{[^}]*\}|\S+", text)
    return Parameter(kind_of(kind), tuple(names))


def parse_function(row: str) -> Function:
    name, listed, rest = re.split(r"[()]", row)
    words = rest.split()
    values = dict(each.split(":", 1) for each in words if ":" in each)
    named = [each for each in words if each not in FLAGS and ":" not in each]
    usual = ("start_" if "collective" in words else "") + name.lower()
    return Function(
        name,
        tuple(parse_parameter(each) for each in listed.split(",") if each),
        frozenset(words) & FLAGS,
        named[0] if named else usual,
        values.get("returns", ""),
        values.get("quick", ""),
    )


def variants_of(row: Function) -> Iterator[Function]:
    """A collective has a blocking, a non-blocking and a persistent form, and each may be large."""
    forms = [row]
    if "collective" in row.flags:
        name = row.name
        names = {"waits": name, "starts": "I" + name.lower(), "persists": name + "_init"}
        forms = [replace(row, name=each, flags=row.flags | {end}) for end, each in names.items()]
    for each in forms:
        yield each
        if "large" in row.flags:
            yield replace(each, name=each.name + "_c", flags=each.flags | {"c_only"}, is_large=True)


def read_functions(folder: Path) -> list[Function]:
    chapters = sorted(set(folder.glob("*.txt")) - {folder / "constants.txt", folder / "absent.txt"})
    rows = [parse_function(row) for chapter in chapters for row in rows_of(chapter)]
    return [variant for row in rows for variant in variants_of(row)]


def read_constants(folder: Path) -> list[Constant]:
    constants = []
    heading = ""
    for row in rows_of(folder / "constants.txt"):
        if row.startswith("["):
            heading = row.strip("[]")
            continue
        fields, _, comment = row.partition(" # ")
        name, value, *more = fields.split()
        fortran = "" if more == ["c_only"] else "".join(more).removeprefix("fortran=") or value
        constants.append(Constant(heading, name, value, fortran, comment))
    return constants
