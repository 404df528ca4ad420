"""The classes' names, or the user's descriptions of them, in the space of the scaled features."""

import re
from collections.abc import Mapping

import numpy as np
from sklearn.preprocessing import normalize

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.notes import log
from hgnn_jax.encoders.base import Encoder
from hgnn_jax.encoders.scaling import Scaling
from hgnn_jax.schema import labels

_BETWEEN_WORDS = re.compile(r"[-_\s]+|(?<=[a-z])(?=[A-Z])")


def descriptions_in(class_names: object) -> Mapping[object, str]:
    """The descriptions that the setting has, by class."""
    if class_names is None or (isinstance(class_names, str) and class_names == "auto"):
        return {}
    if not (isinstance(class_names, Mapping) and all(isinstance(text, str) for text in class_names.values())):
        raise InputError(
            f"class_names must be 'auto', None, or a dict with a description by class, not {class_names!r}"
        )
    return {name: text for name, text in class_names.items() if text.strip()}


def captions(classes: np.ndarray, descriptions: Mapping[object, str]) -> list[str]:
    """A text for each class: its description, or else its name as the caption of a photo."""
    texts = [f"a photo of a {_BETWEEN_WORDS.sub(' ', str(name)).strip()}." for name in classes]
    places = labels.positions(np.array(list(descriptions), object), classes)
    if others := [name for name, place in zip(descriptions, places, strict=True) if place < 0]:
        log.warning("class_names describes %s, but the classes are %s", listing(others), listing(classes))
    for place, text in zip(places, descriptions.values(), strict=True):
        if place >= 0:
            texts[place] = text
    return texts


def class_embeddings(
    encoder: Encoder, scaling: Scaling, classes: np.ndarray, descriptions: Mapping[object, str]
) -> np.ndarray | None:
    """The embeddings `[classes, columns]`, of length 1 on average; None if the encoder reads no text."""
    if (found := encoder.embed_texts(captions(classes, descriptions))) is None:
        return None
    if np.shape(found) != (len(classes), len(scaling.scale)):
        raise InputError(
            f"{type(encoder).__name__}.embed_texts must give a row like transform's for each text"
        )
    embeddings = normalize(found) * scaling.scale  # so that products with scaled rows are as with raw ones
    return (embeddings / np.linalg.norm(embeddings, axis=1).mean()).astype(np.float32)
