#!/usr/bin/python3
"""Prints tables/runtimes/ruby/versions.h, from Ruby's own headers.

    tools/layouts/ruby.py SOURCE:PREFIX... >tables/runtimes/ruby/versions.h

Ruby does not install vm_core.h. SOURCE is a folder ruby-X.Y.Z that has it and the generated id.h,
such as an unpacked release. PREFIX is where that minor version is installed, for its configuration
and public headers. All of a minor version must agree, and with layout.h, or nothing is printed.

To add a patch release, check that it has not changed the structures in FIELDS and SAME, and raise
LAST_PATCHES. For a new minor version, also adjust those until they compile. Then run this on it and
the releases that the header names, and add it to tests/runtimes/test_ruby.py.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PRELUDE = """
#include "ruby/ruby.h"
#include "vm_core.h"
#include "iseq.h"
#include "internal/class.h"
#include "internal/imemo.h"
#define ruby_version our_ruby_version
#include "tables/runtimes/ruby/layout.h"
#define AT(type, member) offsetof(struct type, member)
#define CONTEXT(member) AT(rb_execution_context_struct, member)
#define FRAME(member) AT(rb_control_frame_struct, member)
#define BODY(member) AT(rb_iseq_constant_body, member)
#define LINES(member) (BODY(insns_info.member) - BODY(insns_info))
#define KIND(kind) (RUBY_T_IMEMO | (kind) << RUBY_FL_USHIFT)
"""

Minor = tuple[int, int]

# From x.y.0 to this release, the definitions of the structures that we read stayed the same.
LAST_PATCHES: dict[Minor, int] = {(3, 1): 7, (3, 2): 11, (3, 3): 14, (3, 4): 10, (4, 0): 6}

# For each member of struct ruby_offsets: its value in C, from each minor version on.
FIELDS: dict[str, dict[Minor, str]] = {
    "context_native_stack": {(3, 1): "CONTEXT(machine.stack_start)"},
    "frame_bytes": {(3, 1): "sizeof(rb_control_frame_t)"},
    "frame_jit_return": {(3, 1): "FRAME(jit_return)"},
    "body_line_table": {(3, 1): "BODY(insns_info)"},
    "class_path": {(3, 3): "AT(RClass_and_rb_classext_t, classext.classpath)"},
    "class_attached": {
        (3, 3): "AT(RClass_and_rb_classext_t, classext.as.singleton_class.attached_object)"
    },
    "class_is_singleton": {(3, 3): "RUBY_FL_SINGLETON"},
    "last_operator_id": {(3, 1): "tLAST_OP_ID"},
    "array_embedded_length_mask": {(3, 1): "RARRAY_EMBED_LEN_MASK >> RARRAY_EMBED_LEN_SHIFT"},
    "short_strings": {(3, 1): "AT(RString, as.embed.ary) == 8 * SHORT_STRING_BYTES"},
    "tagged_first_line": {(3, 1): "sizeof(((rb_iseq_location_t *)0)->first_lineno) == 8"},
    "jit_fills_frames_late": {(3, 1): "1", (3, 2): "0"},
}

# What layout.h takes to be the same in every version.
SAME = """
    OBJECT_TYPE_MASK == RUBY_T_MASK
    OBJECT_CLASS == RUBY_T_CLASS
    OBJECT_MODULE == RUBY_T_MODULE
    OBJECT_STRING == RUBY_T_STRING
    OBJECT_ARRAY == RUBY_T_ARRAY
    OBJECT_FROZEN == RUBY_FL_FREEZE
    OBJECT_MATCH_HOLDER == KIND(imemo_svar)
    OBJECT_METHOD_ENTRY == KIND(imemo_ment)
    OBJECT_ISEQ == KIND(imemo_iseq)
    OBJECT_KIND_MASK == (KIND(IMEMO_MASK) | RUBY_T_MASK)
    STRING_ON_HEAP == RSTRING_NOEMBED
    ARRAY_EMBEDDED == RARRAY_EMBED_FLAG
    ARRAY_EMBEDDED_LENGTH_SHIFT == RARRAY_EMBED_LEN_SHIFT
    8 * STRING_BYTES == AT(RString, as.heap.ptr)
    8 * OBJECT_LENGTH == AT(RArray, as.heap.len)
    8 * ARRAY_EMBEDDED_ITEMS == AT(RArray, as.ary)
    8 * ARRAY_ITEMS == AT(RArray, as.heap.ptr)
    8 * MATCH_HOLDER_METHOD == AT(vm_svar, cref_or_me)
    8 * METHOD_ENTRY_DEFINITION == AT(rb_callable_method_entry_struct, def)
    8 * METHOD_ENTRY_OWNER == AT(rb_callable_method_entry_struct, owner)
    8 * ISEQ_BODY == AT(rb_iseq_struct, body)
    AT(ruby_context, stack) == CONTEXT(vm_stack)
    AT(ruby_context, stack_words) == CONTEXT(vm_stack_size)
    AT(ruby_context, innermost_frame) == CONTEXT(cfp)
    CONTEXT(machine.stack_start) + 16 == CONTEXT(machine.stack_maxsize)
    AT(ruby_frame, pc) == FRAME(pc)
    AT(ruby_frame, iseq) == FRAME(iseq)
    AT(ruby_frame, environment) == FRAME(ep)
    VM_ENV_DATA_INDEX_ME_CREF == -2 && VM_ENV_DATA_INDEX_FLAGS == 0
    RUBY_FRAME_TYPE_MASK == VM_FRAME_MAGIC_MASK
    RUBY_FRAME_METHOD == VM_FRAME_MAGIC_METHOD
    RUBY_FRAME_BLOCK == VM_FRAME_MAGIC_BLOCK
    RUBY_FRAME_CLASS == VM_FRAME_MAGIC_CLASS
    RUBY_FRAME_TOP == VM_FRAME_MAGIC_TOP
    RUBY_FRAME_C_METHOD == VM_FRAME_MAGIC_CFUNC
    RUBY_FRAME_C_BLOCK == VM_FRAME_MAGIC_IFUNC
    RUBY_FRAME_EVAL == VM_FRAME_MAGIC_EVAL
    RUBY_FRAME_RESCUE == VM_FRAME_MAGIC_RESCUE
    RUBY_FRAME_DUMMY == VM_FRAME_MAGIC_DUMMY
    RUBY_FRAME_FINISH == VM_FRAME_FLAG_FINISH
    AT(ruby_definition, iseq) == AT(rb_method_definition_struct, body.iseq.iseqptr)
    AT(ruby_definition, name_id) == AT(rb_method_definition_struct, original_id)
    AT(ruby_definition, serial) == AT(rb_method_definition_struct, method_serial)
    AT(ruby_body, code_words) == BODY(iseq_size)
    AT(ruby_body, code) == BODY(iseq_encoded)
    AT(ruby_body, path) == BODY(location.pathobj) && PATHOBJ_PATH == 0
    AT(ruby_body, label) == BODY(location.label)
    AT(ruby_body, first_line) == BODY(location.first_lineno)
    sizeof(struct ruby_body) >= BODY(location.code_location) + sizeof(rb_code_location_t)
    AT(ruby_line_table, entries) == LINES(body)
    AT(ruby_line_table, entry_count) == LINES(size)
    AT(ruby_line_table, index) == LINES(succ_index_table)
    sizeof(struct ruby_line_entry) == sizeof(struct iseq_insn_info_entry)
    AT(ruby_line_entry, line) == AT(iseq_insn_info_entry, line_no)
    AT(ruby_line_entry, events) == AT(iseq_insn_info_entry, events)
    RUBY_EVENTS_RETURN == (RUBY_EVENT_END | RUBY_EVENT_RETURN | RUBY_EVENT_B_RETURN)
    RUBY_ID_SCOPE_BITS == RUBY_ID_SCOPE_SHIFT
