"""tools/layers, on a small tree of its own."""

import subprocess

import pytest
from harness import ROOT, tool

LAYOUT = (
    "## Layout\n\n| Folder | Job |\n|---|---|\n| `tables/` | |\n| `userspace/base/`, `cli/` | |\n"
)
ONE_WAY = {
    "tables/a.h": "void a(void);",
    "tables/a.c": '#include "tables/a.h"\nvoid a(void) {}',
    "userspace/base/b.h": '#include "tables/a.h"',
    "userspace/base/b.c": '#include "base/b.h"\nvoid b(void) { a(); }',
    "userspace/base/c.c": "void b(void); void c(void) { b(); }",
    "userspace/cli/d.h": "",
}


def check(root, changes):
    files = {"docs/internals/architecture.md": LAYOUT, **ONE_WAY, **changes}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for source in (name for name in files if name.endswith(".c")):
        output = (root / "build" / source).with_suffix(".o")
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [tool("gcc"), "-I.", "-Iuserspace", "-c", "-o", output, source]
        subprocess.run(command, cwd=root, check=True)
    command = [ROOT / "tools/layers", "--root", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_dependencies_that_point_one_way_pass(tmp_path):
    result = check(tmp_path, {})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"tables/e.h": '#include "cli/d.h"'}, ["tables/ may not use userspace/cli/"]),
        ({"tables/sub/e.c": "void c(void); void e(void) { c(); }"}, ["may not use", "e.c uses c"]),
        ({"userspace/new/e.h": ""}, ["userspace/new/ is not in the Layout table"]),
        (
            {"userspace/cli/d.h": '#include "cli/e.h"', "userspace/cli/e.h": '#include "d.h"'},
            ["a cycle", "d.h includes cli/e.h", "e.h includes d.h"],
        ),
        (
            {
                "userspace/base/b.c": "void e(void); void b(void) { e(); }",
                "userspace/base/e.c": "void c(void); void e(void) { c(); }",
            },
            ["a cycle", "b.c uses e", "e.c uses c", "c.c uses b"],
        ),
    ],
    ids=["includes a later folder", "calls one", "unlisted folder", "two headers", "three objects"],
)
def test_each_wrong_dependency_is_one_finding(tmp_path, changes, phrases):
    result = check(tmp_path, changes)
    assert result.returncode == 1
    [finding] = result.stdout.splitlines()
    assert [phrase for phrase in phrases if phrase not in finding] == []
