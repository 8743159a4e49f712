import numpy as np
import pandas as pd
import pytest

from napari_ulm import Recording, UlmError
from napari_ulm.annotation import Annotations
from napari_ulm.annotation.masks import masks, seed_mask
from napari_ulm.annotation.regions import mark_reviewed, proposals, region
from napari_ulm.annotation.review import ReviewQueue, rank_tracks
from napari_ulm.annotation.scoring import model_counts
from napari_ulm.annotation.seeding import seed
from napari_ulm.annotation.snapping import find_peak
from napari_ulm.annotation.tracks import (
    complete_tracks,
    decide_track,
    fill_gaps,
    follow_bubble,
    join_tracks,
    place_label,
)
from napari_ulm.data.errors import Cancelled
from napari_ulm.data.table import positions
from napari_ulm.evaluation.counts import Counts
from tests.annotation.scenes import blob_recording, line


def test_seeding_again_keeps_a_persons_work_and_never_revives_a_rejected_bubble(notes):
    first = [line((z, 5), (0, 1), range(3), track=z) for z in (5, 15, 25, 35)]
    seed(notes, pd.concat(first), "old")
    good, bad, moved, _ = notes.table(0, 1)["id"]
    notes.accept(good)
    notes.reject(bad)
    notes.move(moved, (2.5, 3.0))
    own = notes.add(0, (1.0, 6.0))
    work = notes.get([good, bad, moved, own])
    second = [line((z + 1, 6), (0, 1), range(3), track=z) for z in (5, 15, 25, 35)]
    assert seed(notes, pd.concat(second), "new") == 9
    pd.testing.assert_frame_equal(notes.get([good, bad, moved, own]), work)
    fresh = notes.table(0, 1, states=["proposed"])
    assert fresh["origin"].tolist() == ["new"]
    assert fresh["z"].tolist() == pytest.approx([3.6])


def test_a_crash_or_cancel_while_seeding_loses_nothing(notes):
    seed(notes, line((5, 5), (1, 1), range(20)), "old")
    before = notes.table()

    def stop_at_the_end(fraction):
        if fraction >= 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        seed(notes, line((9, 5), (1, 1), range(20)), "new", progress=stop_at_the_end)
    pd.testing.assert_frame_equal(notes.table(), before)


def test_detections_that_lack_the_images_scale_are_refused(notes):
    in_pixels = line((5, 5), (1, 1), range(20)).eval("z = z / 0.1\nx = x / 0.15")
    with pytest.raises(UlmError, match="outside the recording"):
        seed(notes, in_pixels, "model")


def test_seeding_links_points_and_keeps_faint_ones_as_hints(notes):
    strong = line((5, 5), (1, 1), range(10), score=[0.9] * 9 + [0.4])
    hint, speck = line((30, 5), (0, 2), range(4), score=0.4), line((5, 40), (0, 0), [7], score=0.4)
    assert seed(notes, pd.concat([strong, hint, speck]).drop(columns="track"), "m", cut=0.5) == 9
    assert notes.counts() == {"proposed": 9, "faint": 5}
    assert notes.table()["track"].nunique() == 1


@pytest.mark.parametrize("shape", [(1, 30, 40), (1, 30, 24, 40)])
def test_snapping_finds_the_sub_voxel_peak(shape):
    place = np.array([12.3, 8.6, 20.45][-len(shape) + 1 :])
    frame = blob_recording(line(place, 0 * place, [0]), shape=shape, noise=0.001).read()[0]
    np.testing.assert_allclose(find_peak(frame * 1j, place + 1.4).place, place, atol=0.02)
    assert find_peak(0 * frame, place) is None


def test_snapping_finds_the_depth_behind_a_projection():
    place = np.array([12.3, 18.6, 20.45])
    frame = blob_recording(line(place, 0 * place, [0]), shape=(1, 30, 24, 40)).read()[0]
    peak = find_peak(frame, (13, 2, 21), through={1: (0, 23)})
    np.testing.assert_allclose(peak.place, place, atol=0.1)


