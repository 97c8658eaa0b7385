#include "tools/client/submitted.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A file holds 32,768 notes. It then replaces the older file, so that a search stays quick. */
enum {
    FILE_FULL_BYTES = 1024 * 1024
};

static const char *const file_names[] = {"submitted", "submitted.old"};

/* The numbers are big-endian. */
struct note {
    uint8_t grid[4]; /* the start of the broker's key, since a site can move to another grid */
    uint8_t first_id[8], count[4];
    uint8_t request[16];
};

/* A job has no folder for notes and a disk can be full, but `gpool run` must know its own job. */
static struct note last_note;

static struct path path_of(size_t file)
{
    return path_format("%s/%s", member_user_folder().text, file_names[file]);
}

void submitted_note(const struct client *client, uint64_t first_id, uint32_t count,
                    struct hash request)
{
    struct note note;

    memcpy(note.grid, client->member.membership->grid->broker_key.data, sizeof(note.grid));
    put_big_endian(note.first_id, first_id, sizeof(note.first_id));
    put_big_endian(note.count, count, sizeof(note.count));
    memcpy(note.request, request.bytes, sizeof(note.request));
    last_note = note;

    int fd = client->credential
                 ? -1
                 : open(path_of(0).text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    /* Only the writer that fills the file renames it, even if several submit at once. */
    if (write(fd, &note, sizeof(note)) == sizeof(note) &&
        lseek(fd, 0, SEEK_CUR) / sizeof(note) == FILE_FULL_BYTES / sizeof(note))
        (void)rename(path_of(0).text, path_of(1).text);
    close(fd);
}

static bool is_about(const struct note *note, blob broker_key, uint64_t job_id)
{
    return memcmp(note->grid, broker_key.data, sizeof(note->grid)) == 0 &&
           job_id - get_big_endian(note->first_id, sizeof(note->first_id)) <
               get_big_endian(note->count, sizeof(note->count));
}

/* Searches from the end, where the notes are aligned even if a full disk once cut one short. */
static bool find_note(const char *path, blob broker_key, uint64_t job_id, struct note *note)
{
    struct buffer file = {0};
    bool found = false;

    if (!file_read(path, 2 * (size_t)FILE_FULL_BYTES, &file, &(struct error){""}))
        return false;
    for (size_t end = file.len; !found && end >= sizeof(*note); end -= sizeof(*note)) {
        memcpy(note, file.data + end - sizeof(*note), sizeof(*note));
        found = is_about(note, broker_key, job_id);
    }
    buffer_free(&file);
    return found;
}

static bool recall(const struct client *client, uint64_t job_id, struct note *note)
{
    blob broker_key = client->member.membership->grid->broker_key;
    bool found = is_about(&last_note, broker_key, job_id);

    *note = last_note;
    for (size_t file = 0; !found && !client->credential && file < ARRAY_LEN(file_names); file++)
        found = find_note(path_of(file).text, broker_key, job_id, note);
    return found;
}

bool submitted_is_noted(const struct client *client, uint64_t job_id)
{
    struct note note;

    return recall(client, job_id, &note);
}

bool submitted_agrees(const struct client *client, uint64_t job_id, struct hash request,
                      uint32_t position)
{
    struct note note;

    return !recall(client, job_id, &note) ||
           (memcmp(note.request, request.bytes, sizeof(note.request)) == 0 &&
            job_id - get_big_endian(note.first_id, sizeof(note.first_id)) == position);
}
