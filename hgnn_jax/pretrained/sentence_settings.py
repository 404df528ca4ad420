"""A text encoder's files, and how its makers say that a sentence is to be read and pooled."""

import json
from pathlib import Path
from typing import NamedTuple

from hgnn_jax.core.errors import InputError, listing
from hgnn_jax.core.types import JsonObject
from hgnn_jax.pretrained.bert import POOLINGS
from hgnn_jax.pretrained.hub import hub_file

# The older way to name a pooling: `pooling_mode_cls_token: true`.
_FLAGS = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
}
_NORMALISING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class ModelFiles:
    """The files in a folder, or of a name on the model hub. Offline, those that are downloaded are all."""

    def __init__(self, name: str):
        self.name = name
        self.failure: ConnectionError | None = None

    def refusal(self, cause: str) -> InputError:
        return InputError(f"the text encoder {self.name} {cause}")

    def find(self, file: str) -> Path | None:
        if Path(self.name).is_absolute():
            return Path(self.name, file) if Path(self.name, file).is_file() else None
        try:
            return hub_file(self.name, file, download=self.failure is None)
        except ConnectionError as error:
            self.failure = error
            return None

    def needed(self, file: str) -> Path:
        if (found := self.find(file)) is not None:
            return found
        if self.failure:
            advice = "put its files in a folder, and name that"
            raise self.refusal(f"is no folder, and could not be downloaded ({self.failure}); {advice}")
        raise self.refusal(f"has no {file}")

    def settings(self, file: str) -> JsonObject:
        return json.loads(found.read_bytes()) if (found := self.find(file)) else {}


class SentenceSettings(NamedTuple):
    pooling: str
    longest: int | None  # in tokens
    normalising: JsonObject  # attributes of BERT's normaliser, in place of those in `tokenizer.json`
    lowers_first: bool = False


def _pooling_config(files: ModelFiles) -> JsonObject:
    if (listed := files.find("modules.json")) is None:
        return files.settings("1_Pooling/config.json")
    folders = {module["type"].split(".")[-1]: module["path"] for module in json.loads(listed.read_bytes())}
    if others := sorted(set(folders) - {"Transformer", "Pooling", "Normalize"}):
        raise files.refusal(f"has the module {listing(others)}, which is not supported")
    return (
        json.loads(files.needed(f"{folders['Pooling']}/config.json").read_bytes())
        if "Pooling" in folders
        else {}
    )


def _pooling(files: ModelFiles) -> str:
    config = _pooling_config(files)
    flags = (
        key.removeprefix("pooling_mode_")
        for key, is_on in config.items()
        if key.startswith("pooling_mode_") and is_on
    )
    given = config.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags] or "mean"
    modes = [given.lower()] if isinstance(given, str) else given
    if len(modes) > 1 or modes[0] not in POOLINGS:
        raise files.refusal(f"has the pooling_mode {listing(modes)}; supported is one of {listing(POOLINGS)}")
    return str(modes[0])


def sentence_settings(files: ModelFiles) -> SentenceSettings:
    """The settings as sentence-transformers heeds them. A model that needs any others is refused."""
    own, tokenizer = files.settings("sentence_bert_config.json"), files.settings("tokenizer_config.json")
    tokenizer |= own.get("tokenizer_args", {})
    if tokenizer.get("tokenizer_class", "").startswith("Bert"):  # whose defaults overrule `tokenizer.json`
        tokenizer = {"do_lower_case": True, "strip_accents": None, "tokenize_chinese_chars": True} | tokenizer
    general = files.settings("config_sentence_transformers.json")
    if general.get("prompts", {}).get(general.get("default_prompt_name")):
        raise files.refusal("puts a prompt before every text (default_prompt_name), which is not supported")
    return SentenceSettings(
        _pooling(files),
        own.get("max_seq_length") or int(tokenizer.get("model_max_length") or 0),
        {ours: tokenizer[theirs] for theirs, ours in _NORMALISING.items() if theirs in tokenizer},
        bool(own.get("do_lower_case")),
    )


def older_settings(files: ModelFiles) -> SentenceSettings:
    """The settings that models up to format 6 were trained with."""
    takes_first = files.settings("1_Pooling/config.json").get("pooling_mode_cls_token")
    longest = files.settings("sentence_bert_config.json").get("max_seq_length")
    return SentenceSettings("cls" if takes_first else "mean", longest, {})
