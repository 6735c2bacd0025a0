import pytest

from gpuctl.sources.smi.columns import read_header
from gpuctl.sources.smi.facts import quantity
from tests.sources.dumps.pastes import CSV, QUERY, pasted, rules, xml


def gpus(text):
    return pasted(text)["nodes"][0]["gpus"]


@pytest.mark.parametrize(
    ("readings", "watts"),
    [
        (
            "<gpu_power_readings><power_draw>312.40 W</power_draw></gpu_power_readings>"
            "<module_power_readings><power_draw>N/A</power_draw></module_power_readings>",
            312.4,
        ),
        (
            "<gpu_power_readings><average_power_draw>401.10 W</average_power_draw>"
            "<instant_power_draw>655.00 W</instant_power_draw></gpu_power_readings>",
            401.1,
        ),
        (
            "<gpu_power_readings><average_power_draw>N/A</average_power_draw>"
            "<instant_power_draw>655.00 W</instant_power_draw></gpu_power_readings>",
            655,
        ),
        ("<module_power_readings><power_draw>900.00 W</power_draw></module_power_readings>", None),
    ],
)
def test_power_is_the_gpus_own_by_whichever_element_exists(readings, watts):
    assert gpus(xml(readings))[0]["power_w"] == watts


def test_a_new_unit_is_no_part_of_a_columns_name():
    header, row = "index, clocks_event_reasons_counters.sw_power_cap [us]", "2, 4500000 us"
    assert quantity(read_header(header).row(row)["clocks_event_reasons_counters.sw_power_cap"]) == 4.5
    assert [gpu["index"] for gpu in gpus(f"{header}\n{row}\n")] == [2]


def test_a_number_in_an_unknown_unit_is_no_reading():
    assert gpus("index, power.draw [mW]\n0, 70000\n")[0]["power_w"] is None


@pytest.mark.parametrize("version", ["550.90.07", "550.120"])
def test_a_drivers_version_stays_text(version):
    assert pasted(f"index, driver_version\n0, {version}\n")["nodes"][0]["driver"] == version


def test_the_list_tells_mig_devices_from_gpus_with_brackets_in_their_names():
    first, second = gpus(
        "GPU 0: NVIDIA A30 (UUID: GPU-11111111-2222-3333-4444-555555555555)\n"
        "  MIG 2g.12gb     Device  0: (UUID: MIG-aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee)\n"
        "GPU 1: Example X (Rev B) (UUID: GPU-66666666-7777-8888-9999-000000000000)\n"
    )
    assert [(mig["profile"], mig["gi"]) for mig in first["mig"]] == [("2g.12gb", None)]
    assert (second["name"], second["mig"], second["pci"]) == ("Example X (Rev B)", [], None)


def test_a_spreadsheets_semicolons_and_decimal_commas_are_read():
    assert gpus('"Index";"Power Draw [W]";\n0;70,25;\n')[0]["power_w"] == 70.25


def test_one_gpu_of_several_has_no_index_by_its_place():
    assert gpus(xml("<uuid>GPU-a</uuid>").replace(">1<", ">8<"))[0]["index"] is None


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", "driver-mismatch"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make", "no-driver"),
        ("No devices were found", "nvml-error"),
        ("Unable to determine the device handle for GPU 0000:5D:00.0: GPU is lost.  Reboot the", "gpu-lost"),
        ("Unable to determine the device handle for GPU3: 0000:5D:00.0: Unknown Error", "gpu-unreadable"),
    ],
)
def test_an_error_of_nvidia_smi_is_a_finding(line, rule):
    document = pasted(f"n1: {line}\n")
    assert (rules(document), document["nodes"][0]["driver"]) == ([(rule, "n1")], None)


def test_a_number_that_is_cut_in_two_is_no_reading():
    cut = QUERY[: QUERY.index("    Remapped")] + "    Temperature\n        GPU Current Temp : 8"
    assert gpus(cut)[0]["temp_c"] is None
    assert [gpu["power_w"] for gpu in gpus(CSV + "1, 00000000:1A:00.0, 9 MiB, 6")] == [70.25]
