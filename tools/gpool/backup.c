/* gpool admin backup: downloads a copy of the broker's state, page by page. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"

static const struct flag flags[] = {JSON_FLAG};

static bool copy_backup(struct context *context, struct client *client, int fd, const char *path,
                        uint64_t *bytes)
{
    BackupQuery query = BACKUP_QUERY__INIT;
    bool copied = true;

    for (bool last = false; copied && !last; query.page++) {
        struct arena arena = {0};
        const Message *reply =
            client_ask(client, &arena, MESSAGE_OF(READ_BACKUP, read_backup, &query),
                       MESSAGE__BODY_BACKUP, &context->error);

        copied = reply && (write_all(fd, reply->backup->data.data, reply->backup->data.len) ||
                           FAIL(&context->error, "cannot write %s: %s", path, strerror(errno)));
        last = copied && reply->backup->last;
        *bytes += copied ? reply->backup->data.len : 0;
        arena_free(&arena);
    }
    return copied;
}

int command_backup(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin backup",
        "FILE",
        "Save the running broker's state to a local file, which 'gpool-broker --restore' reads.\n"
        "The file holds the broker's key and the jobs' environments, so keep it private.",
        "gpool admin backup grid.backup",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL, *path = flags_parse(&usage, argc, argv, &as_json, 1, 1).words[0];
    struct client *client = context_client(context);
    struct file_draft draft;
    uint64_t bytes = 0;
    struct stat present;

    if (strcmp(path, "-") == 0 || (stat(path, &present) == 0 && !S_ISREG(present.st_mode)))
        usage_error(&usage, "%s is not a plain file; give the path of a file to write", path);
    if (!client || !file_draft_start(&draft, path, &context->error) ||
        !file_draft_finish(&draft, path, copy_backup(context, client, draft.fd, path, &bytes),
                           &context->error))
        return context_fail(context);
    if (as_json)
        json_print(
            json_pack("{sosI}", "file", json_text_or_null(path), "bytes", (json_int_t)bytes));
    return EXIT_SUCCESS;
}
