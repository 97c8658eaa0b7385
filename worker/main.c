/* gpool-worker's command line and start-up. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "worker/enrolment.h"
#include "worker/node/linger.h"
#include "worker/worker.h"

enum {
    STATE,
    JOIN,
    JOIN_ONLY,
    NAME,
    GPUS,
    ONLY_GPUS,
    CPUS,
    MEM,
    RUN_AS,
    MAP,
    GUESTS,
    OWNER,
    NO_SHARED_FS,
    IGNORE_LOAD,
    SCRATCH,
    CACHE,
    OUTPUT_BUFFER,
    TASK_PORT,
    XDP,
    LEAVE_WITHIN,
    DRAIN_FOR,
    BROKER,
    VERSION,
    READY_FD,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [STATE] = {"state", 0, "DIR", "the folder for the worker's key, state and job logs"},
    [JOIN] = {"join", 0, "TOKEN",
              "a worker's token, or the notice of a move; - for standard input"},
    [JOIN_ONLY] = {"join-only", 0, NULL, "join, check the options, and exit"},
    [NAME] = {"name", 0, "NAME", "the node's name, fixed when it joins (default: the host name)"},
    [GPUS] = {"gpus", 0, "MODEL:N[:MEM]", "declare GPUs instead of asking the driver", true},
    [ONLY_GPUS] = {"only-gpus", 0, "LIST", "offer only these GPUs, by number or UUID, like 0,2",
                   true},
    [CPUS] = {"cpus", 0, "N", "declare the number of cores instead of detecting it"},
    [MEM] = {"mem", 0, "SIZE", "declare the memory instead of detecting it"},
    [RUN_AS] = {"run-as", 0, "ACCOUNT",
                "run the jobs of users who have no account here as this account"},
    [MAP] = {"map", 0, "FILE", "a file of USER@SITE = ACCOUNT lines; reread when it changes"},
    [GUESTS] = {"guests", 0, "FIRST-LAST",
                "give each user who has no account here a uid from this range"},
    [NO_SHARED_FS] = {"no-shared-fs", 0, NULL,
                      "never treat a submitter's directory as shared with this node"},
    [IGNORE_LOAD] = {"ignore-load", 0, NULL,
                     "ignore the load average, as is needed in a container"},
    [SCRATCH] = {"scratch", 0, "DIR",
                 "the folder for jobs' copies and guests' files (default: /var/tmp)"},
    [CACHE] = {"cache", 0, "SIZE",
               "the size of the cache of sent files (default: a tenth of the disk)"},
    [OUTPUT_BUFFER] = {"output-buffer", 0, "SIZE",
                       "how far a job's output may get ahead of 'gpool run' (default: 1000M)"},
    [TASK_PORT] = {"task-port", 0, "PORT|off",
                   "the UDP port for replicas' tasks (default: any free one)"},
    [XDP] = {"xdp", 0, "INTERFACE", "receive tasks on this interface through AF_XDP; needs root"},
    [LEAVE_WITHIN] = {"leave-within", 0, "TIME",
                      "stop the jobs and exit within this time, or on SIGTERM"},
    [DRAIN_FOR] = {"drain-for", 0, "TIME",
                   "take no new jobs for this long before --leave-within ends"},
    [OWNER] = {"owner", 0, "USER", "the grid user whose jobs may run as this worker's account"},
    [BROKER] = {"broker", 0, "HOST:PORT", "the broker's new address; it is remembered"},
    [VERSION] = {"version", 0, NULL, "print the version"},
    [READY_FD] = {"ready-fd", 0, "N"},
};

static const struct usage usage = {
    .command = "gpool-worker",
    .synopsis = "--state DIR [--join TOKEN] [OPTIONS]",
    .summary = "Offer this machine to a grid and run its jobs. Stays in the foreground.\n"
               "Jobs keep running when it stops, and it adopts them when it starts again.",
    .example = "sudo gpool-worker --state /var/lib/gpool-worker --join \"$TOKEN\"",
    .flags = flags,
    .flag_count = FLAG_COUNT,
};

static void check_flags(const char **values)
{
    struct address address;
    struct error error;

    if (!values[STATE])
        usage_error(&usage, "--state DIR is missing");
    if (values[NAME] && !text_is_name(values[NAME]))
        usage_error(&usage, "--name: '%s' cannot be a name; " NAME_RULE, values[NAME]);
    if (values[BROKER] && !address_parse(values[BROKER], &address, &error))
        usage_bad_value(&usage, BROKER, &error);
    if (values[RUN_AS] && !local_account_check(values[RUN_AS], &error))
        usage_bad_value(&usage, RUN_AS, &error);
}

static void read_account_flags(struct worker *worker, struct arena *arena, const char **values)
{
    struct account_rules *rules = &worker->verifier.rules;
    struct error error;

    rules->run_as = values[RUN_AS];
    rules->map.path = values[MAP] ? arena_strdup(arena, path_absolute(values[MAP]).text) : NULL;
    rules->map.state = rules->guests.state = worker->state.text;
    if (values[MAP] && !account_map_read(&rules->map, &error))
        usage_bad_value(&usage, MAP, &error);
    if (values[GUESTS] && !guests_parse(values[GUESTS], &rules->guests, &error))
        usage_bad_value(&usage, GUESTS, &error);
}

static void read_node_flags(struct worker *worker, const char **values)
{
    struct error error;

    if (values[CACHE] && !parse_size_mib(values[CACHE], &worker->staging.cache_mib, &error))
        usage_bad_value(&usage, CACHE, &error);
    /* Zero stands for the default, so --cache 0 becomes the smallest size. */
    worker->staging.cache_mib = MAX(worker->staging.cache_mib, values[CACHE] != NULL);
    worker->inventory.no_shared_files = values[NO_SHARED_FS] != NULL;
    /* The load average is that of the real cores, so it says nothing about declared ones. */
    worker->health.ignores_load = values[IGNORE_LOAD] || values[CPUS];
}

