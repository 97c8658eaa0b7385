#include "broker/api/admin/backup.h"

#include <stdalign.h>

#include "base/log.h"
#include "broker/service/ledger.h"
#include "store/backup.h"

struct backup {
    struct backup_writer writer;
    const struct session *reader;
    uint64_t next_page;
};

void backups_drop(struct broker *broker, const struct session *session)
{
    if (!broker->backup || (session && broker->backup->reader != session))
        return;
    backup_abandon(&broker->backup->writer);
    free(broker->backup);
    broker->backup = NULL;
}

/* There is one at a time, so a new one also ends one that has stalled. */
static void start(struct broker *broker, const struct session *session, struct buffer *out)
{
    BackupHeader header = BACKUP_HEADER__INIT;

    backups_drop(broker, NULL);
    broker->backup = aligned_alloc(alignof(struct backup), sizeof(struct backup));
    if (!broker->backup)
        die("out of memory");
    *broker->backup = (struct backup){.reader = session};
    header.store_format = broker_schema.format;
    header.broker_seed = key_blob(broker->keys.seed);
    header.taken_us = broker->now_us;
    /* A snapshot does not see the journal. */
    store_checkpoint(broker->store);
    backup_start(&broker->backup->writer, broker->store, &broker_schema, &header, out);
}

void handle_read_backup(struct broker *broker, struct session *session, const Message *message)
{
    BackupPage page = BACKUP_PAGE__INIT;
    struct buffer data = {0};
    struct error error;

    if (message->read_backup->page == 0)
        start(broker, session, &data);

    struct backup *backup = broker->backup;
    bool sound =
        backup && backup->reader == session && backup->next_page++ == message->read_backup->page
            ? backup_continue(&backup->writer, &data, &error)
            : FAIL(&error, "the backup was cut off, by a broken link or by another; take it again");

    page.data = blob_of(data.data, data.len);
    page.last = sound && !backup->writer.snapshot;
    if (sound)
        session_send(&broker->sessions, session, MESSAGE_OF(BACKUP, backup, &page));
    else
        session_refuse(&broker->sessions, session, "%s", error.text);
    if (page.last)
        ledger_note_action(broker, session, "took a backup");
    if (page.last || !sound)
        backups_drop(broker, session);
    session_charge_rows(session, data.len / ROW_BYTES);
    buffer_free(&data);
}
