"""The nvidia collector with lab/known-nvml.c, and rocm_smi on made-up files."""

import re

import pytest

from agents import comes_to, configure, running
from cluster import amd_gpu, nvml
from harness import run
from trees import machine

pytestmark = pytest.mark.shared
ALL_META = {"out": {"type": "stdout", "meta_as_tags": True}}
VIOLATIONS = """power thermal sync_boost board_limit low_util reliability below_app_clock
    below_base_clock"""
# The values of GPU 0 that grow by 1000 with each device, by their unit.
GROWING = {
    "%": {"util": 1, "mem_util": 2, "encoder_util": 3, "decoder_util": 4}, "degC": {"temp": 7},
    "MByte": {"fb_mem_total": 81920, "fb_mem_used": 5, "bar1_mem_total": 256, "bar1_mem_used": 6},
    "watts": {"power_usage": 8.5, "power_max_limit": 9},
    None: {"ecc_corrected_error": 10, "ecc_uncorrected_error": 11, "remapped_rows_corrected": 12,
           "remapped_rows_uncorrected": 13},
    "MHz": {f"{most}{kind}_clock": 20 + step + 10 * bool(most) for most in ("", "max_")
            for step, kind in enumerate(["graphics", "sm", "mem", "video"])},
    "sec": {f"violation_{kind}": 40 + step for step, kind in enumerate(VIOLATIONS.split())}}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return nvml(tmp_path_factory.mktemp("nvml"))


def sample(folder, name, options, *flags, interval="20ms", **more):
    """Each line as (name, tags, the value as it is written); and the log."""
    done = run("agent", "--once", "--config", configure(
        folder, {name: options}, ALL_META, interval=interval, duration="5ms"), *flags, **more)
    lines = [re.fullmatch(r"(\w+),(\S+) value=(\S+) \d+", line)
             for line in done.stdout.splitlines()]
    return [(found[1], dict(tag.split("=") for tag in found[2].split(",")), found[3])
            for found in lines], done.stderr


def of(lines, **wanted):
    return {name.removeprefix("nv_"): (tags.get("unit"), value) for name, tags, value in lines
            if all(tags.get(key.replace("_", "-")) == text for key, text in wanted.items())}


def growing(number):
    return {name: (unit, f"{base + 1000 * number:g}") for unit, bases in GROWING.items()
            for name, base in bases.items()}


def test_each_query_gives_its_own_value_and_one_that_fails_gives_none(tmp_path, library):
    lines, log = sample(tmp_path, "nvidia", {"exclude_metrics": ["nv_energy", "nv_energy_abs",
                                                                 "nv_average_power"]}, env=library)
    common = {"perf_state": (None, '"P8"'), "remapped_rows_pending": (None, "1i"),
              "remapped_rows_failure": (None, "0i"), "compute_processes": (None, "3i")}
    assert log == "" and of(lines, type_id="0", stype=None) == growing(0) | common | {
        "fan": ("%", "40"), "ecc_mode": (None, '"ON"')}
    assert of(lines, type_id="2") == growing(2) | common | {"ecc_mode": (None, '"N/A"')}
    for link, suffix, first, step in ("0", "", 50, 1), ("2", "", 250, 1), (None, "_sum", 300, 2):
        assert of(lines, stype="nvlink", stype_id=link) == {
            f"nvlink_{kind}_errors{suffix}": (None, f"{first + step * number}u")
            for number, kind in enumerate(["replay", "recovery", "crc_flit", "crc", "ecc"])}
    assert {(tags["type"], tags["source"], tags["group"]) for _, tags, _ in lines} == {
        ("accelerator", "NvidiaCollector", "Nvidia")}


def test_energy_comes_as_a_total_a_change_and_a_power(tmp_path, library):
    def energy():
        found = of(sample(tmp_path, "nvidia", {}, interval="200ms", env=library)[0], type_id="0")
        assert int(found["energy_abs"][1][:-1]) >= 2 ** 40 // 1000
        return [int(found[name][1].removesuffix("u")) for name in ("energy", "average_power")]
    comes_to(energy, pytest.approx([50, 250], rel=0.1))


@pytest.mark.parametrize("options, ids", [
    ({}, ["0", "2"]), ({"use_uuid_for_mig_device": True}, ["GPU-10", "GPU-12"]),
    ({"use_slice_for_mig_device": True}, ["1g.5gb", "3g.5gb"])])
