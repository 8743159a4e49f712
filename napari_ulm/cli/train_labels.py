"""napari-ulm train labels"""

import argparse
from pathlib import Path

from napari_ulm.annotation import Annotations
from napari_ulm.annotation.learning import describe, learn_from_labels
from napari_ulm.annotation.places import label_path
from napari_ulm.annotation.predictions import seed_from_output
from napari_ulm.cli.bar import progress_bar
from napari_ulm.cli.filtering import add_filter_flags, filtered_recording
from napari_ulm.cli.flags import add_flags, given
from napari_ulm.cli.opening import add_recording_flags
from napari_ulm.data.errors import UlmError
from napari_ulm.networks.bubbles.enhance import enhance_bubbles
from napari_ulm.networks.bubbles.fine_tune import fine_tune


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="the recording that was labelled")
    parser.add_argument("folder", type=Path, help="where the model goes; run again to resume")
    parser.add_argument(
        "--labels", type=Path, help="the label file; default the one that the dock would open"
    )
    parser.add_argument(
        "--seed-again", action="store_true", help="then replace the untouched proposals"
    )
    add_flags(parser, fine_tune)
    add_filter_flags(parser)
    add_recording_flags(parser)


def run(args: argparse.Namespace) -> None:
    rec = filtered_recording(args)
    path = args.labels or label_path(rec)
    if not path.is_file():
        raise UlmError(f"There is no label file at {path}; name one with --labels.")
    with Annotations(path, rec if args.seed_again else None) as notes:
        with progress_bar("Fine-tuning") as progress:
            result = learn_from_labels(notes, rec, args.folder, progress, **given(args, fine_tune))
        print(f"{describe(result)}\nWrote {result.path}")
        if args.seed_again:
            with progress_bar("Seeding") as progress:
                enhanced = enhance_bubbles(rec, str(result.path))
                count = seed_from_output(notes, enhanced, progress=progress)
            print(f"Proposed {count:,} labels in {path}")
