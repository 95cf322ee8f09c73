"""`report` on the results of many nodes."""

import json
import os
import re
import socket

import pytest

from browser import needs_chromium, render
from fleets import RUNTIME_NS, node, plant, save
from harness import CPU, IS_LONG, check_page, refusal, run

pytestmark = pytest.mark.shared
JOB = dict(kind="job", name="211", user="alice")
MARKUP = "<img src=x onerror=alert(1)>\"'&\x1b[31m"


def summary(*arguments):
    return json.loads(run("report", *arguments, "--json", "-").stdout)


def outliers(found):
    return {host["name"]: " | ".join(host["differs"]) for host in found["hosts"] if host["outlier"]}


def planted_fleet():
    nodes = [node(number) for number in range(1000)]
    plant(nodes[17], "thread", "backup", 0.05, owner=dict(kind="unit", name="cron.service"))
    for name in "abcdefgh":
        plant(nodes[230], "thread", f"rank-{name}", 0.004, owner=JOB)
    plant(nodes[401], "irq", "local_timer", 0.02)["host"]["cmdline"] = "console=tty0 console=ttyS0"
    plant(nodes[512], "softirq", "RCU", 0.01)["host"]["kernel"] = "5.10.0-9"
    plant(nodes[640], "irq", "mlx5_comp3", 0.008, cpus=[2])["audit"] = [
        dict(id="irq-affinity", cpus="2", total_ns=0, evidence="", remedy="")]
    for cpu in nodes[777]["cpus"]:
        cpu["surroundings"] = dict(frequency_hz=1.68e9, thermal_throttles=4)
    plant(nodes[808], "nmi", "ghes", 0.0003, cpus=[1], max_ns=3e6)
    nodes[900]["host"]["cmdline"] += " mitigations=off"
    return nodes


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return save(tmp_path_factory.mktemp("fleet"), planted_fleet())


