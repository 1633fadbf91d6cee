"""`load_model`: a catalogue name, a file or a message in memory becomes a checked `Model`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import onnx

from vulcam.errors import ModelError, UsageError
from vulcam.models.card import Card, Decoder
from vulcam.models.card_settings import CardSource, read_settings
from vulcam.models.catalogue import ALIASES, CATALOGUE
from vulcam.models.download import download
from vulcam.models.family import CatalogueEntry
from vulcam.models.folders import card_beside, model_folder
from vulcam.models.formats import read_network
from vulcam.models.formats.export_metadata import add_export_metadata
from vulcam.models.formats.onnx import prepare
from vulcam.models.model import Model
from vulcam.models.recognition import settings_of, with_card


def load_model(
    source: str | os.PathLike[str] | onnx.ModelProto | Model,
    *,
    stride: int | None = None,
    model_dir: str | os.PathLike[str] | None = None,
    card: Card | CardSource | None = None,
    decoder: Decoder | str | None = None,
) -> Model:
    """Load a catalogue model (downloading it if need be), or an ONNX, TFLite, ncnn, TF.js or .task file.

    `stride` chooses among a catalogue model's variants. `card` overrides keys of the model's own card:
    it is a TOML file, a mapping with the same keys, or a list of `KEY=VALUE` texts.
    `decoder` turns the model's outputs into `Detections`: a function, or the name of a registered one.
    """
    if isinstance(source, str):
        source = ALIASES.get(source, source)
    path = _locate(source, stride, model_dir) if isinstance(source, str | os.PathLike) else None
    try:
        model, written = _open(source, path)
        decoder_key = {} if decoder is None else {"decoder": decoder}
        if isinstance(card, Card):
            model = replace(model, card=replace(card, decoder=decoder or card.decoder))
        elif card or decoder_key or not isinstance(source, Model):
            model = with_card(model, read_settings([written, read_settings(card or {}), decoder_key]))
    except (ModelError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ModelError(f"cannot load {path or 'the model'}: {reason}") from None
    if stride is not None and stride != (model.card and model.card.stride):
        raise UsageError(f"{model.name} cannot run at stride {stride!r}; leave the stride out")
    return model


def model_file(path: Path) -> Path:
    """The file that a path means. For a folder, that is TF.js's `model.json` or an ncnn export's graph."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path's version raises for a name that is too long)
        return path
    graphs = list(path.glob("*.param"))
    return graphs[0] if len(graphs) == 1 and not (path / "model.json").exists() else path / "model.json"


def _locate(
    source: str | os.PathLike[str], stride: int | None, folder: str | os.PathLike[str] | None
) -> Path:
    if isinstance(source, str) and source in CATALOGUE:
        return model_folder(folder) / CATALOGUE[source].path(source, stride)
    path = model_file(Path(source).expanduser())
    if not path.is_file():
        close = get_close_matches(str(source).lower(), [*ALIASES, *CATALOGUE], n=1, cutoff=0.75)
        advice = f"did you mean {close[0]}?" if close else "`vulcam models` lists the names"
        raise ModelError(f"{path} is neither a model file nor a catalogue name; {advice}")
    return path


def _open(source: object, path: Path | None) -> tuple[Model, dict[str, object]]:
    """The model, without a new card, and what its catalogue entry or the file beside it says about it."""
    if isinstance(source, Model):
        return source, settings_of(source.card) if source.card else {}
    if isinstance(source, onnx.ModelProto):
        copy = onnx.ModelProto()
        copy.CopyFrom(source)
        return Model(source.graph.name or "model", prepare(copy)), {}
    if path is None:
        raise UsageError(f"a model is a name, a path or an onnx.ModelProto, not {type(source).__name__}")
    if isinstance(source, str) and (entry := CATALOGUE.get(source)):
        download(entry, path)
        if entry.bundled or path.suffix == ".task":
            return _bundle(source, path, entry.bundled), entry.card
        proto = entry.repair(read_network(path)) if entry.repair else read_network(path)
        return Model(source, proto), entry.card
    beside = card_beside(path)
    written = read_settings(beside) if beside.is_file() else {}
    if path.suffix.lower() == ".task":
        return _bundle(str(path), path, {}), written
    proto = read_network(path)
    add_export_metadata(proto, path)
    return Model(str(path), proto), written


def _bundle(name: str, path: Path, bundled: Mapping[str, CatalogueEntry]) -> Model:
    """From a `.task` file, or from a catalogue model's file and those `bundled` with it."""
    from vulcam.models.formats.task import bundled_model, read_task  # TFLite's schema is slow to load.

    files = {path.name: path.read_bytes()} if bundled else read_task(path)
    files |= {file: entry.beside(path).read_bytes() for file, entry in bundled.items()}
    model = bundled_model(name, files)
    return replace(model, companions={file: with_card(each, {}) for file, each in model.companions.items()})
