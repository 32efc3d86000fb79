"""Whether a config can train on a GPU, and on this machine."""

from gbcli.config.parameters import Config
from gbcli.runtime.extras import require_extra

_CPU_ONLY = (
    ("booster", "gblinear"),
    ("tree_method", "exact"),
    ("tree_method", "approx"),
    ("process_type", "update"),
)


def require_device(config: Config) -> None:
    """Make the config's GPU, if it names one, the current one, or say why it cannot be used."""
    if config.device == "cpu":
        return
    for key, value in _CPU_ONLY:
        if getattr(config, key) == value:
            raise config.error(key, f"{key}={value} does not run on a GPU: change it, or set device=cpu")
    require_extra("cuda", "numba_cuda", f"device={config.device}")
    from gbcli.gpu.device import select_device

    select_device(int(config.device.partition(":")[2] or 0))
