"""Settings as a TOML file that people edit."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from napari_ulm.data.errors import UlmError
from napari_ulm.io.atomic import replacing
from napari_ulm.pipeline.settings import Settings, stage_parameters

VERSION = 1
# TOML has no null.
AUTOMATIC = "auto"
MAX_BYTES = 2**20


def read_settings(path: str | Path) -> Settings:
    """Read a settings file. What it leaves out takes its default."""
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UlmError("It is too large for a settings file; choose a .toml file.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not document:
            raise UlmError("It holds no settings; choose another file.")
        if (version := document.pop("version", VERSION)) not in (VERSION, str(VERSION)):
            raise UlmError(f"Its version is {version!r}, not {VERSION}; update napari-ulm.")
        filters = document.pop("filters", None)
        return Settings(filters, **{name: _section(name, s) for name, s in document.items()})
    except UnicodeDecodeError:
        raise UlmError(f"{path.name} is not UTF-8 text; save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UlmError(f"{path.name} is not valid TOML: {error}; correct that line.") from None
    except UlmError as error:
        raise UlmError(f"{path.name}: {error}") from None


def write_settings(settings: Settings, path: str | Path) -> None:
    """Write every setting, each under a comment that says what it is."""
    with replacing(path) as draft:
        draft.write_text(settings_text(settings), encoding="utf-8")


def settings_text(settings: Settings) -> str:
    """Return the content of the settings file."""
    lines = [_line("version", VERSION), _line("filters", settings.filters)]
    for stage, values in settings.stages.items():
        lines += ["", f"[{stage}]"]
        for name, parameter in stage_parameters(stage).items():
            unit = f" ({parameter.setting.unit})" if parameter.setting.unit else ""
            lines += [f"# {parameter.setting.help}{unit}", _line(name, values[name])]
    return "\n".join(lines) + "\n"


def _line(name: str, value: Any) -> str:
    value = AUTOMATIC if value is None else str(value) if isinstance(value, Path) else value
    # The library spreads a list over several lines.
    return (
        tomli_w.dumps({name: value}, indent=0)
        .replace(",\n]", "]")
        .replace(",\n", ", ")
        .replace("\n", "")
    )


def _section(name: str, values: Any) -> Any:
    if not isinstance(values, dict):
        raise UlmError(f"{name} must come under its stage's heading, such as [link].")
    return {key: None if str(v).lower() == AUTOMATIC else v for key, v in values.items()}
