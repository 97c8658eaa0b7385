/*
 * fleet FOLDER TOKEN NAME COUNT GPUS end|hold: that many workers which speak the real protocol and
 * run nothing. They end each job at once, or never. Like a worker with a driver, each sends its
 * GPUs' condition with every heartbeat.
 */
#include <string.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "proto/net/join.h"
#include "tests/bench/crowd.h"

struct machine {
    Inventory inventory;
    Condition condition;
    VEC(AttemptId *) attempts;
};

static struct machine *machines;
static bool holds_jobs;

static void equip(struct arena *arena, struct machine *machine, const char *name, const char *gpus)
{
    Inventory *inventory = &machine->inventory;
    struct error error;

    if (!inventory_declare(arena, &(struct declaration){gpus, "128", "1T"}, inventory, &error))
        die("%s", error.text);
    condition__init(&machine->condition);
    machine->condition.gpus = ARENA_ARRAY(arena, GpuCondition *, inventory->n_gpus);
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        ARENA_NEW(arena, GpuCondition, gpu, GPU_CONDITION__INIT);

        gpu->uuid = inventory->gpus[i]->uuid = arena_printf(arena, "GPU-%032zx-%s", i, name);
        machine->condition.gpus[machine->condition.n_gpus++] = gpu;
    }
}

static void send_report(struct peer *peer)
{
    NodeReport report = NODE_REPORT__INIT;

    report.condition = &machines[peer->number].condition;
    connection_send(&peer->link, MESSAGE_OF(REPORT, report, &report));
}

static void hear(struct peer *peer, struct arena *arena, const Message *message)
{
    struct machine *machine = &machines[peer->number];
    Registration registration = REGISTRATION__INIT;
    Outcome outcome = OUTCOME__INIT;

    (void)arena;
    if (message->body_case == MESSAGE__BODY_WELCOME) {
        registration.inventory = &machine->inventory;
        registration.condition = &machine->condition;
        registration.attempts = machine->attempts.items;
        registration.n_attempts = machine->attempts.len;
        connection_send(&peer->link, MESSAGE_OF(REGISTRATION, registration, &registration));
    } else if (message->body_case == MESSAGE__BODY_ASSIGNMENT && holds_jobs) {
        VEC_PUSH(machine->attempts, codec_clone(&peer->member.arena, message->assignment->id));
    } else if (message->body_case == MESSAGE__BODY_ASSIGNMENT) {
        outcome.id = message->assignment->id;
        outcome.end_reason = END_REASON__END_REASON_EXITED;
        outcome.exited = true;
        outcome.ran_us = 1000;
        connection_send(&peer->link, MESSAGE_OF(OUTCOME, outcome, &outcome));
    } else if (message->body_case == MESSAGE__BODY_REFUSAL) {
        die("%s", message->refusal->text);
    }
}

int main(int argc, char **argv)
{
    struct crowd crowd = {.hear = hear, .before_heartbeat = send_report};
    struct arena arena = {0};

    if (argc != 7)
        return EXIT_USAGE;
    crowd_start(&crowd, (uint32_t)strtoul(argv[4], NULL, 10));
    machines = xcalloc(crowd.count, sizeof(struct machine));
    holds_jobs = strcmp(argv[6], "hold") == 0;
    for (uint32_t i = 0; i < crowd.count; i++) {
        const char *name = arena_printf(&arena, "%s-%u", argv[3], i);

        crowd_enrol(&crowd, i, path_format("%s/%s", argv[1], name).text,
                    (struct join_request){argv[2], .name = name, .as_worker = true});
        equip(&arena, &machines[i], name, argv[5]);
    }
    for (;;)
        crowd_step(&crowd);
}
