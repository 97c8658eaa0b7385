#include "tests/fuzz/samples.h"

#include <string.h>

#include "tools/jobspec/spec.h"
#include "worker/exec/launch_spec.h"
#include "worker/ipc/supervisor.h"

const struct keys *sample_keys(enum sample_party party)
{
    static struct keys all[SAMPLE_PARTY_COUNT];

    if (!all[party].seed[0])
        keys_from_seed(&all[party], (uint8_t[KEY_BYTES]){(uint8_t)(party + 1)});
    return &all[party];
}

Grid *sample_grid(struct arena *arena)
{
    ARENA_NEW(arena, Grid, grid, GRID__INIT);

    grid->address = "192.0.2.7:7717";
    grid->broker_key = key_blob(sample_keys(SAMPLE_BROKER)->public);
    grid->broker_transport_key = key_blob(sample_keys(SAMPLE_BROKER)->transport_public);
    return grid;
}

Certificate *sample_certificate(struct arena *arena)
{
    static const struct {
        Role role;
        const char *name;
        enum sample_party holder, issuer;
    } steps[] = {{ROLE__ROLE_SITE, "home", SAMPLE_SITE, SAMPLE_SITE},
                 {ROLE__ROLE_OPERATOR, "olga", SAMPLE_OPERATOR, SAMPLE_SITE},
                 {ROLE__ROLE_USER, "alice", SAMPLE_INVITATION, SAMPLE_OPERATOR},
                 {ROLE__ROLE_USER, "alice", SAMPLE_USER, SAMPLE_INVITATION}};
    Certificate *certificate = NULL;

    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        Claim claim = claim_make(steps[i].role, steps[i].name, sample_keys(steps[i].holder));

        claim.invitation = steps[i].holder == SAMPLE_INVITATION;
        certificate = certificate_extend(arena, certificate, sample_keys(steps[i].issuer), &claim);
    }
    return certificate;
}

JobSpec *sample_spec(struct arena *arena, const char *array)
{
    const char *values[JOB_OPTION_COUNT] = {
        [OPTION_GPUS] = "a100:2",
        [OPTION_MEM] = "16G",
        [OPTION_TIME] = "2h",
        [OPTION_ESTIMATE] = "a100=10m,l40=25m",
        [OPTION_SITE] = "home",
        [OPTION_DIRECTORY] = "/data",
        [OPTION_OUTPUT] = "%x-%A_%4a.%N",
        [OPTION_ERROR] = "%u/%j\\%%%%s%t",
        [OPTION_ARRAY] = array,
        [OPTION_ENV] = "A=b",
        [OPTION_FETCH] = "out/*.pt",
    };
    struct error error;
    JobSpec *spec = job_spec_from_options(arena, values, (char *[]){"train.sh", "-v"}, 2, &error);

    REQUIRE(spec);
    return spec;
}

JobContext *sample_context(struct arena *arena)
{
    ARENA_NEW(arena, JobContext, context, JOB_CONTEXT__INIT);

    context->environment = ARENA_ARRAY(arena, blob, 2);
    context->environment[context->n_environment++] = blob_of_text("LANG=C");
    context->environment[context->n_environment++] = blob_of_text("GPOOL_JOB_ID=1");
    context->directory = blob_of_text("/home/alice");
    context->umask = 022;
    context->script = blob_of_text("#!/bin/sh -e\ntrue\n");
    context->account = "alice";
    return context;
}

void check_spec(struct arena *arena, const JobSpec *spec)
{
    uint32_t count = spec_task_count(spec), positions[] = {0, count / 2, count - 1};

    REQUIRE(count <= SUBMISSION_MOST_JOBS);
    for (size_t i = 0; i < ARRAY_LEN(positions); i++) {
        uint32_t index = spec_array_index(spec, positions[i]), found = 0;

        REQUIRE(index <= INT32_MAX);
        REQUIRE(spec_array_position(spec, index, &found) == (spec->n_array > 0));
        REQUIRE(found == positions[i]);
    }

    struct job_names names = {count + 7, count - 1, "alice", "node"};

    REQUIRE(*spec_output_path(arena, spec, STREAM_OUT, &names) || spec->output.len ||
            spec->streamed);
    REQUIRE(!*spec_output_path(arena, spec, STREAM_ERR, &names) || spec->error.len);
}

void check_launch(struct arena *arena, const JobSpec *spec, const JobContext *context)
{
    struct account account = {.name = "alice", .home = "/home/alice"};
    struct verified_job job = {.spec = spec,
                               .context = context,
                               .user = &(Claim){.name = "alice"},
                               .account = &account,
                               .has_environment = true};
    Inventory inventory = INVENTORY__INIT;
    struct launch_node site = {.name = "node",
                               .inventory = &inventory,
                               .gpus = &(struct gpus){0},
                               .cores = &(struct cores){0},
                               .log = "log",
                               .mark = "GPOOL_RUN=1",
                               .member =
                                   &(struct member){.membership = &(Membership)MEMBERSHIP__INIT},
                               .site = "home",
                               .front_ends = "/usr/libexec/gpool/slurm"};
    AttemptRecord record = ATTEMPT_RECORD__INIT;
    Assignment assignment = ASSIGNMENT__INIT;
    AttemptId id = ATTEMPT_ID__INIT;
    struct buffer packed = {0};

    assignment.id = &id;
    REQUIRE(launch_prepare(&(struct launch){&packed, &record}, arena, &assignment, &job, &site));

    const LaunchSpec *launch =
        codec_unpack(arena, &launch_spec__descriptor, blob_of(packed.data, packed.len));
    size_t count = 0;

    REQUIRE(launch && blob_equal(blob_of_text(launch->script), context->script));
    for (const char *at = (char *)launch->arguments.data, *end = at + launch->arguments.len;
         at < end; at += strlen(at) + 1, count++)
        REQUIRE(count >= launch->script_argument || (*at && !strchr(at, '\n')));
    REQUIRE(count >= spec->n_argv && launch->script_argument < count);
    REQUIRE((launch->script_argument > 0) == (context->script.len > 0));
    buffer_free(&packed);
}
