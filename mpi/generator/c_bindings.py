"""Writes mpi.h, the C bindings, and the declarations of the C++ functions that they call."""

from string import Template

from table import Constant, Function, Parameter


def prototype(function: Function, prefix: str) -> str:
    listed = []
    for form, name in function.forms():
        type_name = form.large if function.is_large and form.large else form.c
        listed.append(type_name if type_name == "..." else f"{type_name} {name}{form.suffix}")
    return f"{function.returns or 'int'} {prefix}{function.symbol}({', '.join(listed) or 'void'})"


def definition_of(constant: Constant) -> str:
    value = f"({constant.value})" if constant.value.startswith("-") else constant.value
    if constant.type.startswith("MPI_"):
        value = f"(({constant.type}){value})"
    return f"#define {constant.name} {value}" + (
        f" /* {constant.comment} */" if constant.comment else ""
    )


def header(template: str, constants: list[Constant], functions: list[Function]) -> str:
    declared = [prototype(each, prefix) + ";" for prefix in ("", "P") for each in functions]
    casts = [
        f"#define {prefix}_{each.name}(handle) (({each.returns})(handle))"
        for prefix in ("MPI", "PMPI")
        for each in functions
        if "cast" in each.flags
    ]
    return Template(template).substitute(
        constants="\n".join(map(definition_of, constants)),
        prototypes="\n".join(declared),
        casts="\n".join(casts),
    )


def declarations(template: str, constants: list[Constant], functions: list[Function]) -> str:
    lines = set()
    for each in functions:
        if not each.flags & {"inline", "cast", "unsupported"}:
            result = each.returns or ("operation" if each.ending else "void")
            types = ", ".join(it.kind.cpp for it in each.parameters if it.kind.cpp)
            lines.add(f"{result} {each.implementation}({types});")
    classes = [
        f'    error_class_text{{{each.name}, "{each.name}", "{each.comment}"}},'
        for each in constants
        if each.type == "error class"
    ]
    return Template(template).substitute(
        declarations="\n".join(sorted(lines)), error_classes="\n".join(classes)
    )


def argument(function: Function, parameter: Parameter) -> str:
    return parameter.kind.argument.format(*parameter.names, is_large=str(function.is_large).lower())


def owner(function: Function) -> str:
    """The handle of the object whose error handler is to hear of a failure."""
    if function.name in ("File_open", "File_delete") or function.name.startswith("Register_"):
        return "owner_of_file(nullptr)"
    for each in function.parameters:
        if each.kind.owner:
            return each.kind.owner.format(*each.names)
    makes_owner = function.name == "Session_init" or "_from_group" in function.name
    return "errhandler" if makes_owner else "0"


def call(function: Function) -> str:
    given = [argument(function, each) for each in function.parameters if each.kind.cpp]
    if function.flags >= {"collective", "starts"}:
        given[-1] += ".nonblocking()"
    called = f"troupe::mpi::{function.implementation}"
    started = f"{called}({', '.join(given)})"
    last = argument(function, function.all_parameters[-1]) if function.all_parameters else ""
    if function.ending == "persists":
        maker = "persist_collective" if "collective" in function.flags else "persist"
        return f"{maker}({', '.join([last, called, *given])})"
    endings = {
        "waits": f"finish({started})",
        "reports": f"finish({started}, {last})",
        # The request is checked first, since what has started cannot be taken back.
        "starts": f"MPI_Request& made = {last};\n  made = track({started}, owner)",
    }
    if function.ending == "begins":
        return f"auto& split = begin_split({given[0]});\n  split = {started}"
    return endings.get(function.ending, started)


def body(function: Function) -> str:
    if "cast" in function.flags:
        return "  return handle;"
    if function.returns:
        return f"  return {call(function)};"
    name = f'"{function.symbol}"'
    if "unsupported" in function.flags:
        return f"  return report_unsupported({name}, {owner(function)});"
    start = "" if function.is_tool else f"  const int owner = {owner(function)};\n"
    handled = "tool_class_of(failure)" if function.is_tool else f"report(failure, {name}, owner)"
    return (
        f"{start}  try {{\n  {call(function)};\n  return MPI_SUCCESS;\n"
        f"  }} catch (const std::exception& failure) {{\n  return {handled};\n  }}"
    )


def definition(function: Function) -> str:
    if not function.quick:
        return f"{prototype(function, 'P')} {{\n{body(function)}\n}}"
    given = ", ".join(name for _, name in function.forms())
    return (
        f"[[gnu::noinline]] static {prototype(function, 'general_')} {{\n{body(function)}\n}}\n"
        f'static const char* const name_of_{function.symbol} = "{function.symbol}";\n'
        f"[[gnu::flatten]] {prototype(function, 'P')} {{\n"
        f"  return quick::{function.quick}<general_{function.symbol}, name_of_{function.symbol}>"
        f"({given});\n}}"
    )


def bindings(functions: list[Function], absent: list[str]) -> str:
    """Each MPI_ name is a weak alias of its PMPI_ name, so that a tool can take its place."""
    parts = ['#include "mpi/bindings.hpp"', "using namespace troupe::mpi;", 'extern "C" {']
    for each in functions:
        parts.append(definition(each))
        parts.append(f'[[gnu::weak, gnu::alias("P{each.symbol}")]] {prototype(each, "")};')
    for name in absent:
        parts.append(f'int {name}() {{ return report_unsupported("{name}", 0); }}')
        if name.startswith(("MPI_", "MPIX_")):
            parts.append(f'[[gnu::alias("{name}")]] int P{name}();')
    return "\n".join([*parts, "}", ""])
