"""The layering check can fail."""

import subprocess
import sys

import pytest

from harness import PROJECT

pytestmark = pytest.mark.shared


@pytest.mark.parametrize("folder, header, allowed", [
    ("noise", '"perf/ring.h"', True), ("perf", '"result/run.h"', False),
    ("base", '"host/host.h"', False), ("base", "<host/host.h>", False),
    ("noise", '"base/log.h"', False), ("host", '"../cli/command.h"', False),
    ("agent/sinks", '"agent/delivery/queue.h"', True), ("agent/sinks", '"agent/router.h"', False),
    ("run/recorder", '"result/run.h"', True), ("view", '"agent/metric/units.h"', False),
    ("elsewhere", "<stdio.h>", False),
])
def test_layers(tmp_path, folder, header, allowed):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.c").write_text(f"#include {header}\n")
    done = subprocess.run([sys.executable, PROJECT / "scripts/lib/check_layers.py", tmp_path],
                          capture_output=True)
    assert (done.returncode == 0) == allowed == (b"a.c" not in done.stderr)
