"""Noticing that `mpiexec` or `srun` has started several copies of the program."""

import os
import sys
from pathlib import Path

from gbcli.runtime import ranks
from gbcli.runtime.errors import ConfigError
from gbcli.runtime.extras import require_extra

# Each launcher's variables for the number of processes and for this one's. Slurm is last, since the others may run
# inside it. Its count is that of the step: a batch script, which runs once, has only the job's.
_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


def join_launched_job() -> None:
    """Does nothing in a plain run. Otherwise only rank 0 goes on printing."""
    size, rank = next((map(os.environ.get, pair) for pair in _VARIABLES if pair[0] in os.environ), ("1", "0"))
    if size == "1":
        return
    if rank != "0":
        sys.stdout = sys.stderr = Path(os.devnull).open("w", errors="replace")  # noqa: SIM115
    require_extra("mpi", "mpi4py", f"running as {size} processes")
    try:
        ranks.join()
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"MPI did not start: {reason}. Load the cluster's MPI, or run: pip install mpich") from None
    if str(ranks.count()) != size:
        raise ConfigError(
            f"{size} processes were started, and MPI connects {ranks.count()}. "
            "Use the launcher of the MPI library that mpi4py loads, or give srun --mpi=pmi2 or --mpi=pmix."
        )
    if len(set(ranks.gather((Path.cwd(), *sys.argv[1:])))) > 1:
        raise ConfigError("the ranks of an MPI job must all have the same command line and working folder")
