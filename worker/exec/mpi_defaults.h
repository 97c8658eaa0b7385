/* Variables that let mpirun work in a job. The submitter's own values take precedence. */
#pragma once

static const char *const mpi_defaults[][2] = {
    /*
     * A job's SLURM_* variables make MPICH and Open MPI 5 call srun, which may be missing or be a
     * real Slurm's. All of a job's ranks are on its one node, so they need neither that nor ssh.
     */
    {"HYDRA_BOOTSTRAP=", "fork"},
    {"PRTE_MCA_plm=", "^slurm"},
    {"PRTE_MCA_plm_ssh_agent=", "/bin/false"},
    {"OMPI_MCA_plm_rsh_agent=", "/bin/false"},
    /* Open MPI allows one rank for each Slurm task, and a job with -c or -G alone has one task. */
    {"PRTE_MCA_rmaps_default_mapping_policy=", ":oversubscribe"},
    {"OMPI_MCA_rmaps_base_oversubscribe=", "1"},
    /* Where a job has no cpuset, Open MPI would move its ranks to the node's first cores. */
    {"PRTE_MCA_hwloc_default_binding_policy=", "none"},
    {"OMPI_MCA_hwloc_base_binding_policy=", "none"},
};
