"""A command's folders and options, and reading them and any other ``--key value``."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fire.parser import DefaultParseValue
from glioma_common.commands.configs import is_wiring
from glioma_common.commands.keys import is_path_key
from glioma_common.errors import InputError, nearest
from glioma_common.storage.files import json_field
from glioma_common.storage.paths import as_path, existing_path, existing_paths

Options = dict[str, tuple[str, str]]  # for each key, what the help calls its value, if it takes one, and what it does

_SHARED_OPTIONS = {
    "bundle": ("NAME", "the network: graph (the default) or hypergraph"),
    "model_dir": ("RUN", "use the weights of your own training run; RUN1,RUN2 combines two runs"),
    "fine_tune": ("true", "start from the shipped weights, with settings that suit a few dozen cases"),
    "overlay": ("FILE", "further settings: your own file, or one of the bundle's, such as short.yaml for training"),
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
_INPUTS = (
    *("model_dir", "pretrained_dir", "previous_dir", "series_roles", "patient_dates"),
    *("prediction_dir", "review_dir", "val_dataset_dir"),
)
_KEY = re.compile(r"--\D")


def shared_options(keys: str) -> Options:
    return {key: _SHARED_OPTIONS[key] for key in keys.split()}


class Folder(NamedTuple):
    """A path that is typed without its ``key``. The usage and the messages call it ``name``."""

    name: str
    key: str
    help: str
    must_exist: bool = True


@dataclass(frozen=True)
class Subcommand:
    """``run`` is given the folders, and the options that were typed, by their keys."""

    run: Callable[..., None]
    summary: str
    details: str
    folders: Sequence[Folder]
    options: Options
    takes_any_key: bool = False

    def add_to(self, commands: argparse._SubParsersAction, name: str) -> None:
        folders = " ".join(folder.name for folder in self.folders)
        parser = commands.add_parser(
            name,
            help=self.summary,
            usage=f"glioma-bundles {name} {folders} [--key value ...]" if self.takes_any_key else None,
            description=f"{self.summary[0].upper()}{self.summary[1:]}.",
            epilog=self.details,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for folder in self.folders:
            parser.add_argument(folder.key, metavar=folder.name, help=folder.help)
        for key, (value, text) in self.options.items():
            manner: dict[str, Any] = {"metavar": value} if value else {"action": "store_true"}
            if value == "true":
                manner |= {"nargs": "?", "const": value}
            elif key in ("model_dir", "overlay"):
                manner |= {"action": "append"}
            parser.add_argument(*dict.fromkeys((f"--{key}", f"--{key.replace('_', '-')}")), help=text, **manner)

    def read(self, parser: argparse.ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
        """Return what was typed by its keys, and refuse any input that does not exist."""
        arguments, others = parser.parse_known_args(_options_last(words))
        further = _read_settings(others)
        if further and not self.takes_any_key:
            unknown = f"--{next(iter(further))}"
            parser.error(f"There is no option {unknown}.{nearest(unknown, [f'--{key}' for key in self.options])}")
        for folder in self.folders:
            if folder.key in further:
                parser.error(f"--{folder.key} is the same as {folder.name}. Give only {folder.name}.")
        settings = further | vars(arguments)
        if isinstance(settings.get("model_dir"), list) and len(settings["model_dir"]) == 1:
            (settings["model_dir"],) = settings["model_dir"]
        for name, key, _, must_exist in self.folders:
            settings[key] = existing_path(name, settings[key]) if must_exist else as_path(key, settings[key])
        for key in _INPUTS:
            if settings.get(key) is not None and not is_wiring(settings[key]):
                existing_paths(key, settings[key])
        return settings

    def as_typed(self, message: str) -> str:
        """Call the folders what the usage calls them, such as ``OUT``, and not by the keys behind them."""
        names = {folder.key: folder.name for folder in self.folders}
        return re.sub(r"(?<!\S)--(\w+)", lambda key: names.get(key[1], key[0]), message)


def _options_last(words: Sequence[str]) -> list[str]:
    """Move each ``--key value`` to the end. argparse would take the value of a key that it does not know for IN."""
    if "--" in words:
        return list(words)
    others: list[str] = []
    options: list[str] = []
    for before, word in zip(("", *words), words, strict=False):
        is_value = _KEY.match(before) and "=" not in before
        (options if is_value or _KEY.match(word) else others).append(word)
    return others + options


def _read_settings(words: Sequence[str]) -> dict[str, Any]:
    """Read ``--key value``, ``--key=value`` and a bare ``--flag`` as MONAI's runner does. A path stays as typed."""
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
            settings[key] = word if is_path_key(key) and word != "None" else DefaultParseValue(word)
            key = None
    return settings


def names_own_code(settings: Mapping[str, Any]) -> bool:
    """True if the user has chosen a component, an expression, a macro or a model of another network class."""
    if re.search(r"""_target_|['"][$%@]""", repr(settings)):
        return True
    folders = existing_paths("model_dir", settings["model_dir"]) if settings.get("model_dir") else []
    architectures = (json_field(folder / "model.json", "architecture") for folder in folders)
    return any(isinstance(each, dict) and "class" in each for each in architectures)