def test_the_planted_nodes_are_first_with_their_reasons(fleet):
    found = summary(fleet)
    wanted = {
        "n0777": "its clock is lower: 1.68 GHz, and that of a typical peer 2.10 GHz"
                 r" \| it has thermal throttling, unlike most peers$",
        "n0017": r"thread backup in unit cron.service takes 5.00% of its time, and none on a",
        "n0230": r"peer [\d.]+% \| Slurm job 211 of alice takes 3.20% of its time, and none on",
        "n0401": r"irq local_timer takes 2.\d+% of its time, and 0.1\d+% on a typical peer"
                 r" \| it lacks the boot option nohz_full=1-3, unlike most peers$",
        "n0512": r"softirq RCU takes 1.00% .* it has kernel 5.10.0-9, and most peers have kernel 6",
        "n0640": r"its CPU 2 loses 0.8\d+%, first of all to irq mlx5_comp3, .* check irq-affinity",
        "n0808": r"^its longest gap is 3.00 ms, led by nmi ghes, and that of a typical peer",
    }
    assert (found["format"], found["version"], found["unread"]) == ("quietcore-summary", 1, [])
    assert [host["name"] for host in found["hosts"][:7]] == [*outliers(found)] == [*wanted]
    for name, reasons in outliers(found).items():
        assert re.search(wanted[name], reasons), reasons
    others = found["hosts"][7:]
    assert others == sorted(others, key=lambda host: -host["noise_share"])
    assert [(host["name"], host["differs"]) for host in others if host["differs"]] == [
        ("n0900", ["it has the boot option mitigations=off, unlike most peers"])]

    cpus = [cpu for result in planted_fleet() for cpu in result["cpus"]]
    causes = {cause["name"]: cause for cause in found["causes"]}
    assert sum(cause["total_ns"] for cause in causes.values()) == sum(
        cpu["noise_ns"] for cpu in cpus)
    assert causes["backup"] == dict(kind="thread", name="backup", hosts=1, count=400,
                                    total_ns=RUNTIME_NS // 5, max_ns=30_000)
    assert causes["ksoftirqd"]["hosts"] == causes["kworker"]["hosts"] == 1000
    assert [owner["name"] for owner in found["owners"]] == ["unit cron.service",
                                                            "Slurm job 211 of alice"]


def test_the_table_fits_a_screen_and_leads_with_the_worst(fleet):
    text = run("report", fleet).stdout
    assert check_page(text).startswith(
        "7 of 1000 nodes stand out among their peers. The worst is n0777: its clock is lower")
    assert "n0900: it has the boot option mitigations=off" in text and text.count("\n") < 90


@pytest.mark.parametrize("size, seeds", [(3, 5), (8, 5), (1000, 1)])
def test_a_healthy_fleet_has_no_outlier(tmp_path, size, seeds):
    for seed in range(1, 1 + seeds * (20 if IS_LONG else 1)):
        found = summary(save(tmp_path, [node(2 * number, seed) for number in range(size)]))
        assert not [host for host in found["hosts"]
                    if host["outlier"] or host["differs"] or not host["judged"]]


def test_a_third_of_the_nodes_cannot_hide_each_other(tmp_path):
    nodes = [plant(node(2 * n), "thread", "miner", 0.01 * (n < 10)) for n in range(30)]
    assert sorted(outliers(summary(save(tmp_path, nodes)))) == [f"n{2 * n:04}" for n in range(10)]


def test_only_nodes_that_were_measured_alike_are_peers(tmp_path):
    nodes = [node(2 * number) for number in range(6)]
    plant(nodes[0], "thread", "x", 0.1)["threshold_ns"] = 200
    plant(nodes[1], "thread", "x", 0.1)["host"]["cpu_model"] = "Gamma"
    hosts = summary(save(tmp_path, nodes))["hosts"]
    assert [(host["judged"], host["outlier"]) for host in hosts] == [
        (False, False)] * 2 + [(True, False)] * 4
    assert "2 nodes were not judged" in run("report", tmp_path).stdout


def test_a_process_that_kept_the_probe_off_a_cpu_is_named(tmp_path):
    nodes = [node(2 * number) for number in range(4)]
    nodes[1]["engine"] = "mixed"
    nodes[1]["cpus"][2] |= dict(engine="passive", occupied="miner is pinned there", busy_ns=1)
    text = check_page(run("report", save(tmp_path, nodes)).stdout)
    assert text.startswith("None of 4 nodes stands out among its peers. 1 node had CPUs in use")
    assert "n0002: CPU 2 was in use: miner is pinned there." in text


def test_the_files_of_one_host_are_summed_and_a_bad_one_is_named(tmp_path):
    runs = [node(0, seed) | dict(start_unix_ns=9 - seed) for seed in (1, 2)]
    blind = node(2)
    blind["cpus"] = [dict(cpu=1, engine="probe", not_measured="it is offline", absent={})]
    save(tmp_path, [*runs, blind])
    (tmp_path / "torn.json").write_text("{")
    os.mkfifo(tmp_path / "pipe.json")
    found = summary(tmp_path)
    [host] = found["hosts"]
    lost_ns = sum(cpu["noise_ns"] for result in runs for cpu in result["cpus"])
    assert (host["files"], host["file"]) == (2, "0.json")
    assert host["noise_share"] == pytest.approx(lost_ns / (8 * RUNTIME_NS))
    assert [tuple(file.values()) for file in found["unread"]] == [
        ("2.json", "no CPU was measured: it is offline"), ("pipe.json", "it is no regular file"),
        ("torn.json", "the file is cut short: it ends on line 1")]
    assert "3 files were left out" in run("report", tmp_path).stdout
    named = summary(tmp_path / "0.json", tmp_path / "0.json", tmp_path / "gone.json")
    assert named["hosts"][0]["files"] == 1
    assert named["unread"] == [dict(file=f"{tmp_path}/gone.json",
                                    reason="No such file or directory")]


def test_what_cannot_be_ranked_is_refused(tmp_path):
    assert "holds no result; quietcore why saves them" in refusal("report", tmp_path)
    (tmp_path / "0.json").write_text("[]")
    assert "no result can be read; 0.json: not a quietcore result" in refusal("report", tmp_path)
    save(tmp_path, [node(0)])
    assert "--folded needs one result" in refusal("report", tmp_path, "--folded", "-")
    assert "no node is in both" in refusal("report", tmp_path, "--compare",
                                           save(tmp_path / "other", [node(2)]))


def test_two_folders_are_compared_node_by_node(tmp_path):
    before, after = ([node(2 * number) for number in range(first, first + 9)] for first in (0, 1))
    plant(before[1], "thread", "backup", 0.08)
    plant(after[4], "irq", "nvme0q1", 0.016)["host"]["kernel"] = "6.12.1"
    folders = [save(tmp_path / "after", after), "--compare", save(tmp_path / "before", before)]
    text = check_page(run("report", *folders).stdout)
    for words in ["8 compared nodes", "Now standing out: n0010.", "No longer standing out: n0002.",
                  "this way after: n0000.", "this way before: n0018.",
                  "n0010: now with kernel 6.12.1.", "thread backup 1.00% 0.0% gone",
                  "irq nvme0q1 0.0% 0.200% new"]:
        assert words in text
    assert re.search(r"change n0002 8.0\d% 0.0\d+% -99.\d% n0010", text)
    hosts = {host["name"]: host for host in summary(*folders)["hosts"]}
    assert hosts["n0002"]["before"]["outlier"] and "before" not in hosts["n0018"]


def test_a_real_run_is_saved_under_its_hosts_name(tmp_path):
    run("why", "--force", "-c", CPU, "-d", "50ms", "--source", "perf", "--json",
        tmp_path / "{host}-a.json")
    [host] = summary(tmp_path)["hosts"]
    assert (host["name"], host["file"]) == (socket.gethostname(), f"{socket.gethostname()}-a.json")


@needs_chromium
@pytest.mark.lengthy
def test_the_page_leads_to_each_node_and_names_stay_text(tmp_path, fleet):
    hostile = plant(node(2), "thread", MARKUP, 0.5, owner=dict(kind="job", name=MARKUP))
    hostile["host"] |= dict(name=MARKUP, kernel=MARKUP, cmdline=MARKUP)
    lonely = node(4)
    lonely["host"]["cpu_model"] = MARKUP
    extra = save(tmp_path / "<b>", [hostile, lonely])
    (extra / "<i>.json").write_text("")
    check_page(run("report", fleet, extra, "--all", "--html", tmp_path / "page.html").stdout)
    shown, page = render(tmp_path), (tmp_path / "page.html").read_text()
    assert not {"img", "script", "b"} & set(shown["tags"]) and not shown["loads"]
    assert "The worst is <img src=x onerror=alert(1)>\"'&\\x1b[31m: it loses 50" in shown["text"]
    assert shown["wide"] <= 1100
    rows = re.findall(r"<a href='#(\w+)'><rect[^>]*><title>(.*?): ", page)
    assert len(rows) == 1002
    places = re.findall(r"<tbody id='(\w+)'><tr[^>]*><td class='name'>([^<]*)", page)
    assert dict(rows) == dict(places)
    # In the first map, n0640 is the fourth row, and only its CPU 2 is hot.
    assert "M2 3.5H3" in re.search(r"<path class='heat4' d='([^']*)'", page)[1]
