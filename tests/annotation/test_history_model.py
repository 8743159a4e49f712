"""Any sequence of edits, undos, redos and reopenings agrees with a plain list of snapshots."""

import copy
from collections import Counter

import numpy as np
import pytest

from napari_ulm import UlmError
from napari_ulm.annotation import Annotations
from napari_ulm.annotation.masks import masks, seed_mask
from napari_ulm.annotation.regions import mark_reviewed, region, reviewed, unmark_reviewed
from napari_ulm.annotation.schema import STATES
from napari_ulm.annotation.seeding import seed
from napari_ulm.annotation.tracks import decide_track, join_tracks, split_track
from napari_ulm.data.table import make_points
from tests.annotation.scenes import noise_recording

FRAMES = 4
EDITS = ("add", "seed", "review", "paint")
LABEL_EDITS = ("move", "decide", "decide_track", "split", "join")
SITES = [(0.5 + i, 0.5 + j) for i in range(3) for j in range(4)]
"""Far enough apart that a label claims its own site and no other."""


class Model:
    """`now` is the state that each method changes; it applies the same edit to the store."""

    def __init__(self, path, rng):
        self.rec, self.rng = noise_recording(shape=(FRAMES, 40, 50)), rng
        self.notes = Annotations(path, self.rec)
        seed_mask(self.notes, "m", self.rec, cut=2)
        self.past = [{"labels": {}, "reviewed": set(), "mask": {}, "fresh": 0}]
        self.future = []

    def pick(self, items):
        return list(items)[self.rng.integers(len(items))]

    def touch(self, id, **changes):
        label = self.labels[id]
        label.update(changes, touched=True)
        label["claims"] |= {label["site"]}

    def track(self, id):
        return [i for i, x in self.labels.items() if x["track"] == self.labels[id]["track"]]

    def new_label(self, id, frame, site, track, state):
        self.labels[id] = {"frame": frame, "site": site, "track": track, "state": state}
        self.labels[id].update(touched=False, claims={site})

    def add(self):
        frame, site = self.pick(range(FRAMES)), self.pick(SITES)
        id = self.notes.add(frame, site)
        self.new_label(id, frame, site, None, "accepted")
        self.touch(id, track=("added", id))

    def move(self, id):
        site = self.pick(SITES)
        self.notes.move(id, site)
        self.touch(id, site=site, state="accepted")
        self.now["fresh"] += 1

    def set_state(self, ids, state):
        for id in ids:
            if self.labels[id]["state"] != state:
                self.touch(id, state=state)

    def decide(self, id):
        state = self.pick(["accepted", "rejected", "unsure"])
        self.notes.decide(id, state)
        self.set_state([id], state)

    def decide_track(self, id):
        state = self.pick(["accepted", "rejected", "unsure"])
        decide_track(self.notes, self.number(id), state)
        standing = [i for i in self.track(id) if self.labels[i]["state"] != "rejected"]
        self.set_state(standing or self.track(id), state)

    def split(self, id):
        members = self.track(id)
        later = [i for i in members if self.labels[i]["frame"] >= self.labels[id]["frame"]]
        if later == members:
            with pytest.raises(UlmError):
                split_track(self.notes, id)
            return
        new = split_track(self.notes, id)
        for i in members:
            self.touch(i, track=("split", new) if i in later else self.labels[i]["track"])

    def join(self, id):
        other = self.pick(self.labels)
        members = self.track(id) + self.track(other)
        if len({self.labels[i]["frame"] for i in members}) == len(members):
            join_tracks(self.notes, self.number(id), self.number(other))
            for i in members:
                self.touch(i, track=self.labels[id]["track"])

    def seed(self):
        start = self.pick(range(FRAMES))
        sites = [SITES[i] for i in self.rng.choice(len(SITES), 3, replace=False)]
        rows = [(t, site) for site in sites for t in range(start, FRAMES)]
        frames, places = zip(*rows, strict=True)
        tracks = [SITES.index(site) for site in places]
        seed(self.notes, make_points(frames, np.array(places), track=tracks), "model")
        for id, label in list(self.labels.items()):
            if label["frame"] >= start and not label["touched"]:
                del self.labels[id]
        claimed = {(x["frame"], site) for x in self.labels.values() for site in x["claims"]}
        stored = self.notes.table().query("reviewer == ''")
        ids = {(r.frame, (r.z, r.x)): r.id for r in stored.itertuples()}
        self.now["fresh"] += 1
        for t, site in rows:
            if (t, site) not in claimed and t not in self.now["reviewed"]:
                self.new_label(ids[t, site], t, site, (self.now["fresh"], site), "proposed")

    def review(self):
        frame = self.pick(range(FRAMES))
        if frame in self.now["reviewed"]:
            unmark_reviewed(self.notes, frame, frame + 1)
        else:
            mark_reviewed(self.notes, region(self.notes, frame, frame + 1))
            here = [i for i, x in self.labels.items() if x["frame"] == frame]
            self.set_state([i for i in here if self.labels[i]["state"] == "proposed"], "accepted")
        self.now["reviewed"] ^= {frame}

    def paint(self):
        frame, z, value = self.pick(range(FRAMES)), self.pick(range(3)), self.pick([True, False])
        masks(self.notes)["m"].paint(frame, (np.array([z]), np.array([7])), value)
        self.now["mask"][frame, z, 7] = value

    def number(self, id):
        return self.notes.get(id)["track"].iloc[0]

    def step(self):
        name = self.pick([*EDITS, *LABEL_EDITS, "undo", "undo", "redo", "reopen"])
        if name == "reopen":
            self.notes.close()
            self.notes = Annotations(self.notes.path, self.rec)
        elif name == "undo" and len(self.past) > 1:
            self.notes.undo()
            self.future.append(self.past.pop())
        elif name == "redo":
            assert (self.notes.redo() is not None) == bool(self.future)
            self.past += [self.future.pop()] if self.future else []
        elif name != "undo":
            self.now = copy.deepcopy(self.past[-1])
            self.labels = self.now["labels"]
            if name in EDITS:
                getattr(self, name)()
            elif self.labels:
                getattr(self, name)(self.pick(self.labels))
            if self.now != self.past[-1]:
                self.past.append(self.now)
                self.future.clear()

    def check(self):
        now, table = self.past[-1], self.notes.table(states=STATES)
        labels = now["labels"]
        stored = {
            r.id: (r.frame, (r.z, r.x), r.state, r.reviewer != "") for r in table.itertuples()
        }
        fields = "frame", "site", "state", "touched"
        assert stored == {id: tuple(x[f] for f in fields) for id, x in labels.items()}
        pairs = {(r.track, labels[r.id]["track"]) for r in table.itertuples()}
        assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
        assert self.notes.counts() == Counter(x["state"] for x in labels.values())
        assert {t for r in reviewed(self.notes) for t in range(r.start, r.stop)} == now["reviewed"]
        mask = np.stack([masks(self.notes)["m"].read(t) for t in range(FRAMES)])
        assert set(map(tuple, np.argwhere(mask))) == {k for k, v in now["mask"].items() if v}


@pytest.mark.parametrize("seed", range(4))
def test_the_store_agrees_with_a_model(tmp_path, seed):
    model = Model(tmp_path / "a.sqlite", np.random.default_rng(seed))
    for _ in range(70):
        model.step()
        model.check()
    model.notes.close()
