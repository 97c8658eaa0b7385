/*
 * A native executor that closes its handle instead of answering its first task. It then opens a new
 * one, and answers every task with libgpool's version.
 */
#include <stdbool.h>
#include <string.h>

#include "tools/lib/gpool.h"

static bool takes_a_task(gpool_executor *executor)
{
    const void *task;
    size_t size;

    while (executor && gpool_executor_take(executor, &task, &size, -1) != GPOOL_OK)
        continue;
    return executor != NULL;
}

int main(void)
{
    gpool_executor *executor = gpool_executor_open();

    if (!takes_a_task(executor))
        return 1;
    gpool_executor_close(executor);
    for (executor = gpool_executor_open(); takes_a_task(executor);)
        gpool_executor_answer(executor, gpool_version(), strlen(gpool_version()));
    return 1;
}
