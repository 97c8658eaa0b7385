/*
 * A service and its client, which use libgpool. Without arguments this is the service, which
 * squares numbers. With a count it is the client, which adds up the squares from 1 to that count.
 *
 *     cc squares.c -o squares $(pkg-config --cflags --libs gpool)
 *     gpool serve squares --native -- ./squares
 *     ./squares 1000000
 */
#include <gpool.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fail(void)
{
    fprintf(stderr, "squares: %s\n", gpool_error());
    return EXIT_FAILURE;
}

static int serve(void)
{
    /* A real executor would load its model here. */
    gpool_executor *executor = gpool_executor_open();
    const void *task;
    uint64_t number;
    size_t size;

    while (executor) {
        if (gpool_executor_take(executor, &task, &size, -1) != GPOOL_OK)
            continue;
        if (size != sizeof(number)) {
            gpool_executor_fail(executor, "a task is a number of 8 bytes");
            continue;
        }
        memcpy(&number, task, size);
        number *= number;
        gpool_executor_answer(executor, &number, sizeof(number));
    }
    return fail();
}

static int add_up(gpool_client *client, uint64_t count)
{
    uint64_t next = 1, sum = 0, square;
    const void *result;
    size_t size;

    for (uint64_t received = 0; received < count; received++) {
        while (next <= count && gpool_client_send(client, &next, sizeof(next)) == GPOOL_OK)
            next++;

        int status = gpool_client_receive(client, &result, &size, -1);

        if (status == GPOOL_ERROR)
            return fail();
        if (status != GPOOL_OK || size != sizeof(square)) {
            fprintf(stderr, "squares: %" PRIu64 " has no square\n", received + 1);
            return EXIT_FAILURE;
        }
        memcpy(&square, result, size);
        sum += square;
    }
    printf("%" PRIu64 " over %s\n", sum, gpool_client_link(client));
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return serve();

    gpool_client *client = gpool_client_open("squares", "auto", 0);
    int status = client ? add_up(client, strtoull(argv[1], NULL, 10)) : fail();

    gpool_client_close(client);
    return status;
}
