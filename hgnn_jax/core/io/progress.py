"""Progress bars that appear only on a terminal, and only for work that takes a while."""

from tqdm import tqdm


def progress(total: int | None, description: str, unit: str, initial: int = 0) -> tqdm:
    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        unit_scale=unit == "B",
        initial=initial,
        disable=None,
        delay=1.0,
        leave=False,
    )
