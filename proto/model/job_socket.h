/*
 * The abstract Unix socket at which a supervisor answers its job's own processes. Nothing secret is
 * in a job's environment, since that is so often printed.
 *
 * A caller sends nothing, and gets one packet: a 32-bit number, which counts up for each srun
 * that calls, and a packed JobCredential.
 */
#pragma once

#define JOB_SOCKET_VARIABLE "GPOOL_JOB_SOCKET"
/* What CUDA_VISIBLE_DEVICES was at first. Steps go by it, since scripts change that one. */
#define JOB_GPUS_VARIABLE "GPOOL_CUDA_DEVICES"
/* The node's own numbers for those GPUs, in the same order. */
#define JOB_GPU_NUMBERS_VARIABLE "GPOOL_GPU_NUMBERS"
/* These lead MPICH and Open MPI to a step's srun; see tools/slurm/mpi_check.h. */
#define STEP_PMI_VARIABLE "PMI_PORT"
#define STEP_PMIX_VARIABLE "PMIX_SERVER_URI41"
/* The name by which a supervisor knows a step's first process. */
#define STEP_PROGRAM "srun"

enum {
    JOB_PACKET_MOST_BYTES = 64 * 1024
};
