"""Reads the actions of a finding in a form that is short to compare."""

HINT = "hint"


def actions(found):
    """HINT, or a list of (knob, target, old, new). `old` is None where it could not be read."""
    if found.get("hint"):
        assert found["command"] and "actions" not in found and found["remedy"].endswith(":")
        return HINT
    listed = found.get("actions", [])
    assert listed or "command" not in found
    assert all(one["reboot"] == (one["knob"] == "boot-option") for one in listed)
    return [(one["knob"], one["target"], one.get("old"), one["new"]) for one in listed]


def boot(name, old, new):
    return [("boot-option", name, old, new)]


def setting(knob, old, new):
    return [(knob, "", old, new)]