static uint64_t read_output_buffer_bytes(const char **values)
{
    const uint64_t most_mib = LOG_MOST_UNREAD_BYTES / MIB_BYTES;
    uint64_t mib = most_mib;
    struct error error;

    if (values[OUTPUT_BUFFER] && !parse_size_mib(values[OUTPUT_BUFFER], &mib, &error))
        usage_bad_value(&usage, OUTPUT_BUFFER, &error);
    if (!mib || mib > most_mib)
        usage_error(&usage, "--output-buffer takes a size from 1M to %uM", (unsigned)most_mib);
    return mib * MIB_BYTES;
}

static void read_gateway_flags(struct gateway_client *gateway, const char **values)
{
    struct error error;

    gateway->interface = values[XDP];
    gateway->is_off = values[TASK_PORT] && strcmp(values[TASK_PORT], "off") == 0;
    if (values[TASK_PORT] && !gateway->is_off &&
        !parse_count(values[TASK_PORT], 0, UINT16_MAX, &gateway->port, &error))
        usage_bad_value(&usage, TASK_PORT, &error);
    if (gateway->is_off && gateway->interface)
        usage_error(&usage, "--xdp needs a port, and --task-port is off");
}

static void read_gpu_flags(struct gpu_choice *choice, struct arena *arena, const char **values)
{
    struct error error;

    if (values[ONLY_GPUS] && values[GPUS])
        usage_error(&usage, "--only-gpus chooses among the driver's GPUs; leave out --gpus");
    if (values[ONLY_GPUS] && !gpu_choice_parse(choice, arena, values[ONLY_GPUS], &error))
        usage_bad_value(&usage, ONLY_GPUS, &error);
}

static struct shutdown_plan read_shutdown_flags(const char **values)
{
    uint32_t within_s, drain_s = 0;
    struct error error;

    if (values[DRAIN_FOR] && !values[LEAVE_WITHIN])
        usage_error(&usage, "--drain-for goes with --leave-within");
    if (!values[LEAVE_WITHIN])
        return (struct shutdown_plan){0};
    if (!parse_duration_s(values[LEAVE_WITHIN], &within_s, &error))
        usage_bad_value(&usage, LEAVE_WITHIN, &error);
    if (values[DRAIN_FOR] && !parse_duration_s(values[DRAIN_FOR], &drain_s, &error))
        usage_bad_value(&usage, DRAIN_FOR, &error);
    if (within_s && within_s <= MAX(drain_s, SHUTDOWN_LEAD_S))
        usage_error(
            &usage, "--leave-within: %s leaves no time for jobs, since the last %s take none",
            format_duration(within_s).text, format_duration(MAX(drain_s, SHUTDOWN_LEAD_S)).text);
    return shutdown_schedule(within_s, drain_s);
}

/* Finds the helper programs and the hardware, and sets up the cgroups. */
static bool open_machine(struct worker *worker, struct arena *arena, const char **values,
                         struct error *error)
{
    const char *state = worker->state.text;
    struct path front_ends;
    /* The cgroups and the scratch folder are named after the state folder, which is unique. */
    const char *own_name = arena_printf(
        arena, "gpool-%s", key_fingerprint(hash_of("gpool state", blob_of_text(state)).bytes).text);