def test_mig_devices_have_all_but_the_utilisations(tmp_path, library, options, ids):
    lines, _ = sample(tmp_path, "nvidia", options | {"process_mig_devices": True}, env=library)
    assert sorted({tags["stype-id"] for _, tags, _ in lines if tags.get("stype") == "mig"}) == ids
    found = of(lines, type_id="1", stype="mig", stype_id=ids[1])
    assert found["fb_mem_used"] == ("MByte", "12005") and not set(found) & set(GROWING["%"])


def test_gpus_are_named_and_chosen_as_configured(tmp_path, library):
    lines, _ = sample(tmp_path, "nvidia", {
        "exclude_devices": [0, "00000001:3c:02.0"], "use_pci_info_as_type_id": True,
        **{f"add_{label}_meta": True for label in ("uuid", "serial", "board_number")}}, env=library)
    assert {tuple(tags[key] for key in ("type-id", "uuid", "serial", "board_number"))
            for _, tags, _ in lines} == {("00000001:3B:02.0", "GPU-1", "S1", "900-1")}


@pytest.mark.parametrize("fault, words", [("HANG", "GPU 2 does not answer"),
                                          ("LOST", "GPU 2: it cannot be read: it has fallen off")])
def test_a_gpu_that_fails_holds_up_no_other_and_can_return(tmp_path, library, fault, words):
    mark = tmp_path / "mark"
    config = configure(tmp_path, {"nvidia": {"exclude_metrics": ["nv_ecc_mode", "nv_perf_state"]}})
    with running(config, env=library | {f"KNOWN_NVML_{fault}": str(mark)}) as agent:
        def gpus():
            return {line.tags["type-id"] for line in agent.more("nv_temp", 6)}
        assert gpus() == set("012")
        mark.touch()
        agent.says(words)
        threads = len(agent.threads())
        agent.more("nv_temp", 3)
        assert gpus() == set("01") and len(agent.threads()) <= threads + 2
        mark.unlink()
        comes_to(gpus, set("012"))
        # The agent also ends while a GPU hangs.
        mark.touch()
        comes_to(gpus, set("01"))


def test_check_says_why_there_will_be_no_gpu_metric(tmp_path, library):
    config = configure(tmp_path, {"nvidia": {}})
    assert "not sent" not in run("agent", "--complete", "--config", config, env=library).stdout
    assert "nvidia: every metric: NVML does not start: the driver is not loaded" in run(
        "agent", "--complete", "--config", config, status=1,
        env=library | {"KNOWN_NVML_NO_DRIVER": "/"}).stdout
    assert re.search("nvidia: some metrics: .*GPU 2", run(
        "agent", "--complete", "--config", config, status=1,
        env=library | {"KNOWN_NVML_LOST": "/"}).stdout)


def test_rocm_reads_each_layout_that_it_knows_and_names_another(tmp_path):
    root = machine(tmp_path / "root")
    for card, bus, version in (0, "c1", (1, 8)), (1, "0b", (1, 3)), (2, "e3", (2, 1)):
        amd_gpu(root, card, bus, version)
    lines, log = sample(tmp_path, "rocm_smi", {"add_pci_info_tag": True, "add_serial_meta": True},
                        "--root", root)

    def offsets(names, first):
        return {f"rocm_{name}": (None, f"{first + 2 * step}u")
                for step, name in enumerate(names.split())}
    assert of(lines, type_id="0", stype=None, serial="S1") == offsets(
        "temp_edge temp_hotspot temp_mem temp_vrgfx temp_vrsoc temp_vrmem gfx_util umc_util "
        "mm_util avg_power", 4) | offsets(
        "gfx_clock soc_clock u_clock v0_clock d0_clock v1_clock d1_clock", 40)
    assert {tags["stype-id"]: value for name, tags, value in lines if name == "rocm_temp_hbm"} == {
        "1": "90u", "2": "92u", "3": "94u"}
    assert of(lines, type_id="1") == offsets(
        "temp_hotspot temp_mem temp_vrsoc avg_power gfx_util umc_util", 4)
    assert lines[0][1]["pci_identifier"] == "00000000:0B:00.1"
    assert "GPU 2 (00000000:E3:00.1): its gpu_metrics has version 2.1" in log
