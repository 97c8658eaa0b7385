/*
 * Bulk frames carry files to and from the file store, and the bytes of tunnels. They change nothing
 * in the store, so they are passed on at once and wait for no commit.
 */
#pragma once

#include "broker/net/listener.h"
#include "broker/service/broker.h"

/* Passes a frame to the file store or to the tunnel's other end. On failure it ends the session. */
void bulk_receive(struct broker *broker, struct listener *listener, struct session *session,
                  blob frame);
/* Sends the replies that the file store's thread has finished. */
void bulk_send_file_replies(struct broker *broker, struct listener *listener);
