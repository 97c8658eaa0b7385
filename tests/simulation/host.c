/* Replaces the rest of a worker's machine: the GPU driver, /proc, signals, accounts and logs. */
#include "base/os/process.h"
#include "base/os/procfs.h"
#include "tests/simulation/world.h"

const char *machine_gpu_uuid(const struct machine *machine, uint32_t index)
{
    static char uuids[MOST_MACHINES][MOST_GPUS][16];
    char *uuid = uuids[machine - world.machines][index];

    if (!*uuid)
        snprintf(uuid, sizeof(uuids[0][0]), "GPU-%d-%u", (int)(machine - world.machines), index);
    return uuid;
}

struct boot_id machine_boot_id(void)
{
    struct boot_id id;

    snprintf(id.text, sizeof(id.text), "boot %u", machine_here()->boots);
    return id;
}

void probe_client_close(struct probe_client *client)
{
    client->deadline_us = NEVER_US;
}

void probe_client_ask_gpus(struct probe_client *client, int64_t timeout_us, bool in_new_probe)
{
    bool hangs = world.now_us < machine_here()->driver_hangs_until_us;

    client->killed = hangs;
    client->deadline_us =
        clock_steady_us() +
        (hangs ? timeout_us : chance_us(in_new_probe ? SECOND_US : 30 * MILLISECOND_US));
}

static ProbedGpu *probe_gpu(struct arena *arena, const struct machine *machine, uint32_t index)
{
    ARENA_NEW(arena, ProbedGpu, gpu, PROBED_GPU__INIT);

    gpu->uuid = (char *)machine_gpu_uuid(machine, index);
    gpu->model = "a100";
    if (world.now_us < machine->foreign_until_us[index])
        gpu->used_mib = 30000;
    return gpu;
}

Probe *probe_client_receive_gpus(struct probe_client *client, struct arena *arena)
{
    const struct machine *machine = machine_here();

    if (clock_steady_us() < client->deadline_us)
        return NULL;

    ARENA_NEW(arena, Probe, probe, PROBE__INIT);

    client->deadline_us = NEVER_US;
    probe->driver_fault = client->killed ? "the driver hangs" : "";
    probe->gpus = ARENA_ARRAY(arena, ProbedGpu *, MOST_GPUS);
    for (uint32_t i = 0; !client->killed && i < machine->gpu_count; i++)
        if (world.now_us >= machine->dead_until_us[i])
            probe->gpus[probe->n_gpus++] = probe_gpu(arena, machine, i);
    return probe;
}

bool procfs_read(pid_t pid, struct proc *out)
{
    *out = (struct proc){pid};
    return false;
}

bool procfs_descends(const struct proc *proc, pid_t ancestor)
{
    return proc->parent == ancestor;
}

/* Process ids are invented here, so a signal could reach a real process of the same id. */
bool signal_process(pid_t pid, int signal)
{
    violation("signal %d is sent to process %d", signal, (int)pid);
}

bool signal_group(pid_t group, int signal)
{
    violation("signal %d is sent to process group %d", signal, (int)group);
}

/* One account is missing, so that the broker meets that refusal. */
bool machine_has_account(const struct machine *machine, const struct person *user)
{
    return machine != &world.machines[1] || user != &world.people[2];
}

bool accounts_can_map(struct arena *arena, const struct account_rules *rules,
                      const struct grid_user *who)
{
    return accounts_map(arena, rules, who, "", &(struct account){0}, &(struct error){""});
}

bool accounts_map(struct arena *arena, const struct account_rules *rules,
                  const struct grid_user *who, const char *node, struct account *account,
                  struct error *error)
{
    const Claim *user = who->identity.holder;

    (void)rules;
    *account = (struct account){arena_strdup(arena, user->name), "/"};
    EACH_PERSON (person)
        if (blob_equal(user->key, key_blob(person->member.keys.public)) &&
            machine_has_account(machine_here(), person))
            return true;
    return FAIL(error, "node %s has no account for %s", node, user->name);
}

/* Simulated jobs have no cgroups and write no output. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
struct path logs_path(const struct logs *logs, struct log_name name)
{
    return (struct path){"log"};
}

LogPart **logs_tails(const struct logs *logs, struct arena *arena, struct log_name name)
{
    LogPart **tails = ARENA_ARRAY(arena, LogPart *, STREAM_COUNT);

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        log_part__init(tails[stream] = ARENA_ARRAY(arena, LogPart, 1));
    return tails;
}

enum note_result logs_add_note(const struct logs *logs, struct log_name name, int stream,
                               const char *line)
{
    return NOTE_ADDED;
}

int64_t logs_deadline_us(const struct logs *logs)
{
    return NEVER_US;
}

void logs_drop_if_short(const struct logs *logs, struct log_name name, const uint64_t *sizes)
{
}

void cgroups_repair(struct cgroups *cgroups, const char *state)
{
}

void logs_drop(const struct logs *logs, struct log_name name)
{
}

void logs_keep_to_quota(struct logs *logs, int64_t expired_us,
                        bool (*is_held)(void *context, uint64_t job_id), void *context)
{
}

void logs_read(struct logs *logs, struct connection *connection, const LogQuery *query,
               const struct log_source *source)
{
}

void logs_serve_followers(struct logs *logs, struct connection *connection)
{
}

void logs_drop_followers(struct logs *logs, uint64_t job_id)
{
}
/* NOLINTEND(misc-unused-parameters) */
