"""The exports' texts. guest/test_tune_guests.py gives them to tuned, systemd and a kernel."""

import configparser

import pytest
import yaml

from harness import run
from trees import thread, write
from tunable import CGROUPS, CPUS, untuned

pytestmark = pytest.mark.shared
FORMATS = ["cmdline", "tuned", "systemd", "openshift", "script"]


def export(root, name, *flags, **files):
    write(root / "machine", untuned() | files)
    return run("tune", "export", name, "-c", "2-3", "--root", root / "machine", *flags)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_says_how_to_remove_it_and_what_it_leaves_out(tmp_path, name):
    printed, saved = export(tmp_path, name), export(tmp_path, name, "--out", tmp_path / "out")
    for guide in printed.stderr, saved.stdout:
        assert "\nTo remove\n" in guide and "--accept transparent-hugepages" in guide
    texts = [path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert texts and all(text in printed.stdout for text in texts)


@pytest.mark.parametrize("files, flags, expected", [
    ({}, ["--with", "skew-tick,nosmt"], "isolcpus=domain,managed_irq,2-3 nohz_full=2-3 "
     "rcu_nocbs=2-3 irqaffinity=0-1 skew_tick=1 nosmt"),
    ({}, ["--balance"], "isolcpus=managed_irq,2-3 nohz_full=2-3 rcu_nocbs=2-3 irqaffinity=0-1"),
    ({"proc/cmdline": "rcu_nocbs=1 irqaffinity=0,2"}, [],
     "isolcpus=domain,managed_irq,2-3 nohz_full=2-3 rcu_nocbs=1-3 irqaffinity=0"),
    ({f"{CGROUPS}/rt/cpuset.cpus.partition": "isolated", f"{CGROUPS}/rt/cpuset.cpus.effective": 2},
     [], "isolcpus=managed_irq,2-3 nohz_full=2-3 rcu_nocbs=2-3 irqaffinity=0-1"),
    ({f"{CGROUPS}/quiet.slice/{name}": text for name, text in [
        ("cpuset.cpus.partition", "isolated"), ("cpuset.cpus.effective", "2-3"),
        ("cpuset.cpus", "2-3")]}, [],
     "isolcpus=domain,managed_irq,2-3 nohz_full=2-3 rcu_nocbs=2-3 irqaffinity=0-1")])
def test_the_command_line_is_merged_with_the_present_one(tmp_path, files, flags, expected):
    assert export(tmp_path, "cmdline", *flags, **files).stdout == expected + "\n"


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_is_the_same_after_apply(tmp_path, name):
    before = export(tmp_path, name).stdout
    root = tmp_path / "machine"
    run("tune", "apply", "-c", "2-3", "--without", "partition,thread-affinity", "--root", root)
    assert run("tune", "export", name, "-c", "2-3", "--root", root).stdout == before


def test_the_tuned_profile(tmp_path):
    profile = configparser.ConfigParser()
    profile.read_string(export(tmp_path, "tuned", "--with", "transparent-hugepages").stdout)
    assert {name: dict(profile[name]) for name in profile.sections()[1:]} == {
        "scheduler": {"isolated_cores": "2-3"}, "irqbalance": {"banned_cpus": "2-3"},
        "sysfs": {"/sys/devices/virtual/workqueue/cpumask": "3",
                  "/sys/kernel/mm/transparent_hugepage/enabled": "never"},
        "sysctl": {"kernel.watchdog_cpumask": "0-1", "vm.stat_interval": "10"},
        "bootloader": {"cmdline_quietcore": "+isolcpus=domain,managed_irq,2-3 nohz_full=2-3 "
                                            "rcu_nocbs=2-3 irqaffinity=0-1"}}


def test_the_performance_profile_covers_every_cpu_and_repeats_no_option_of_the_operator(tmp_path):
    done = export(tmp_path, "openshift", "--with", "idle-poll", **{f"{CPUS}/isolated": 1})
    assert yaml.safe_load(done.stdout)["spec"] == {
        "nodeSelector": {"node-role.kubernetes.io/worker-cnf": ""},
        "cpu": {"isolated": "1-3", "reserved": "0", "balanceIsolated": False},
        "globallyDisableIrqLoadBalancing": True, "additionalKernelArgs": ["idle=poll"]}


def test_systemd_accepts_the_units_and_irqbalance_keeps_its_ban(tmp_path):
    export(tmp_path, "systemd", "--out", tmp_path / "out", **thread(77, "irqbalance", "0"),
           **{"proc/77/environ": "IRQBALANCE_BANNED_CPUS=2\0"})
    units = tmp_path / "out/etc/systemd/system"
    service = units / "quietcore-tune.service"
    service.write_text(service.read_text().replace("=/usr/", f"={tmp_path}/out/usr/"))
    done = run("verify", service, units / "quiet.slice", program="systemd-analyze")
    assert done.stdout + done.stderr == ""
    assert (units / "irqbalance.service.d/quietcore.env").read_text().endswith(
        "\nIRQBALANCE_BANNED_CPUS=e\n")


def test_a_devices_name_stays_one_word_of_the_script(tmp_path):
    script = export(tmp_path, "script", "--with", "rps-mask",
                    **{"sys/class/net/a;b$(c)'/queues/rx-0/rps_cpus": "e"}).stdout
    [line] = [line for line in script.splitlines() if "rps_cpus" in line]
    assert run("-c", f'set_file() {{ printf "%s|" "$@"; }}; {line}', program="sh").stdout == (
        "/sys/class/net/a;b$(c)'/queues/rx-0/rps_cpus|2|")
    run("-n", program="sh", input=script)
