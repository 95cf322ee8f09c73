"""Lines keep their names, times and hosts on their way to a store or a Prometheus page."""

import subprocess
import time

import pytest

from agents import configure, once, relay
from harness import run, wait_for
from servers import Store, ask, free_port

pytestmark = pytest.mark.shared


def scripted(folder, content, **keys):
    (folder / "lines").write_bytes(content)
    return once(configure(folder, {"customcmd": {"files": [str(folder / "lines")]} | keys}))[0]


def test_a_scripts_times_are_inferred_unless_their_precision_is_given(tmp_path):
    content = b"".join(b"a value=1 17%s\n" % (b"0" * zeroes) for zeroes in (8, 11, 14, 17))
    assert [line.time_ns for line in scripted(tmp_path, content + b"a value=1 5\n")] == [
        17 * 10**17] * 4 + [5]
    assert scripted(tmp_path, b"a value=1 1700000000", precision="ms")[0].time_ns == 17 * 10**14


def test_a_byte_order_mark_is_no_part_of_a_name(tmp_path):
    files = ["a value=1\r\n", "# a comment\n", "a value=2\n", ""]
    lines = scripted(tmp_path, b"".join(text.encode("utf-8-sig") for text in files))
    assert [(line.name, line.value) for line in lines] == [("a", 1), ("a", 2)]


def test_a_request_may_give_minutes_hours_and_the_cluster(tmp_path):
    with relay(tmp_path, {"out": {"type": "stdout"}}) as agent:
        for path, body in [("/?precision=m", "a value=1 28000000"),
                           ("/?precision=h", "a value=1 5"),
                           ("/?cluster=x%20y", "a value=1 1\na,cluster=own value=1 1"),
                           ("/?cluster=", "\ufeffa value=1 1")]:
            assert ask(agent.port, path, body.encode())[0] == 200
    assert [(line.time_ns // 10**9, line.tags.get("cluster")) for line in agent.lines("a")] == [
        (28000000 * 60, None), (5 * 3600, None), (1, r"x\ y"), (1, "own"), (1, None)]


def test_hosts_that_cc_metric_store_would_merge_are_warned_of(tmp_path):
    with Store() as store, relay(tmp_path, {
            "s": store.sink(url=f"http://127.0.0.1:{store.port}/api/write")}) as agent:
        ask(agent.port, "/", "a,host=node7 value=1\na,host=node8 value=2")
    assert "host=node7 and host=node8 (hostname wins over host" in agent.log()


def test_a_collector_gets_one_warning_of_overwrites(tmp_path):
    for folder in ["proc", "sys/devices/system/cpu"]:
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "sys/devices/system/cpu/online").write_text("0\n")
    (tmp_path / "proc/diskstats").write_text(
        "".join(f"8 {i} sd{letter}{' 1' * 17}\n" for i, letter in enumerate("ab")))
    with Store() as store:
        config = configure(tmp_path, {"iostat": {}},
                           {"s": store.sink(url=f"http://127.0.0.1:{store.port}/api/write")})
        log = run("agent", "--config", config, "--once", "--root", tmp_path).stderr
    assert len({line.split(",")[0] for line in store.lines}) > 10
    assert log.count("would overwrite") == 1 and "metric of IOstatCollector" in log


def page_after(folder, *lines):
    port = free_port()
    with relay(folder, {"p": {"type": "prometheus", "host": "127.0.0.1", "port": port,
                              "expire_after": "10m"}}) as agent:
        ask(agent.port, "/", "\n".join([*lines, "last value=1"]))
        page = wait_for(lambda: "last 1" in (text := ask(port)[1]) and text, "the page")
    judged = subprocess.run(["promtool", "check", "metrics"], input=page, text=True,
                            capture_output=True)
    assert "error" not in judged.stderr
    return sorted(line for line in page.splitlines() if line[0] != "#" and line != "last 1")


@pytest.mark.parametrize("order", [1, -1])
def test_names_are_disambiguated_only_where_they_would_collide(tmp_path, order):
    lines = ["cycles:u value=1", "cycles_u value=2", "alone:k value=3", "a.b,t=x value=4",
             "a_b,t=x value=5", "a.b,t=y value=6", "c-d value=7", "c_d value=8"][::order]
    expected = ['a_b{t="x",original_name="a.b"} 4', 'a_b{t="x"} 5', 'a_b{t="y"} 6', "alone_k 3",
                "c_d 8", 'c_d{original_name="c-d"} 7', "cycles:u 1", "cycles_u 2"]
    assert page_after(tmp_path, *lines) == page_after(tmp_path, *lines * 2) == expected


def test_the_order_of_labels_makes_no_second_series(tmp_path):
    assert page_after(tmp_path, 'x,type=socket,type-id=0,a=\\,"1 value=1',
                      'x,socket=0,a=\\,"1 value=2') == ['x{socket="0",a=",\\"1"} 2']


def test_an_old_line_replaces_no_later_one_unless_that_is_from_the_future(tmp_path):
    now = int(time.time())
    assert page_after(tmp_path, "a value=1", "a value=2 1500000000", f"b value=1 {now - 5}",
                      f"b value=2 {now - 9}", f"c value=1 {now + 9999}", "c value=2",
                      f"d value=1 {now + 9999}", "d value=2 1500000000") == [
                          "a 1", "b 1", "c 2", "d 1"]
