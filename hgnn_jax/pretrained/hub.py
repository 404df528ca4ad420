"""Files from the model hub. What is in its cache is used without asking the network."""

import logging
from http import HTTPStatus
from pathlib import Path

# The commits that were checked against PyTorch. Any other model, VGG-19 included, is taken at its latest.
REVISIONS = {
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
}


def hub_file(repository: str, name: str, download: bool = True) -> Path | None:
    """The file's local path; None if the model has no such file. Other failures raise `ConnectionError`."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logger = logging.getLogger("huggingface_hub")
    level, revision = logger.level, REVISIONS.get(repository)
    logger.setLevel(logging.ERROR)  # it logs every retry; a failure gets our one message
    try:
        if (cached := try_to_load_from_cache(repository, name, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, name, revision=revision)) if download else None
    except Exception as error:  # the hub's client and its HTTP library raise many kinds
        responses = (
            getattr(each, "response", None) for each in (error, error.__cause__)
        )  # a mirror's is wrapped
        if any(getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND for response in responses):
            return None
        raise ConnectionError(type(error).__name__) from error
    finally:
        logger.setLevel(level)


def redownloading(file: Path) -> str:
    """What to do about a damaged file in the hub's cache, where it is only a link."""
    folder = next((parent for parent in file.parents if parent.name.startswith("models--")), file)
    return f"To download it again, delete {folder}"