    worker->staging.scratch = worker->verifier.rules.guests.scratch =
        arena_printf(arena, "%s/%s",
                     path_absolute(values[SCRATCH] ? values[SCRATCH] : "/var/tmp").text, own_name);
    if (!probe_client_open(&worker->gpus.probe_client, error) || !staging_open(worker, error) ||
        !supervisors_open(&worker->supervisors, state, &worker->cgroups, error))
        return false;
    worker->gpus.uses_driver = !values[GPUS];
    worker->cores = cores_make(arena, probe_client_read_topology(&worker->gpus.probe_client, arena),
                               worker->inventory.cpus);
    if (!worker->gpus.uses_driver)
        probe_client_close(&worker->gpus.probe_client);
    machine_name_declared_gpus(arena, worker->member.keys.public, &worker->inventory);
    if (!inventory_validate(&worker->inventory, error))
        return false;
    cgroups_open(&worker->cgroups, state, own_name);
    machine_apply_limits(&worker->cgroups, &worker->inventory);
    worker->host = machine_host(arena);
    if (spawn_find_front_ends(&front_ends, &(struct error){""}))
        worker->front_ends = arena_strdup(arena, front_ends.text);
    worker->front_ends_are_public = worker->front_ends && folder_is_public(worker->front_ends);
    return true;
}

static void serve(struct worker *worker, struct shutdown_plan *shutdown, struct arena *arena,
                  const char **values)
{
    struct error error;
    int stop_fd = daemon_stop_signals();

    /* The worker watches its children through descriptors, so the kernel can reap them. */
    signal(SIGCHLD, SIG_IGN);
    if ((values[XDP] && !gateway_ensure_running(&worker->gateway, &error)) ||
        !open_machine(worker, arena, values, &error))
        die("%s", error.text);
    log_timestamps();
    if (worker->front_ends && geteuid() == 0 && !worker->front_ends_are_public)
        log_line("warning: %s is closed to other accounts, so their jobs get no srun; open it, and "
                 "restart the worker",
                 worker->front_ends);
    worker->ready_fd = daemon_ready_fd(values[READY_FD]);
    accounts_find_owner(&worker->verifier.rules, arena, &worker->member, values[OWNER]);
    worker_start(worker);
    sandboxes_open(worker);
    linger_enable(&worker->cgroups);
    daemon_notify_manager();
    worker_run(worker, shutdown, stop_fd);
    if (!shutdown->is_planned)
        log_line("stopped; running jobs carry on");
    else
        log_line("left the grid%s", worker->attempts
                                        ? " before the broker had acknowledged the end of every job"
                                        : "");
    sandboxes_close(&worker->sandboxes);
    worker_stop(worker);
    cgroups_close(&worker->cgroups);
}

int main(int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct worker worker = {0};
    struct arena arena = {0};
    struct error error;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[VERSION])
        return puts("gpool-worker " GPOOL_VERSION) < 0;
    check_flags(values);

    struct declaration declared = {values[GPUS], values[CPUS], values[MEM]};
    const char *state = worker.state.text;

    worker.state = path_absolute(values[STATE]);
    if (!inventory_declare(&arena, &declared, &worker.inventory, &error))
        usage_error(&usage, "%s", error.text);
    read_account_flags(&worker, &arena, values);
    read_node_flags(&worker, values);
    read_gateway_flags(&worker.gateway, values);
    worker.logs.most_unread_bytes = read_output_buffer_bytes(values);
    read_gpu_flags(&worker.gpus.choice, &arena, values);

    struct shutdown_plan shutdown = read_shutdown_flags(values);

    crypto_start();
    daemon_raise_file_limit();
    process_wake_promptly(true);
    machine_discover(&declared, &worker.inventory);
    if (!daemon_claim(state, &error) ||
        !(worker.attempt_store = attempt_store_open(state, &error)) ||
        !logs_open(&worker.logs, state, &error) ||
        !enrolment_open(&worker.member, state,
                        (struct enrolment){values[JOIN], values[NAME], values[BROKER]}, &error))
        die("%s", error.text);
    if (values[JOIN_ONLY])
        log_line("joined as node %s", worker.member.identity.holder->name);
    else
        serve(&worker, &shutdown, &arena, values);
    store_stop_journal(worker.attempt_store);
    store_close(worker.attempt_store);
    member_free(&worker.member);
    arena_free(&arena);
    return EXIT_SUCCESS;
}
