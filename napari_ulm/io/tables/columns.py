"""Which column plays which role, as far as the names tell."""

import re
from collections.abc import Iterable, Mapping
from itertools import permutations

from napari_ulm.data.errors import UlmError
from napari_ulm.io.tables.stored import StoredTable

SPACE = ("z", "y", "x")
VELOCITIES = ("vz", "vy", "vx")
# The names that each role goes by, best first, without case, spaces or underscores.
_NAMES = {
    "frame": "frame frames frameindex frameidx frameid frameno framenumber imageindex image t",
    "time": "time timestamp t",
    "z": "z depth axial",
    "y": "y elevation",
    "x": "x lateral",
    "track": "track trackid trackindex trackno tracknumber particle trajectory",
    "score": "score intensity amplitude mass",
    **{name: name for name in VELOCITIES},
}
ROLES = tuple(_NAMES)
_UNIT = re.compile(r"(.+?)(?:\s*[\[(](.*)[\])]|[_ ](mm_s|mm/s|[mcnuμ]?m|px|pixels?|[muμ]?s))")


def split_unit(name: str) -> tuple[str, str]:
    """Split "Z (mm)" or "z_mm" into "z" and "mm"."""
    plain = name.strip().casefold()
    match = _UNIT.fullmatch(plain)
    base, unit = (match[1], match[2] or match[3] or "") if match else (plain, "")
    return re.sub(r"[\W_]", "", base), unit.strip()


def with_unit(name: str) -> str:
    """Return the header that a column is written under."""
    return name + ("_mm" if name in SPACE else "_mm_s" if name in VELOCITIES else "")


def suggest(stored: StoredTable, given: Mapping[str, str | None]) -> dict[str, str]:
    """Return the column for each role: the given ones, and the others by their names."""
    table = stored.table
    names = list(table.columns)
    if unknown := [role for role in given if role not in ROLES]:
        raise UlmError(f"columns cannot name {unknown[0]!r}; the roles are {', '.join(ROLES)}.")
    roles = {role: _find(str(name), names) for role, name in given.items() if name is not None}
    if len(set(roles.values())) < len(roles):
        raise UlmError("One column is given two roles; choose a different column for each.")
    usual = stored.columns or _by_name(names, ())
    # A column that is given another axis takes its velocity along.
    for axis, other in permutations(SPACE, 2):
        moved = axis in roles and roles[axis] == usual.get(other)
        if moved and f"v{other}" in usual and usual[f"v{other}"] not in roles.values():
            roles.setdefault(f"v{axis}", usual[f"v{other}"])
    for role, name in (stored.columns or _by_name(names, roles.values())).items():
        if role not in given and role not in roles and name not in roles.values():
            roles[role] = name
    if "time" in given and "frame" not in given:
        roles.pop("frame", None)
    if "frame" in roles:
        roles.pop("time", None)
    # Toolboxes that save three coordinates leave the elevation of a 2D scan constant.
    ours = stored.notes or is_own_layout(name.removesuffix("_mm") for name in names)
    if "y" in roles and "y" not in given and not ours and len(table) > 1:
        elevation = table[roles["y"]].to_numpy()
        if (elevation == elevation[0]).all():
            del roles["y"]
    return roles


def is_evident(stored: StoredTable) -> bool:
    """Say whether the names can be trusted about which column is depth.

    Labs call depth X as readily as Z. So the names count only in a known layout, where they spell
    out depth, or where the table follows this package's convention down to `frame`.
    """
    roles = _by_name(stored.table.columns, ())
    bases = {role: split_unit(name)[0] for role, name in roles.items()}
    return bool(stored.columns) or bases.get("frame") == "frame" or bases.get("z", "z") != "z"


def is_own_layout(names: Iterable[str]) -> bool:
    """Say whether these are the columns of one of this package's tables, as pandas saves them."""
    known = [name.casefold() for name in names if name and not name.startswith("column ")]
    core = [name for name in known if name not in ("track", "score", *VELOCITIES)]
    return core in (["frame", "z", "x"], ["frame", "z", "y", "x"])


def _by_name(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    parts = {name: split_unit(name) for name in names if name not in set(taken)}
    roles: dict[str, str] = {}
    for role, options in _NAMES.items():
        for option in options.split():
            matches = [
                n for n, (base, _) in parts.items() if base == option and n not in roles.values()
            ]
            if option == "t":  # It counts frames unless it has a unit.
                matches = [n for n in matches if bool(parts[n][1]) == (role == "time")]
            if len(matches) > 1:  # As in z_px beside z_mm.
                matches = [n for n in matches if n in (role, with_unit(role))][-1:]
            if matches:
                roles.setdefault(role, matches[0])
    bases = {base for base, _ in parts.values()}
    if "z" not in roles and "y" in roles and bases & {"particle", "ecc"}:  # trackpy's rows
        roles["z"] = roles.pop("y")
    return roles


def _find(wanted: str, names: list[str]) -> str:
    for matches in (
        [name for name in names if name == wanted],
        [name for name in names if name.casefold() == wanted.strip().casefold()],
        [name for name in names if split_unit(name)[0] == split_unit(wanted)[0]],
        [name for name in names if name == f"column {wanted}"],
    ):
        if len(matches) == 1:
            return matches[0]
    raise UlmError(f"The table has no one column {wanted!r}; choose from {', '.join(names)}.")
