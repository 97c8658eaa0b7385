/*
 * The abstract Unix socket at which a supervisor answers its job's own processes, and the variables
 * that those processes rely on. The job's credential comes through this socket because environments
 * are often printed.
 *
 * A caller sends nothing and receives one packet. That holds a 32-bit number, which goes up by one
 * for each srun that calls, and a packed JobCredential.
 */
#pragma once

#define JOB_SOCKET_VARIABLE "GPOOL_JOB_SOCKET"
/* The job's original CUDA_VISIBLE_DEVICES. srun reads this copy, since scripts change the other. */
#define JOB_GPUS_VARIABLE "GPOOL_CUDA_DEVICES"
/* The node's own numbers for those GPUs, in the same order. */
#define JOB_GPU_NUMBERS_VARIABLE "GPOOL_GPU_NUMBERS"
/*
 * These variables tell MPICH and Open MPI how to reach a step's srun; see tools/slurm/mpi_check.h.
 */
#define STEP_PMI_VARIABLE "PMI_PORT"
#define STEP_PMIX_VARIABLE "PMIX_SERVER_URI41"
/* The process name by which a supervisor recognizes a step's first process. */
#define STEP_PROGRAM "srun"

enum {
    JOB_PACKET_MOST_BYTES = 64 * 1024
};
