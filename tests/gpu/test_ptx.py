"""The simulator checks no types and runs no device code, so every kernel is also compiled and its PTX read."""

import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
from fitting import make_dataset, sample_rows

from gbcli.boosters.tree_source import TrainingRows
from gbcli.config.loading import make_config
from gbcli.objectives.objective import RowObjective
from gbcli.objectives.table import OBJECTIVES, make_objective
from gbcli.training.boosting import Boosting
from gbcli.training.starting import new_model


def launched_signatures(device, monkeypatch):
    """The types that training passes to each kernel, by its name."""
    from gbcli.gpu import booster, gradients, store  # noqa: F401  # between them they import all the kernels

    signatures, launch = {}, device.launch

    def record(kernel, blocks, threads, *arguments):
        on_host = (value.copy_to_host() if hasattr(value, "copy_to_host") else value for value in arguments)
        types = tuple(map(numba.typeof, on_host))
        assert signatures.setdefault(kernel.py_func.__qualname__, types) == types  # a second would compile again
        launch(kernel, blocks, threads, *arguments)

    for name, module in list(sys.modules.items()):
        if name.startswith("gbcli.gpu.") and hasattr(module, "launch"):
            monkeypatch.setattr(module, "launch", record)
    device.select_device.cache_clear()

    x, signal = sample_rows(40, features=4, levels=5)
    x[:, 0], x[4:, 3] = np.arange(40) % 5, np.nan
    for sparse in (False, True):
        dataset, other = (make_dataset(x, signal > 0, sparse=sparse, categorical=[0], classes=2) for _ in range(2))
        sampling = {"subsample": 0.9, "sampling_method": "gradient_based", "colsample_bynode": 0.9} if sparse else {}
        config = make_config(device="cuda", objective="multi:softprob", max_depth=2, **sampling)
        objective = make_objective(config, dataset.schema)
        Boosting(config, new_model(config, objective, dataset), objective, TrainingRows(dataset), {"a": other}).step()
    margin, pairs = device.upload(np.zeros((1, 40), np.float32)), device.allocate((1, 40, 2), np.float32)
    for kind in OBJECTIVES.values():
        if issubclass(kind, RowObjective):
            gradients.gradient_writer(kind(config), dataset.targets)(margin, pairs)
    return signatures


def test_every_kernel_compiles_to_what_the_design_needs(device, monkeypatch, pytestconfig):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("compile_kernels.py")],
        input=pickle.dumps(launched_signatures(device, monkeypatch)),
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    kernels = json.loads(done.stdout)
    for name, ptx in kernels.items():
        assert ".target sm_90" in ptx
        # Arithmetic that names no rounding may be fused later, by the assembler.
        inexact = re.findall(r"\b(?:fma|mad)\.[\w.]*f\d\d|\b(?:add|sub|mul)\.f\d\d|\w+\.(?:full|ftz)\b", ptx)
        assert not inexact + re.findall(r"\b(?:div|sqrt|rcp|ex2|lg2)\.approx", ptx), name
        assert sum(map(int, re.findall(r"\.shared \.align \d+ \.b8 \S+\[(\d+)\]", ptx))) <= 48 << 10, name
    assert "mul.rn.f64" in kernels["_search_numbers"]
    assert set(re.findall(r"\b(?:atom|red)\.[\w.]+", kernels["add_rows"])) == {
        "atom.shared.add.u32",
        "atom.global.add.u64",
    }
