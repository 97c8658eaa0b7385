/* Backups of a running broker. An operator reads one a page at a time, so it holds up nothing. */
#pragma once

#include "broker/broker.h"

void handle_read_backup(struct broker *broker, struct session *session, const Message *message);
/* Ends the backup that this session reads, or with NULL whichever is under way. */
void backups_drop(struct broker *broker, const struct session *session);
