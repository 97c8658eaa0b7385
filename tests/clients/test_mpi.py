"""Unmodified MPIs from conda-forge: mpirun starts them, and srun refuses to."""

import subprocess

import pytest

from grid import BUILD

PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
int main(void)
{
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d sum %d\n", rank, sum);
    return MPI_Finalize();
}
"""


@pytest.mark.parametrize("name", ["mpich", "openmpi4", "openmpi5"])
def test_mpirun_starts_its_ranks_and_srun_starts_no_separate_worlds(me, name):
    prefix, work = BUILD / "mpi" / name, me.grid.work
    subprocess.run(["cc", "-xc", "-", f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi",
                    f"-Wl,-rpath,{prefix}/lib", "-o", work / "sum"], input=PROGRAM, text=True,
                   check=True)
    # This stands for a real Slurm's srun, which mpirun must not call.
    (work / "srun").write_text("#!/bin/sh\ntouch called; exit 1\n")
    (work / "srun").chmod(0o755)
    env = {"PATH": f"{work}:{prefix}/bin:/usr/bin:/bin", "OMPI_ALLOW_RUN_AS_ROOT": "1",
           "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    for size in ["-G", 2], ["-G", 1, "-c", 1], ["-c", 2], ["-n", 2]:
        command = me.run("run", *size, "--", "mpirun", "-n", 2, "./sum", env=env).stdout
        script = me.output_of("mpirun -n 2 ./sum 2> errors", *size, env=env)
        for output in command, script:
            assert sorted(output.splitlines()) == ["rank 0 sum 1", "rank 1 sum 1"], size
    assert me.output_of("mpirun echo rank", "-n", 3, env=env) == "rank\n" * 3
    output = me.output_of("srun ./sum", "-n", 2, env=env, state="FAILED")
    # Open MPI 4 refuses by itself.
    assert "sum 0" not in output and ("PMI" if name == "openmpi4" else "'mpirun -n 2'") in output
    assert me.output_of("srun mpirun -n 2 ./sum 2> errors", "-n", 2, env=env).count("sum 1") == 4
    assert not (work / "called").exists()
