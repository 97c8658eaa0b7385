/*
 * Sends a backup of the running broker to an operator. It goes one page for each request, so that
 * it holds up nothing else.
 */
#include "store/backup.h"
#include "broker/api/handlers.h"
#include "broker/service/backups.h"
#include "broker/service/ledger.h"

void handle_read_backup(const struct request *request)
{
    const BackupQuery *query = request->message->read_backup;
    struct broker *broker = request->broker;
    struct session *session = request->session;
    BackupPage page = BACKUP_PAGE__INIT;
    struct buffer data = {0};
    struct error error;

    if (query->page == 0)
        backups_start(broker, session, &data);

    struct backup *backup = broker->backup;
    bool has_page = backup && backup->reader == session && backup->next_page++ == query->page
                        ? backup_continue(&backup->writer, &data, &error)
                        : FAIL(&error, "the backup was cut off, by a lost connection or by another "
                                       "backup; take it again");

    page.data = blob_of(data.data, data.len);
    page.last = has_page && !backup->writer.snapshot;
    if (has_page)
        reply(request, MESSAGE_OF(BACKUP, backup, &page));
    else
        refuse(request, "%s", error.text);
    if (page.last)
        ledger_note_action(broker, session, "took a backup");
    if (page.last || !has_page)
        backups_drop(broker, session);
    session_charge_rows(session, data.len / ROW_BYTES);
    buffer_free(&data);
}
