/*
 * Replaces gpool-stager, as worker/ipc/stager.h describes it. The worker's own staging code starts
 * and kills these stagers, and reads their reports from real pipes. They ask the broker for their
 * grants over connections of their own, and each moves its files in one request.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "tests/simulation/world.h"
#include "worker/attempt/stage_request.h"

/* No real process or descriptor has a number this high. A stager's pidfd is the same number. */
#define FIRST_PID (1 << 30)

struct stager_process {
    int pid, report_fd;
    bool downloads, retries, has_begun, sends_note;
    const StageRequest *request;
    VEC(const char *) names; /* of the saved requests whose outputs it has yet to send */
    struct call call;
};

static struct path request_path(const char *folder, const char *name)
{
    return path_format("%s/%s/%s", disk_folder(world.current).text, folder, name);
}

static void stager_exit(struct stager_process *stager)
{
    struct machine *machine = machine_here();

    for (size_t i = machine->stagers.len; i-- > 0;)
        if (machine->stagers.items[i] == stager)
            VEC_DROP(machine->stagers, i);
    connection_free(&stager->call.connection);
    close(stager->report_fd);
    VEC_FREE(stager->names);
    free(stager);
    actor_wake(&machine->actor, world.now_us);
}

static void open_files(struct stager_process *stager, blob transfer)
{
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;

    ref.id = stager->request->id->job_id;
    query.job = &ref;
    query.serial = stager->request->id->serial;
    query.outputs = !stager->downloads;
    call_start(&stager->call, MESSAGE_OF(OPEN_FILES, open_files, &query), transfer);
}

static void end_download(struct stager_process *stager, struct stage_report report)
{
    log_line("the stager of job %" PRIu64 " reports %d", stager->request->id->job_id,
             report.result);
    if (report.result == STAGE_NO_ROOM)
        count_event("downloads onto a full disk");
    write_all(stager->report_fd, &report, sizeof(report));
    stager_exit(stager);
}

static void begin_download(struct stager_process *stager)
{
    const StageRequest *request = stager->request;
    blob packed = codec_pack(&world.arena, request);

    if (!file_write(request_path(STAGES_FOLDER, stage_name_of(request->id).text).text, packed.data,
                    packed.len, &(struct error){""}))
        end_download(stager, (struct stage_report){STAGE_NO_ROOM, .reason = "the disk is full"});
    else if (!request->manifest)
        end_download(stager, (struct stage_report){STAGE_IN_PLACE});
    else
        open_files(stager,
                   transfer_request(TRANSFER_GET, key_blob(manifest_id(request->manifest).bytes)));
}

/* The copy is a file with the index of what the broker has sent. */
static void take_download(struct stager_process *stager, const struct answer *answer)
{
    const FileManifest *sent =
        answer->code == TRANSFER_DONE
            ? codec_unpack(&world.arena, &file_manifest__descriptor, answer->body)
            : NULL;

    /* A node whose disk is full already takes no job, so this is when it must fill up. */
    if (fault_strikes(40, "disks filled by a download"))
        world.current->disk_full_until_us = world.now_us + chance_us(10 * SECOND_US);
    if (!sent)
        end_download(stager, (struct stage_report){STAGE_FAILED, .reason = "it did not get them"});
    else if (!file_write(blob_text(&world.arena, stager->request->copy), sent->index.data,
                         sent->index.len, &(struct error){""}))
        end_download(stager, (struct stage_report){STAGE_NO_ROOM, .reason = "the disk is full"});
    else
        end_download(stager, (struct stage_report){STAGE_IN_COPY, .moved_bytes = 1});
}

/* The nonce tells whose outputs these are, even in a note, which has no index. */
FileManifest outputs_manifest(const AttemptId *id)
{
    FileManifest manifest = FILE_MANIFEST__INIT;
    struct hash index = hash_of("outputs", blob_of_text(stage_name_of(id).text));

    manifest.index = blob_copy(&world.arena, key_blob(index.bytes));
    manifest.nonce = get_big_endian(index.bytes, sizeof(uint64_t));
    return manifest;
}

static void commit_outputs(struct stager_process *stager)
{
    FileManifest manifest = outputs_manifest(stager->request->id);

    if (stager->sends_note)
        manifest.index.len = 0;
    manifest.is_partial = stager->sends_note;
    open_files(stager, transfer_request(TRANSFER_COMMIT, codec_pack(&world.arena, &manifest)));
}

static struct path saved_path(const struct stager_process *stager)
{
    return request_path(stager->retries ? KEPT_FOLDER : STAGES_FOLDER,
                        stager->names.items[stager->names.len - 1]);
}

static void discard(struct stager_process *stager)
{
    disk_remove(blob_text(&world.arena, stager->request->copy));
    disk_remove(saved_path(stager).text);
}

