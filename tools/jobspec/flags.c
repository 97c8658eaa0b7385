#include "tools/jobspec/flags.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "tools/jobspec/gres.h"

const struct flag job_flags[JOB_OPTION_COUNT] = {
    [OPTION_NAME] = {"job-name", 'J', "NAME",
                     "the job's name (default: the script's or command's name)"},
    [OPTION_GPUS] = {"gpus", 'G', "[MODEL:]N",
                     "how many GPUs, all on one node, like 2 or a100:2 (default: none)"},
    [OPTION_GRES] = {"gres", 0, "gpu[:MODEL][:N]", "the same as --gpus, in Slurm's spelling"},
    [OPTION_GPUS_PER_NODE] = {"gpus-per-node", 0, "[MODEL:]N"},
    [OPTION_GPUS_PER_TASK] = {"gpus-per-task", 0, "[MODEL:]N"},
    [OPTION_GPU_MEM] = {"gpu-mem", 0, "SIZE", "only GPUs with at least this much memory"},
    [OPTION_CPUS] = {"cpus-per-task", 'c', "N",
                     "how many cores (default: its GPUs' share of the node, or 1)",
                     .alias = "cpus"},
    [OPTION_CPUS_PER_GPU] = {"cpus-per-gpu", 0, "N", "how many cores for each GPU"},
    [OPTION_MIN_CPUS] = {"mincpus", 0, "N"},
    [OPTION_TASKS] = {"ntasks", 'n', "N", "how many ranks srun starts, each with the cores of -c"},
    [OPTION_TASKS_PER_NODE] = {"ntasks-per-node", 0, "N", .alias = "tasks-per-node"},
    [OPTION_TASKS_PER_GPU] = {"ntasks-per-gpu", 0, "N"},
    [OPTION_MEM] = {"mem", 0, "SIZE",
                    "main memory, like 16G, or 0 for all (default: its share of the node)"},
    [OPTION_MEM_PER_CPU] = {"mem-per-cpu", 0, "SIZE", "main memory for each core"},
    [OPTION_MEM_PER_GPU] = {"mem-per-gpu", 0, "SIZE", "main memory for each GPU"},
    [OPTION_EXCLUSIVE] = {"exclusive", 0, "user",
                          "take all of the node's cores, so that no other job runs there",
                          .is_optional = true},
    [OPTION_NODE_LIST] = {"nodelist", 'w', "NODE",
                          "run on this node; with -N 1, on any node of a list"},
    [OPTION_EXCLUDE] = {"exclude", 'x', "NODES", "do not run on these nodes, like gpu[2,5-7]"},
    [OPTION_CONSTRAINT] = {"constraint", 'C', "FEATURES",
                           "only these GPU models or features, like 'a100|h100'"},
    [OPTION_TIME] = {"time", 't', "TIME",
                     "time limit, like 90 (minutes), 2h30m or 1-12:00:00 (default: none)"},
    [OPTION_ESTIMATE] = {"estimate", 0, "TIME", "expected run time, like 20m or a100=10m,l40=25m",
                         true},
    [OPTION_PARTITION] = {"partition", 'p', "NAME",
                          "only this partition, or nodes with this GPU model"},
    [OPTION_SITE] = {"site", 0, "SITES",
                     "sites where it may run, or 'any' (default: GPOOL_SITE, or yours)", true},
    [OPTION_DIRECTORY] = {"chdir", 'D', "DIR",
                          "the job's working directory (default: the current one)",
                          .alias = "workdir"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE",
                       "the file for its output (default: gpool-%j.out; with run, none)"},
    [OPTION_ERROR] = {"error", 'e', "FILE", "a separate file for its standard error"},
    [OPTION_OPEN_MODE] = {"open-mode", 0, "MODE", "'append' to those files, or 'truncate' them"},
    [OPTION_NODES] = {"nodes", 'N', "N"},
    [OPTION_ARRAY] = {"array", 'a', "INDICES",
                      "one job for each index, like 1,3,10-20:5; 0-99%8 runs 8 at a time"},
    [OPTION_HOLD] = {"hold", 'H', NULL, "do not start until 'gpool release'"},
    [OPTION_REQUEUE] = {"requeue", 0, NULL,
                        "start it again if its node fails, up to 10 times in all",
                        .undoes = "no-requeue"},
    [OPTION_NO_REQUEUE] = {"no-requeue", 0, NULL, "never start it again, even on request",
                           .undoes = "requeue"},
    [OPTION_DEPENDENCY] = {"dependency", 'd', "LIST",
                           "wait for other jobs, like afterok:12:13 or singleton"},
    [OPTION_KILL_ON_INVALID_DEP] = {"kill-on-invalid-dep", 0, "yes|no",
                                    "cancel it if its dependency can never be met (default: no)"},
    [OPTION_QOS] = {"qos", 'q', "NAME",
                    "the QoS, which sets its limits and priority; see 'gpool rules'"},
    [OPTION_ACCOUNT] = {"account", 'A', "NAME",
                        "who pays: you or one of your groups (default: your first group)"},
    [OPTION_MAX_PRICE] = {"max-price", 0, "AMOUNT",
                          "only partitions that cost at most this for each GPU-hour"},
    [OPTION_NICE] = {"nice", 0, "N",
                     "among your own jobs, those with a lower N start first (default: 0)",
                     .bare = "100"},
    [OPTION_DEADLINE] = {"deadline", 0, "DATE",
                         "cancel it once it can no longer finish by this time"},
    [OPTION_SIGNAL] = {"signal", 0, "[B:]SIG[@S]",
                       "signal it S seconds (default: 60) before its limit, or if preempted"},
    [OPTION_PREEMPTIBLE] = {"preemptible", 0, NULL,
                            "let a higher QoS or a lending site stop it and requeue it"},
    [OPTION_MAIL_TYPE] = {"mail-type", 0, "EVENTS",
                          "notify through the grid's hook at BEGIN, END, FAIL or ALL", true},
    [OPTION_MAIL_USER] = {"mail-user", 0, "ADDRESS", "whom to notify (default: you)"},
    [OPTION_COMMENT] = {"comment", 0, "TEXT", "a remark, which everyone can see"},
    [OPTION_EXPORT] = {"export", 0, "LIST",
                       "which of your variables it gets: ALL, NONE, or NAME[=VALUE],..."},
    [OPTION_PROPAGATE] = {"propagate", 0, "LIMITS",
                          "which ulimits it gets, like =STACK,NOFILE (default: all but MEMLOCK)",
                          .is_optional = true},
    [OPTION_ENV] = {"env", 0, "NAME[=VALUE]",
                    "pass this variable, even if the job may run at another site", .repeats = true},
    [OPTION_FETCH] = {"fetch", 0, "PATH",
                      "an output to get with 'gpool fetch' (default with --send: all)",
                      .repeats = true},
    [OPTION_SEND] = {"send", 0, "PATH",
                     "send this file or folder as it is now, and run in the copy", .repeats = true},
    [OPTION_SKIP] = {"skip", 0, "PATTERN", "leave this out of what is sent, like '*.ckpt'",
                     .repeats = true},
    [OPTION_PTY] = {"pty", 0, NULL, "with run: give the job this terminal"},
    [OPTION_WRAP] = {"wrap", 0, "LINE", "run this shell command line instead of a script"},
    [OPTION_WAIT] = {"wait", 'W', NULL, "wait until the job ends, and exit with its exit code"},
    [OPTION_TEST_ONLY] = {"test-only", 0, NULL,
                          "ask whether the broker would accept it, and submit nothing"},
    [OPTION_DRY_RUN] = {"dry-run", 0, NULL,
                        "print the request as gpool understands it, and submit nothing"},
    [OPTION_BATCH] = {"batch", 0, "FILE",
                      "submit one job for each line '[OPTIONS] -- COMMAND'; all or none"},
    [OPTION_JSON] = {"json", 0, NULL, "print the id as JSON"},
    [OPTION_PARSABLE] = {"parsable"},
    [OPTION_QUIET] = {"quiet", 'Q'},
    [OPTION_BEGIN] = {"begin", 'b', "TIME"},
    [OPTION_INPUT] = {"input", 'i', "FILE",
                      "with run: read standard input from this file, or 'none'"},
    [OPTION_RESERVATION] = {"reservation", 0, "NAME"},
    [OPTION_HINT] = {"hint", 0, "HINT"},
    [OPTION_THREADS_PER_CORE] = {"threads-per-core", 0, "N"},
    [OPTION_TASKS_PER_SOCKET] = {"ntasks-per-socket", 0, "N"},
    [OPTION_TASKS_PER_CORE] = {"ntasks-per-core", 0, "N"},
    [OPTION_SOCKETS_PER_NODE] = {"sockets-per-node", 0, "N"},
    [OPTION_CORES_PER_SOCKET] = {"cores-per-socket", 0, "N"},
    [OPTION_DISTRIBUTION] = {"distribution", 'm', "HOW"},
    [OPTION_GRES_FLAGS] = {"gres-flags", 0, "HOW"},
    [OPTION_GPU_BIND] = {"gpu-bind", 0, "HOW"},
    [OPTION_MEM_BIND] = {"mem-bind", 0, "HOW"},
    [OPTION_TMP] = {"tmp", 0, "SIZE"},
    [OPTION_CLUSTERS] = {"clusters", 'M', "NAME", .alias = "cluster"},
    [OPTION_GET_USER_ENV] = {"get-user-env", 0, "HOW", .is_optional = true},
    [OPTION_WCKEY] = {"wckey", 0, "KEY"},
    [OPTION_LICENSES] = {"licenses", 'L', "NAMES"},
    [OPTION_TIME_MIN] = {"time-min", 0, "TIME"},
    [OPTION_OVERSUBSCRIBE] = {"oversubscribe", 's'},
    [OPTION_PREFER] = {"prefer", 0, "FEATURES"},
    [OPTION_SWITCHES] = {"switches", 0, "N"},
    [OPTION_CONTIGUOUS] = {"contiguous"},
    [OPTION_NO_KILL] = {"no-kill", 'k', "off", .is_optional = true},
    [OPTION_WAIT_ALL_NODES] = {"wait-all-nodes", 0, "N"},
    [OPTION_PROFILE] = {"profile", 0, "WHAT"},
    [OPTION_VERBOSE] = {"verbose", 'v'},
};

