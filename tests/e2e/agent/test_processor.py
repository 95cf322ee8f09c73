"""The message processor and the router, on lines from a file."""

import json
import time

import pytest

from agents import check, configure, once, parse, routed, running
from harness import BUILD, run, wait_for
from trees import SAMPLES, machine, needs_samples

pytestmark = pytest.mark.shared
INPUT = ["a,k=v,unit=kB n=2i,value=1500000 1", "b event=\"x\" 2"]
A, B = INPUT


def rule(key, value="new", when="name == 'a'"):
    return [{"if": when, "key": key, "value": value}]


def processed(folder, rules, lines=INPUT, **sink):
    return [line.replace("1.5e+06", "1500000")
            for line in routed(folder, lines, {"process_messages": rules}, sink)[0]]


# Meta shows as tags here, less what every line of customcmd has.
@pytest.mark.parametrize("rules, expected", [
    ({"drop_messages": ["z", "a"]}, [B]),
    ({"drop_by_message_type": ["event", "log"]}, [A]),
    ({"drop_messages_if": ["false", "tag.k == 'v'"]}, [B]),
    ({"add_tags_if": rule("k")}, ["a,k=new,unit=kB n=2i,value=1500000 1", B]),
    ({"delete_tags_if": rule("k")}, ["a,unit=kB n=2i,value=1500000 1", B]),
    ({"move_tag_to_meta_if": rule("k"), "move_meta_to_field_if": rule("new", "f")},
     ['a,unit=kB f="v",n=2i,value=1500000 1', B]),
    ({"move_tag_to_field_if": rule("k", when="true")},
     ['a,unit=kB n=2i,new="v",value=1500000 1', B]),
    ({"add_meta_if": rule("m")}, ["a,k=v,m=new,unit=kB n=2i,value=1500000 1", B]),
    ({"add_meta_if": rule("m"), "delete_meta_if": rule("m")}, INPUT),
    ({"move_meta_to_tag_if": rule("group")}, ["a,k=v,new=Custom,unit=kB n=2i,value=1500000 1", B]),
    ({"move_meta_to_field_if": rule("group")},
     ['a,k=v,unit=kB n=2i,new="Custom",value=1500000 1', B]),
    ({"add_field_if": rule("n", 7)}, ['a,k=v,unit=kB n="7",value=1500000 1', B]),
    ({"delete_field_if": rule("n")}, ["a,k=v,unit=kB value=1500000 1", B]),
    ({"move_field_to_tag_if": rule("n")}, ["a,k=v,new=2,unit=kB value=1500000 1", B]),
    ({"move_field_to_meta_if": rule("n", "m")}, ["a,k=v,m=2,unit=kB value=1500000 1", B]),
    ({"rename_messages": {"b": "c", "c": "d"}}, [A, 'c,oldname=b event="x" 2']),
    ({"rename_messages_if": {"msgtype == 'event'": "c"}}, [A, 'c,oldname=b event="x" 2']),
    ({"change_unit_prefix": {"true": "G"}}, ["a,k=v,unit=GB n=2i,value=1.5 1", B]),
    ({"normalize_units": True}, ["a,k=v,unit=KB n=2i,value=1500000 1", B])],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "")
def test_each_stage(tmp_path, rules, expected):
    assert processed(tmp_path, rules, meta_as_tags=["m", "oldname"]) == expected


def test_a_prefix_change_keeps_the_type_and_leaves_what_it_does_not_know(tmp_path):
    lines = ["a,unit=kB value=1500000i 1", "a,unit=bytes/sec value=3000000000u 1",
             "a,unit=bit value=1 1", "a,unit=Percent value=1 1", "a,unit=YB value=99999i 1"]
    assert processed(tmp_path, {"change_unit_prefix": {"*": "G"}}, lines) == [
        "a,unit=GB value=1i 1", "a,unit=GB/s value=3u 1", lines[2], "a,unit=% value=1 1", lines[4]]