def test_snapping_prefers_the_bubble_under_the_click_to_a_brighter_slope():
    z, x = np.indices((20, 20))
    frame = np.exp(-((z - 9) ** 2 + (x - 5) ** 2) / 2) + 9 * np.exp(
        -((z - 9) ** 2 + (x - 11) ** 2) / 3
    )
    np.testing.assert_allclose(find_peak(frame, (9, 6)).place, (9, 5), atol=0.1)


@pytest.mark.parametrize("ndim", [2, 3])
def test_one_click_follows_a_bubble_through_a_fade_and_stops_where_it_ends(tmp_path, ndim):
    start, velocity = (5, 6, 4)[-ndim:], (0.4, 0.7, 2.2)[-ndim:]
    truth = line(start, velocity, range(2, 16))
    shape = (20, *(24, 24, 50)[-ndim:])
    rec = blob_recording(truth.query("frame not in (11, 12)"), shape=shape)
    with Annotations(tmp_path / "a.sqlite", rec) as notes:
        follow_bubble(notes, rec, 7, positions(truth)[5])
        labels = notes.table()
        assert labels["frame"].tolist() == truth["frame"].tolist()
        assert labels["track"].nunique() == 1
        np.testing.assert_allclose(positions(labels), positions(truth), atol=0.03)
        notes.undo()
        assert notes.table().empty


def test_following_takes_over_proposals_and_respects_rejections_and_pauses(tmp_path):
    truth = line((5, 5), (1, 2), range(20))
    rec = blob_recording(truth).replace(breaks=[15])
    with Annotations(tmp_path / "a.sqlite", rec) as notes:
        seed(notes, truth[8:12], "model")
        notes.reject(notes.table(10, 11)["id"])
        track = follow_bubble(notes, rec, 2, positions(truth)[2])
        assert notes.table(tracks=track)["frame"].tolist() == [*range(10), *range(11, 15)]
        assert notes.counts() == {"accepted": 14, "rejected": 1}


def test_join_then_fill_the_gap(tmp_path):
    truth = line((5, 5), (1, 2), range(12))
    rec = blob_recording(truth)
    with Annotations(tmp_path / "a.sqlite", rec) as notes:
        rival = line((30, 5), (0, 0), [2], track=2)
        seed(notes, pd.concat([truth[:4], truth[8:].assign(track=1), rival]), "model")
        first, clashing, second = notes.table()["track"].unique()
        with pytest.raises(UlmError, match="frame 2"):
            join_tracks(notes, first, clashing)
        join_tracks(notes, first, second)
        assert fill_gaps(notes, rec, first) == 4
        np.testing.assert_allclose(
            positions(notes.table(tracks=first)), positions(truth), atol=0.03
        )


def test_seeding_and_following_keep_two_bubbles_apart_where_they_cross(tmp_path):
    down, up = line((5, 5), (1.5, 2), range(20), 0), line((35, 5), (-1.5, 2), range(20), 1)
    rec = blob_recording(down, up)
    merged = pd.concat([down, up.query("frame not in (9, 10, 11)")])
    with Annotations(tmp_path / "a.sqlite", rec) as notes:
        seed(notes, merged.drop(columns="track"), "model")
        complete_tracks(notes, rec, notes.table()["id"])
        tracks = sorted(
            (t for _, t in notes.table().groupby("track")), key=lambda t: t["z"].iloc[0]
        )
        for found, truth in zip(tracks, (down, up), strict=True):
            np.testing.assert_allclose(positions(found), positions(truth), atol=0.15)


def test_a_second_click_on_a_peak_makes_no_twin(notes):
    assert place_label(notes, 0, (1, 1)) == place_label(notes, 0, (1.05, 1))