#define BY_CORES "gpool counts cores as the kernel does, and picks those near the job's GPUs"
#define ONE_NODE "a job runs on one node"

static const char *const reasons_for_no_effect[JOB_OPTION_COUNT] = {
    [OPTION_RESERVATION] = "your jobs use your reservations without naming them",
    [OPTION_HINT] = BY_CORES,
    [OPTION_THREADS_PER_CORE] = BY_CORES,
    [OPTION_TASKS_PER_SOCKET] = BY_CORES,
    [OPTION_TASKS_PER_CORE] = BY_CORES,
    [OPTION_SOCKETS_PER_NODE] = BY_CORES,
    [OPTION_CORES_PER_SOCKET] = BY_CORES,
    [OPTION_GRES_FLAGS] = BY_CORES,
    [OPTION_MEM_BIND] = BY_CORES,
    [OPTION_DISTRIBUTION] = ONE_NODE,
    [OPTION_SWITCHES] = ONE_NODE,
    [OPTION_CONTIGUOUS] = ONE_NODE,
    [OPTION_NO_KILL] = ONE_NODE,
    [OPTION_WAIT_ALL_NODES] = ONE_NODE,
    [OPTION_TMP] = "gpool does not count disk space",
    [OPTION_CLUSTERS] = "there is one queue; --site chooses among sites",
    [OPTION_GET_USER_ENV] = "the job gets your environment; with --export=NONE, a login shell's",
    [OPTION_WCKEY] = "usage is kept by user and account",
    [OPTION_LICENSES] = "gpool does not count licences",
    [OPTION_TIME_MIN] = "a job always gets its whole time limit",
    [OPTION_OVERSUBSCRIBE] = "no two jobs share a core or a GPU",
    [OPTION_PREFER] = "gpool picks the node where the job should end soonest",
    [OPTION_PROFILE] = "'gpool show' has what the job used",
    [OPTION_VERBOSE] = "--dry-run prints the request as understood",
};

