"""The kinds of parameter that the table names, and how each crosses from Fortran to C to C++."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Form:
    """One parameter of a C function. In each template, {} is its name."""

    c: str
    fortran: str  # Its declaration in the module. Empty if Fortran has no such parameter.
    from_fortran: str = "{}"  # The C argument, given what Fortran has passed.
    passed: str = ""  # The C type of that, if it differs from c.
    large: str = ""  # Its type in the function with large counts, if that differs.
    suffix: str = ""  # What follows its name in C.


@dataclass(frozen=True)
class Kind:
    """One or more parameters of a C function, which make one argument of its implementation."""

    forms: tuple[Form, ...]
    cpp: str  # Empty if the implementation does not get it.
    argument: str = "{0}"  # {0}, {1} and so on are the names of the forms.
    owner: str = ""  # The handle of the object whose error handler hears of a failure.


INTEGER = "integer :: {}"
INTEGERS = "integer :: {}(*)"
LONG = "integer(kind=8) :: {}"
LONGS = "integer(kind=8) :: {}(*)"
LOGICAL = "logical :: {}"
TEXT = "character(len=*) :: {}"
TEXTS = "character(len=*) :: {}(*)"
ANYTHING = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: {0}\ntype(*) :: {0}(*)"
OUT = 'out({0}, "{0}")'


def scalar(c: str, fortran: str = INTEGER, large: str = "") -> Form:
    return Form(c, fortran, "*{}", f"const {c}*", large)


def one(form: Form, cpp: str, argument: str = "{0}", owner: str = "") -> Kind:
    return Kind((form,), cpp, argument, owner)


def texts_at_root(c: str, from_fortran: str, programs: str) -> Kind:
    """Strings of a spawn. Only the root has to set them, so other ranks read no program's."""
    count = f"is_root(*root, *comm) ? {programs} : 0"
    return one(Form(c, TEXTS, from_fortran % count, "char*"), c)


def array(element: str, fortran: str = INTEGERS, from_fortran: str = "{}") -> Kind:
    return one(Form(f"{element}*", fortran, from_fortran), f"{element}*")


def raw(c: str) -> Kind:
    """A C type that passes through unchecked. Fortran has no such thing, and gives a null."""
    return one(Form(c, ANYTHING, "{{}}", "void*"), c)


def function(c: str) -> Kind:
    return one(Form(f"{c}*", "external :: {}"), f"{c}*")


INT = scalar("int")
AINT = scalar("MPI_Aint", LONG)
WIDE = scalar("int", large="MPI_Count")
TYPE = scalar("MPI_Datatype")
SOURCE = Form("const void*", ANYTHING, "buffer_of({})", "void*")
BUFFER = Form("void*", ANYTHING, "buffer_of({})")
WIDES = Form("const int*", INTEGERS, large="const MPI_Count*")
DISPLACEMENTS = Form("const int*", INTEGERS, large="const MPI_Aint*")
AINTS = Form("const MPI_Aint*", LONGS)
TYPES = Form("const MPI_Datatype*", INTEGERS)
STRING = Form("const char*", TEXT, "text_in{{{0}, {0}_length}}")
WORD = replace(STRING, from_fortran="text_in{{{0}, {0}_length, true}}")
STATUS = Form("MPI_Status*", INTEGERS, "status_of({})")
FILE = Form("MPI_File", INTEGER, "MPI_File_f2c(*{})", "const MPI_Fint*")
FILE_OUT = Form("MPI_File*", INTEGER, "file_out{{{}}}", "MPI_Fint*")
FILE_OWNER = "owner_of_file({0})"