def test_stage_order_takes_either_spelling_repeats_and_omits(tmp_path):
    rules = {"stage_order": ["rename", "rename_messages", "drop_messages"], "drop_messages": ["a"],
             "rename_messages": {"a": "b", "b": "c"}, "add_tags_if": rule("x", when="true")}
    lines, log = routed(tmp_path, ["a value=1 1"], {"process_message": rules})
    assert lines == ["c value=1 1"] and "never runs, as stage_order lacks add_tag" in log
    assert routed(tmp_path, ["a value=1 1"], {"process_messages": rules},
                  {"meta_as_tags": "group", "process_messages": {"stage_order": ["rename"]}}
                  )[0] == ["c,group=Custom value=1 1"]


def test_rules_run_in_file_order_before_legacy_ones_and_see_each_others_work(tmp_path):
    router = {"add_tags": rule("x", "3", "tag.x == 2"), "normalize_units": False,
              "process_messages": {
        "add_tags_if": rule("x", "1", "tag.hostname == 'here'") + rule("x", "2", "x == '1'"),
        "normalize_units": True}}
    assert routed(tmp_path, ["a,unit=kB value=1 1"], router)[0] == ["a,unit=KB,x=3 value=1 1"]


def test_legacy_keys_drop_then_rename_then_scale_by_the_new_name(tmp_path):
    router = {"drop_metrics": ["net"], "drop_metrics_if": ["value > 5000"],
              "rename_metrics": {"net_bw": "net"}, "change_unit_prefix": {"net": "K"},
              "delete_tags": [{"key": "k", "value": "*", "if": "*"}]}
    assert routed(tmp_path, ["net value=1 1", "net_bw,k=v,unit=B value=2000 1", "big value=6000 1"],
                  router)[0] == ["net,unit=KB value=2 1"]


TRUE = """name == 'temp_core_3' && messagetype == 'metric' and msgtype == "metric"
timestamp == 1700000000 and time == timestamp
tag.type == 'core' && tags['type'] == 'core' && tag_type == 'core' && type == 'core'
tag.type-id == '3' && type-id == 3 && tags['type-id'] == typeid && tag.type-id - 1 == 2
meta.group == 'Custom' && meta_group == group && source == 'CustomCmdCollector'
value > 70 && field.value == fields.value && field_n == 2 && n % 2 == 0
tag.none == nil && (tag.none ?? 'x') == 'x' && event == nil && log == control
msg.Name() == metric.Name() && message.HasTag('type') && msg.HasMeta('group') && !msg.HasField('x')
match('temp_core_%d+', name) && name matches '^temp_core_\\d$' && 'core' in name
'type' in tags && name not in ['a', 'b'] && name startsWith 'temp' && name endsWith '3'
(name contains 'core' ? int(type-id) : 0) == 3 && len(name) == 11 && hostname == 'here'
site.limit < value && name in site.names && threshold == 70 && numHWThreads > 0
0 in getCpuListOfType('socket', getCpuSocket(0))""".splitlines()


def test_conditions_in_both_syntaxes(tmp_path):
    rules = {"add_base_env": {"threshold": 70, "site": {"limit": 1.5, "names": ["temp_core_3"]}},
             "add_tags_if": [one for i, when in enumerate(TRUE) for one in
                             rule(f"yes{i}", 1, when) + rule(f"no{i}", 1, f"!({when})")]}
    [line], log = routed(tmp_path,
                         ["temp_core_3,type=core,type-id=3 n=2u,value=71.5 1700000000000000000"],
                         {"process_messages": rules})
    assert {tag.split("=")[0] for tag in line.split()[0].split(",")[1:]} == {
        "type", "type-id", *[f"yes{i}" for i in range(len(TRUE))]} and not log


def test_a_rule_that_cannot_be_evaluated_is_false_logged_once_and_counted(tmp_path):
    (tmp_path / "lines").write_text('e event="x"\ne event="y"\n')
    collectors = {"customcmd": {"files": [str(tmp_path / "lines")]}, "self": {}}
    with running(configure(tmp_path, collectors, router={"process_messages": {
            "drop_messages_if": ["name == 'e' && fields.value > 6"]}})) as agent:
        assert agent.more("e", 4)
        assert max(line.value for line in agent.more("agent_failures", 8)
                   if line.tags["stype-id"] == "router") >= 2
    assert agent.log().count("counts as false for e") == 1


