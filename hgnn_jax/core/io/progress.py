"""Progress bars that appear only on a terminal, and only for work that takes a while."""

from tqdm import tqdm


def progress(total: int, description: str, unit: str, initial: int = 0) -> tqdm:
    return tqdm(total=total, desc=description, unit=unit, initial=initial, disable=None, delay=1, leave=False)