const char *job_flag_variable(enum job_option option)
{
    static const char *const names[JOB_OPTION_COUNT] = {
        [OPTION_NAME] = "SBATCH_JOB_NAME",
        [OPTION_GPUS] = "SBATCH_GPUS",
        [OPTION_GRES] = "SBATCH_GRES",
        [OPTION_GPUS_PER_NODE] = "SBATCH_GPUS_PER_NODE",
        [OPTION_GPUS_PER_TASK] = "SBATCH_GPUS_PER_TASK",
        [OPTION_CPUS_PER_GPU] = "SBATCH_CPUS_PER_GPU",
        [OPTION_MEM] = "SBATCH_MEM_PER_NODE",
        [OPTION_MEM_PER_CPU] = "SBATCH_MEM_PER_CPU",
        [OPTION_MEM_PER_GPU] = "SBATCH_MEM_PER_GPU",
        [OPTION_EXCLUSIVE] = "SBATCH_EXCLUSIVE",
        [OPTION_CONSTRAINT] = "SBATCH_CONSTRAINT",
        [OPTION_TIME] = "SBATCH_TIMELIMIT",
        [OPTION_PARTITION] = "SBATCH_PARTITION",
        [OPTION_OUTPUT] = "SBATCH_OUTPUT",
        [OPTION_ERROR] = "SBATCH_ERROR",
        [OPTION_OPEN_MODE] = "SBATCH_OPEN_MODE",
        [OPTION_ARRAY] = "SBATCH_ARRAY_INX",
        [OPTION_REQUEUE] = "SBATCH_REQUEUE",
        [OPTION_NO_REQUEUE] = "SBATCH_NO_REQUEUE",
        [OPTION_QOS] = "SBATCH_QOS",
        [OPTION_ACCOUNT] = "SBATCH_ACCOUNT",
        [OPTION_SIGNAL] = "SBATCH_SIGNAL",
        [OPTION_EXPORT] = "SBATCH_EXPORT",
        [OPTION_WAIT] = "SBATCH_WAIT",
        [OPTION_RESERVATION] = "SBATCH_RESERVATION",
        [OPTION_HINT] = "SBATCH_HINT",
        [OPTION_DISTRIBUTION] = "SBATCH_DISTRIBUTION",
        [OPTION_GRES_FLAGS] = "SBATCH_GRES_FLAGS",
        [OPTION_GPU_BIND] = "SBATCH_GPU_BIND",
        [OPTION_CLUSTERS] = "SBATCH_CLUSTERS",
        [OPTION_WCKEY] = "SBATCH_WCKEY",
    };

    return names[option];
}

