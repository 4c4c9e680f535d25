#!/usr/bin/python3
"""Prints tables/runtimes/python/versions.h, from the headers of installed CPythons.

    tools/layouts/python.py INCLUDE_FOLDER... >tables/runtimes/python/versions.h

Each folder holds a Python.h. Give one or more for every minor version, and for its free-threaded
build. All releases of one must agree, and x86-64 with arm64, or nothing is printed.

To add a version, add its folder to those that the header names, adjust FIELDS until it compiles,
and add it to tests/runtimes/test_python.py.
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

COMPILERS = ["x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc"]

PRELUDE = """
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#define FRAME _PyInterpreterFrame
#else
#define FRAME PyFrameObject
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#include <internal/pycore_runtime.h>
#endif
#define PAST_INTERPRETERS(member) \\
    offsetof(_PyRuntimeState, member) - offsetof(_PyRuntimeState, interpreters.head)
#ifdef Py_GIL_DISABLED
#define FREE_THREADED 1
#else
#define FREE_THREADED 0
#endif
"""

FREE_THREADED_ONLY = {"frame_copy_index", "code_copies", "copies_entries"}

# For each member of struct python_offsets: its value in C, from each minor version on.
# "TYPE.MEMBER" is an offset.
FIELDS: dict[str, dict[int, str]] = {
    "runtime_interpreters": {8: "_PyRuntimeState.interpreters.head"},
    "interpreters_main": {8: "PAST_INTERPRETERS(interpreters.main)"},
    "interpreters_main_thread": {8: "PAST_INTERPRETERS(main_thread)"},
    "interpreter_next": {8: "PyInterpreterState.next"},
    "interpreter_threads": {
        8: "PyInterpreterState.tstate_head",
        11: "PyInterpreterState.threads.head",
    },
    "thread_previous": {8: "PyThreadState.prev"},
    "thread_next": {8: "PyThreadState.next"},
    "thread_interpreter": {8: "PyThreadState.interp"},
    "thread_id": {8: "PyThreadState.thread_id"},
    "thread_frame": {8: "PyThreadState.frame", 11: "0", 13: "PyThreadState.current_frame"},
    "thread_base_frame": {15: "PyThreadState.base_frame"},
    "thread_executor": {14: "PyThreadState.current_executor"},
    "thread_cframe": {10: "PyThreadState.cframe", 13: "0"},
    "thread_stack_top": {11: "PyThreadState.datastack_top", 13: "0"},
    "thread_stack_limit": {11: "PyThreadState.datastack_limit", 13: "0"},
    "cframe_frame": {11: "_PyCFrame.current_frame", 13: "0"},
    "cframe_previous": {11: "_PyCFrame.previous", 13: "0"},
    "frame_previous": {8: "FRAME.f_back", 11: "FRAME.previous"},
    "frame_code": {8: "FRAME.f_code", 13: "FRAME.f_executable"},
    "frame_instruction": {8: "FRAME.f_lasti", 11: "FRAME.prev_instr", 13: "FRAME.instr_ptr"},
    "frame_state": {8: "FRAME.f_executing", 10: "FRAME.f_state", 11: "FRAME.owner"},
    "frame_function": {11: "FRAME.f_func", 12: "0"},
    "function_version": {11: "PyFunctionObject.func_version", 12: "0"},
    "frame_copy_index": {14: "FRAME.tlbc_index"},
    "state_suspended": {10: "(uint8_t)FRAME_SUSPENDED", 11: "0"},
    "state_generator": {11: "FRAME_OWNED_BY_GENERATOR"},
    "state_entry": {12: "FRAME_OWNED_BY_CSTACK", 14: "FRAME_OWNED_BY_INTERPRETER"},
    "object_type": {8: "PyObject.ob_type"},
    "object_length": {8: "PyVarObject.ob_size"},
    "type_instance_bytes": {8: "PyTypeObject.tp_basicsize"},
    "code_name": {8: "PyCodeObject.co_name", 11: "PyCodeObject.co_qualname"},
    "code_file": {8: "PyCodeObject.co_filename"},
    "code_lines": {8: "PyCodeObject.co_lnotab", 10: "PyCodeObject.co_linetable"},
    "code_first_line": {8: "PyCodeObject.co_firstlineno"},
    "code_version": {12: "PyCodeObject.co_version"},
    "code_first_traceable": {11: "PyCodeObject._co_firsttraceable"},
    "code_copies": {14: "PyCodeObject.co_tlbc"},
    "instance_bytes_of_code": {8: "sizeof(PyCodeObject)", 11: "PyCodeObject.co_code_adaptive"},
    "copies_entries": {14: "_PyCodeArray.entries"},
    "bytes_data": {8: "PyBytesObject.ob_sval"},
    "text_state": {8: "PyASCIIObject.state"},
    "text_ascii_data": {8: "sizeof(PyASCIIObject)"},
    "text_other_data": {8: "sizeof(PyCompactUnicodeObject)"},
}

# From 3.13 a binary publishes some offsets, in the _Py_DebugOffsets that starts _PyRuntime.
PUBLISHED = {
    "runtime_interpreters": "runtime_state.interpreters_head",
    "interpreter_next": "interpreter_state.next",
    "interpreter_threads": "interpreter_state.threads_head",
    "thread_id": "thread_state.thread_id",
    "thread_frame": "thread_state.current_frame",
    "frame_instruction": "interpreter_frame.instr_ptr",
    "frame_state": "interpreter_frame.owner",
    "code_lines": "code_object.linetable",
}
# These may differ between releases of one version. The binary's word is taken for them.
MOVING = {"runtime_interpreters", "interpreter_next", "interpreter_threads"}

Row = dict[str, int]


def compile_data(compiler: str, folder: Path, definitions: str) -> bytes:
    """The initial bytes of the one variable that some C defines. Nothing is run."""
    with tempfile.TemporaryDirectory() as temporary:
        compiled, data = Path(temporary, "o"), Path(temporary, "data")
        # Debian keeps pyconfig.h apart, for the host's architecture only.
        own = folder.parent / "x86_64-linux-gnu" / folder.name / "pyconfig.h"
        options = ["-include", str(own), "-I", temporary] if own.exists() else []
        stub = Path(temporary, "aarch64-linux-gnu", folder.name, "pyconfig.h")
        stub.parent.mkdir(parents=True)
        stub.touch()
        options += ["-I", str(folder), "-I", str(folder / "internal/mimalloc")]
        command = [compiler, *options, "-w", "-c", "-xc", "-", "-o", str(compiled)]
        subprocess.run(command, input=PRELUDE + definitions, text=True, check=True)
        objcopy = compiler.replace("gcc", "objcopy")
        subprocess.run([objcopy, "-Obinary", "-j.data", compiled, data], check=True)
        return data.read_bytes()


def evaluate(compiler: str, folder: Path, expressions: dict[str, str]) -> Row:
    offset = re.compile(r"^(\w+)\.([\w.]+)$")
    values = ", ".join(offset.sub(r"offsetof(\1, \2)", text) for text in expressions.values())
    data = compile_data(compiler, folder, f"uint32_t values[] = {{{values}}};")
    numbers = [int.from_bytes(data[at : at + 4], "little") for at in range(0, len(data), 4)]
    return dict(zip(expressions, numbers, strict=False))


def text_kind_bit(compiler: str, folder: Path, state_offset: int) -> int:
    """Where a string's three bits of kind start. `compact` and `ascii` must come next."""
    text = "PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};"
    data = compile_data(compiler, folder, text)[state_offset : state_offset + 4]
    bits = int.from_bytes(data, "little")
    lowest = (bits & -bits).bit_length() - 1
    if bits >> lowest != 0b11001:
        sys.exit(f"{folder}: a string's state has changed")
    return lowest


