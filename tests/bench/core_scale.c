/* core-scale WAITING NODES: microseconds for the core to end one job and start the next. */
#include <stdio.h>
#include <sys/resource.h>

#include "tests/unit/random.h"
#include "tests/unit/sim.h"

enum {
    USERS = 1000,
    STEPS = 20000
};

static void add_job(struct sim *sim, uint64_t *seed)
{
    static const uint32_t widths[] = {1, 1, 1, 1, 2, 2, 4, 8};
    uint32_t user = 1 + random_below(seed, USERS), gpus = widths[random_below(seed, 8)];

    sim_enqueue(sim, user, (struct wish){.gpus = gpus, .limit_s = 3600 << random_below(seed, 3)});
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;

    uint64_t waiting = strtoull(argv[1], NULL, 10), nodes = strtoull(argv[2], NULL, 10), seed = 1;
    struct rusage usage;
    struct sim sim;

    sim_start(&sim, NULL);
    for (uint64_t i = 0; i < nodes; i++)
        sim_add_node(&sim, i % 2 ? "a100:8" : "l40:8", "128", "1T");
    while (sim.core.queue.waiting < waiting) {
        while (sim.core.queue.waiting < waiting)
            add_job(&sim, &seed);
        sim_advance(&sim, 1);
    }

    int64_t began_us = clock_steady_us();

    for (size_t step = 0; step < STEPS; step++) {
        add_job(&sim, &seed);
        sim.now_us += MILLISECOND_US;
        sim_finish(&sim, sim.started.items[step]);
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("%.1f %ld\n", (double)(clock_steady_us() - began_us) / STEPS, usage.ru_maxrss / 1000);
    sim_free(&sim);
    return 0;
}
