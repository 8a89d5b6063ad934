"""Writes mpif.h, the module mpi, and the Fortran bindings, which call the C ones."""

from string import Template

from kinds import TEXT, TEXTS
from table import Constant, Function


def in_fortran(functions: list[Function]) -> list[Function]:
    return [each for each in functions if not each.flags & {"c_only", "cast"} and not each.is_tool]


def has_error_code(function: Function) -> bool:
    return not function.returns and function.name != "Pcontrol"


def parameters(constants: list[Constant]) -> str:
    """These lines must be right in both fixed and free form."""
    lines = []
    for each in constants:
        if each.fortran:
            value = int(each.fortran, 0)
            kind = "(KIND=8)" if each.type == "MPI_Offset" else ""
            lines.append(f"      INTEGER{kind} {each.name}")
            lines.append(f"      PARAMETER ({each.name}={value - (value >= 1 << 31) * (1 << 32)})")
    return "\n".join(lines)


def include_file(template: str, constants: list[Constant]) -> str:
    return Template(template).substitute(constants=parameters(constants))


def interface(function: Function) -> str:
    declared = [(form.fortran, name) for form, name in function.forms() if form.fortran]
    if has_error_code(function):
        declared.append(("integer :: {}", "ierror"))
    names = ", &\n  ".join(name for _, name in declared)
    lines = [text.format(name) for text, name in declared]
    return "\n".join([f"subroutine {function.symbol}({names})", *lines, "end subroutine"])


def module(template: str, functions: list[Function]) -> str:
    """mpif.h declares the few that are functions."""
    interfaces = [interface(each) for each in in_fortran(functions) if not each.returns]
    return Template(template).safe_substitute(interfaces="\n".join(interfaces))


def binding(function: Function) -> str:
    forms = [(form, name) for form, name in function.forms() if form.c != "..."]
    taken = [f"{form.passed or form.c} {name}{form.suffix}" for form, name in forms if form.fortran]
    if has_error_code(function):
        taken.append("MPI_Fint* ierror")
    texts = [name for form, name in forms if form.fortran in (TEXT, TEXTS)]
    taken += [f"std::size_t {name}_length" for name in texts]
    given = ", ".join(form.from_fortran.format(name) for form, name in forms)
    lower = function.symbol.lower()
    called = f"by_hand::{function.name.lower()}" if "by_hand" in function.flags else function.symbol
    lead = "*ierror =" if has_error_code(function) else "return"

    def declared(symbol: str) -> str:
        return f"{function.returns or 'void'} {symbol}({', '.join(taken)})"

    # Compilers spell external names in these four ways.
    spellings = [
        spelling
        for name in (lower, f"p{lower}")
        for spelling in (name + "_", name + "__", name, name.upper())
    ]
    spellings.remove(f"p{lower}_")
    alias = f'[[gnu::weak, gnu::alias("p{lower}_")]]'
    aliases = [f"{alias} {declared(each)};" for each in spellings]
    return "\n".join([f"{declared(f'p{lower}_')} {{ {lead} {called}({given}); }}", *aliases])


def bindings(functions: list[Function]) -> str:
    start = [
        '#include "mpi/fortran/arguments.hpp"',
        '#include "mpi/fortran/by_hand.hpp"',
        "using namespace troupe::mpi::fortran;",
        'extern "C" {',
    ]
    return "\n".join([*start, *map(binding, in_fortran(functions)), "}", ""])