"""


def read_release(source: str) -> tuple[int, int, int]:
    found = re.search(r"ruby-(\d+)\.(\d+)\.(\d+)", Path(source).name)
    if not found:
        sys.exit(f"{source} is not named ruby-X.Y.Z")
    return int(found[1]), int(found[2]), int(found[3])


def read_row(minor: Minor, source: str, prefix: str) -> dict[str, int]:
    program = [PRELUDE]
    program += [f'_Static_assert({fact}, "");' for fact in SAME.strip().splitlines()]
    program.append("int main(void) {")
    for name, history in FIELDS.items():
        if since := [each for each in history if each <= minor]:
            program.append(f'printf("{name} %d\\n", (int)({history[max(since)]}));')
    program.append("}")

    public = [path.parents[1] for path in Path(prefix).glob("include/ruby-*/**/ruby/config.h")]
    public += Path(prefix).glob("include/ruby-*")
    includes = [f"-I{folder}" for folder in (source, *public, ROOT)]
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-w", "-O1", *includes, "-xc", "-", "-o", f"{folder}/row"]
        subprocess.run(command, input="\n".join(program), text=True, check=True)
        output = subprocess.check_output([f"{folder}/row"], text=True)
    return {name: int(value) for name, value in map(str.split, output.splitlines()) if int(value)}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    rows: dict[Minor, dict[str, int]] = {}
    patches: dict[Minor, set[int]] = {}
    for argument in sys.argv[1:]:
        source, prefix = argument.split(":")
        major, minor, patch = read_release(source)
        row = read_row((major, minor), source, prefix)
        if differences := rows.setdefault((major, minor), row).items() ^ row.items():
            sys.exit(f"{source} differs from the others: {sorted(differences)}")
        patches.setdefault((major, minor), set()).add(patch)

    print("/* Generated by tools/layouts/ruby.py. Do not edit. */\n#pragma once\n")
    print('#include "tables/runtimes/ruby/layout.h"\n')
    print("/* clang-format off */\nstatic const struct ruby_version ruby_versions[] = {")
    for (major, minor), row in sorted(rows.items()):
        known = sorted(patches[major, minor])
        print(f"    /* From {', '.join(f'{major}.{minor}.{patch}' for patch in known)}. */")
        print(f"    {{{major}, {minor}, {LAST_PATCHES[major, minor]}, {{")
        for name, value in row.items():
            print(f"        .{name} = {value},")
        print("    }},")
    print("};\n/* clang-format on */")


if __name__ == "__main__":
    main()
