"""These tests run the kernels on a GPU where there is one, and otherwise in Numba's simulator."""

import os
import subprocess
import sys
import warnings
from importlib.util import find_spec

import numba
import numpy as np
import pytest


@pytest.fixture(scope="session")
def extra():
    if not find_spec("numba_cuda"):
        pytest.skip("the cuda extra is not installed")


@pytest.fixture(scope="session")
def has_gpu(extra, pytestconfig):
    probe = [sys.executable, "-c", "from gbcli.gpu.device import cuda; print(cuda.is_available())"]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0"}
    return subprocess.check_output(probe, cwd=pytestconfig.rootpath, env=environment, text=True).strip() == "True"


def _shared_array(self, shape, dtype):
    """The simulator's own looks and then stores, so two threads of a block now and then get different arrays."""
    caller, fresh = sys._getframe(1), np.empty(shape, dtype if isinstance(dtype, np.dtype) else dtype.name)
    return self._allocations.setdefault((caller.f_code.co_filename, caller.f_lineno), fresh)


@pytest.fixture(scope="session")
def _device(has_gpu):
    if not has_gpu:
        os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # read once, when numba.cuda is first imported
        numba.config.reload_config()
    from gbcli.gpu import device

    if device.SIMULATED:
        from numba.cuda.simulator.kernelapi import FakeCUDAShared

        FakeCUDAShared.array = _shared_array
    return device


@pytest.fixture
def device(_device):
    """The module. The simulator's scheduler spins, so every barrier would wait out Python's whole switch interval."""
    warnings.filterwarnings("ignore", "overflow encountered in scalar add")  # simulated atomics wrap
    warnings.filterwarnings("ignore", ".*low occupancy")  # pytest drops the module's own filter after each test
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    yield _device
    sys.setswitchinterval(interval)


@pytest.fixture
def rows(device):
    """Enough for several tiles and pieces."""
    return 90 if device.SIMULATED else 40_000
