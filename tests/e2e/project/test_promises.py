"""What has been released keeps working. tests/fixtures/public.json lists it, and only grows."""

import copy
import itertools
import json
import re

import pytest

from harness import CPU, FIXTURES, PROJECT, described, needs_root, run, why

pytestmark = pytest.mark.shared
PUBLIC = json.loads((FIXTURES / "public.json").read_text())


def usages(command):
    for flag in command["flags"] + command["ignored_flags"]:
        value = flag["value"] and ("[=]" if flag["value"][0] == "[" else "=")
        yield f"--{flag['name']}{value}"
        if flag["letter"]:
            yield f"-{flag['letter']}:{flag['name']}"


def releases(command):
    """For each release, the flags that the command had in it."""
    return list(itertools.accumulate(added.get(command, "").split() for added in
                                     [PUBLIC["flags"], *PUBLIC["later_flags"].values()]))


def test_the_flags_are_those_that_are_promised():
    assert {command["name"]: sorted(usages(command)) for command in described()} == {
        name: sorted(releases(name)[-1]) for name in set(PUBLIC["flags"]).union(
            *PUBLIC["later_flags"].values())}


def abbreviations(flags):
    """Each prefix that means one of these long flags, with that flag's name and its usage."""
    names = {re.match(r"[\w-]+", usage)[0]: usage for usage in flags if usage.startswith("--")}
    for name, usage in names.items():
        for prefix in (name[:length] for length in range(3, len(name) + 1)):
            if prefix == name or [other for other in names if other.startswith(prefix)] == [name]:
                yield prefix, name, usage


@pytest.mark.parametrize("command", sorted({name for added in PUBLIC["later_flags"].values()
                                            for name in added if name in PUBLIC["flags"]}))
def test_each_abbreviation_keeps_the_meaning_that_it_had_in_any_release(command):
    """A flag that is misused is named in full. The optimised build starts several times faster."""
    def said(*arguments, status=1):
        return run(*command.split(), *arguments, program=PROJECT / "build/quietcore",
                   status=status).stderr
    known = {row for flags in releases(command) for row in abbreviations(flags)}
    assert len(known) > 20
    for prefix, name, usage in sorted(known):
        if usage.endswith("[=]"):
            said(prefix, "--help", status=0)
        elif usage.endswith("="):
            assert f"{name} needs a value" in said(prefix), prefix
        else:
            assert f"{name} takes no value" in said(f"{prefix}=1"), prefix


def unknown_keys(folder, place, keys):
    """A key that is null counts as absent, yet an unknown one still gets its warning."""
    config = target = copy.deepcopy(PUBLIC["configuration"])
    for step in filter(None, place.split("/")):
        target = target[int(step) if step.isdigit() else step]
    target.update({key: None for key in keys if key not in target})
    (folder / "config.json").write_text(json.dumps(config))
    said = run("agent", "--check", "--config", folder / "config.json").stderr
    return set(re.findall(r"([\w-]+): unknown key", said))


@pytest.mark.parametrize("place", PUBLIC["keys"])
def test_each_promised_key_is_known(tmp_path, place):
    assert unknown_keys(tmp_path, place, [*PUBLIC["keys"][place].split(), "odd"]) == {"odd"}


def paths(value, above=""):
    if isinstance(value, list):
        return {path for item in value for path in paths(item, above)}
    return {path for key, member in (value.items() if isinstance(value, dict) else [])
            for path in {above + key} | paths(member, f"{above}{key}.")}


@needs_root
@pytest.mark.parametrize("command", PUBLIC["output"])
def test_each_promised_key_is_printed(command):
    if command == "why":
        printed = why("-d", "200ms", "--max-gap", "1h")
    else:
        text = run(*command.split(), "-c", CPU, "--json", "-").stdout
        printed = json.loads(text if command == "check" else text.splitlines()[0])
    assert set(PUBLIC["output"][command].split()) - paths(printed) == set()


@pytest.mark.parametrize("header, name, file", [
    ("result/file.h", "RESULT_VERSION", "result-v{}.json"),
    ("tune/journal.h", "JOURNAL_VERSION", "journal-v{}.json"),
    ("agent/delivery/spool.h", "SPOOL_VERSION", "spool-v{}.spool")])
def test_each_version_of_a_stored_format_has_a_fixture_that_a_test_opens(header, name, file):
    latest = int(re.search(rf"{name} (\d+)", (PROJECT / "src" / header).read_text())[1])
    tests = "".join(path.read_text() for path in (PROJECT / "tests/e2e").rglob("test_*.py"))
    for version in range(1, latest + 1):
        assert (FIXTURES / file.format(version)).exists() and file.format(version) in tests
