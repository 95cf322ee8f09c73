"""Each check of the source's structure can fail."""

import subprocess
import sys

import pytest

from harness import PROJECT

pytestmark = pytest.mark.shared


def faults(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    done = subprocess.run([sys.executable, PROJECT / "scripts/lib/check_layers.py", folder],
                          capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr


@pytest.mark.parametrize("folder, header, allowed", [
    ("trace", '"perf/ring.h"', True), ("perf", '"result/run.h"', False),
    ("base", '"host/host.h"', False), ("base", "<host/host.h>", False),
    ("noise/stream", '"base/log.h"', False), ("host", '"../cli/command.h"', False),
    ("noise/attribution", '"noise/stream/engine.h"', False),
    ("run", '"noise/engines/table.h"', True), ("run", '"noise/engines/probe/loop.h"', False),
    ("agent/sinks", '"agent/delivery/queue.h"', True), ("agent/sinks", '"agent/router.h"', False),
    ("run/recorder", '"result/run.h"', True), ("view", '"agent/metric/units.h"', False),
    ("elsewhere", "<stdio.h>", False),
])
def test_layers(tmp_path, folder, header, allowed):
    found = faults(tmp_path, {f"{folder}/a.c": f"#include {header}"})
    assert found == "" if allowed else found.startswith(f"{folder}/a.c")


def test_a_cycle_is_found_through_a_header_too(tmp_path):
    files = {"base/a.c": '#include "base/a.h"\n#include "base/b.h"', "base/a.h": "", "base/b.c": ""}
    assert faults(tmp_path, files) == ""
    assert "include each other" in faults(tmp_path, {"base/b.h": '#include "base/a.h"'})


def test_an_exported_type_has_its_modules_prefix_and_one_definition(tmp_path):
    assert faults(tmp_path, {"perf/groups.h": "struct group {};\nenum perf_mode {};",
                             "perf/groups.c": "struct private {};"}) == ""
    assert faults(tmp_path, {"rdt/group.h": "struct group {};\nstruct series {};"}) == (
        "rdt/group.h: the type group is also defined in perf/groups.h\n"
        "rdt/group.h: the type series lacks its module's prefix\n")
