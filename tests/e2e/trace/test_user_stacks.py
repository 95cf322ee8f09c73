"""The user stacks of real programs, taken with ptrace and named by the table of stacks."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, descendants, needs_root, started, stat_fields, wait_for, words

pytestmark = [needs_root, pytest.mark.shared]

PROGRAMS = Path(__file__).parent / "programs"
CHAIN = ["inner", "middle", "outer", "main"]
OTHER_CHAIN = ["other", "middle", "outer", "main"]
WITHOUT_PERF = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
VARIANTS = {
    "plain": [],
    "other": ["-DINNER=other", "-Wl,--build-id=0x07e4"],
    "fixed": ["-no-pie"],
    "fixed-other": ["-no-pie", "-DINNER=other"],
    "static": ["-static"],
    "static-other": ["-static", "-DINNER=other"],
    "no-id": ["-Wl,--build-id=none"],
    "no-id-other": ["-Wl,--build-id=none", "-DINNER=other"],
    "plain.so": ["-shared"],
    "other.so": ["-shared", "-DINNER=other"],
}

each_mode = pytest.mark.parametrize("prefix", [[], WITHOUT_PERF], ids=["followed", "unfollowed"])


def call(*command):
    return subprocess.check_output(words(*command), encoding="utf-8")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Builds a variant of parked.c, without frame pointers, when it is first asked for."""
    folder = tmp_path_factory.mktemp("built")

    def build(name):
        defines = [flag for flag in VARIANTS[name] if flag.startswith("-D")]
        code = folder / f"parked{len(defines)}.o"
        if not code.exists():
            call("gcc", "-O2", "-fPIC", "-fomit-frame-pointer", "-fno-align-functions", *defines,
                 "-c", "-o", code, PROGRAMS / "parked.c")
        if not (folder / name).exists():
            call("gcc", *VARIANTS[name], "-o", folder / name, code)
        return folder / name
    return build


