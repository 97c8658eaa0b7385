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
    struct broker *broker = request->broker;
    struct session *session = request->session;
    BackupPage page = BACKUP_PAGE__INIT;
    struct buffer data = {0};
    struct error error;

    if (request->message->read_backup->page == 0)
        backups_start(broker, session, &data);

    struct backup *backup = broker->backup;
    bool sound = backup && backup->reader == session &&
                         backup->next_page++ == request->message->read_backup->page
                     ? backup_continue(&backup->writer, &data, &error)
                     : FAIL(&error, "the backup was cut off, by a lost connection or by another "
                                    "backup; take it again");

    page.data = blob_of(data.data, data.len);
    page.last = sound && !backup->writer.snapshot;
    if (sound)
        reply(request, MESSAGE_OF(BACKUP, backup, &page));
    else
        refuse(request, "%s", error.text);
    if (page.last)
        ledger_note_action(broker, session, "took a backup");
    if (page.last || !sound)
        backups_drop(broker, session);
    session_charge_rows(session, data.len / ROW_BYTES);
    buffer_free(&data);
}
