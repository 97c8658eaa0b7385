/* Who may connect: invitations, and the users and workers who joined with them. */
#pragma once

#include "broker/broker.h"

/* NULL for an unknown key. */
Principal *member_by_transport_key(struct store *store, struct arena *arena, const uint8_t *key);
Principal *member_by_id(struct store *store, struct arena *arena, uint32_t id);
/* NULL for an unknown name. */
Principal *member_by_name(struct store *store, struct arena *arena, const char *site, Role role,
                          const char *name);
bool site_exists(struct store *store, const char *name);

/* Files the invitation to found the first site, and returns its token. NULL on failure. */
char *members_first_token(struct broker *broker, const char *site, struct error *error);
void handle_hello(struct broker *broker, struct session *session, const Message *message);
void handle_invite(struct broker *broker, struct session *session, const Message *message);
void handle_join(struct broker *broker, struct session *session, const Message *message);