KINDS: dict[str, Kind] = {
    "int": one(INT, "int"),
    "bool": one(scalar("int", LOGICAL), "bool", "{0} != 0"),
    "wide": one(WIDE, "MPI_Count"),
    "count": one(WIDE, "MPI_Count", 'counted({0}, "{0}")'),
    "unit": one(scalar("int", large="MPI_Aint"), "MPI_Aint"),
    "aint": one(AINT, "MPI_Aint"),
    "bytes": one(scalar("MPI_Aint", LONG, "MPI_Count"), "MPI_Aint"),
    "offset": one(scalar("MPI_Offset", LONG), "MPI_Offset"),
    "long": one(scalar("MPI_Count", LONG), "MPI_Count"),
    "short_aint": one(Form("MPI_Aint", INTEGER, "*{}", "const MPI_Fint*"), "MPI_Aint"),
    "int*": one(Form("int*", INTEGER), "int&", OUT),
    "index*": one(Form("int*", INTEGER, "indices_out{{{}}}"), "int&", OUT),
    "length*": one(Form("int*", INTEGER, "length_out{{{}}}"), "int&", OUT),
    "bool*": one(Form("int*", LOGICAL), "bool&", 'converted<bool>{{{0}, "{0}"}}'),
    "wide*": one(
        Form("int*", INTEGER, large="MPI_Count*"), "MPI_Count&", 'widened({0}, "{0}")'
    ),
    "unit*": one(Form("int*", INTEGER, large="MPI_Aint*"), "MPI_Aint&", 'widened({0}, "{0}")'),
    "aint*": one(Form("MPI_Aint*", LONG), "MPI_Aint&", OUT),
    "bytes*": one(Form("MPI_Aint*", LONG, large="MPI_Count*"), "MPI_Aint&", OUT),
    "offset*": one(Form("MPI_Offset*", LONG), "MPI_Offset&", OUT),
    "long*": one(Form("MPI_Count*", LONG), "MPI_Count&", OUT),
    "short_aint*": one(
        Form("MPI_Aint*", INTEGER, "address_out{{{}}}", "MPI_Fint*"), "MPI_Aint&", OUT
    ),
    "int[]": array("const int"),
    "int*[]": array("int"),
    "bool[]": array("const int", "logical :: {}(*)"),
    "bool*[]": array("int", "logical :: {}(*)"),
    "index*[]": array("int", from_fortran="indices_out{{{}, outcount}}"),
    "weights[]": array("const int", ANYTHING, "weights_of({})"),
    "weights*[]": array("int", ANYTHING, "weights_of({})"),
    "aint*[]": array("MPI_Aint", LONGS),
    "type[]": array("const MPI_Datatype"),
    "type*[]": array("MPI_Datatype"),
    "request[]": array("const MPI_Request"),
    "request*[]": array("MPI_Request"),
    "wide[]": one(WIDES, "integers"),
    "bytes[]": one(replace(AINTS, large="const MPI_Count*"), "integers"),
    "short_aint[]": one(
        Form("MPI_Aint*", INTEGERS, "addresses_in({}, *count).data()", "const MPI_Fint*"),
        "integers",
    ),
    "ranges": one(
        Form("int", INTEGERS, suffix="[][3]"), "const int*", "reinterpret_cast<const int*>({0})"
    ),
    "source": one(SOURCE, "const void*"),
    "buffer": one(BUFFER, "void*"),
    "pointer": one(Form("void*", ANYTHING), "void*"),
    "text": one(STRING, "std::string_view", 'text_of({0}, "{0}")'),
    "word": one(WORD, "std::string_view", 'text_of({0}, "{0}")'),
    "name": one(WORD, "const char*"),
    "names": texts_at_root("char**", "names_in({0}, {0}_length, %s)", "*count"),
    "words": texts_at_root("char**", "argument_list_in({0}, {0}_length, %s)", "1"),
    "words[]": texts_at_root("char***", "argument_lists_in{{{0}, {0}_length, %s}}", "*count"),
    "codes": array("int", from_fortran="codes_of({})"),
    "info[]": array("const MPI_Info"),
    "text*": one(Form("char*", TEXT, "text_out{{{0}, {0}_length}}"), "char*"),
    "label": Kind((Form("char*", ""), Form("int*", "")), "label", "label{{{0}, {1}}}"),
    "status": one(
        replace(STATUS, c="const MPI_Status*", passed="MPI_Status*"),
        "const MPI_Status&",
        "given_status({0})",
    ),
    "status&": one(STATUS, "MPI_Status&", "given_status({0})"),
    "status*": one(STATUS, "MPI_Status*", "wanted_status({0})"),
    "status*[]": one(STATUS, "MPI_Status*", "wanted_statuses({0})"),
    "hints": one(scalar("MPI_Info"), "const hints&", "hints_of({0})"),
    "request": one(scalar("MPI_Request"), "MPI_Request"),
    "request*": one(Form("MPI_Request*", INTEGER), "MPI_Request&", OUT),
    "message*": one(Form("MPI_Message*", INTEGER), "MPI_Message&", OUT),
    "file": one(FILE, "open_file&", "find<open_file>(handle_of_file({0}))", FILE_OWNER),
    "any_file": one(FILE, "error_owner&", "file_or_default({0})", FILE_OWNER),
    "file*": one(FILE_OUT, "MPI_File&", OUT),
    "file&": one(FILE_OUT, "MPI_File&", OUT, "owner_of_file({0} != nullptr ? *{0} : nullptr)"),
    "target": Kind(
        (INT, AINT, WIDE, TYPE), "const target_data&", "target_data{{{0}, {1}, {2}, {3}}}"
    ),
    "form": Kind((), "bool", "{is_large}"),
    "variadic": Kind((Form("...", ""),), ""),
    "main_count": one(Form("int*", "", "nullptr"), ""),
    "main_arguments": one(Form("char***", "", "nullptr"), ""),
    "argument_count": one(Form("int", "", "0"), ""),
    "arguments": one(Form("char**", "", "nullptr"), ""),
}

