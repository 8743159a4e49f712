from pathlib import Path

import pytest

import napari_ulm as ulm
from napari_ulm.pipeline.presets import PRESETS
from napari_ulm.pipeline.settings import Settings
from napari_ulm.pipeline.settings_file import read_settings, write_settings

FIXTURE = Path(__file__).parents[1] / "fixtures" / "settings-1.toml"


def test_version_1_is_read_as_windows_saves_it_too(tmp_path):
    expected = Settings(
        recording={"spacing": (0.1, 0.2), "frame_rate": 500, "axes": "zxt"},
        svd={"remove": 4, "block": 800},
        bandpass={"low": 30.5, "zero_phase": False},
        localize={"method": "gaussian", "width": (2.5,)},
        link={"max_speed": 60, "min_length": 10},
    )
    (tmp_path / "s.toml").write_text(FIXTURE.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_settings(FIXTURE) == read_settings(tmp_path / "s.toml") == expected
    assert expected["link"] == {
        "max_speed": 60,
        "max_gap": 0,
        "min_length": 10,
        "method": "optimal",
    }


@pytest.mark.parametrize(
    "settings",
    [
        *PRESETS.values(),
        Settings([]),
        read_settings(FIXTURE),
        Settings(enhance={"model": 'C:\\modèles\\"best",\n].safetensors'}),
    ],
)
def test_settings_read_back_equal(settings, tmp_path):
    write_settings(settings, tmp_path / "s.toml")
    assert read_settings(tmp_path / "s.toml") == settings


def test_filters_follow_the_sections_and_are_never_left_out_by_accident():
    assert Settings(link={"max_gap": 1}).filters == ("svd",)
    assert Settings(highpass={}).filters == ("highpass",)
    assert Settings(enhance={}).filters == ("highpass", "enhance")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[link]\nmax_sped = 3", "did you mean max_speed"),
        ("[localise]", "did you mean localize"),
        ("[link]\nmax_speed = -3", "In link, max_speed cannot be -3"),
        ("[link]\nmax_gap = true", "max_gap cannot be"),
        ("[link]\nmax_gap = 'auto'", "max_gap has no automatic"),
        ("[link]\nmax_speed = 1,5", "line 2"),
        ("max_speed = 3", "heading"),
        ("version = 2", "update napari-ulm"),
        ("filters = 'svd'", "must be a list"),
        ("filters = ['svd']\n[bandpass]", "not in filters"),
        ("filters = ['enhance', 'svd']", "enhance last"),
        ("[self]", "no stage"),
        ("", "no settings"),
        ("# é", "UTF-8"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text, encoding="cp1252")
    with pytest.raises(ulm.UlmError, match=f"mine.toml.*{message}"):
        read_settings(tmp_path / "mine.toml")
