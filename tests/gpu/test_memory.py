"""Too little memory, on either side."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from fitting import make_dataset, sample_rows

from gbcli.runtime.errors import DeviceError
from gbcli.trees import paging
from gbcli.trees.binning import make_columns


def test_wide_sparse_rows_are_refused_before_they_are_spread_out(gbcli, device, monkeypatch):
    Path("wide.svm").write_text("".join(f"{row % 2} {row}:1\n" for row in range(20_000)))
    monkeypatch.setattr(device, "_memory", lambda: (8 << 20, 8 << 20))
    message = gbcli("train", "data=wide.svm", "device=cuda", status=1).err
    size = 191 if device.SIMULATED else 48  # 16 or 64 one-bit lanes to a word
    assert f"too little GPU memory: 20,000 rows of 20,000 features need {size}MB, and the GPU has 8MB" in message
    assert "even of sparse data" in message
    assert not Path("model.gbm").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY", "too little GPU memory: .* set device=cpu"),
        ("CUDA_ERROR_LAUNCH_TIMEOUT: the kernel took too long", "the GPU failed with CUDA_ERROR_LAUNCH_TIMEOUT"),
    ],
)
def test_errors_of_the_driver(device, monkeypatch, text, message):
    def fail(*_):
        raise RuntimeError(text)

    monkeypatch.setattr(device.cuda, "device_array", fail)
    with pytest.raises(DeviceError, match=message):
        device.allocate((5,), np.int64)
    with pytest.raises(DeviceError, match=message):
        device.launch({(1, 1): fail}, 1, 1)


def test_bins_on_disk_are_uploaded_within_the_window(device, monkeypatch):
    from gbcli.gpu.rows import PackedRows

    x, signal = sample_rows(90, features=5, levels=7)
    x[15:, 3:] = np.nan
    columns = make_columns(make_dataset(x, signal, sparse=True), 256, False, None, release=False, room=1 << 30)
    expected = PackedRows(columns, np.zeros(5), 0).words.copy_to_host()

    touched, upload = [0], device.upload

    def count(array, into):
        touched[-1] += array.nbytes
        return upload(array, into)

    def in_turn(runs):
        for run in runs:
            yield run
            touched.append(0)

    monkeypatch.setattr(device, "upload", count)
    monkeypatch.setattr(paging, "in_turn", in_turn)
    words = PackedRows(columns._replace(window=64), np.zeros(5), 0).words.copy_to_host()
    assert words.tolist() == expected.tolist()
    assert sum(touched) == columns.narrow.nbytes + columns.listed.entries.nbytes
    assert max(touched) <= 64 < columns.listed.entries.nbytes


def test_a_failed_trial_gives_its_memory_back(gbcli, device, monkeypatch):
    from gbcli.gpu.store import CudaStore

    stores, start_tree = weakref.WeakSet(), CudaStore.start_tree

    def fail_if_shallow(store, *arguments):
        gc.collect()
        stores.add(store)
        if store._max_depth == 1 or len(stores) > 1:
            raise DeviceError("too little GPU memory")
        return start_tree(store, *arguments)

    monkeypatch.setattr(CudaStore, "start_tree", fail_if_shallow)
    Path("rows.svm").write_text("".join(f"{row} 0:{row % 3}\n" for row in range(20)))
    said = gbcli("tune", "data=rows.svm", "device=cuda", "holdout=0.3", "num_round=1", "tune.max_depth=[1,2]").err
    assert said.count("too little GPU memory") == 1
