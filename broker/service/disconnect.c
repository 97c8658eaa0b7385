#include "broker/service/disconnect.h"

#include "broker/service/backups.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/effects.h"
#include "broker/service/nodes.h"

static void close_tunnel(struct sessions *sessions, struct session *session)
{
    struct session *other_end = session->bulk.kind == BULK_TUNNEL ? session->bulk.other_end : NULL;

    if (!other_end)
        return;
    other_end->bulk.other_end = session->bulk.other_end = NULL;
    session_send(sessions, other_end, EMPTY_MESSAGE(GOODBYE, goodbye));
}

void broker_disconnect(struct broker *broker, struct session *session, const char *why)
{
    deferred_drop(&broker->sessions, session);
    backups_drop(broker, session);
    close_tunnel(&broker->sessions, session);
    nodes_mark_unreachable(broker, session, why);
    session_close(&broker->sessions, session);
    broker_apply(broker);
}
