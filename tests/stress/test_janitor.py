"""A heap profile's definitions in tracefs, which take the kernel seconds to let go of."""

from harness import TIMEOUT_SECONDS, UNSPOOL, program, running, wait_until
from probed import PIPES, definitions, has_breakpoints


def test_an_allocator_that_no_target_maps_any_more_lets_go_of_its_mount(tmp_path):
    script = f"""mount -t tmpfs none volume; cp {program("ledger-musl")} volume/app
        sh -c 'echo $$; exec volume/app 1 loop'
        until umount volume 2> /dev/null; do sleep 0.2; done"""
    (tmp_path / "volume").mkdir()
    command = ("unshare", "--mount", UNSPOOL, "record", "--mode", "heap", "sh", "-ec", script)
    with running(*command, cwd=tmp_path, **PIPES) as recorder:
        app = int(recorder.stdout.readline())
        assert recorder.stdout.readline() == "looping\n"
        wait_until(lambda: has_breakpoints(app, "/app"), "its probes")
        recorder.stdin.close()
        wait_until(lambda: recorder.poll() is not None, "umount")
        assert recorder.returncode == 0


def test_a_container_that_ends_with_unspool_leaves_no_definition(tmp_path):
    container = ("unshare", "--pid", "--kill-child", "--mount-proc")
    command = (UNSPOOL, "record", "--mode", "heap", program("ledger-musl"), 1, "loop")
    with running(*container, *command, cwd=tmp_path, **PIPES) as recorder:
        assert recorder.stdout.readline() == "looping\n"
        assert definitions(1)
        recorder.communicate(timeout=TIMEOUT_SECONDS)
        assert recorder.returncode == 0
    assert not definitions(1)