@pytest.mark.parametrize("rules, words", [
    ({"drop_messages_if": ["true", "name = 'a'"]}, "drop_messages_if[1]: column 6: write =="),
    ({"rename_messages_if": {"nope(1)": "x"}}, "column 1: 'nope' is not known"),
    ({"drop_messages_if": ["name matches '('"]}, "column 14: a bad regular expression"),
    ({"drop_by_message_type": ["metrics"]}, "none of metric"),
    ({"delete_field_if": rule("value")}, "cannot be deleted"),
    ({"change_unit_prefix": {"true": "giga"}}, "is no prefix"),
    ({"stage_order": ["add_tags"]}, "did you mean add_tag?"),
    ({"add_tags_if": [{"key": "a", "value": "b"}]}, "the key if is missing")])
def test_a_wrong_rule_is_named(tmp_path, rules, words):
    assert words in check(tmp_path, 1, router={"process_messages": rules})


@pytest.mark.parametrize("condition, words", [
    ("1+" * 5_000_000, "4 MiB"), ("1+" * 500_000, "64 KiB"), ("(" * 30000, "nested more than 100"),
    ("!" * 60000, "nested more than 100")], ids=range(4))
def test_a_huge_condition_is_refused_in_little_memory(tmp_path, condition, words):
    config = configure(tmp_path, {}, router={"drop_metrics_if": [condition]})
    assert words in run("agent", "--config", config, "--check", status=1,
                        program=BUILD.parent / "build/quietcore",
                        prefix=["prlimit", f"--as={64 << 20}", "--cpu=20"]).stderr


def test_a_runaway_pattern_is_only_false(tmp_path):
    line = "a" * 60 + "b value=1 1"
    lines, log = routed(tmp_path, [line], {"drop_metrics_if": ["name matches '^(a|aa)+$'"]})
    assert lines == [line] and "too many steps" in log


def test_the_host_tag_comes_first_and_only_if_absent(tmp_path):
    router = {"hostname_tag": "host", "drop_metrics_if": ["host == 'here' && value == 1"]}
    assert routed(tmp_path, ["a value=1 1", "a value=2 1", "a,host=far value=1 1"], router)[0] == [
        "a,host=here value=2 1", "a,host=far value=1 1"]


def test_a_sinks_rules_are_its_own(tmp_path):
    sinks = {name: {"type": "stdout", "output_file": str(tmp_path / name), "process_messages": {
        "add_tags_if": rule(name, when="true")}} for name in ("one", "two")}
    run("agent", "--config", configure(tmp_path, {"loadavg": {}}, sinks), "--once")
    for name in sinks:
        assert set(parse((tmp_path / name).read_text())[0].tags) == {"hostname", "type", name}


def test_interval_timestamp_gives_all_collectors_one_time(tmp_path):
    before = time.time_ns()
    lines = parse("\n".join(routed(tmp_path, ["a value=1 1"], {"interval_timestamp": True},
                                   collectors={"loadavg": {}}, interval="200ms")[0]))
    [stamp] = {line.time_ns for line in lines}
    assert len(lines) == 6 and before < stamp < time.time_ns()


