/*
 * A token is the text that a new member pastes in to join. It holds an invitation's secret, the
 * broker's address, and the public keys of the broker and the site.
 */
#pragma once

#include <sys/un.h>

#include "proto/auth/keys.h"

enum {
    TOKEN_LIFETIME_S = 7 * 24 * 3600
};

/*
 * A message as text that people can copy: a prefix, and then in base64 the packed message and the
 * start of its hash for `purpose`, which shows whether the text is whole.
 */
char *pasted_text_format(struct arena *arena, const char *prefix, const char *purpose,
                         const void *message);
/* Returns what follows the prefix, or NULL if the text does not start with it. */
const char *pasted_text_after(const char *text, const char *prefix);
/* Takes what pasted_text_after has returned. Returns NULL if that is damaged. */
void *pasted_text_parse(struct arena *arena, const char *encoded, const char *purpose,
                        const ProtobufCMessageDescriptor *type);

char *token_format(struct arena *arena, const Grid *grid, const struct keys *invitation,
                   blob site_key);
/* Ignores the white space and line breaks that mail and chat add. Returns NULL on failure. */
Token *token_parse(struct arena *arena, const char *text, struct error *error);
/*
 * Returns the argument, or for "-" the text on standard input, which keeps a token out of `ps`.
 * Returns NULL on failure.
 */
const char *token_argument(struct arena *arena, const char *argument, struct error *error);
bool grid_is_well_formed(const Grid *grid);
/* Warns if the address in a token is of no use on another machine. */
void token_warn_if_loopback(const char *address);

/* Gives the address of the Unix socket at which a broker hands tokens to its machine's accounts. */
bool token_local_login_address(struct sockaddr_un *address, struct error *error);
/* Connects to that socket. Returns the descriptor, or -1. */
int token_local_login_dial(const struct sockaddr_un *address);
/*
 * Asks the broker on this machine for a token. Returns NULL and sets `error` if it refuses. Returns
 * NULL and leaves `error` unchanged if no broker here offers local login.
 */
const char *token_from_local_login(struct arena *arena, struct error *error);
