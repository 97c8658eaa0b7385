#include "broker/service/backups.h"

#include <stdalign.h>

#include "base/log.h"
#include "store/backup.h"

void backups_drop(struct broker *broker, const struct session *session)
{
    if (!broker->backup || (session && broker->backup->reader != session))
        return;
    backup_abandon(&broker->backup->writer);
    free(broker->backup);
    broker->backup = NULL;
}

void backups_start(struct broker *broker, const struct session *session, struct buffer *out)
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
    /* A snapshot sees only what is in LMDB, so the journal's changes must go there first. */
    store_checkpoint(broker->store);
    backup_start(&broker->backup->writer, broker->store, &broker_schema, &header, out);
}
