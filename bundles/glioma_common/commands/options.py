"""The options that several commands share, and reading any other ``--key value``."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fire.parser import DefaultParseValue
from glioma_common.errors import InputError, one_of
from glioma_common.storage.files import json_field
from glioma_common.storage.paths import existing_paths

_OPTIONS = {
    "model_dir": ("RUN", "use the weights of your own training run; RUN1,RUN2 combines two runs"),
    "fine_tune": ("true", "start from the shipped weights, with settings that suit a few dozen cases"),
    "overlay": ("FILE", "a file of further settings: one of the bundle's, such as short.yaml, or your own"),
    "labels": ("SCHEME", "what the values in the label maps mean, such as brats2023, whole, core or enhancing"),
    "modalities": ("LIST", "use only these sequences, such as flair,t2"),
    "series_roles": ("CSV", "a copy of series.csv in which you have corrected the roles"),
    "patient_dates": ("CSV", "a table with the columns patient, surgery_date and baseline_date"),
    "skull_strip": ("WHEN", "remove the skull: auto (the default), always or never"),
    "trust_inputs": ("true", "use each file as the sequence that it is named as, even if a check disagrees"),
    "output_labels": ("SCHEME", "brats2018 (the default: 1 core, 2 oedema, 4 enhancing), brats2023 or decathlon"),
    "probabilities": ("true", "also write probability and uncertainty maps"),
    "save_images": ("WHEN", "keep the prepared images beside each mask: auto (the default), always or never"),
    "location": ("true", "find each lesion's side and lobe with an atlas"),
    "device": ("DEVICE", "cpu, cuda, cuda:N or mps; by default an NVIDIA GPU if there is one"),
}
_KEY = re.compile(r"--\D")


def add_options(parser: argparse.ArgumentParser, keys: Iterable[str]) -> None:
    for key in keys:
        value, text = _OPTIONS[key]
        arguments: dict[str, Any] = {"nargs": "?", "const": value} if value == "true" else {}
        if key in ("model_dir", "overlay"):
            arguments = {"action": "append"}
        parser.add_argument(*spellings(key), metavar=value, help=text, **arguments)


def spellings(key: str) -> list[str]:
    return list(dict.fromkeys((f"--{key}", f"--{key.replace('_', '-')}")))


def is_true(key: str, value: object) -> bool:
    return one_of(key, value, ("true", "false", "yes", "no")) in ("true", "yes")


def options_last(words: Sequence[str]) -> list[str]:
    """Move each ``--key value`` to the end. argparse would take the value of a key that it does not know for IN."""
    if "--" in words:
        return list(words)
    others: list[str] = []
    options: list[str] = []
    for before, word in zip(("", *words), words, strict=False):
        is_value = _KEY.match(before) and "=" not in before
        (options if is_value or _KEY.match(word) else others).append(word)
    return others + options


def read_settings(words: Sequence[str]) -> dict[str, Any]:
    """Read ``--key value``, ``--key=value`` and a bare ``--flag`` as MONAI's runner does."""
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    settings: dict[str, Any] = {}
    key = None
    for word in words:
        if _KEY.match(word):
            key = word[2:].replace("-", "_")
            settings[key] = True
        elif key is None:
            raise InputError(f"'{word}' is one word too many. Quote a path that has spaces in it.")
        else:
            settings[key], key = DefaultParseValue(word), None
    return settings


def names_own_code(settings: Mapping[str, Any]) -> bool:
    """True if the user has chosen a component, an expression, a macro or a model of another network class."""
    if re.search(r"""_target_|['"][$%@]""", repr(settings)):
        return True
    folders = existing_paths("model_dir", settings["model_dir"]) if settings.get("model_dir") else []
    architectures = (json_field(folder / "model.json", "architecture") for folder in folders)
    return any(isinstance(each, dict) and "class" in each for each in architectures)
