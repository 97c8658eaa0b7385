#include "broker/core/model/run_times.h"

#include "base/clock.h"
#include "base/parse/units.h"
#include "broker/core/model/state.h"

enum {
    /* The mean is a moving one, in which a new sample weighs at least one part in this many. */
    MOST_WEIGHTED_SAMPLES = 4,
    /*
     * A mean is saved only if it moves by one part in this many, or an array would save for every
     * job.
     */
    PARTS_OF_SAVED_CHANGE = 16
};
#define LEAST_SAVED_CHANGE_US (50 * MILLISECOND_US)
#define SAVE_USE_EVERY_US HOUR_US

static uint64_t key_for(uint32_t user_id, uint32_t name_hash)
{
    return (uint64_t)user_id << 32 | name_hash;
}

static struct run_times *find(const struct core *core, uint64_t key)
{
    struct run_times *times;

    HASH_FIND(hh, core->run_times, &key, sizeof(key), times);
    return times;
}

const struct run_times *run_times_of(struct core *core, const struct job *job)
{
    struct run_times *times = find(core, key_for(job->submission->user->id, job->name_hash));

    if (times && times->speeds_version != core->cluster.types_version) {
        times->speeds_version = core->cluster.types_version;
        VEC_EACH (each, times->models)
            each->speed = rules_speed(core->rules, each->model);
    }
    return times;
}

int64_t run_times_on(const struct run_times *times, const char *model, uint32_t speed)
{
    const struct model_time *basis = NULL;

    VEC_EACH (each, times->models) {
        if (strcmp(each->model, model) == 0)
            return each->mean_us;
        if (*each->model && *model && (!basis || each->samples > basis->samples))
            basis = each;
    }
    return basis ? MAX((int64_t)MIN((double)basis->mean_us * basis->speed / speed,
                                    (double)(DURATION_MAX_S * SECOND_US)),
                       1)
                 : 0;
}

static void forget(struct core *core, struct run_times *times)
{
    HASH_DEL(core->run_times, times);
    VEC_EACH (each, times->models)
        free(each->model);
    VEC_FREE(times->models);
    free(times);
}

static void emit(struct core *core, uint64_t key, const RunTimes *record)
{
    VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_SAVE_RUN_TIMES,
                                            .user_id = (uint32_t)(key >> 32),
                                            .id = (uint32_t)key,
                                            .run_times = record});
}

static struct run_times *add(struct core *core, struct user *user, uint32_t name_hash)
{
    struct run_times *times = xcalloc(1, sizeof(*times));

    times->key = key_for(user->id, name_hash);
    HASH_ADD(hh, core->run_times, key, sizeof(times->key), times);
    VEC_PUSH(user->run_times, times);
    return times;
}

static void forget_oldest(struct core *core, struct user *user)
{
    size_t oldest = 0;

    for (size_t i = 1; i < user->run_times.len; i++)
        if (user->run_times.items[i]->used_us < user->run_times.items[oldest]->used_us)
            oldest = i;
    emit(core, user->run_times.items[oldest]->key, NULL);
    forget(core, user->run_times.items[oldest]);
    VEC_DROP(user->run_times, oldest);
}

static void save(struct core *core, struct run_times *times)
{
    struct arena *arena = &core->effects_arena;
    ARENA_NEW(arena, RunTimes, record, RUN_TIMES__INIT);

    record->used_us = times->used_us;
    record->models = ARENA_ARRAY(arena, ModelRunTime *, times->models.len);
    VEC_EACH (each, times->models) {
        ARENA_NEW(arena, ModelRunTime, model, MODEL_RUN_TIME__INIT);

        model->model = arena_strdup(arena, each->model);
        model->mean_us = each->saved_us = each->mean_us;
        model->samples = each->samples;
        record->models[record->n_models++] = model;
    }
    emit(core, times->key, record);
}

static struct model_time *model_time_for(struct run_times *times, const char *model)
{
    VEC_EACH (each, times->models)
        if (strcmp(each->model, model) == 0)
            return each;
    if (times->models.len == MOST_MODELS_PER_NAME) {
        free(times->models.items[0].model);
        VEC_DROP(times->models, 0);
    }
    times->speeds_version = UINT64_MAX;
    VEC_PUSH(times->models, (struct model_time){xstrdup(model)});
    return &times->models.items[times->models.len - 1];
}

void run_times_note(struct core *core, const struct job *job, const char *model, int64_t ran_us,
                    int64_t now_us)
{
    struct user *user = job->submission->user;
    struct run_times *times = find(core, key_for(user->id, job->name_hash));

    if (!job->name_hash)
        return;
    if (!times && user->run_times.len >= MOST_NAMES_PER_USER)
        forget_oldest(core, user);
    times = times ? times : add(core, user, job->name_hash);

    struct model_time *own = model_time_for(times, model);
    bool is_in_new_hour = now_us / SAVE_USE_EVERY_US != times->used_us / SAVE_USE_EVERY_US;

    own->samples += own->samples < UINT32_MAX;
    own->mean_us += (MAX(ran_us, 1) - own->mean_us) / MIN(own->samples, MOST_WEIGHTED_SAMPLES);
    times->used_us = now_us;
    if (is_in_new_hour || own->samples <= MOST_WEIGHTED_SAMPLES ||
        llabs(own->mean_us - own->saved_us) >
            MAX(own->saved_us / PARTS_OF_SAVED_CHANGE, LEAST_SAVED_CHANGE_US))
        save(core, times);
}

void run_times_restore(struct core *core, struct user *user, uint32_t name_hash,
                       const RunTimes *record)
{
    struct run_times *times = add(core, user, name_hash);

    times->used_us = record->used_us;
    for (size_t i = 0; i < record->n_models; i++) {
        struct model_time *own = model_time_for(times, record->models[i]->model);

        own->mean_us = own->saved_us =
            MIN(MAX(record->models[i]->mean_us, 1), DURATION_MAX_S * SECOND_US);
        own->samples = record->models[i]->samples;
    }
}

void run_times_free(struct core *core)
{
    TREE_EACH (user, &core->queue.users, struct user, in_queue) {
        VEC_EACH (times, user->run_times)
            forget(core, *times);
        VEC_FREE(user->run_times);
    }
}

int64_t run_times_typical_s(const struct run_times *learned)
{
    const struct model_time *most = NULL;

    for (size_t i = 0; learned && i < learned->models.len; i++)
        if (!most || learned->models.items[i].samples > most->samples)
            most = &learned->models.items[i];
    return most ? MAX(most->mean_us / SECOND_US, 1) : 0;
}