def test_aggregates(tmp_path):
    functions = {
        "sum(values)": "15i", "min(values)": "1i", "max(values)": "9i", "avg(values)": "3.75",
        "mean(values)": "3.75", "median(values)": "2.5", "len(metrics)": "4i",
        "sum(t_a) / sum(t_b) + 1": "1.25", "endtime - starttime": "1i",
        "in(hostname, ['here']) && match('h.re', hostname)": "1i",
        "numHWThreads * 1000 + numSockets * 100 + numNumaDomains * 10 + numDies + smtWidth":
            "8243i",
        "getCpuSocket(5) * 100 + getCpuNuma(5) * 10 + getCpuCore(5) + getCpuDie(0)": "825i",
        "sum(getSockCpuList(8)) + sum(getNumaCpuList(1)) + sum(getCoreCpuList(2))": "29i",
        "len(getCpuList()) + len(getDieCpuList(0)) + len(getCpuListOfType('node'))": "20i"}
    (tmp_path / "lines").write_text(
        "t_a,k=1 value=1i\nt_a value=2u\nt_b value=9i\nt_b,k=2 value=3i\n"
        'other value=100\nt_e event="x"\n')
    router = {"num_cache_intervals": 1, "drop_metrics": ["t_a", "t_b", "t_e", "other"],
              "add_tags": rule("seen", "yes", "true"), "interval_aggregates": [
                  {"name": f"f{i}", "if": "match('^t_', metric.Name()) && source != ''",
                   "function": function, "tags": {"k": "<copy>"}, "meta": {"unit": "x"}}
                  for i, function in enumerate(functions)] + [
                  {"name": "none", "if": "false", "function": "len(values)"}]}
    config = configure(tmp_path, {"customcmd": {"files": [str(tmp_path / "lines")]}}, router=router,
                       interval="1s", hostname="here")
    out = run("agent", "--config", config, "--once", "--root", machine(tmp_path / "root")).stdout
    assert [line.rsplit(" ", 1)[0] for line in out.splitlines()] == [
        f"f{i},hostname=here,k=2,seen=yes,unit=x value={value}"
        for i, value in enumerate(functions.values())]


def test_an_aggregate_is_timed_at_its_intervals_start_and_counts_nothing_stale(tmp_path):
    router = {"num_cache_intervals": 3, "interval_timestamp": True, "interval_aggregates": [
        {"name": "n", "if": "name startsWith 'load'", "function": "len(values)"}]}
    with running(configure(tmp_path, {"loadavg": {}}, router=router)) as agent:
        sums = agent.more("n", 4)
    assert {line.value for line in sums} == {3}
    assert {line.time_ns for line in sums} < {line.time_ns for line in agent.lines("load_one")}


def site(folder, name, collectors="collectors.json"):
    """The site's main file, with its paths pointed at the samples."""
    source = SAMPLES / "cc-configs" / name
    prefix = "ci-" if name == "upstream-ci" else ""
    main = json.loads((source / f"{prefix}config.json").read_text())
    for key in main:
        part = key.removesuffix("-file")
        if part in ("collectors", "router", "sinks", "receivers"):
            main[key] = str(
                source / (prefix + (collectors if part == "collectors" else f"{part}.json")))
    (folder / "config.json").write_text(json.dumps(main))
    return folder / "config.json"


FAU = ["fau-alex", "fau-fritz", "fau-fritz.spr", "fau-meggie-ng", "fau-tinyfat"]


@needs_samples
@pytest.mark.parametrize("name",
                         [*FAU, "doc-leaf", "upstream-main", "upstream-1edddc3", "upstream-ci"])
def test_every_sample_site_passes_with_its_own_sinks_and_receivers(tmp_path, name):
    config = site(tmp_path, name, "collectors.bdw.json" if name == "fau-tinyfat"
                  else "collectors.json")
    done = run("agent", "--config", config, "--check")
    assert "\nsink " in done.stdout and "TOKEN" not in done.stdout + done.stderr
    for line in done.stderr.splitlines():
        assert "skipped" not in line or "quietcore has no" in line and ("use " in line
                                                                        or "keep " in line)
    assert ("did you mean normalize_units?" in done.stderr) == (name in FAU[:4])
    assert ("did you mean add_tags_if?" in done.stderr) == (name == "upstream-1edddc3")


SITE_INPUT = ["load_one,type=node value=1.5 1", "net_bytes_in,unit=bytes value=5i 1",
              "net_bytes_in_bw,unit=bytes/sec value=2.5 1", "mem_used,unit=kB value=1500000 1",
              "temp_package_id_0,unit=degC value=40i 1"]


def production(cluster, memory="GB value=1.5"):
    return [f"cpu_load,cluster={cluster},type=node value=1.5",
            f"net_bytes_in,cluster={cluster},unit=bytes/sec value=2.5",
            f"mem_used,cluster={cluster},unit={memory}",
            f"temp_package_id_0,cluster={cluster},unit=degC value=40i"]


