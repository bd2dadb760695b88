"""Usage: header.py MPICC

Holds the layer's table of calls against an MPI's own header. Each `void *` parameter there must
be a buffer in the table, or its function must be recorded here as needing nothing.
"""

import re
import subprocess
import sys
from pathlib import Path

NEEDS_NOTHING = {
    "It takes an address, and never follows it": """
        MPI_Address MPI_Get_address""",
    "It keeps a value for the program, or for its callbacks": """
        MPI_Attr_put MPI_Comm_set_attr MPI_Type_set_attr MPI_Win_set_attr
        MPI_Keyval_create MPI_Comm_create_keyval MPI_Type_create_keyval MPI_Win_create_keyval
        MPI_Grequest_start MPIX_Grequest_start MPIX_Grequest_class_allocate MPI_Register_datarep
        MPI_T_event_handle_free MPI_T_event_register_callback MPIX_Op_create_x
        MPIX_Comm_create_errhandler_x MPIX_File_create_errhandler_x MPIX_Win_create_errhandler_x
        MPIX_Session_create_errhandler_x""",
    "The parameter is one of Fortran's logical constants": """
        MPI_Abi_get_fortran_booleans MPI_Abi_set_fortran_booleans""",
    "It is a predefined callback for attributes": """
        MPIR_Dup_fn OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN
        OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN
        OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN
        OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN""",
    "The parameter is the program's variable for a pointer": """
        MPI_Alloc_mem MPI_Win_allocate_shared MPI_Win_shared_query
        MPI_Attr_get MPI_Comm_get_attr MPI_Type_get_attr""",
    "The parameter is the program's variable for a handle": """
        MPI_T_cvar_handle_alloc MPI_T_pvar_handle_alloc MPI_T_event_handle_alloc""",
}

BUFFERS = {
    "ARG_SEND_BUFFER",
    "ARG_RECV_BUFFER",
    "ARG_EXTRA_BUFFER",
    "ARG_VALUE",
    "ARG_BASE_POINTER",
}

# A row with an argument in the wrong place would let a buffer through, too.
TYPES = {
    r"ARG_\w+_TYPES?(?<!GPU_TYPE)": "MPI_Datatype",
    r"ARG_COMM\w*": "MPI_Comm",
    r"ARG_WINDOW\w*": "MPI_Win",
    "ARG_DISPLACEMENT": "MPI_Aint",
    "ARG_GROUP": "MPI_Group",
    "ARG_FILE": "MPI_File",
    "ARG_OFFSET": "MPI_Offset",
    "ARG_OP": "MPI_Op",
    "ARG_REQUEST": "MPI_Request",
    "ARG_STATUS": "MPI_Status",
}

SOURCE = """
#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif
#include "calls.h"
#define ROW(symbol, handler, traits, ...) @ #symbol : traits : __VA_ARGS__
MPI_CALLS(ROW)
"""


def read(mpicc):
    """Gives each function's parameters, and each row's traits and arguments."""
    folder = Path(__file__).resolve().parents[2] / "compat/mpi"
    command = [mpicc, "-E", "-P", f"-iquote{folder}", "-x", "c", "-"]
    text = subprocess.run(command, input=SOURCE, stdout=subprocess.PIPE, text=True, check=True)
    header, *rows = text.stdout.split("@")
    header = re.sub(r'"(\\.|[^"\\])*"', "", header)
    header = re.sub(r"\btypedef\b[^;{]*;", "", header)
    # A parameter may have brackets of its own.
    declaration = r"\b(O?MPI[A-Z]*_\w+)\s*\(((?:[^()]|\([^()]*\))*)\)"
    functions = {
        name: [" ".join(each.split()) for each in re.sub(r"\([^()]*\)", "", inside).split(",")]
        for name, inside in re.findall(declaration, header)
    }
    table = {}
    for row in rows:
        name, traits, arguments = row.split(":")
        table[name.strip(' "\n')] = (traits, re.findall(r"\w+", arguments))
    return functions, table


def is_buffer(parameter):
    return re.search(r"\bvoid\b.*[*[]", parameter) is not None


def row_faults(parameters, traits, arguments):
    for place, parameter in enumerate(parameters):
        argument = arguments[place] if place < len(arguments) else "ARG_NONE"
        if is_buffer(parameter) != (argument in BUFFERS):
            yield f"'{parameter}' is {argument} in the table"
        wanted = [name for pattern, name in TYPES.items() if re.fullmatch(pattern, argument)]
        if re.fullmatch(r"ARG_\w+_COUNTS?", argument):
            wanted = ["MPI_Count" if "LARGE" in traits else "int"]
        if wanted and wanted[0] not in re.findall(r"\w+", parameter):
            yield f"'{parameter}' is {argument} in the table, which takes {wanted[0]}"


def faults(functions, table):
    recorded = " ".join(NEEDS_NOTHING.values()).split()
    for name, parameters in sorted(functions.items()):
        is_recorded = re.sub("_c$", "", name) in recorded
        if name in table:
            yield from (f"{name}: {fault}" for fault in row_faults(parameters, *table[name]))
            if is_recorded:
                yield f"{name} is in the table, and also recorded as needing nothing"
        elif any(map(is_buffer, parameters)) and not is_recorded:
            yield f"{name} takes a buffer, but is neither in calls.h nor recorded in header.py"


def main():
    functions, table = read(sys.argv[1])
    takers = [name for name, parameters in functions.items() if any(map(is_buffer, parameters))]
    for name in sorted(takers):
        print(name, "is handled" if name in table else "is not wrapped")
    # These show that the header was understood, and that a missing row would be noticed.
    assert len(takers) > 150, takers
    for name in "MPI_Send", "MPI_Compare_and_swap", "MPI_File_iread_at_all":
        without = {other: row for other, row in table.items() if other != name}
        assert any(fault.startswith(f"{name} takes") for fault in faults(functions, without))
    sys.exit("\n".join(faults(functions, table)) or None)


if __name__ == "__main__":
    main()
