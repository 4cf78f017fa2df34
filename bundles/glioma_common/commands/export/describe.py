"""Making a bundle's configs, metadata and model card fit a set of weights."""

from pathlib import Path

from glioma_common.commands.recipes import settings_of_model
from glioma_common.core.labels import REGION_NAMES
from glioma_common.prediction.model import Model
from glioma_common.scoring.table import TABLE_REGIONS, sequence_columns
from glioma_common.storage.files import read_json, write_json, write_text
from jinja2 import Environment, FileSystemLoader
from monai.bundle import ConfigParser

OWN_DATA = "The data of whoever trained these weights; see docs/data_license.txt."


def fit_training_config(bundle: Path, model: Model) -> None:
    """``monai.bundle.load`` builds its network from ``train.json``, so that has to give the weights' architecture."""
    path = bundle / "configs" / "train.json"
    parser = ConfigParser(read_json(path))
    parser.update(settings_of_model(model, parser.get()))
    write_json(path, parser.get())


def fit_metadata(bundle: Path, model: Model) -> None:
    path = bundle / "configs" / "metadata.json"
    metadata, validation = read_json(path), model.description.get("validation", {})
    metadata["eval_metrics"] = {name: validation[name] for name in ("mean_dice", "full_dice") if validation.get(name)}
    metadata["sliding_window"] |= {"size": model.window, "spacing_mm": model.spacing}
    data_format = metadata["network_data_format"]
    data_format["inputs"]["image"]["spatial_shape"] = data_format["outputs"]["pred"]["spatial_shape"] = model.window
    outputs = {
        str(channel): f"{REGION_NAMES[region]} ({region})" for channel, region in enumerate(model.labels.regions)
    }
    data_format["outputs"]["pred"] |= {"num_channels": len(outputs), "channel_def": outputs}
    metadata["data_source"] = OWN_DATA
    write_json(path, metadata)


def write_own_card(bundle: Path, model: Model) -> None:
    """Keep what the shipped card says of the method, and replace what it says of the shipped weights."""
    shipped = (bundle / "docs" / "README.md").read_text(encoding="utf-8")
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), trim_blocks=True)
    own = environment.get_template("weights.md.jinja").render(
        model=model.description, names=sequence_columns(model.sequences), regions=TABLE_REGIONS
    )
    write_text(bundle / "docs" / "README.md", f"{shipped.partition('## These weights')[0]}{own}")
    licence = bundle / "docs" / "data_license.txt"
    preface = (
        "These weights were trained by the person who exported this bundle, who should state here the data that they\n"
        "used and its terms. If training started from the shipped weights, the terms of those apply too:\n\n"
    )
    write_text(licence, preface + licence.read_text(encoding="utf-8"))