for _way, _memory in (("from", SOURCE), ("into", BUFFER)):
    _BLOCKS = "blocks{{{0}, {1}, {2}, {3}}}"
    KINDS[_way] = Kind((_memory, WIDE, TYPE), "const data&", "data{{{0}, {1}, {2}}}")
    KINDS[_way + "v"] = Kind((_memory, WIDES, DISPLACEMENTS, TYPE), "const blocks&", _BLOCKS)
    KINDS[_way + "w"] = Kind((_memory, WIDES, DISPLACEMENTS, TYPES), "const blocks&", _BLOCKS)
    KINDS[_way + "a"] = Kind((_memory, WIDES, AINTS, TYPES), "const blocks&", _BLOCKS)

# A handle is looked up; with ? it is not, with * it is a result, and with & it is both.
for _name, _c, _cpp, _handles_errors in (
    ("comm", "MPI_Comm", "communicator", True),
    ("win", "MPI_Win", "window", True),
    ("session", "MPI_Session", "session", True),
    ("errhandler", "MPI_Errhandler", "error_handler", False),
    ("group", "MPI_Group", "process_group", False),
    ("type", "MPI_Datatype", "datatype", False),
    ("op", "MPI_Op", "reduce_op", False),
    ("info", "MPI_Info", "info", False),
):
    _OWNER = "{0}" if _handles_errors else ""
    _POINTER = Form(f"{_c}*", INTEGER)
    KINDS[_name] = one(scalar(_c), f"{_cpp}&", f"find<troupe::mpi::{_cpp}>({{0}})", _OWNER)
    KINDS[_name + "?"] = one(scalar(_c), _c)
    KINDS[_name + "*"] = one(_POINTER, f"{_c}&", OUT)
    KINDS[_name + "&"] = one(_POINTER, f"{_c}&", OUT, _OWNER and "{0} != nullptr ? *{0} : 0")


def kind_of(text: str) -> Kind:
    if text.startswith("{"):
        return raw(text[1:-1])
    if text.startswith("function:"):
        return function(text.removeprefix("function:"))
    return KINDS[text]
