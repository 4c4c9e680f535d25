"""`make install`, the man pages and the bash completion."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT, UNSPOOL, tool, unspool

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


def verbs():
    return re.findall(r"^  ([a-z0-9]+) ", unspool("--help").stdout, re.MULTILINE)


def long_options(verb):
    return re.findall(r"^  (?:-., )?(--[a-z0-9-]+)", unspool(verb, "--help").stdout, re.MULTILINE)


def make(goal, destination):
    variables = [f"BUILD={os.path.relpath(BUILD, ROOT)}", f"DESTDIR={destination}", "PREFIX=/opt/u"]
    subprocess.run([tool("make"), "--silent", "-C", ROOT, goal, *variables], check=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("destination")
    make("install", destination)
    return destination / "opt/u"


def complete(line, folder=None):
    if not os.path.exists(BASH_COMPLETION):
        pytest.skip("bash-completion is not installed")
    script = f"""
        source {BASH_COMPLETION}; source "$1"
        COMP_LINE=$2 COMP_POINT=${{#2}} COMP_WORDS=("${{@:3}}") COMP_CWORD=$(($# - 3))
        _unspool "$3"; printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    line = f"{UNSPOOL} {line}"
    completion = ROOT / "tools/packaging/unspool.bash"
    command = ["bash", "-c", script, "bash", completion, line, *line.split(" ")]
    return set(subprocess.run(command, capture_output=True, text=True, cwd=folder).stdout.split())


def test_the_unit_starts_the_installed_program(prefix):
    assert os.access(prefix / "bin/unspool", os.X_OK)
    unit = (prefix / "lib/systemd/system/unspool.service").read_text()
    assert "\nExecStart=/opt/u/bin/unspool agent\n" in unit


def test_every_command_has_a_man_page_with_all_its_options(prefix):
    def page(name):
        return (prefix / f"share/man/man1/{name}.1").read_text().replace("\\-", "-")

    assert "record" in verbs()
    for verb in verbs():
        assert f"\\fB{verb}\\fR" in page("unspool")
        text = page(f"unspool-{verb}")
        assert [option for option in long_options(verb) if option not in text] == []


def test_the_man_pages_mention_only_options_that_exist():
    for verb in verbs():
        prose = (ROOT / f"tools/packaging/man/unspool-{verb}.scd").read_text()
        ours = re.findall(rf"unspool {verb} .*|\*--[a-z-]+", prose, re.MULTILINE)
        assert set(re.findall(r"--[a-z-]+", " ".join(ours))) <= set(long_options(verb))


def test_installing_again_and_uninstalling_keep_an_edited_configuration(tmp_path):
    make("install", tmp_path)
    config = tmp_path / "etc/unspool/agent.conf"
    config.write_text("[agent]\nfrequency = 7\n")
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [config]
    assert config.read_text() == "[agent]\nfrequency = 7\n"


def test_the_changelogs_newest_release_is_this_version():
    version = unspool("--version").stdout.split()[1]
    assert (
        re.search(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version
    )


def test_the_installed_manifest_runs_this_versions_image(prefix):
    version = unspool("--version").stdout.split()[1]
    assert (
        f" image: unspool:{version}\n" in (prefix / "share/doc/unspool/kubernetes.yaml").read_text()
    )


def test_completion_offers_every_command_and_option():
    assert complete("") == {*verbs(), "--help", "--version"}
    for verb in verbs():
        assert complete(f"{verb} --") == set(long_options(verb))


def test_completion_offers_the_values_that_an_option_takes(tmp_path):
    (tmp_path / "debug").mkdir()
    (tmp_path / "delta.pb.gz").touch()
    assert complete("diff --normalize ") == {"duration", "total"}
    assert complete("report -f s") == {"svg", "speedscope"}
    assert complete("report --debug-dir d", tmp_path) == {"debug"}
    assert complete("report --lines d", tmp_path) == {"debug", "delta.pb.gz"}
