/* Replaces the clocks, chance and the log with simulated ones. */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "tests/simulation/world.h"
#include "tests/unit/random.h"

#define START_OF_TIME_US (INT64_C(1800000000) * SECOND_US)
#define MILLION INT64_C(1000000)

struct world world;

static struct {
    const char *event;
    uint64_t count;
} tallies[128];

uint32_t chance_below(uint32_t bound)
{
    return random_below(&world.random, bound);
}

int64_t chance_us(int64_t most_us)
{
    return chance_below((uint32_t)(most_us / MILLISECOND_US)) * MILLISECOND_US + 1;
}

bool fault_strikes(uint32_t one_in, const char *event)
{
    if (world.faults_are_over || chance_below(one_in))
        return false;
    count_event(event);
    return true;
}

void trace_add(const void *data, size_t size)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    uint64_t hash;

    crypto_shorthash((uint8_t *)&hash, data, size, key);
    world.trace = (world.trace ^ hash) * 1099511628211U + (uint64_t)world.now_us;
}

int64_t clock_steady_us(void)
{
    int64_t up_us = world.now_us - world.current->booted_us;

    return up_us + up_us * world.current->drift_ppm / MILLION;
}

int64_t world_time_of(const struct actor *actor, int64_t steady_us)
{
    if (steady_us == NEVER_US)
        return NEVER_US;
    /* The result is slightly late, so that rounding never wakes the actor too early. */
    return actor->booted_us + steady_us * MILLION / (MILLION + actor->drift_ppm) + 2;
}

int64_t clock_wall_us(void)
{
    return START_OF_TIME_US + world.now_us + world.current->wall_offset_us;
}

int clock_timeout_ms(int64_t deadline_us)
{
    violation("%s would block until %" PRId64, world.current->name, deadline_us);
}

void actor_wake(struct actor *actor, int64_t at_us)
{
    actor->wake_us = MIN(actor->wake_us, at_us);
}

bool actor_acts(void)
{
    struct actor *actor = world.current;

    actor->has_crashed |= actor->acts_until_crash && --actor->acts_until_crash == 0;
    return !actor->has_crashed;
}

void log_timestamps(void)
{
}

void log_line(const char *format, ...)
{
    struct error line;

    if (!world.verbose || world.current->has_crashed)
        return;
    FORMAT_INTO(line.text, format);
    printf("%10.3f %-7s %s\n", (double)world.now_us / SECOND_US, world.current->name, line.text);
}

void violation(const char *format, ...)
{
    struct error line;

    FORMAT_INTO(line.text, format);
    printf("seed %" PRIu64 " fails at %.3f s: %s\nreplay it with: simulate --replay %" PRIu64 "\n",
           world.seed, (double)world.now_us / SECOND_US, line.text, world.seed);
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

void die(const char *format, ...)
{
    struct error line;

    FORMAT_INTO(line.text, format);
    violation("%s died: %s", world.current ? world.current->name : "it", line.text);
}

void count_event(const char *event)
{
    size_t i = 0;

    while (tallies[i].event && strcmp(tallies[i].event, event) != 0)
        i++;
    tallies[i].event = event;
    tallies[i].count++;
}

void event_counts_print(void)
{
    for (size_t i = 0; tallies[i].event; i++)
        printf("%12" PRIu64 "  %s\n", tallies[i].count, tallies[i].event);
}

void event_counts_require(const char *const *events, size_t count)
{
    for (size_t wanted = 0; wanted < count; wanted++) {
        size_t i = 0;

        while (tallies[i].event && strcmp(tallies[i].event, events[wanted]) != 0)
            i++;
        if (!tallies[i].event)
            violation("no seed brought about: %s", events[wanted]);
    }
}
