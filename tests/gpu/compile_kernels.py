"""Compile every kernel for an H100, outside the simulator and without a GPU.

Reads a pickle of each kernel's argument types by its name, and prints JSON of each one's PTX.
"""

import json
import pickle
import sys
from types import SimpleNamespace

from gbcli.gpu import booster, device, gradients, store  # noqa: F401  # between them they import all the kernels
from gbcli.objectives.objective import RowObjective
from gbcli.objectives.table import OBJECTIVES

# isort: split
from numba import cuda
from numba.cuda import dispatcher

CAPABILITY = 9, 0

# Whatever `compile_ptx` is told, a function that the kernel calls is compiled for the current device.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)

modules = [module for name, module in sys.modules.items() if name.startswith("gbcli.gpu.")]
found = [value for module in modules for value in vars(module).values() if isinstance(value, dispatcher.CUDADispatcher)]
found += [gradients._kernel_for(kind.derivatives) for kind in OBJECTIVES.values() if issubclass(kind, RowObjective)]
kernels = {kernel.py_func.__qualname__: kernel for kernel in found if not kernel.targetoptions["device"]}
assert not any(kernel.targetoptions["lto"] for kernel in kernels.values())  # or this PTX is not what would run
signatures = pickle.load(sys.stdin.buffer)
assert set(signatures) == set(kernels), set(signatures) ^ set(kernels)
print(
    json.dumps({name: cuda.compile_ptx(kernels[name], types, cc=CAPABILITY)[0] for name, types in signatures.items()})
)
