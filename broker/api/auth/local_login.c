#include "broker/api/auth/local_login.h"

#include <errno.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/os/files.h"
#include "broker/api/auth/invitations.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/service/ledger.h"
#include "proto/auth/move_notice.h"
#include "proto/auth/token.h"

#define TOKEN_LIFETIME_US (600 * SECOND_US)
enum {
    MOST_WAITING = 64
};

static bool listen_at(struct broker *broker, struct error *error)
{
    struct sockaddr_un address;
    struct stat present;

    if (broker->local_login_fd > 0)
        return true;
    if (!token_local_login_address(&address, error))
        return false;

    const char *path = address.sun_path;
    int other = token_local_login_dial(&address),
        fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(0);

    if (other < 0 && lstat(path, &present) == 0 && S_ISSOCK(present.st_mode))
        unlink(path);
    close_once(&other);

    bool listens = folders_make_above(path, 0755) &&
                   bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                   listen(fd, MOST_WAITING) == 0;

    umask(mask);
    if (listens) {
        broker->local_login_fd = fd;
        return true;
    }
    error_set(error,
              "the broker cannot listen at %s: %s; give its account that folder, or set "
              "GPOOL_JOIN_SOCKET for it and its users",
              path, strerror(errno));
    close_once(&fd);
    return false;
}

void local_login_open(struct broker *broker)
{
    struct error error;

    if (meta_load_local_login(broker->store, &broker->arena) && !listen_at(broker, &error))
        log_line("%s", error.text);
}

void local_login_close(struct broker *broker)
{
    struct sockaddr_un address;
    struct error error;

    if (broker->local_login_fd > 0 && token_local_login_address(&address, &error)) {
        unlink(address.sun_path);
        close_once(&broker->local_login_fd);
    }
}

/* `holder` is the member who has the account's name already, or NULL. */
static bool may_log_in(struct store *store, struct arena *arena, const struct identity *login,
                       const char *name, const Principal *holder, struct error *error)
{
    const Principal *inviter =
        member_by_transport_key(store, arena, login->inviter->transport_key.data);
    struct identity held;
    const Move *move =
        move_notice_read(arena, site_load(store, arena, login->site->name)->departure);

    if (move)
        return FAIL(error,
                    "site %s has moved to the grid at %s, where accounts cannot join by "
                    "themselves; ask an operator for a token",
                    login->site->name, move->to->address);
    if (!inviter || inviter->status == MEMBER_STATUS__MEMBER_STATUS_REVOKED ||
        !blob_equal(login->site->key, site_load(store, arena, login->site->name)->key))
        return FAIL(error, "an operator must run 'gpool admin invite local' again");
    if (!text_is_name(name))
        return FAIL(error, "your account's name cannot be a user's; ask an operator for a token");
    if (holder && holder->status == MEMBER_STATUS__MEMBER_STATUS_REVOKED)
        return FAIL(error, "user %s was revoked; ask an operator for a token", name);
    if (holder && !(certificate_read(arena, holder->certificate, &held, error) && held.is_local))
        return FAIL(error,
                    "user %s has joined with a token, from another GPOOL_HOME; use that one, or "
                    "ask an operator",
                    name);
    return true;
}

static const char *token_for(struct broker *broker, const char *name, struct error *error)
{
    const LocalLogin *login = meta_load_local_login(broker->store, &broker->arena);
    struct keys login_keys, keys;
    struct identity identity;
    struct buffer secret = {0};

    if (!login || !certificate_read(&broker->arena, login->certificate, &identity, error))
        return NULL;

    const Principal *holder =
        member_by_name(broker->store, &broker->arena, identity.site->name, ROLE__ROLE_USER, name);

    if (!may_log_in(broker->store, &broker->arena, &identity, name, holder, error))
        return NULL;
    /*
     * The token stays the same until it is used, so that connecting again and again cannot fill the
     * store.
     */
    buffer_add(&secret, login->seed.data, KEY_BYTES);
    buffer_printf(&secret, "%s %s", name,
                  holder ? key_fingerprint(holder->claim->key.data).text : "");
    keys_from_seed(&keys,
                   hash_of("gpool local invitation", blob_of(secret.data, secret.len)).bytes);
    keys_from_seed(&login_keys, login->seed.data);
    buffer_free(&secret);

    const Principal *earlier =
        member_by_transport_key(broker->store, &broker->arena, keys.transport_public);
    Claim claim = claim_make(ROLE__ROLE_USER, name, &keys);

    claim.invitation = true;
    claim.replaces = holder != NULL;
    claim.uses = 1;
    claim.expires_us = broker->now_us + TOKEN_LIFETIME_US;
    if (!earlier || earlier->claim->expires_us < broker->now_us + TOKEN_LIFETIME_US / 2)
        invitation_save(
            broker, identity.site->name, &claim,
            certificate_extend(&broker->arena, login->certificate, &login_keys, &claim));
    return invitation_token(broker, &keys, identity.site->key);
}

void local_login_answer(struct broker *broker)
{
    int fd = accept4(broker->local_login_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct error error = {"this account cannot join by itself; ask an operator for a token"};
    const struct passwd *account = NULL;
    struct ucred peer;

    if (fd >= 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.uid != 0)
        account = getpwuid(peer.uid);
    broker->now_us = clock_wall_us();

    const char *token = account ? token_for(broker, account->pw_name, &error) : NULL;
    const char *answer = token ? token : error.text;

    store_commit(broker->store);
    if (fd >= 0)
        send(fd, answer, strlen(answer), MSG_NOSIGNAL);
    close_once(&fd);
    arena_free(&broker->arena);
}

static bool login_is_valid(struct broker *broker, const Principal *inviter, const LocalLogin *login,
                           struct error *error)
{
    struct identity invited;
    struct keys keys;

    if (login->seed.len != KEY_BYTES)
        return FAIL(error, "the invitation is malformed");
    keys_from_seed(&keys, login->seed.data);
    return certificate_verify(&broker->arena, login->certificate, &invited, error) &&
           invitation_is_from(broker, inviter, &invited, error) &&
           ((invited.holder->local && blob_equal(invited.holder->key, key_blob(keys.public))) ||
            FAIL(error, "the invitation is malformed"));
}

void handle_set_local_login(const struct request *request)
{
    struct broker *broker = request->broker;
    const LocalLogin *login = request->message->set_local_login;
    struct error error;

    if (login->seed.len && !(login_is_valid(broker, request->session->principal, login, &error) &&
                             listen_at(broker, &error))) {
        refuse(request, "%s", error.text);
        return;
    }
    if (!login->seed.len)
        local_login_close(broker);
    meta_save_local_login(broker->store, login);
    ledger_note_action(broker, request->session, "%s the accounts of the broker's machine join",
                       login->seed.len ? "let" : "no longer lets");
    reply_done(request, 1, "");
}
