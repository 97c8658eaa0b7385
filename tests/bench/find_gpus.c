/*
 * find-gpus MODEL: on an open connection, the median microseconds to ask for a model's GPUs, and to
 * find them by listing all nodes; then how many each way found.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "proto/model/gpu_model.h"
#include "tools/client/client.h"

enum {
    QUERIES = 201,
    SCANS = 5
};

static size_t ask(struct client *client, char *model, bool scans)
{
    GpuQuery query = GPU_QUERY__INIT;
    struct arena arena = {0};
    struct error error;

    query.model = model;

    const Message *reply =
        scans ? client_ask(client, &arena, EMPTY_MESSAGE(LIST_NODES, list_nodes),
                           MESSAGE__BODY_NODES, &error)
              : client_ask(client, &arena, MESSAGE_OF(LIST_GPUS, list_gpus, &query),
                           MESSAGE__BODY_GPUS, &error);

    if (!reply)
        die("%s", error.text);

    size_t found = scans ? 0 : reply->gpus->n_gpus;

    for (size_t i = 0; scans && i < reply->nodes->n_nodes; i++)
        for (size_t j = 0; j < reply->nodes->nodes[i]->inventory->n_gpus; j++)
            found += gpu_model_matches(model, reply->nodes->nodes[i]->inventory->gpus[j]->model);
    arena_free(&arena);
    return found;
}

static void measure(struct client *client, char *model, bool scans)
{
    uint64_t spans_us[QUERIES];
    size_t count = scans ? SCANS : QUERIES, found = 0;

    for (size_t i = 0; i < count; i++) {
        int64_t began_us = clock_steady_us();

        found = ask(client, model, scans);
        spans_us[i] = (uint64_t)(clock_steady_us() - began_us);
    }
    qsort(spans_us, count, sizeof(uint64_t), compare_u64);
    printf("%" PRIu64 " %zu\n", spans_us[count / 2], found);
}

int main(int argc, char **argv)
{
    struct client client;
    struct error error;

    if (argc != 2)
        return EXIT_USAGE;
    crypto_start();
    if (!client_open(&client, &error))
        die("%s", error.text);
    measure(&client, argv[1], false);
    measure(&client, argv[1], true);
    client_close(&client);
    return EXIT_SUCCESS;
}
