"""Files from the model hub. What is in its cache is used without asking the network."""

import logging
from http import HTTPStatus
from pathlib import Path


def hub_file(repository: str, name: str) -> Path | None:
    """None if the model has no such file. Other failures raise `ConnectionError`, with the error's name."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it logs every retry; a failure gets our one message
    try:
        if (cached := try_to_load_from_cache(repository, name)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's client and its HTTP library raise many kinds
        responses = (
            getattr(each, "response", None) for each in (error, error.__cause__)
        )  # a mirror's is wrapped
        if any(getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND for response in responses):
            return None
        raise ConnectionError(type(error).__name__) from error
    finally:
        logger.setLevel(level)
