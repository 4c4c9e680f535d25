"""A heap profile's definitions in tracefs, which take the kernel seconds to let go of."""

import shutil
import subprocess

from harness import UNSPOOL, program, running, wait_until
from probed import PIPES, has_breakpoints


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


def test_a_container_that_ends_with_unspool_leaves_no_mount_busy(tmp_path):
    shutil.copy(program("ledger-musl"), tmp_path / "app")
    script = f"""mkdir volume; mount -t tmpfs none volume; cp app volume
        unshare --pid --fork --mount-proc {UNSPOOL} record --mode heap volume/app 1
        umount volume"""
    subprocess.run(["unshare", "--mount", "sh", "-ec", script], cwd=tmp_path, check=True)
