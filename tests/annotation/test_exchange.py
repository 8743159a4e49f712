import csv

import numpy as np
import pandas as pd
import pytest

import napari_ulm as ulm
from napari_ulm.annotation import Annotations
from napari_ulm.annotation.agreement import compare_labels
from napari_ulm.annotation.exchange import export_labels, export_mask, import_labels
from napari_ulm.annotation.masks import seed_mask
from napari_ulm.annotation.regions import mark_reviewed, region
from napari_ulm.annotation.schema import STATES
from napari_ulm.annotation.seeding import seed
from napari_ulm.evaluation.counts import Counts
from napari_ulm.io.geff import read_geff
from napari_ulm.io.maps import read_map
from tests.annotation.scenes import line, noise_recording

FORMULA = '=HYPERLINK("x"); Zoë'


def label(notes):
    ndim = notes.grid.ndim
    tracks = [line((z, 5, 6)[:ndim], (0, 1, 0)[:ndim], range(4), track=z) for z in (5, 15)]
    seed(notes, pd.concat(tracks), "007")
    first, second = notes.table(0, 1)["id"]
    notes.decide(first, "unsure")
    notes.reject(second)
    notes.add(2, (3.0,) * ndim)


@pytest.mark.parametrize("name", ["a.csv", "a.mat", "a.geff", "a.labels.sqlite"])
@pytest.mark.parametrize("shape", [(5, 40, 50), (5, 40, 20, 30)])
def test_labels_come_back_with_their_state_origin_and_time(tmp_path, name, shape):
    rec = noise_recording(shape=shape)
    with Annotations(tmp_path / "a.labels.sqlite", rec, author=FORMULA) as notes:
        label(notes)
        if "sqlite" not in name:
            export_labels(notes, tmp_path / name, STATES)
        expected = notes.table(states=STATES)
    with Annotations(tmp_path / "b.sqlite", rec) as notes:
        assert import_labels(notes, tmp_path / name) == 9
        import_labels(notes, tmp_path / name)
        found = notes.table(states=STATES).sort_values(["frame", "z"], ignore_index=True)
    numbers = ["id", "track"]
    pd.testing.assert_frame_equal(found.drop(columns=numbers), expected.drop(columns=numbers))
    with (
        Annotations(tmp_path / "c.sqlite", noise_recording(1, shape)) as notes,
        pytest.raises(ulm.UlmError, match="another recording"),
    ):
        import_labels(notes, tmp_path / name)


def test_a_name_stays_text_in_a_spreadsheet(tmp_path, rec):
    with Annotations(tmp_path / "a.sqlite", rec, author=FORMULA) as notes:
        label(notes)
        assert export_labels(notes, tmp_path / "a.csv") == 8
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert "z_mm" in rows[0]
    assert "Zoë" in rows[0]["reviewer"]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_an_export_cannot_overwrite_the_label_file(notes):
    label(notes)
    with pytest.raises(ulm.UlmError):
        export_labels(notes, notes.path)
    assert len(notes.table()) == 8


def test_geffs_own_reader_sees_the_tracks(tmp_path, notes):
    import geff

    label(notes)
    export_labels(notes, tmp_path / "a.geff")
    graph, metadata = geff.read(tmp_path / "a.geff")
    assert [axis.unit for axis in metadata.axes] == ["frame", "millimeter", "millimeter"]
    assert len(graph.edges) == 5
    for a, b in graph.edges:
        assert graph.nodes[b]["x"] - graph.nodes[a]["x"] == pytest.approx(0.15)


def test_reads_another_programs_geff(tmp_path):
    import geff
    import networkx as nx

    graph = nx.DiGraph([(7, 8), (8, 20), (8, 21)])
    for node, t in {7: 0, 8: 1, 20: 2, 21: 2}.items():
        graph.add_node(node, t=t, z=100.0 * node, x=50.0)
    axes = {"axis_names": ["t", "z", "x"], "axis_types": ["time", "space", "space"]}
    geff.write(graph, tmp_path / "a.geff", **axes, axis_units=["frame", *["micrometer"] * 2])
    table = read_geff(tmp_path / "a.geff")
    assert table["z"].tolist() == pytest.approx([0.7, 0.8, 2.0, 2.1])
    assert table["track"].tolist() == [0, 0, 1, 2]
    (tmp_path / "a.geff/.zattrs").write_text("{")
    with pytest.raises(ulm.UlmError, match="not a whole GEFF"):
        read_geff(tmp_path / "a.geff")


def test_masks_come_back_from_ome_zarr_at_their_scale(tmp_path, notes, rec):
    export_mask(seed_mask(notes, "bubbles", rec), tmp_path / "b.ome.zarr")
    saved = ulm.open_recording(tmp_path / "b.ome.zarr")
    assert saved.grid == rec.grid
    np.testing.assert_array_equal(saved.read(), rec.read() > 0.5)
    copy = seed_mask(notes, "copy", saved, by_hand=True)
    seed_mask(notes, "copy", rec, cut=0.1)
    np.testing.assert_array_equal(copy.read(3), rec.read()[3] > 0.5)

    picture = ulm.Recording(rec.read(0, 1), 0.01, 1, origin=(2, 3))
    export_mask(seed_mask(notes, "vessels", picture), tmp_path / "v.ome.zarr")
    assert read_map(tmp_path / "v.ome.zarr").grid == picture.grid


def test_two_label_files_are_scored_where_both_were_reviewed(tmp_path, notes, rec):
    with Annotations(tmp_path / "b.sqlite", rec.replace(spacing=(0.2, 0.3))) as other:
        for frame in range(3):
            notes.add(frame, (1, 1))
            other.add(frame, (2.1, 2))
        notes.add(1, (3, 3))
        other.add(1, (1, 12))
        other.add(1, (6, 12))
        notes.decide(notes.add(1, (3, 6)), "unsure")
        mark_reviewed(notes, region(notes, 0, 2))
        mark_reviewed(other, region(other, 1, 3))
    assert compare_labels(notes.path, other.path).counts == Counts(tp=1, fp=1, fn=1)
