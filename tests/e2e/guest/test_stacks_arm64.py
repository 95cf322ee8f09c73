"""The planted functions on an emulated arm64 machine. See guest/arm64-stacks.sh."""

import json
import os

import pytest

import planted
from harness import PROJECT, check_result, run

pytestmark = [pytest.mark.guest, pytest.mark.skipif(
    "QUIETCORE_ARM64" not in os.environ, reason="a cross build; QUIETCORE_ARM64=1 runs it")]


@pytest.fixture(scope="module")
def steps():
    out = run(PROJECT / "tests/e2e/guest/arm64-stacks.sh", 2, timeout=900,
              program=PROJECT / "tests/lab/in-arm64").stdout
    return dict(part.split("\n", 1) for part in out.split("== ")[1:])


@pytest.mark.parametrize("step, load", [
    ("wake", "wake"), ("origins", "timer"), ("origins", "periodic"), ("origins", "work"),
    ("origins", "softirq")])
def test_the_planted_function_is_on_top(steps, step, load):
    planted.CHECKS[load](check_result(json.loads(steps[step]))["cpus"][0])
