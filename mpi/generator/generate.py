"""Writes all that comes from the table: generate.py INCLUDE_FOLDER SOURCE_FOLDER."""

import sys
from pathlib import Path

import c_bindings
import fortran_bindings
from table import read_constants, read_functions, rows_of

HERE = Path(__file__).parent


def write(path: Path, text: str) -> None:
    """Leaves a file alone if it is right already, so that nothing is compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def template(name: str) -> str:
    return (HERE / f"{name}.in").read_text(encoding="utf-8")


def main(include: Path, source: Path) -> None:
    folder = HERE.parent / "table"
    constants = read_constants(folder)
    functions = read_functions(folder)
    write(include / "mpi.h", c_bindings.header(template("mpi.h"), constants, functions))
    write(include / "mpif.h", fortran_bindings.include_file(template("mpif.h"), constants))
    write(
        source / "implementations.hpp",
        c_bindings.declarations(template("implementations.hpp"), constants, functions),
    )
    write(source / "c.cpp", c_bindings.bindings(functions, rows_of(folder / "absent.txt")))
    write(source / "fortran.cpp", fortran_bindings.bindings(functions))
    write(source / "mpi.f90", fortran_bindings.module(template("mpi.f90"), functions))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