def test_proposals_by_score_and_region(notes):
    tracks = [line((z, 5), (0, 1), range(10), track=z, score=z / 40) for z in (10, 20, 30)]
    seed(notes, pd.concat(tracks), "model")
    assert len(proposals(notes, region(notes), above=0.5)) == 20
    assert len(proposals(notes, region(notes), below=0.5)) == 10
    seed(notes, tracks[0].assign(score=[0.4] + [0.9] * 9), "model", cut=0.5)
    assert len(proposals(notes, region(notes), above=0.8, by_track=True)) == 10
    assert len(proposals(notes, region(notes), above=0.87, by_track=True)) == 0
    seed(notes, pd.concat(tracks), "model")
    assert len(proposals(notes, region(notes, 2, 5, [(2.5, 9), (0, 0)]), above=0.5)) == 3


def test_the_model_is_scored_only_where_all_was_reviewed(notes):
    tracks = [line((z, 5), (0, 1), range(10), track=z) for z in (5, 15, 25)]
    seed(notes, pd.concat(tracks), "old")
    _, false, doubtful = notes.table()["track"].unique()
    decide_track(notes, false, "rejected")
    decide_track(notes, doubtful, "unsure")
    notes.add(1, (3.5, 6))
    notes.add(9, (3.5, 6))
    assert model_counts(notes) == Counts()
    mark_reviewed(notes, region(notes, 0, 4))
    assert model_counts(notes) == Counts(tp=4, fp=4, fn=1)
    seed(notes, tracks[0], "new")
    assert model_counts(notes) == Counts(tp=4, fp=0, fn=1)


def test_the_queue_puts_each_kind_of_doubt_before_a_clean_track(notes):
    jump = line((20, 5), (0, 1), range(20), 3, 1.0)
    jump.loc[10:, "z"] += 0.4
    tracks = {
        "no doubt": line((5, 5), (0, 1), range(20), 0, 1.0),
        "middling score": line((10, 5), (0, 1), range(20), 1, 0.55),
        "gaps": line((15, 5), (0, 1), [*range(8), *range(11, 20)], 2, 1.0),
        "jumps": jump,
        "loose ends": line((28, 5), (0, 1), range(9), 4, 1.0),
        "likely miss": line((33, 5), (0, 1), range(20), 5, 0.4),
    }
    seed(notes, pd.concat(tracks.values()), "model", cut=0.5)
    ranked = rank_tracks(notes)
    assert ranked.sort_values("track")["reason"].tolist() == list(tracks)
    assert ranked["reason"].iloc[-1] == "no doubt"
    assert ranked.set_index("reason").loc["gaps", "frame"] == 11
    queue, seen = ReviewQueue(notes, ranked), [ranked["track"][0]]
    assert queue.next().track == seen[0]
    while doubt := queue.next():
        decide_track(notes, doubt.track, "accepted")
        seen.append(doubt.track)
    assert seen == [*ranked["track"], seen[0]]


def test_seeding_a_mask_again_keeps_what_was_painted_and_erased(notes, rec):
    mask = seed_mask(notes, "bubbles", rec, 0, 2)
    np.testing.assert_array_equal(mask.read(1), rec.read()[1] > 0.5)
    mask.paint(1, np.nonzero(np.eye(40)), True)
    mask.paint(1, np.nonzero(np.eye(40, k=1)), False)
    seed_mask(notes, "bubbles", rec, 0, 2, cut=0.2)
    expected = (rec.read()[1] > 0.2) & ~np.eye(40, 50, 1, bool) | np.eye(40, 50, 0, bool)
    np.testing.assert_array_equal(mask.read(1)[:39], expected[:39])


def test_a_vessel_mask_has_its_own_grid(notes):
    values = np.random.default_rng(0).random((1, 300, 500))
    seed_mask(notes, "vessels", Recording(values, 0.01, 1))
    np.testing.assert_array_equal(masks(notes)["vessels"].read(), values[0] > 0.5)
    with pytest.raises(UlmError, match="same grid"):
        seed_mask(notes, "vessels", Recording(values, 0.02, 1))
