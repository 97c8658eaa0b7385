#include "broker/bulk.h"

#include <utlist.h>

#include "broker/filestore/filestore.h"
#include "broker/service/disconnect.h"
#include "proto/files/transfer.h"

/* Returns false if the request is not allowed, or if too many are waiting. */
static bool post_file_request(struct filestore *filestore, struct session *session, blob payload)
{
    struct file_access *access = &session->bulk.files;
    uint8_t code = payload.len ? payload.data[0] : 0;
    bool writes = code == TRANSFER_HAS || code == TRANSFER_PUT || code == TRANSFER_COMMIT;
    bool reads = code == TRANSFER_GET || code == TRANSFER_VERIFY || code == TRANSFER_FETCHED;

    if (!((writes && access->may_write) || (reads && access->may_read) ||
          code == TRANSFER_DESCRIBE) ||
        access->unanswered++ >= TRANSFER_MOST_UNANSWERED)
        return false;

    struct filestore_task *task = xcalloc(1, sizeof(*task));

    *task = (struct filestore_task){FILESTORE_REQUEST, session->route, access->bucket,
                                    access->opened_us};
    buffer_add(&task->bytes, payload.data, payload.len);
    return filestore_post(filestore, task);
}

void bulk_send_file_replies(struct broker *broker, struct listener *listener)
{
    struct filestore_task *replies =
                              broker->filestore ? filestore_take_replies(broker->filestore) : NULL,
                          *task, *next;

    DL_FOREACH_SAFE (replies, task, next) {
        struct session *session = session_find(&broker->sessions, &task->route);

        if (session && session->bulk.kind == BULK_FILES && session->bulk.files.unanswered) {
            session->bulk.files.unanswered--;
            if (!listener_send(listener, &session->route,
                               blob_of(task->bytes.data, task->bytes.len)))
                broker_disconnect(broker, session, "its connection closed");
        }
        filestore_task_free(task);
    }
}

/*
 * Returns false if the other end does not take the frame. If that end has gone, the frame is
 * dropped, since the sender has been sent a goodbye already.
 */
static bool relay(struct listener *listener, const struct session *other_end, blob frame)
{
    return !other_end || listener_send(listener, &other_end->route, frame);
}

void bulk_receive(struct broker *broker, struct listener *listener, struct session *session,
                  blob frame)
{

    session_note_activity(&broker->sessions, session, clock_steady_us());
    if (session->deny_reason)
        return;
    if (session->bulk.kind == BULK_FILES
            ? post_file_request(broker->filestore, session, bulk_payload(frame))
            : relay(listener, session->bulk.other_end, frame))
        return;
    listener_send(listener, &session->route, frame_prefix());
    broker_disconnect(broker, session, "its bulk frame could not be delivered");
}
