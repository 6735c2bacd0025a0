import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuctl.config.mig_parted import named_configs, read_mig_parted
from gpuctl.model.errors import UsageError
from gpuctl.model.mig.layout import spell
from gpuctl.model.mig.models import MODELS
from gpuctl.model.mig.rule import rule_for
from gpuctl.model.mig.solver import fits
from tests.actions.mig.site import sample

H100 = "0x233010de:0x16c110de"
HEAD = "version: v1\nmig-configs:\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name=None):
        (path := tmp_path / "mig.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_mig_parted(path, name)

    return read


def given_to(rules, index=0, pci_id=H100):
    return (rule := rule_for(rules, index, pci_id)) and spell(rule.layout)


def test_every_layout_of_the_published_files_has_the_devices_that_it_lists(corpus):
    files = sorted((corpus / "mig-parted").iterdir())
    assert len(files) >= 4
    for path in files:
        plain = yaml.safe_load(path.read_text())
        configs = (yaml.safe_load(plain["data"]["config.yaml"]) if "data" in plain else plain)["mig-configs"]
        assert list(named_configs(path)) == list(configs)
        for name, entries in configs.items():
            listed = [
                [key for key, count in entry["mig-devices"].items() for _ in range(count)]
                if entry["mig-enabled"]
                else None
                for entry in entries
            ]
            rules = read_mig_parted(path, name)
            assert [None if r.layout is None else [one.profile for one in r.layout] for r in rules] == listed


def test_nvidias_balanced_layout_fits_every_model_by_its_device_filter(corpus):
    rules = read_mig_parted(corpus / "mig-parted/default-all-models.yaml", "all-balanced")
    assert all(fits(geometry, rule_for(rules, 0, pci_id).layout) for geometry, _, pci_id in MODELS.values())


def test_indices_and_filters_must_both_match(corpus):
    rules = read_mig_parted(corpus / "mig-parted/dgx-station-80gb.yaml", "balanced-k8s-dgx-station-80")
    layouts = [given_to(rules, index, "0x20b210de:0x146310de") for index in range(5)]
    assert layouts == ["off", "2x3g.40gb", "3x2g.20gb,1g.10gb", None, "7x1g.10gb"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_file_reads_however_it_is_saved(read, encoding):
    text = sample("yaml").replace("\n", " \r\n").encode(encoding)
    assert [given_to(read(text, name)) for name in ("day", "night")] == ["7x1g.10gb", "4g.40gb,3g.40gb"]


def test_aliases_merges_bare_ids_and_subsystems_are_read_and_the_last_match_wins(read):
    rules = read(f"""{HEAD}  off:
    - &base {{devices: all, mig-enabled: yes, mig-devices: {{1g.10gb: 2, 2g.20gb: 0}}}}
    - {{<<: *base, device-filter: 0x233010DE, devices: [1], mig-devices: {{}}}}
    - {{device-filter: ["0x233010DE:0x16C010DE"], devices: all, mig-enabled: false}}
""", "off")  # fmt: skip
    assert [given_to(rules, 0), given_to(rules, 1)] == ["2x1g.10gb", "empty"]
    assert given_to(rules, 0, "0x233010de:0x16c010de") == "off"


def entry(text):
    return f"{HEAD}  a: [{{devices: all, {text}}}]"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not a mig-parted file"),
        (sample("yaml"), "one of day, night"),
        (sample("yaml").replace("night", "day"), "line 7 gives 'day' a second time"),
        (sample("yaml").replace("v1", "v2"), "version 'v2'"),
        (sample("yaml").replace("  day", "\tday"), "not tabs"),
        (entry("mig-enabled: true"), "no mig-devices"),
        (entry("mig-enabled: false, mig-devices: {1g.10gb: 1}"), "mig-enabled is false"),
        (entry("mig-enabled: false, device-fliter: x"), "device-fliter"),
        (entry("mig-enabled: false, device-filter: H100"), "not a PCI id"),
        (entry("mig-enabled: true, mig-devices: {1g.10gb: -1}"), ">= 0"),
        (entry("mig-enabled: true, mig-devices: {1g.10gb: true}"), "got `bool`"),
        (entry("mig-enabled: true, mig-devices: {'1g.10gb,2g.20gb': 1}"), "not a MIG profile"),
        (BOMB, "more than 100,000 values"),
        ("a: &a [*a]", "nests deeper"),
        ("[" * 5000, "nests deeper"),
        ("#" * (2 << 20), "larger than 1 MiB"),
        ("a: \x07", "YAML forbids"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, said):
    with pytest.raises(UsageError) as refusal:
        read(text)
    assert said in str(refusal.value)


def test_a_file_damaged_anywhere_is_read_or_refused(read):
    text = sample("yaml")

    @settings(derandomize=True, max_examples=150, deadline=None)
    @given(st.integers(0, len(text)), st.integers(0, 9), st.text("[]{}:-&*!<?|'\"\\\n 7~", max_size=4))
    def damaged(at, cut, put):
        with contextlib.suppress(UsageError):
            assert read(text[:at] + put + text[at + cut :], "day")

    damaged()
