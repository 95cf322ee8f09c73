"""The packages, each built from this tree and tried in a root that has nothing else."""

import json
import os
import shutil
import tarfile

import pytest

from agents import configure
from harness import CPU, PROJECT, causes, check_result, needs_root, run, wait_for
from planted import check_burn, planting
from roots import bootstrap, inside
from servers import Nats, Store, certificate, free_port, nats_server

pytestmark = [needs_root, pytest.mark.long]


def package(kind, folder):
    return run(kind, folder, program=PROJECT / "scripts/package", timeout=900).stdout.split()


def named(paths, ending):
    return next(path for path in paths if path.endswith(ending) and "dbgsym" not in path)


def check_causes(root, program):
    """With BPF and with user frames, whose libraries the program loads only on demand."""
    with planting("burn"):
        result = check_result(json.loads(inside(root, program, "why", "--force", "-c", CPU, "-d",
                                                "2", "--json", "-").stdout))
    assert result["source"] == "bpf" and causes(result["cpus"][0], kind="irq")
    check_burn(result["cpus"][0])


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian")
    bootstrap(root)
    return root


@pytest.fixture
def debian(pristine, tmp_path):
    run("-a", pristine, tmp_path / "root", program="cp")
    yield tmp_path / "root"
    shutil.rmtree(tmp_path / "root")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return package("deb", tmp_path_factory.mktemp("deb"))


def install(root, deb, *more):
    shutil.copy(named(deb, ".deb"), root / "root/package.deb")
    inside(root, "apt-get", "install", "-y", "--no-install-recommends", "/root/package.deb", *more)


def test_lintian_has_nothing_to_say(deb):
    assert run("--allow-root", "--fail-on", "error,warning", named(deb, ".changes"),
               program="lintian", timeout=600).stdout == ""


def test_the_debian_package_installs_runs_and_purges(deb, debian):
    install(debian, deb)
    check_causes(debian, "quietcore")
    with Store() as store:
        configure(debian / "root", {"loadavg": {}},
                  {"s": store.sink(spool_dir="/var/lib/quietcore")})
        inside(debian, "quietcore", "agent", "--config", "/root/config.json", "--once")
    assert len(store.lines) == 5
    inside(debian, "apt-get", "purge", "-y", "quietcore")
    assert list(debian.rglob("*quietcore*")) == []


def test_the_unit_starts_reloads_and_stops_in_a_guest(deb, debian, tmp_path):
    install(debian, deb, "systemd")
    shutil.copy(PROJECT / "tests/e2e/guest/service.sh", tmp_path)
    log = run("-k", "6.1", "-t", 600, "--systemd", debian, "./service.sh", cwd=tmp_path,
              program=PROJECT / "tests/lab/in-vm", timeout=700).stdout
    assert "has been read again" in log and "Stopped quietcore.service" in log


def test_rpmbuild_builds_the_spec(tmp_path):
    made = package("rpm", tmp_path)
    files = run("-qlp", named(made, f"{os.uname().machine}.rpm"), program="rpm").stdout.split()
    assert named(made, ".src.rpm") and {
        "/usr/bin/quietcore", "/usr/lib/systemd/system/quietcore.service",
        "/etc/quietcore/config.json", "/usr/share/man/man1/quietcore.1"} <= {
        file.removesuffix(".gz") for file in files}


def test_the_portable_build_needs_nothing_else(tmp_path):
    root, port = tmp_path / "root", free_port()
    with tarfile.open(*package("portable", tmp_path)) as archive:
        archive.extractall(root)
    [folder] = os.listdir(root)
    program = f"/{folder}/bin/quietcore"
    check_causes(root, program)
    (root / "etc/pki/tls/certs").mkdir(parents=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    pair = certificate(tmp_path)
    shutil.copy(pair[0], root / "etc/pki/tls/certs/ca-bundle.crt")
    with Store(tls=pair) as store, nats_server(tmp_path, port):
        client = Nats(port)
        client.send("SUB m 1")
        configure(root, {"loadavg": {}}, {
            "web": store.sink(url=f"https://localhost:{store.port}/", spool_dir="/spool"),
            "bus": {"type": "nats", "host": "localhost", "port": port, "subject": "m"},
            "page": {"type": "prometheus", "host": "127.0.0.1", "port": free_port()}})
        assert "skipped" not in inside(root, program, "agent", "--config", "/config.json",
                                       "--once").stderr
        assert wait_for(lambda: store.lines, "the lines") == client.next().splitlines()


def test_the_readmes_two_commands_work_in_a_fresh_root(debian):
    run("clone", "--bare", "--no-local", PROJECT, debian / "root/source", program="git")
    first, second = (line.split("#")[0].replace("sudo ", "") for line in
                     (PROJECT / "README.md").read_text().split("```sh\n")[1].splitlines()[:2])
    inside(debian, "apt-get", "install", "-y", "--no-install-recommends", "git")
    inside(debian, "git", "clone", "file:///root/source", "/root/quietcore")
    assert "% available" in inside(debian, "sh", "-c", f"cd /root/quietcore && {first}").stdout
    print(inside(debian, "bash", "-c", f"cd /root/quietcore && time {second} 2>&1").stdout)
