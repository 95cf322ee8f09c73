"""What meson installs: the program's hardening, manual pages, completions and the systemd unit."""

import json
import os
import re
import shutil
import signal
import socket

import pytest

from agents import configure, running
from harness import PROJECT, described, run, wait_for

pytestmark = pytest.mark.shared


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("install", "-C", PROJECT / "build", "--no-rebuild", "--destdir", folder, program="meson")
    return folder / "usr/local"


def spellings(command):
    return {f"--{flag['name']}" for flag in command["flags"]} | {
        f"-{flag['letter']}" for flag in command["flags"] if flag["letter"]}


def test_the_plugin_is_in_a_folder_of_ours_and_no_configuration_is_overwritten(prefix):
    assert list(prefix.parent.parent.rglob("intel_rdt.so")) == [
        prefix / "lib/quietcore/intel_rdt.so"]
    assert not list(prefix.parent.parent.rglob("etc"))
    assert "collector noise" in run("agent", "--check", "--config",
                                    prefix / "share/quietcore/examples/node.json",
                                    program=prefix / "bin/quietcore").stdout


def test_the_packages_and_manifests_have_the_programs_version():
    version = run("--version").stdout.split()[1]
    for path, text in [("debian/changelog", f"quietcore ({version})"),
                       ("packaging/quietcore.spec", f"Version:        {version}\n"),
                       ("examples/kubernetes/agent.yaml", f"quietcore:{version}\n"),
                       ("examples/kubernetes/qualify.yaml", f"quietcore:{version}\n")]:
        assert text in (PROJECT / path).read_text(), path


@pytest.mark.parametrize("file", ["bin/quietcore", "lib/quietcore/intel_rdt.so"])
def test_it_is_hardened(prefix, file):
    text = run("-W", "-h", "-l", "-d", "--dyn-syms", prefix / file, program="readelf").stdout
    for sign in (r"Type: +DYN", "GNU_RELRO", "BIND_NOW", r"GNU_STACK .* RW ", "__stack_chk_fail",
                 "__vsnprintf_chk"):
        assert re.search(sign, text), sign


def test_each_flag_is_in_the_help_the_manual_page_and_the_docs(prefix):
    def man(name):
        done = run("--warnings", "-l", prefix / f"share/man/man1/{name}.1", program="man",
                   env={"PATH": os.environ["PATH"], "LC_ALL": "C"})
        assert done.stderr == ""
        return " ".join(done.stdout.split())
    overview = man("quietcore")
    for command in described():
        name = "quietcore-" + command["name"].replace(" ", "-")
        page, shown = man(name), run(*command["name"].split(), "--help")
        topic = command["name"].split()[0].replace("hwnoise", "osnoise")
        docs = (PROJECT / f"docs/{topic}.md").read_text()
        assert f"{name}(1)" in overview
        for flag in command["flags"]:
            assert f"--{flag['name']}" in page and flag["help"] in page
            assert flag["help"] in " ".join((shown.stdout + shown.stderr).split())
            assert flag["name"] in ("help", "root") or f"--{flag['name']}" in docs, topic


def bash_offers(prefix, *typed):
    script = ('. "$1"; shift; COMP_WORDS=(quietcore "$@"); COMP_CWORD=$#; _quietcore; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return set(run("-c", script, "bash", prefix / "share/bash-completion/completions/quietcore",
                   *typed, program="bash", cwd=PROJECT).stdout.split())


def test_bash_completes_commands_flags_and_values(prefix):
    for command in described():
        assert bash_offers(prefix, *command["name"].split(), "-") == spellings(command)
    for typed, offers in [(["r"], "report rdt"), (["osnoise", "h"], "hist"),
                          (["tune", "u"], "undo"), (["tune", "export", "s"], "script systemd"),
                          (["why", "--engine", ""], "probe tracer"), (["why", "-d", ""], ""),
                          (["why", "--engine", "=", "t"], "tracer"),
                          (["report", "REA"], "README.md"),
                          (["why", "--out", "doc"], "docs"), (["why", "--", "taskse"], "taskset")]:
        assert bash_offers(prefix, *typed) == set(offers.split()), typed
    assert str(os.getpid()) in bash_offers(prefix, "why", "-p", "")


@pytest.mark.parametrize("option", [["why", "--engine"], ["stat", "--read"], ["stat", "--per"],
                                    ["agent", "--loglevel"], ["why", "--source"]])
def test_each_offered_value_is_accepted(prefix, option):
    offers = bash_offers(prefix, *option, "")
    assert len(offers) > 1
    for value in offers:
        run(*option, value, "--help")


