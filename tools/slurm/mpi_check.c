#include "tools/slurm/mpi_check.h"

#include <errno.h>
#include <string.h>

#include "base/os/files.h"
#include "base/os/loopback.h"
#include "proto/model/job_socket.h"

bool mpi_check_open(struct mpi_check *check, const struct step *step, struct error *error)
{
    *check = (struct mpi_check){-1, -1};
    /* A step inside another step has inherited the outer step's variables. */
    unsetenv(STEP_PMI_VARIABLE);
    unsetenv(STEP_PMIX_VARIABLE);
    /* With several ranks, --mpi can only be "none", which asks for separate copies. */
    if (step->ranks == 1 || step->values[SRUN_MPI])
        return true;
    check->fd = loopback_listen(&check->port);
    if (check->fd < 0)
        return FAIL(
            error,
            "cannot listen on 127.0.0.1 to notice MPI programs: %s; --mpi=none skips this check",
            strerror(errno));
    setenv(STEP_PMI_VARIABLE, arena_printf(step->arena, "127.0.0.1:%u", check->port), true);
    setenv(STEP_PMIX_VARIABLE, arena_printf(step->arena, "srun.0;tcp4://127.0.0.1:%u", check->port),
           true);
    return true;
}

bool mpi_check_accept(struct mpi_check *check, const struct step *step, struct error *error)
{
    struct sockaddr_in peer = {0};

    check->peer_fd =
        accept4(check->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}, SOCK_CLOEXEC);
    if (check->peer_fd < 0 || !loopback_peer_is_own(&peer, check->port)) {
        close_once(&check->peer_fd);
        return true;
    }
    return FAIL(error,
                "%s uses MPI, and srun has no PMI to connect its %u ranks; start it with "
                "'mpirun -n %u' instead, or give srun --mpi=none for separate copies",
                step->argv[0], step->ranks, step->ranks);
}

void mpi_check_close(struct mpi_check *check)
{
    close_once(&check->peer_fd);
    close_once(&check->fd);
}
