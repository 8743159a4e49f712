"""Progress in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from napari_ulm.data.progress import Progress


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Yield a progress callback that draws on standard error, if that is a terminal."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(desc=title, total=1.0, bar_format=layout, disable=None) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)


def print_epoch(epoch: dict[str, float]) -> None:
    line = "epoch {epoch}: loss {loss:.4g}, score {score:.4g}, {cpu_seconds:.0f} s"
    print(line.format(**epoch), flush=True)