/* Groups of options that say the same thing in different ways. */
enum synonyms {
    SYNONYMS_NONE,
    SYNONYMS_GPUS,
    SYNONYMS_CPUS,
    SYNONYMS_MEM,
    SYNONYMS_REQUEUE,
    SYNONYMS_COUNT
};

static const enum synonyms synonyms_of[JOB_OPTION_COUNT] = {
    [OPTION_GPUS] = SYNONYMS_GPUS,
    [OPTION_GPUS_PER_NODE] = SYNONYMS_GPUS,
    [OPTION_CPUS] = SYNONYMS_CPUS,
    [OPTION_CPUS_PER_GPU] = SYNONYMS_CPUS,
    [OPTION_MEM] = SYNONYMS_MEM,
    [OPTION_MEM_PER_CPU] = SYNONYMS_MEM,
    [OPTION_MEM_PER_GPU] = SYNONYMS_MEM,
    [OPTION_REQUEUE] = SYNONYMS_REQUEUE,
    [OPTION_NO_REQUEUE] = SYNONYMS_REQUEUE,
};

void job_flags_fall_back(struct arena *arena, const char **values, const char *const *weaker)
{
    const char *gres = values[OPTION_GRES];
    bool is_settled[SYNONYMS_COUNT] = {
        [SYNONYMS_GPUS] = gres && (strcasecmp(gres, "none") == 0 ||
                                   strlen(gres_without_gpus(arena, gres)) != strlen(gres))};

    for (int option = 0; option < JOB_OPTION_COUNT; option++)
        if (values[option] && synonyms_of[option])
            is_settled[synonyms_of[option]] = true;
    for (int option = 0; option < JOB_OPTION_COUNT; option++)
        if (weaker[option] && !values[option] && !is_settled[synonyms_of[option]])
            values[option] = weaker[option];
        else if (weaker[option] && job_flags[option].repeats)
            values[option] =
                arena_printf(arena, "%s" FLAG_SEPARATOR "%s", weaker[option], values[option]);
    if (!gres && weaker[OPTION_GRES] && is_settled[SYNONYMS_GPUS])
        values[OPTION_GRES] = gres_without_gpus(arena, weaker[OPTION_GRES]);
}

/* The note for an option that works in general but has no effect with this value, or NULL. */
static const char *partial_note(const char *const *values, enum job_option option)
{
    const char *value = values[option];

    if (option == OPTION_GRES && gres_names_disk(value))
        return "disk space in --gres has no effect: gpool does not count it";
    if (option == OPTION_EXCLUSIVE && *value)
        return "--exclusive with a value has no effect: without one, no other job shares the node";
    if (option == OPTION_GPU_BIND && strcasestr(value, "closest"))
        return "--gpu-bind=closest has no effect: each rank sees all of the job's GPUs";
    if (option == OPTION_ENV && strstr(value, "CUDA_VISIBLE_DEVICES="))
        return "setting CUDA_VISIBLE_DEVICES has no effect: it names the GPUs that -G asks for";
    if (option == OPTION_MAIL_USER && !values[OPTION_MAIL_TYPE])
        return "--mail-user has no effect without --mail-type";
    if (option == OPTION_MAIL_USER && !mail_address_is_plain(value))
        return "--mail-user has no effect, since that is no address: the hook gets your name";
    if (option == OPTION_MAIL_TYPE &&
        (strcasestr(value, "TIME_LIMIT_") || strcasestr(value, "STAGE_OUT") ||
         strcasestr(value, "INVALID_DEPEND")))
        return "--mail-type TIME_LIMIT_N, STAGE_OUT and INVALID_DEPEND have no effect";
    return NULL;
}

void job_flags_note(const char *const *values, bool noted[JOB_OPTION_COUNT])
{
    for (int option = 0; option < JOB_OPTION_COUNT; option++) {
        const char *reason = reasons_for_no_effect[option];

        if (!values[option] || noted[option] || !(reason || partial_note(values, option)))
            continue;
        noted[option] = true;
        if (reason)
            log_line("note: --%s has no effect: %s", job_flags[option].name, reason);
        else
            log_line("note: %s", partial_note(values, option));
    }
}