def tell(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()


class Table:
    def __init__(self, process):
        self.process = process
        self.note = None
        assert process.stdout.readline() == "true\n", process.stderr.read()

    def ask(self, line):
        tell(self.process, line)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return json.loads(answer)

    def take(self, program, command, pid=None):
        """Sends the program to a place, takes its stack there, and leaves it waiting."""
        tell(program, command)
        own_ids = program.stdout.readline().split()
        pid, tid = (pid, pid) if pid else map(int, own_ids)
        wait_for(lambda: stat_fields(tid)[0] == "S", "the program to wait")
        assert self.ask(f"take {pid} {tid}")
        return pid

    def name(self):
        answer = self.ask("name")
        self.note = answer["note"]
        return answer["stacks"]

    def stack(self, program, command="call", pid=None):
        self.take(program, command, pid)
        [frames] = self.name()
        tell(program, "")
        return frames


@contextlib.contextmanager
def opened(*prefix, flags=()):
    with started(*prefix, BUILD / "tests/name_stacks", *flags) as process:
        yield Table(process)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == 0, errors


@pytest.fixture
def table():
    with opened() as table:
        yield table


@contextlib.contextmanager
def running(*command):
    """A program that has mapped all its code."""
    with started(*command) as program:
        tell(program, "storm 0")
        assert program.stdout.readline() == "done\n"
        yield program


def finish(program):
    program.communicate("\n", timeout=60)


def has_run(frames, run):
    return any(frames[at:at + len(run)] == run for at in range(len(frames)))


def unnamed(frames, file):
    return [frame for frame in frames if re.fullmatch(rf"{file}\+0x[0-9a-f]+", frame)]


@each_mode
@pytest.mark.parametrize("variant", ["plain", "fixed", "static"])
def test_a_program_that_was_running_has_all_its_frames(built, variant, prefix):
    with running(built(variant)) as program:
        with opened(*prefix) as table:
            frames = table.stack(program)
    assert frames[:5] == ["read", *CHAIN] and frames[-1] == "_start"
    assert table.note == ""


def test_a_program_that_has_ended_has_all_its_frames(built, table):
    with started(built("plain")) as program:
        table.take(program, "call")
        finish(program)
    assert table.name()[0][:5] == ["read", *CHAIN]


def test_a_forked_child_that_has_ended_has_its_parents_code(built):
    with running(built("plain")) as program:
        with opened() as table:
            child = table.take(program, "fork")
            tell(program, "")
            wait_for(lambda: stat_fields(child) is None, "the child to end")
            assert table.name()[0][:5] == ["read", *CHAIN]


def test_a_thread_has_its_own_stack(built, table):
    with started(built("plain")) as program:
        frames = table.stack(program, "thread")
    assert frames[:5] == ["read", "inner", "middle", "outer", "in_thread"] and "main" not in frames


def test_a_return_address_at_a_functions_end_names_that_function(built, table):
    with started(built("plain")) as program:
        assert table.stack(program, "end")[1:5] == ["inner", "never_returns", "ends_with_call",
                                                    "main"]


def test_a_signal_handler_leads_to_what_it_interrupted(built, table):
    with started(built("plain")) as program:
        frames = table.stack(program, "signal")
    assert frames[:4] == ["read", "inner", "handler", "[signal]"]


def test_the_vdso_leads_to_its_caller(built, table):
    with started(built("plain")) as program:
        tell(program, "clock")
        program.stdout.readline()

        def in_vdso():
            assert table.ask(f"take {program.pid} {program.pid}")
            [frames] = table.name()
            assert has_run(frames, ["read_clock", "main"])
            return has_run(frames[1:], ["clock_gettime", "read_clock"])
        wait_for(in_vdso, "a sample in the vDSO")


def test_each_side_of_an_exec_has_its_own_names(built, table):
    """Both programs have their functions at the same addresses."""
    with started(built("fixed")) as program:
        table.take(program, "call")
        table.take(program, f"\nexec {built('fixed-other')}\ncall")
        before, after = table.name()
    assert before[1:5] == CHAIN and after[1:5] == OTHER_CHAIN


@each_mode
def test_a_listing_from_after_an_exec_names_nothing_before_it(built, prefix):
    with running(built("static")) as program:
        with opened(*prefix) as table:
            table.take(program, "call")
            table.take(program, f"\nexec {built('static-other')}\ncall")
            before, after = table.name()
    assert before == [] and after[1:5] == OTHER_CHAIN


def test_a_library_that_takes_anothers_place_has_its_own_names(built, table):
    with started(built("plain")) as program:
        table.take(program, f"library {built('plain.so')}")
        table.take(program, f"\nlibrary {built('other.so')}")
        before, after = table.name()
    assert before[1:5] == ["inner", "middle", "outer", "in_library"]
    assert after[1:5] == ["other", "middle", "outer", "in_library"]


@pytest.mark.parametrize("is_library", [False, True])
def test_a_replaced_file_is_read_through_its_process(built, table, tmp_path, is_library):
    suffix = ".so" * is_library
    file = shutil.copy(built("plain" + suffix), tmp_path / "file")
    with started(built("plain") if is_library else file) as program:
        table.take(program, f"library {file}" if is_library else "call")
        os.replace(shutil.copy(built("other" + suffix), tmp_path / "new"), file)
        assert table.name()[0][1:4] == CHAIN[:3]


def test_a_file_that_was_overwritten_gives_no_wrong_names(built, table, tmp_path):
    file = shutil.copy(built("plain"), tmp_path / "file")
    with started(file) as program:
        table.take(program, "call")
        finish(program)
    # A file's times are as coarse as the tick.
    marker = tmp_path / "marker"
    marker.touch()
    ended = marker.stat().st_ctime_ns
    wait_for(lambda: marker.touch() or marker.stat().st_ctime_ns > ended, "the next tick")
    shutil.copy2(built("other"), file)
    with started(file) as program:
        table.take(program, "call")
        before, after = table.name()
    assert before == ["read", *unnamed(before, "file")] and len(before) == 2
    assert after[1:5] == OTHER_CHAIN


def test_a_stripped_function_does_not_get_its_neighbours_name(built, table, tmp_path):
    call("strip", "-o", tmp_path / "lib.so", built("plain.so"))
    with started(built("plain")) as program:
        frames = table.stack(program, f"library {tmp_path / 'lib.so'}")
    start = re.search(r"0*(\w+) t middle", call("nm", built("plain.so")))[1]
    assert frames[1:5] == ["inner", f"lib.so+0x{start}", "outer", "in_library"]


@pytest.mark.parametrize("variant, impostor", [("plain", "other"), ("no-id", "no-id-other")])
@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_debug_link_is_followed_only_to_the_same_build(built, table, tmp_path, variant, impostor,
                                                         is_its_own):
    debug = tmp_path / ".debug/file.debug"
    debug.parent.mkdir()
    call("objcopy", "--only-keep-debug", built(variant), debug)
    call("objcopy", "-S", f"--add-gnu-debuglink={debug}", built(variant), tmp_path / "file")
    if not is_its_own:
        call("objcopy", "--only-keep-debug", built(impostor), debug)
    with started(tmp_path / "file") as program:
        frames = table.stack(program)
    assert frames[1:5] == (CHAIN if is_its_own else unnamed(frames, "file")[:4])


@pytest.fixture
def image(built, tmp_path):
    """A container's files: a stripped program, and where its debug file would be."""
    (tmp_path / "tmp").mkdir()
    call("strip", "-o", tmp_path / "app", built("static"))
    build_id = re.search(r"Build ID: (\w+)", call("readelf", "-n", built("static")))[1]
    debug = tmp_path / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    return tmp_path, debug


@contextlib.contextmanager
def contained(files, setup="true"):
    """Runs /app as process 1, from a mount that only it sees."""
    script = f"mount -t tmpfs none /mnt && cp -a {files}/. /mnt && {setup} && exec chroot /mnt /app"
    with running("unshare", "-mpf", "--kill-child", "sh", "-c", script) as program:
        yield program, descendants(program.pid)[0]


def test_a_container_has_its_own_debug_file_and_perf_map(built, table, image):
    files, debug = image
    call("objcopy", "--only-keep-debug", built("static"), files / "symbols")
    debug.symlink_to("../../../../../../../../symbols")
    with contained(files) as (program, pid):
        frames = table.stack(program, "jit hot", pid)
    assert frames[1:7] == ["inner", "middle", "outer", "hot", "in_written_code", "main"]


@pytest.mark.parametrize("kind", ["link", "fifo"])
def test_a_container_cannot_lead_us_out_of_its_root_or_hold_us_up(built, table, image, kind):
    files, debug = image
    debug.symlink_to(built("static")) if kind == "link" else os.mkfifo(debug)
    with contained(files) as (program, pid):
        frames = table.stack(program, "call", pid)
    assert frames == unnamed(frames, "app") and len(frames) > len(CHAIN)
    assert table.note == ""


@pytest.mark.long
def test_a_dead_mount_costs_only_its_own_names(built, table, image):
    """Nothing answers for this FUSE mount."""
    dead = ("exec 3<>/dev/fuse && mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 "
            "none /mnt/usr/lib/debug")
    with contained(image[0], dead) as (hung, pid), started(built("plain")) as program:
        frames = table.stack(hung, "call", pid)
        assert frames == unnamed(frames, "app") and "too long" in table.note
        assert table.stack(program)[1:5] == CHAIN


def test_a_program_on_an_overlay_has_its_names_after_it_has_ended(built, table):
    """Its parent is still there, and has the same root."""
    script = ("mount -t tmpfs none /mnt && mkdir /mnt/empty /mnt/both && "
              f"mount -t overlay -o lowerdir=/mnt/empty:{built('plain').parent} none /mnt/both && "
              "/mnt/both/plain; echo ended; read line")
    with started("unshare", "-m", "sh", "-c", script) as shell:
        table.take(shell, "end")
        tell(shell, "")
        assert shell.stdout.readline() == "ended\n"
        assert table.name()[0][1:3] == ["inner", "never_returns"]


@contextlib.contextmanager
def jit(*command):
    with started(*command) as program:
        path = Path(f"/tmp/perf-{program.pid}.map")
        try:
            path.unlink(missing_ok=True)
            yield program, path
        finally:
            path.unlink(missing_ok=True)


def test_a_perf_map_is_followed_as_it_grows_and_its_names_stay_text(built, table):
    with jit(built("plain")) as (program, _):
        assert table.stack(program, "jit first one")[4] == "first one"
        assert table.stack(program, "jit \033[2Jnext")[4] == "\\x1b[2Jnext"
        assert table.stack(program, "jit " + "x" * 300)[4] == "x" * 200 + "..."


def test_code_in_shared_memory_is_named_by_the_perf_map(built, table):
    with jit(built("plain")) as (program, _):
        assert table.stack(program, "jit shared")[4:6] == ["shared", "in_written_code"]


@pytest.mark.parametrize("spoil", [lambda path: os.chown(path, 65534, 65534),
                                   lambda path: os.utime(path, (1e9, 1e9))],
                         ids=["another user's", "an earlier process's"])
def test_a_perf_map_that_is_not_the_processs_is_ignored(built, table, spoil):
    with jit(built("plain")) as (program, path):
        table.take(program, "jit wrong")
        spoil(path)
        assert table.name()[0][3:7] == ["outer", "[jit]", "in_written_code", "main"]


def test_records_that_were_lost_give_no_wrong_names(built, table):
    """The table is not polled, so its rings overflow before the exec."""
    with started("taskset", "-c", min(os.sched_getaffinity(0)), built("fixed")) as program:
        assert table.stack(program)[1:5] == CHAIN
        tell(program, "storm 700")
        assert program.stdout.readline() == "done\n"
        tell(program, f"exec {built('fixed-other')}")
        frames = wait_for(lambda: table.stack(program), "the process to be listed")
    assert frames[1:5] == OTHER_CHAIN


def test_a_missing_capability_is_named(built):
    with running(built("plain")) as program:
        with opened(*WITHOUT_PERF, flags=["--without-ptrace"]) as table:
            assert table.stack(program) == []
    assert "CAP_SYS_PTRACE" in table.note


@needs("g++")
def test_cxx_names_are_demangled(table, tmp_path):
    call("g++", "-O2", "-fomit-frame-pointer", "-o", tmp_path / "file", PROGRAMS / "parked.cc")
    with started(tmp_path / "file") as program:
        assert table.stack(program)[:4] == ["read", "book::Side::insert",
                                            "main::{lambda()#1}::operator()", "main"]


@pytest.mark.long
@needs("rustc")
@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_names_are_demangled(table, tmp_path, flags):
    call("rustc", "-O", *flags, "-o", tmp_path / "file", PROGRAMS / "parked.rs")
    with started(tmp_path / "file") as program:
        frames = [frame.replace("<T>", "") for frame in table.stack(program)]
    assert has_run(frames, ["<parked::Side as parked::Wait>::wait", "parked::outer",
                            "parked::main"])
    assert not [frame for frame in frames if frame.startswith(("_Z", "_R"))]


@pytest.mark.long
@needs("node")
def test_node_has_the_functions_of_its_script(table, tmp_path):
    script = """const fs = require('fs'), line = Buffer.alloc(5);
        function inner() {
            fs.readSync(0, line);
            fs.writeSync(1, `${process.pid} ${process.pid}\\n`);
            return fs.readSync(0, line);
        }
        function outer() { return inner() + 1; }
        outer();"""
    with started("env", "-C", tmp_path, "node", "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "-e", script) as program:
        frames = table.stack(program)
        Path(f"/tmp/perf-{program.pid}.map").unlink()
    scripted = [found[1] for frame in frames if (found := re.search(r":\W?(inner|outer) ", frame))]
    assert scripted == ["inner", "outer"] and "node::Start" in frames