def but(*changes):
    text = "\n".join(line[:-2] for line in SITE_INPUT).replace("1500000", "1.5e+06")
    for old, new in zip(changes[::2], changes[1::2]):
        text = text.replace(old, new)
    return [line for line in text.splitlines() if not line.startswith("gone")]


@needs_samples
@pytest.mark.parametrize("path, expected", [
    ("fau-alex/router.json", production("alex")), ("fau-fritz/router.json", production("fritz")),
    ("fau-fritz.spr/router.json", production("fritz")),
    ("fau-meggie-ng/router.json", production("meggie")),
    ("fau-tinyfat/router.json", production("tinyfat", "kB value=1.5e+06")),
    ("upstream-1edddc3/router.json", but()), ("doc-leaf/router.json", but()),
    ("upstream-main/router.json", but(",unit=degC", ",test=testing,unit=degC", "_one,", "_one,C,",
                                      "_in,", "_in,C,", "_bw,", "_bw,C,", "_used,", "_used,C,",
                                      "_0,",
                                      "_0,C,", ",C,", ",cluster=testcluster,")),
    ("upstream-ci/ci-router.json", but(
        "_one,", "_one,cluster=testcluster,", ",unit=degC", ",cluster=testcluster,test=testing",
        ",unit=bytes/sec", ",unit=kB", ",unit=bytes", ",unit=kB", "unit=kB",
        "cluster=testcluster")),
    ("doc-tutorial/router-prefix.json", but("kB value=1.5e+06", "GB value=1.5")),
    ("doc-tutorial/router-normalize.json", but("bytes/sec", "B/s", "=bytes", "=B", "kB", "KB")),
    ("doc-tutorial/router-rename.json", but("load_one", "cpu_load", "_bw", ""))])
def test_a_sample_router_gives_the_expected_lines(tmp_path, path, expected):
    lines, _ = routed(tmp_path, SITE_INPUT, str(SAMPLES / "cc-configs" / path))
    assert [line.rsplit(" ", 1)[0] for line in lines] == expected


def test_an_aggregate_sees_a_dropped_input_in_the_same_unit_and_comes_at_the_end_too(tmp_path):
    (tmp_path / "lines").write_text("used,unit=kB value=1000000\ntotal,unit=kB value=4000000\n")
    router = {"num_cache_intervals": 1, "drop_metrics": ["total"],
              "change_unit_prefix": {"used": "G", "total": "G"}, "interval_aggregates": [
                  {"name": "share", "if": "true", "function": "sum(used) / sum(total)"}]}
    with running(configure(tmp_path, {"customcmd": {"files": [str(tmp_path / "lines")]}},
                           router=router, interval="1s")) as agent:
        agent.more("share")
        wait_for(lambda: len(agent.lines("used")) > len(agent.lines("share")), "a sample")
    assert [line.value for line in agent.lines("share")] == [0.25] * len(agent.lines("used"))


def test_true_and_a_type_may_have_any_case(tmp_path):
    (tmp_path / "lines").write_text('a value=1 1\nb event="x" 1\n')
    config = configure(tmp_path, {"customcmd": {"files": [str(tmp_path / "lines")]}}, router={
        "process_messages": {"add_base_env": {"on": True}, "drop_by_message_type": ["Event"],
                             "add_tags_if": rule("k", "v", "on")}})
    config.write_text(config.read_text().replace(": true", ": True"))
    assert [(line.name, line.tags["k"]) for line in once(config)[0]] == [("a", "v")]


@pytest.mark.parametrize("condition, status, words", [
    ("nmae != 'keep'", 0, "did you mean name?"), ("Value > 1", 0, "did you mean value?"),
    ("tag.type-id in 0..3", 1, "no ranges")])
def test_a_typo_in_a_condition_is_named(tmp_path, condition, status, words):
    assert words in check(tmp_path, status, router={"drop_metrics_if": [condition]})
