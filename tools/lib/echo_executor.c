/* echo-executor returns each task as its result, so that a link can be tested and measured. */
#include <stdio.h>

#include "tools/lib/gpool.h"

int main(void)
{
    gpool_executor *executor = gpool_executor_open();
    const void *task;
    size_t size;

    if (!executor) {
        fprintf(stderr, "echo-executor: %s\n", gpool_error());
        return 1;
    }
    for (;;)
        if (gpool_executor_take(executor, &task, &size, -1) == GPOOL_OK)
            gpool_executor_answer(executor, task, size);
}
