/* Users, who submit and control jobs over real connections, and retry until they get an answer. */
#include <inttypes.h>

#include "base/log.h"
#include "proto/auth/job_request.h"
#include "tests/simulation/world.h"

static void task_invent(struct task *task, uint32_t max_attempts)
{
    task->max_attempts = max_attempts;
    task->exit_code = chance_below(5) == 0;
    task->run_us = chance_us(chance_below(3) ? 5 * SECOND_US : 120 * SECOND_US);
    task->is_newer_than_backup = true;
}

enum {
    SIZES = 27
};

static blob spec_invent(struct task *first, uint32_t array_size, uint32_t usual_size)
{
    static const uint32_t attempts[] = {1, 1, 2, MOST_ATTEMPTS};
    IndexRange range = INDEX_RANGE__INIT, *ranges[] = {&range};
    blob command = blob_of_text(arena_printf(&world.arena, "task=%d", (int)(first - world.tasks)));
    Resources wanted = RESOURCES__INIT;
    Estimate estimate = ESTIMATE__INIT, *estimates[] = {&estimate};
    JobSpec spec = JOB_SPEC__INIT;

    /* Most jobs of a batch get one size, since only those are planned together. */
    uint32_t size = chance_below(4) ? usual_size : chance_below(SIZES);

    wanted.gpus = size % 3;
    wanted.cpus = size / 3 % 3;
    wanted.mem_mib = (uint64_t)(size / 9) * 2048;
    estimate.gpu_model = chance_below(2) ? "a100" : "l40";
    estimate.seconds = 1 + chance_below(60);
    wanted.estimates = estimates;
    wanted.n_estimates = chance_below(2);
    wanted.time_limit_s = chance_below(3) ? 0 : 1 + chance_below(60);
    range.count = array_size;
    range.step = 1;
    spec.argv = &command;
    spec.n_argv = 1;
    spec.resources = &wanted;
    spec.array = ranges;
    spec.n_array = array_size > 0;
    spec.max_attempts = attempts[chance_below(ARRAY_LEN(attempts))];

    const struct task *prerequisite = rules_apply_to(&spec);

    for (uint32_t i = 0; i < MAX(array_size, 1); i++) {
        task_invent(first + i, spec.max_attempts);
        first[i].prerequisite = prerequisite;
        first[i].is_preemptible = wanted.preemptible;
    }
    return codec_pack(&world.arena, &spec);
}

static void decide_to_submit(struct person *person)
{
    uint32_t count = 1 + chance_below(2) * chance_below(4);
    uint32_t usual_size = chance_below(SIZES);
    bool as_array = count > 1 && chance_below(2);
    size_t spec_count = as_array ? 1 : count;
    blob *specs = ARENA_ARRAY(&world.arena, blob, spec_count);
    JobContext context = JOB_CONTEXT__INIT;

    if (world.task_count + count > MOST_TASKS)
        return;
    person->first_task = &world.tasks[world.task_count];
    person->task_count = count;
    world.task_count += count;
    for (size_t i = 0; i < spec_count; i++)
        specs[i] = spec_invent(person->first_task + i, as_array ? count : 0, usual_size);
    person->request = codec_clone(
        &world.arena,
        MESSAGE_OF(SUBMIT, submit,
                   submission_sign(&world.arena, &person->member.keys,
                                   key_blob(world.broker_keys.public),
                                   &(struct submission_parts){&context, specs, spec_count})));
}

static void decide_to_control(struct person *person)
{
    static const Action actions[] = {ACTION__ACTION_CANCEL, ACTION__ACTION_HOLD,
                                     ACTION__ACTION_RELEASE};
    struct task *task = &world.tasks[chance_below(MAX(world.task_count, 1))];
    Control control = CONTROL__INIT;
    JobRef ref = JOB_REF__INIT;

    if (!task->id || task->owner != person)
        return;
    control.action = actions[chance_below(ARRAY_LEN(actions))];
    control.job = &ref;
    ref.id = task->id;
    /* The first job's id stands for the whole submission. */
    for (uint32_t i = 0; i < task->group_size; i++) {
        task[i].was_cancelled |= control.action == ACTION__ACTION_CANCEL;
        task[i].is_restored &= control.action != ACTION__ACTION_RELEASE;
    }
    person->request = codec_clone(&world.arena, MESSAGE_OF(CONTROL, control, &control));
}

void person_decide(struct person *person)
{
    if (person->request)
        return;
    (chance_below(2) ? decide_to_submit : decide_to_control)(person);
    actor_wake(&person->actor, world.now_us);
}

void person_give_up(struct person *person)
{
    person->request = NULL;
    if (person->connection.state != CONNECTION_DOWN)
        connection_break(&person->connection, "done");
}

static void note_submitted(struct person *person, const Submitted *submitted)
{
    log_line("has jobs %" PRIu64 " to %" PRIu64, submitted->id,
             submitted->id + submitted->count - 1);
    for (const struct task *other = world.tasks; other < world.tasks + world.task_count; other++)
        if (other->id - submitted->id < submitted->count)
            violation("job id %" PRIu64 " is given twice", other->id);
    for (uint32_t i = 0; i < person->task_count; i++) {
        person->first_task[i].id = submitted->id + i;
        person->first_task[i].owner = person;
        person->first_task[i].group_size = i ? 1 : person->task_count;
        count_event("jobs acknowledged");
    }
}

void person_step(struct person *person)
{
    struct arena arena = {0};
    const Batch *batch;

    while (person->request && (batch = connection_receive(&person->connection, &arena))) {
        for (size_t i = 0; person->request && i < batch->n_messages; i++) {
            const Message *reply = batch->messages[i];

            if (reply->body_case == MESSAGE__BODY_WELCOME) {
                connection_send(&person->connection, person->request);
            } else if (reply->body_case != MESSAGE__BODY_HEARTBEAT) {
                if (reply->body_case == MESSAGE__BODY_SUBMITTED)
                    note_submitted(person, reply->submitted);
                person_give_up(person);
            }
        }
    }
    arena_free(&arena);
    if (person->request && person->connection.state == CONNECTION_DOWN &&
        world.now_us >= person->dial_us) {
        person->dial_us = world.now_us + 2 * SECOND_US;
        connection_dial(&person->connection);
    }
    connection_flush(&person->connection);
    if (person->request)
        actor_wake(&person->actor, person->connection.state == CONNECTION_DOWN
                                       ? person->dial_us
                                       : world_time_of(&person->actor, connection_deadline_us(
                                                                           &person->connection)));
}
