"""Many nodes send through JetStream and two relays, of which one is killed."""

import pytest

from relayed import kill_a_relay


def check(run, nodes):
    assert (run["lost"][:3], run["made_up"][:3]) == ([], [])
    assert run["hosts"] == nodes and run["held"] > 0


@pytest.mark.shared
@pytest.mark.early
def test_the_other_relay_delivers_what_a_killed_one_held(tmp_path):
    check(kill_a_relay(tmp_path, nodes=4, cpus=1, interval_ms=200, ticks=4, has_spool=False), 4)


@pytest.mark.long
@pytest.mark.parametrize("has_spool", [False, True])
def test_500_nodes_lose_no_line_when_a_relay_is_killed(tmp_path, has_spool):
    check(kill_a_relay(tmp_path, nodes=500, cpus=2, interval_ms=5000, ticks=4,
                       has_spool=has_spool), 500)
