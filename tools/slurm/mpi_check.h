/*
 * Notices that a rank is an MPI program. srun has no PMI server, and without one MPICH and Open MPI
 * 5 run each rank as a separate program of one rank, which gives wrong results and no error.
 *
 * So the ranks are told of a PMI server, at a port on which srun only listens. MPI_Init connects to
 * it and waits, and srun then ends the step. Other programs ignore those variables, and mpirun
 * overrides them for its own ranks.
 */
#pragma once

#include "tools/slurm/step.h"

struct mpi_check {
    int fd; /* the listening socket, or -1 if the step needs no check */
    /*
     * A rank's connection. It is kept open so that the rank waits, since Open MPI would otherwise
     * go on alone.
     */
    int peer_fd;
    uint16_t port;
};

/* Call it before the ranks start, since it sets their variables. */
bool mpi_check_open(struct mpi_check *check, const struct step *step, struct error *error);
/* Call it when `fd` is readable. It fails if a rank has connected, and so uses MPI. */
bool mpi_check_accept(struct mpi_check *check, const struct step *step, struct error *error);
/* Call it once the ranks have ended. */
void mpi_check_close(struct mpi_check *check);
