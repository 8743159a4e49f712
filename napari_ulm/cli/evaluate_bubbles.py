"""napari-ulm evaluate bubbles"""

import argparse
import json
import math
from dataclasses import asdict, replace
from pathlib import Path

from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import add_recording_flags, recording_options
from napari_ulm.cli.outputs import add_overwrite_flag, require_new
from napari_ulm.data.provenance import step
from napari_ulm.data.recording import Recording
from napari_ulm.io.atomic import replacing
from napari_ulm.io.recordings import open_recording
from napari_ulm.simulation.bubble_scene import BubbleScene
from napari_ulm.simulation.recording import simulate_recording
from napari_ulm.studies import bubble_views as views
from napari_ulm.studies.bubble_scores import MixingStudy, needed_decibels, scores_against_mixing


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where the table and the figures are written")
    parser.add_argument(
        "--recording", type=Path, help="only draw the filters side by side, on this unfiltered file"
    )
    add_flags(parser, MixingStudy)
    add_flags(parser, BubbleScene)
    add_recording_flags(parser)
    add_overwrite_flag(parser)


def run(args: argparse.Namespace) -> None:
    study, scene = MixingStudy(**given(args, MixingStudy)), BubbleScene(**given(args, BubbleScene))
    require_new(args, args.folder / "scores.csv", args.folder / "filters.png")
    if args.recording:
        rec = open_recording(args.recording, **recording_options(args))
    else:
        _score(study, scene, args.folder)
        vascular = asdict(replace(scene, frames=views.BLOCK, vessels=scene.vessels or 4))
        with progress_bar("Simulating vessels") as progress:
            rec = simulate_recording(study.seed, **vascular, progress=progress).recording
    _draw_filters(rec, study.models[0] if study.models else "default", args.folder)
    print(f"The results are in {args.folder}")


def _score(study: MixingStudy, scene: BubbleScene, folder: Path) -> None:
    from napari_ulm.studies.bubble_figures import draw_scores

    with progress_bar("Scoring") as progress:
        scores = scores_against_mixing(study, scene, progress)
    with replacing(folder / "scores.csv") as draft:
        scores.to_csv(draft, index=False)
    with replacing(folder / "settings.json") as draft:
        draft.write_text(json.dumps(step("evaluate bubbles", **asdict(study), **asdict(scene))))
    bubbly = scores[scores["mixing"] > 0]
    if len(bubbly):
        draw_scores(scores, folder / "scores.png")
        print("F1 at each λ:")
        print(bubbly.pivot(index="method", columns="mixing", values="f1").round(3).to_string())
    for method, level in needed_decibels(scores).items():
        if not math.isnan(level):
            print(f"{method} reaches F1 0.7 at λ = {level:.1f} dB")
    for row in scores[scores["mixing"] == 0].itertuples():
        print(f"{row.method} finds {row.fp} in {study.recordings * scene.frames} frames of clutter")


def _draw_filters(rec: Recording, model: str, folder: Path) -> None:
    from napari_ulm.studies.bubble_figures import draw_filters

    filters = views.three_filters(rec, model)
    with progress_bar("Accumulating") as progress:
        accumulated = views.accumulated_views(filters, progress)
    frame = views.frame_views(filters, len(rec) // 2)
    draw_filters(frame, accumulated, rec.grid.plane, folder / "filters.png")