static void send_next_outputs(struct stager_process *stager)
{
    for (; stager->names.len; stager->names.len--) {
        stager->request = codec_unpack(&world.arena, &stage_request__descriptor,
                                       disk_read(saved_path(stager).text));
        stager->sends_note = false;
        if (stager->request->n_fetch + stager->request->n_logs) {
            commit_outputs(stager);
            return;
        }
        discard(stager);
    }
    stager_exit(stager);
}

/* Like the real stager, it takes a refusal to mean that the broker will never want the outputs. */
static void take_upload(struct stager_process *stager, const struct answer *answer)
{
    const char *name = stager->names.items[stager->names.len - 1];
    bool is_whole = answer->code == TRANSFER_DONE && !stager->sends_note;

    log_line("the outputs of attempt %s get the answer %d", name, answer->code);
    call_hang_up(&stager->call);
    if (answer->code == TRANSFER_FAILED && !stager->sends_note) {
        stager->sends_note = true;
        commit_outputs(stager);
        return;
    }
    if (is_whole)
        count_event(stager->retries ? "outputs delivered by a retry" : "outputs delivered");
    if (is_whole ? !stager->call.grant->job_goes_on || !stager->request->copy.len
                 : answer->message != NULL)
        discard(stager);
    else
        disk_rename(saved_path(stager).text, request_path(KEPT_FOLDER, name).text);
    stager->names.len--;
    send_next_outputs(stager);
}

void stagers_step(struct machine *machine)
{
    for (size_t i = machine->stagers.len; i-- > 0;) {
        struct stager_process *stager = machine->stagers.items[i];
        struct arena arena = {0};
        struct answer answer;

        if (!stager->has_begun) {
            stager->has_begun = true;
            (stager->downloads ? begin_download : send_next_outputs)(stager);
        } else if (call_step(&stager->call, &arena, &answer)) {
            (stager->downloads ? take_download : take_upload)(stager, &answer);
        }
        arena_free(&arena);
    }
}

void stagers_kill_one(struct machine *machine)
{
    if (!machine->stagers.len)
        return;
    count_event("stagers killed");
    stager_exit(machine->stagers.items[chance_below((uint32_t)machine->stagers.len)]);
}

bool stagers_are_done(const struct machine *machine)
{
    return !machine->stagers.len &&
           !path_exists(path_format("%s/" STAGES_FOLDER, disk_folder(&machine->actor).text).text);
}

static void add_name(void *context, const char *name)
{
    VEC_PUSH(((struct stager_process *)context)->names, arena_strdup(&world.arena, name));
}

static const StageRequest *read_request(int fd)
{
    uint8_t bytes[8192];
    ssize_t len = pread(fd, bytes, sizeof(bytes), 0);

    return codec_unpack(&world.arena, &stage_request__descriptor, blob_of(bytes, (size_t)len));
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(spawn_find_program) __wrap_spawn_find_program;
__typeof__(spawn_program) __wrap_spawn_program;
long __wrap_syscall(long number, ...);
/* NOLINTEND(bugprone-reserved-identifier) */

bool __wrap_spawn_find_program(const char *name, struct path *path, struct error *error)
{
    (void)error;
    *path = path_format("%s", name);
    return true;
}

pid_t __wrap_spawn_program(char *const argv[], const int *fds, int fd_count, struct error *error)
{
    static int spawned;
    struct machine *machine = machine_here();
    const char *command = argv[1];

    (void)fd_count;
    if (!actor_acts() || (world.now_us < machine->launches_fail_until_us && chance_below(2))) {
        error_set(error, "no stager starts");
        return -1;
    }

    struct stager_process *stager = xcalloc(1, sizeof(*stager));

    stager->pid = FIRST_PID + spawned++ % FIRST_PID;
    stager->report_fd = dup(fds[STDOUT_FILENO]);
    stager->downloads = strcmp(command, "in") == 0;
    stager->retries = strcmp(command, "retry") == 0;
    if (stager->downloads)
        stager->request = read_request(fds[STDIN_FILENO]);
    else if (stager->retries)
        folder_each(path_format("%s/" KEPT_FOLDER, argv[2]).text, add_name, stager);
    else if (strcmp(command, "out") == 0)
        add_name(stager, argv[3]);
    else
        violation("%s starts '%s %s', for which it has no cause", machine->actor.name, argv[0],
                  command);
    call_init(&stager->call, &machine->member);
    VEC_PUSH(machine->stagers, stager);
    actor_wake(&machine->actor, world.now_us + chance_us(20 * MILLISECOND_US));
    return stager->pid;
}

long __wrap_syscall(long number, ...)
{
    va_list arguments;

    if (number != SYS_pidfd_open && number != SYS_pidfd_send_signal)
        violation("%s makes the system call %ld", world.current->name, number);
    va_start(arguments, number);

    int pid = va_arg(arguments, int);

    va_end(arguments);
    if (number == SYS_pidfd_open)
        return pid;
    for (size_t i = machine_here()->stagers.len; i-- > 0;)
        if (machine_here()->stagers.items[i]->pid == pid)
            stager_exit(machine_here()->stagers.items[i]);
    return 0;
}
