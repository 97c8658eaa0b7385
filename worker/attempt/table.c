#include "worker/attempt/table.h"

#include <utlist.h>

struct attempt *attempts_add(struct worker *worker, const AttemptId *id, enum attempt_state state)
{
    struct attempt *attempt = xcalloc(1, sizeof(*attempt));

    attempt->id = attempt_id_copy(id);
    attempt->state = state;
    attempt->exit_code = -1;
    /* A negative figure means that it has not been measured. */
    attempt->usage =
        (Usage){PROTOBUF_C_MESSAGE_INIT(&usage__descriptor), -1, -1, -1, -1, -1, -1, -1};
    DL_APPEND(worker->attempts, attempt);
    return attempt;
}

void attempts_remove(struct worker *worker, struct attempt *attempt)
{
    DL_DELETE(worker->attempts, attempt);
    buffer_free(&attempt->launch_spec);
    arena_free(&attempt->arena);
    free(attempt);
}

void attempts_free(struct worker *worker)
{
    while (worker->attempts)
        attempts_remove(worker, worker->attempts);
}

struct attempt *attempts_find(const struct worker *worker, const AttemptId *id)
{
    struct attempt *attempt;

    DL_FOREACH (id ? worker->attempts : NULL, attempt)
        if (attempt_id_equal(&attempt->id, id))
            return attempt;
    return NULL;
}

bool attempts_have_job(const struct worker *worker, uint64_t job_id)
{
    const struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->id.job_id == job_id)
            return true;
    return false;
}
