/*
 * Notices that a rank is an MPI program. srun has no PMI, and without one MPICH and Open MPI 5 make
 * each rank a world of its own, which gives wrong results and no error.
 *
 * So the ranks are told of a PMI server, at a port on which srun only listens. MPI_Init dials it
 * and waits, and srun then ends the step. Other programs ignore those variables, and mpirun
 * overrides them for its own ranks.
 */
#pragma once

#include "tools/slurm/step.h"

struct mpi_check {
    int fd;      /* -1 if the step needs no check */
    int peer_fd; /* A rank waits while this is open. Open MPI would go on alone otherwise. */
    uint16_t port;
};

/* Call it before the ranks start, since it sets their variables. */
bool mpi_check_open(struct mpi_check *check, const struct step *step, struct error *error);
/* Call it when `fd` is readable. It fails if the caller is a rank that waits in MPI_Init. */
bool mpi_check_accept(struct mpi_check *check, const struct step *step, struct error *error);
/* Call it once the ranks have ended. */
void mpi_check_close(struct mpi_check *check);
