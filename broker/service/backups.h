/* The backup that an operator is reading from the running broker. There is at most one. */
#pragma once

#include "broker/service/broker.h"
#include "store/backup.h"

struct backup {
    struct backup_writer writer;
    const struct session *reader;
    uint64_t next_page;
};

/*
 * Starts a backup, and adds its header to `out`. It ends any earlier one, which may have stalled.
 */
void backups_start(struct broker *broker, const struct session *session, struct buffer *out);
/* Ends the backup that this session is reading. If `session` is NULL, it ends any backup. */
void backups_drop(struct broker *broker, const struct session *session);
