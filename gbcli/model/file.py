"""The `.gbm` model file. Nothing here imports Numba."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gbcli.data.schema import Schema
from gbcli.model.limits import MAX_MODEL_BYTES, MAX_XGBOOST_BYTES, check_trained
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.tree import NODE, JoinedTrees, join_trees
from gbcli.model.validation import check_model, require_starts
from gbcli.runtime.archive import ZIP_MAGIC, Archive, Format, read_archive, write_archive
from gbcli.runtime.errors import ModelError
from gbcli.runtime.folders import scratch_folder

MODEL_FORMAT = Format("gbcli model", 1, ModelError)
_SNIFFED_BYTES = 256
_COPIED_BYTES = 1 << 20


def save_model(model: Model, path: str) -> None:
    """Write atomically, and only what `load_model` accepts. Equal models give equal bytes."""
    check_trained(model)
    schema_metadata, schema_arrays = model.schema.to_stored()
    metadata = {
        "booster": "linear" if isinstance(model.ensemble, Linear) else "trees",
        "rounds": model.ensemble.rounds,
        "objective": model.objective,
        "link": model.link,
        "schema": schema_metadata,
        "parameters": model.parameters,
        "history": _history(model.history),
        "resume": model.resume,
    }
    arrays = [(f"schema/{name}", array) for name, array in schema_arrays.items()]
    write_archive(path, MODEL_FORMAT, metadata, [*arrays, *_arrays(model)])
    if Path(path).is_file() and Path(path).stat().st_size > MAX_MODEL_BYTES:  # training follows only the trees' size
        raise ModelError(f"with its names and history the model is past the limit of {MAX_MODEL_BYTES >> 30} GB", path)


def _history(history: dict[str, list[float]]) -> dict[str, list[float]]:
    return {name: list(map(float, values)) for name, values in history.items()}


def _arrays(model: Model) -> Iterator[tuple[str, np.ndarray]]:
    yield "base_score", np.asarray(model.base_score, np.float32)
    yield "intercept", np.asarray(model.intercept, np.float32)
    ensemble = model.ensemble
    if isinstance(ensemble, Linear):
        yield "weights", np.asarray(ensemble.weights, np.float32)
        yield "bias", np.asarray(ensemble.bias, np.float32)
        return
    yield from join_trees(ensemble.trees)._asdict().items()
    yield "outputs", np.array(ensemble.outputs, np.int32)
    yield "round_starts", np.array(ensemble.round_starts, np.int64)
    yield "tree_weights", np.asarray([] if ensemble.weights is None else ensemble.weights, np.float32)


def load_model(path: str) -> Model:
    """Read and check a `.gbm` file, or XGBoost's JSON or UBJSON, whatever it is called. `-` is standard input."""
    where = "standard input" if path == "-" else path
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            start = stream.read(_SNIFFED_BYTES)
            if start.startswith(ZIP_MAGIC):
                with _whole(start, stream, MAX_MODEL_BYTES, where) as file:
                    return _read_gbm(file, where)
            if start.lstrip().startswith(b"{"):
                from gbcli.model.xgboost_import import read_xgboost

                with _whole(start, stream, MAX_XGBOOST_BYTES, where) as file:
                    return read_xgboost(file.read(), where)
    except OSError as error:
        raise ModelError(f"cannot read the model: {error.strerror}", where) from None
    if start.startswith(b"binf") or b"\0" * 64 in start[:140]:  # its header of 136 bytes is mostly reserved
        raise ModelError("this looks like XGBoost's old binary format; have XGBoost save it as .json or .ubj", where)
    raise ModelError("this is not a gbcli or XGBoost model" if start else "the model is empty", where)


@contextmanager
def _whole(start: bytes, rest: BinaryIO, most_bytes: int, where: str) -> Iterator[BinaryIO]:
    """A seekable file, at its beginning. A pipe is copied to disk, so that an endless one takes no memory."""
    if not rest.seekable():
        with tempfile.TemporaryFile(dir=scratch_folder()) as copy:
            copy.write(start)
            while copy.tell() <= most_bytes and (chunk := rest.read(_COPIED_BYTES)):
                copy.write(chunk)
            with _whole(start, copy, most_bytes, where) as file:
                yield file
        return
    if rest.seek(0, os.SEEK_END) > most_bytes:
        raise ModelError(f"the model is past the limit of {most_bytes >> 30} GB for its format", where)
    rest.seek(0)
    yield rest


def _read_gbm(stream: BinaryIO, where: str) -> Model:
    with read_archive(stream, MODEL_FORMAT, where) as archive:
        metadata = archive.metadata
        schema_arrays = {name.removeprefix("schema/"): archive[name] for name in archive if name.startswith("schema/")}
        model = Model(
            Schema.from_stored(metadata["schema"], schema_arrays),
            _read_linear(archive) if metadata["booster"] == "linear" else _read_forest(archive),
            metadata["objective"],
            metadata["link"],
            archive.typed("base_score", np.float32),
            archive.typed("intercept", np.float32),
            dict(metadata["parameters"].items()),
            _history(metadata["history"]),
            None if metadata["resume"] is None else dict(metadata["resume"].items()),
        )
        check_model(model)
        return model


def _read_linear(archive: Archive) -> Linear:
    return Linear(
        archive.typed("weights", np.float32, 2), archive.typed("bias", np.float32), archive.metadata["rounds"]
    )


def _read_forest(archive: Archive) -> Forest:
    joined = JoinedTrees(*map(archive.typed, JoinedTrees._fields, (NODE, np.int64, np.uint64, np.int64)))
    require_starts(joined.node_starts, joined.nodes.size, "trees' nodes", least=1)
    require_starts(joined.category_starts, joined.categories.size, "trees' categories")
    weights = archive.typed("tree_weights", np.float32)
    return Forest(
        joined.split(),
        archive.typed("outputs", np.int32).tolist(),
        archive.typed("round_starts", np.int64).tolist(),
        weights if weights.size else None,
    )
