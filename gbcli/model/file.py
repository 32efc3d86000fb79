"""The `.gbm` model file. Nothing here imports Numba."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gbcli.data.schema import Schema
from gbcli.model.model import Forest, Linear, Model
from gbcli.model.tree import NODE, JoinedTrees, join_trees
from gbcli.model.validation import check_model, require_starts
from gbcli.runtime.archive import ZIP_MAGIC, Archive, Format, read_archive, write_archive
from gbcli.runtime.errors import ModelError

MODEL_FORMAT = Format("gbcli model", 1, ModelError)
MAX_MODEL_BYTES = 16 << 30


def save_model(model: Model, path: str) -> None:
    """Write atomically. Equal models give equal bytes."""
    schema_metadata, schema_arrays = model.schema.to_stored()
    metadata = {
        "booster": "linear" if isinstance(model.ensemble, Linear) else "trees",
        "rounds": model.ensemble.rounds,
        "objective": model.objective,
        "link": model.link,
        "schema": schema_metadata,
        "parameters": model.parameters,
        "history": model.history,
        "resume": model.resume,
    }
    arrays = [(f"schema/{name}", array) for name, array in schema_arrays.items()]
    write_archive(path, MODEL_FORMAT, metadata, [*arrays, *_arrays(model)])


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
    if ensemble.weights is not None:
        yield "tree_weights", np.asarray(ensemble.weights, np.float32)


def load_model(path: str) -> Model:
    """Read and check a model. `-` is standard input."""
    where = "standard input" if path == "-" else path
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            start = stream.read(len(ZIP_MAGIC))
            if start != ZIP_MAGIC:
                raise ModelError("this is not a gbcli model" if start else "the model file is empty", where)
            if stream.seekable() and Path(path).is_file():
                require_size(Path(path).stat().st_size, where)
                return _read_gbm(stream, where)
            return _read_gbm(io.BytesIO(start + stream.read()), where)
    except OSError as error:
        raise ModelError(f"cannot read the model: {error.strerror}", where) from None


def require_size(size: int, where: str) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"a model may have at most {MAX_MODEL_BYTES >> 30} GB", where)


def _read_gbm(stream: Any, where: str) -> Model:
    with read_archive(stream, MODEL_FORMAT, where) as archive:
        metadata = archive.metadata
        schema_arrays = {name.removeprefix("schema/"): archive[name] for name in archive if name.startswith("schema/")}
        model = Model(
            Schema.from_stored(metadata["schema"], schema_arrays),
            {"linear": _read_linear, "trees": _read_forest}[metadata["booster"]](archive),
            metadata["objective"],
            metadata["link"],
            archive.typed("base_score", np.float32),
            archive.typed("intercept", np.float32),
            dict(metadata["parameters"].items()),
            {name: [float(value) for value in values] for name, values in metadata["history"].items()},
            None if metadata["resume"] is None else dict(metadata["resume"].items()),
        )
        check_model(model)
        return model


def _read_linear(archive: Archive) -> Linear:
    return Linear(
        archive.typed("weights", np.float32, 2), archive.typed("bias", np.float32), archive.metadata["rounds"]
    )


def _read_forest(archive: Archive) -> Forest:
    joined = JoinedTrees(*map(archive.typed, JoinedTrees._fields, (NODE, np.int64, np.int32, np.int64)))
    require_starts(joined.node_starts, joined.nodes.size, "trees' nodes", least=1)
    require_starts(joined.category_starts, joined.categories.size, "trees' categories")
    return Forest(
        joined.split(),
        archive.typed("outputs", np.int32).tolist(),
        archive.typed("round_starts", np.int64).tolist(),
        archive.typed("tree_weights", np.float32) if "tree_weights" in archive else None,
    )