def read_row(compiler: str, folder: Path) -> Row:
    version = {"minor": "PY_MINOR_VERSION", "free_threaded": "FREE_THREADED"}
    row = evaluate(compiler, folder, version)
    expressions = {}
    for name, history in FIELDS.items():
        since = [minor for minor in history if minor <= row["minor"]]
        if since and (row["free_threaded"] or name not in FREE_THREADED_ONLY):
            expressions[name] = history[max(since)]
    if row["minor"] >= 13:
        for name, member in PUBLISHED.items():
            expressions[f"published.{name}"] = f"_Py_DebugOffsets.{member}"
    row |= evaluate(compiler, folder, expressions)
    row["text_kind_bit"] = text_kind_bit(compiler, folder, row["text_state"])
    # How much of each structure has to be copied.
    for prefix in ("thread_", "frame_", "code_"):
        last = max(value for name, value in row.items() if name.startswith(prefix))
        row[f"{prefix}bytes"] = last // 8 * 8 + 8
    return {
        name: value
        for name, value in row.items()
        if value and not (name in MOVING and row["minor"] >= 13)
    }


def release(folder: Path) -> str:
    found = re.search(r'define PY_VERSION\s+"(.*)"', (folder / "patchlevel.h").read_text())
    return found[1] if found else sys.exit(f"{folder} has no version")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    rows: dict[tuple[int, int], Row] = {}
    releases: dict[tuple[int, int], set[str]] = {}
    for folder in map(Path, sys.argv[1:]):
        for compiler in COMPILERS:
            row = read_row(compiler, folder)
            version = row["minor"], row.get("free_threaded", 0)
            if differences := rows.setdefault(version, row).items() ^ row.items():
                sys.exit(f"{folder} with {compiler} differs from the others: {sorted(differences)}")
        releases.setdefault(version, set()).add(release(folder))

    print("/* Generated by tools/layouts/python.py. Do not edit. */\n#pragma once\n")
    print('#include "tables/runtimes/python/layout.h"\n')
    print("/* clang-format off */\nstatic const struct python_version python_versions[] = {")
    for version, row in sorted(rows.items()):
        names = sorted(releases[version], key=lambda name: (len(name), name))
        print(f"    /* From {', '.join(names)}{', free-threaded' * version[1]}. */\n    {{")
        for group in ("offsets", "published"):
            members = [
                f".{name.removeprefix('published.')}={value},"
                for name, value in row.items()
                if name.startswith("published.") == (group == "published")
            ]
            if members:
                text = f".{group}={{{' '.join(members)[:-1]}}},"
                lines = textwrap.wrap(text, 84, initial_indent=" " * 8, subsequent_indent=" " * 12)
                print("\n".join(lines).replace("=", " = "))
        print("    },")
    print("};\n/* clang-format on */")


if __name__ == "__main__":
    main()