def test_zsh_completes_commands_flags_and_values(prefix, tmp_path):
    def tmux(*arguments):
        return run("-S", tmp_path / "socket", *arguments, program="tmux").stdout
    (tmp_path / ".zshrc").write_text(f"fpath+=({prefix}/share/zsh/site-functions)\n"
                                     "autoload compinit; compinit -u -D; PS1='ready '\n")
    tmux("new", "-d", "-c", PROJECT, "env", f"ZDOTDIR={tmp_path}", "zsh", "-d")
    try:
        wait_for(lambda: "ready" in tmux("capture-pane", "-p"), "the prompt")
        for typed, rest in [("wh", "y"), ("osnoise hi", "st"), ("osnoise hist --buck", "et-size="),
                            ("why -c 1 --engine tr", "acer"), ("report README", ".md"),
                            ("tune ap", "ply"), ("tune apply --bal", "ance"),
                            ("why -- taskse", "t")]:
            tmux("send-keys", "C-u", f"quietcore {typed}", "Tab")
            wait_for(lambda: f"quietcore {typed}{rest}" in tmux("capture-pane", "-p"), typed)
    finally:
        tmux("kill-server")


def test_systemd_accepts_the_unit(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/quietcore.service").read_text()
    (tmp_path / "quietcore.service").write_text(unit.replace("/usr/local", str(prefix)))
    done = run("verify", tmp_path / "quietcore.service", program="systemd-analyze",
               env=os.environ | {"MANPATH": str(prefix / "share/man")})
    assert done.stdout + done.stderr == ""


def test_the_drop_in_for_commands_keeps_roots_rights_beside_the_others(prefix, tmp_path):
    shutil.copy(prefix / "lib/systemd/system/quietcore.service", tmp_path)
    shutil.copytree(PROJECT / "examples/systemd", tmp_path / "quietcore.service.d")
    done = run("security", "--offline=true", "--json=short", tmp_path / "quietcore.service",
               program="systemd-analyze")
    withheld = [row["name"] for row in json.loads(done.stdout)
                if row["name"].startswith("CapabilityBoundingSet") and row["set"]]
    # The unit's ProtectKernelModules= and ProtectKernelLogs= take these two.
    assert sorted(withheld) == ["CapabilityBoundingSet=~CAP_SYSLOG",
                                "CapabilityBoundingSet=~CAP_SYS_MODULE"]


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_service_manager_hears_of_each_state_and_no_child_can_speak(tmp_path, is_abstract):
    def states_until(last):
        heard = [""]
        while not heard[-1].startswith(last):
            heard.append(manager.recv(4096).decode().split("\n", 1)[1])
        return [state for state in heard[1:] if state != "WATCHDOG=1" or state == last]
    (tmp_path / "child").write_text('#!/bin/sh\necho "told value=${#NOTIFY_SOCKET}"\n')
    (tmp_path / "child").chmod(0o755)
    config = configure(tmp_path, {"customcmd": {"commands": [f"{tmp_path}/child"]}})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * is_abstract + f"{tmp_path}/n")
        manager.settimeout(60)
        with running(config, env=os.environ | {"NOTIFY_SOCKET": "@" * is_abstract + f"{tmp_path}/n",
                                               "WATCHDOG_USEC": "2000000"}) as agent:
            assert states_until("WATCHDOG=1") == ["READY=1", "WATCHDOG=1"]
            assert agent.more("told")[0].value == 0 and states_until("WATCHDOG=1") == ["WATCHDOG=1"]
            agent.process.send_signal(signal.SIGHUP)
            assert states_until("READY") == ["RELOADING=1", "READY=1\nSTATUS="]
            config.write_text("{")
            agent.process.send_signal(signal.SIGHUP)
            assert "refused" in states_until("READY")[1]
        assert states_until("STOPPING") == ["STOPPING=1"]


@pytest.mark.parametrize("collectors, sink, status", [
    ({"likwid": {}}, {"type": "questdb"}, 0), ({"memstt": {}}, None, 1),
    ({"memstat": {"numa_stats": 7.5}}, None, 1), ({}, {"type": "stdot"}, 1),
    ({}, {"type": "http"}, 1)])
def test_the_units_check_fails_for_a_wrong_part_and_not_for_one_that_we_lack(tmp_path, collectors,
                                                                             sink, status):
    config = configure(tmp_path, collectors | {"loadavg": {}}, {"a": {"type": "stdout"}, "b": sink})
    run("agent", "--config", config, "--check")
    run("agent", "--config", config, "--strict", status=status)
