#include "proto/net/join.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/auth/follow.h"
#include "proto/auth/token.h"
#include "proto/net/connection.h"
#include "proto/net/key_change.h"

/* A replacement key is kept under this name until the broker has accepted it. */
static struct path next_key_path(const char *folder, const char *name)
{
    return path_format("%s/%s.new", folder, name);
}

static bool adopt_next_key(const char *folder, const char *name, struct error *error)
{
    struct path path = path_format("%s/%s", folder, name);

    return rename(next_key_path(folder, name).text, path.text) == 0 ||
           FAIL(error, "cannot write %s: %s", path.text, strerror(errno));
}

/* Founds a new site. Its key is made on its first operator's machine, and never leaves it. */
static Certificate *found_site(struct member *member, const char *folder, const Welcome *welcome,
                               const char *operator_name, struct error *error)
{
    const Certificate *offer = welcome->invitation;
    const Claim *offered = NULL;
    struct keys site_keys;

    if (offer && offer->n_claims == 1)
        offered = codec_unpack(&member->arena, &claim__descriptor, offer->claims[0]->body);
    if (!offered) {
        error_set(error, "the broker has no new site waiting for this token; ask for a new one");
        return NULL;
    }
    if (!keys_load_or_create(&site_keys, next_key_path(folder, "site-key").text, error))
        return NULL;

    Claim site = claim_make(ROLE__ROLE_SITE, offered->name, &site_keys);
    Claim founder = claim_make(ROLE__ROLE_OPERATOR, operator_name, &member->keys);

    return certificate_extend(&member->arena,
                              certificate_extend(&member->arena, NULL, &site_keys, &site),
                              &site_keys, &founder);
}

static Certificate *accept_invitation(struct member *member, const Token *token,
                                      const struct keys *invitation, const Welcome *welcome,
                                      const struct join_request *request, struct error *error)
{
    struct identity offer;

    if (!certificate_verify(&member->arena, welcome->invitation, &offer, error))
        return NULL;
    if (!blob_equal(offer.site->key, token->site_key) ||
        !blob_equal(offer.holder->key, key_blob(invitation->public))) {
        error_set(error, "the broker's invitation is not the one in the token; tell its operator");
        return NULL;
    }

    const char *name = *offer.holder->name ? offer.holder->name : request->name;
    Claim claim = claim_make(offer.holder->role, name, &member->keys);

    return certificate_extend(&member->arena, welcome->invitation, invitation, &claim);
}

static bool role_matches(const struct member *member, const struct join_request *request,
                         struct error *error)
{
    if ((member->identity.holder->role == ROLE__ROLE_WORKER) == request->as_worker)
        return true;
    if (request->as_worker)
        return FAIL(error, "this token is for a person; make one with 'gpool admin invite worker'");
    return FAIL(error, "this token is for a worker; use 'gpool-worker --state DIR --join TOKEN'");
}

/* A site keeps its name when its key is replaced, and its key when it moves. */
static bool is_same_site(const struct identity *a, const struct identity *b)
{
    return strcmp(a->site->name, b->site->name) == 0 || blob_equal(a->site->key, b->site->key);
}

/* A token that is used in the wrong folder must not overwrite the membership that is there. */
static bool keeps_former_identity(struct member *member, const char *folder, const Welcome *welcome,
                                  const struct join_request *request, struct error *error)
{
    const struct identity *former = request->former ? &request->former->identity : NULL;
    const Certificate *offer = welcome->invitation;
    const Claim *offered =
        codec_unpack(&member->arena, &claim__descriptor, offer->claims[offer->n_claims - 1]->body);

    if (!former || request->is_forgotten ||
        (offered->replaces && is_same_site(former, &member->identity) &&
         strcmp(former->holder->name, member->identity.holder->name) == 0))
        return true;
    unlink(next_key_path(folder, "site-key").text);
    return FAIL(error,
                "%s already belongs to %s in the grid at %s; set GPOOL_HOME to another folder",
                folder, former->holder->name, member->membership->grid->address);
}

static bool explain_failure(const struct connection *connection, struct error *error)
{
    return FAIL(error, "%s%s", connection->failure.text,
                connection->rejected ? "" : "; check that it runs, or give --broker HOST:PORT");
}

/*
 * Works out what joining does to the site's sealing key. A founder makes the first one, and whoever
 * replaces an operator's key makes a new one. Others pass their invitation's grant on to
 * themselves.
 */
static bool plan_keys(struct member *member, const char *folder, struct connection *connection,
                      const Welcome *welcome, struct key_change *change, struct error *error)
{
    const struct identity *self = &member->identity;
    struct arena *arena = &member->arena;

    *change = (struct key_change){0};
    if (!self->issuer->invitation) {
        key_change_found(member, arena, welcome->now_us, change);
        return true;
    }
    if (!kept_sealing_key_load(arena, folder, self->site->key, &member->sealing_key, error))
        return false;
    member_take_keys(member, folder, welcome->keys, connection->keys, &(struct error){""});
    if (self->holder->role == ROLE__ROLE_OPERATOR && self->issuer->replaces) {
        struct key_plan plan = {.leaving_name = self->holder->name,
                                .leaving_role = ROLE__ROLE_OPERATOR,
                                .now_us = welcome->now_us};

        return key_change_make(member, folder, connection, arena, &plan, change, error);
    }

    blob own = self->holder->transport_key;
    blob key = sealing_key_read(arena, welcome->keys && welcome->keys->own
                                           ? welcome->keys->own->sealing_key
                                           : NULL)
                   ->key;

    if (welcome->keys && key.len)
        change->message = key_change_of_grant(
            arena, self->holder->role == ROLE__ROLE_USER
                       ? grant_make(arena, own, key,
                                    grant_open(arena, welcome->keys->grant, connection->keys))
                       : grant_secret(arena, own, keyring_site_secret(member->keyring, key)));
    return true;
}

/* Sends the certificate, and returns the reply. Returns NULL with an error if there is none. */
static const Message *send_join(struct member *member, const char *folder,
                                struct connection *connection, const Welcome *welcome,
                                const struct join_request *request, struct error *error)
{
    Message *join = MESSAGE_OF(JOIN, join, member->membership->certificate);
    /* The secrets of a site outlast a new key of the site or the member, but go to no other site.
     */
    bool keeps_keyring =
        request->former && is_same_site(&request->former->identity, &member->identity);
    struct key_change change;

    if ((keeps_keyring && !keyring_load(&member->arena, folder, &member->keyring, error)) ||
        !plan_keys(member, folder, connection, welcome, &change, error))
        return NULL;
    join->key_change = change.message;
    connection_send(connection, join);

    const Message *reply = connection_await(connection, &member->arena, -1);

    if (!reply)
        explain_failure(connection, error);
    if (!reply || reply->body_case != MESSAGE__BODY_DONE)
        return reply;
    if (!keeps_keyring)
        keyring_remove(folder);
    /* If this key had joined already, the broker keeps the change that came with it then. */
    if (!reply->done->count)
        change = (struct key_change){0};
    key_change_keep(member, folder, &change);
    key_change_log_members(&change);
    return reply;
}

static bool register_with_broker(struct member *member, const char *folder,
                                 struct connection *connection, const Token *token,
                                 struct join_request *request, struct error *error)
{
    const Welcome *welcome = connection_connect(connection, &member->arena);

    if (!welcome)
        return explain_failure(connection, error);

    Certificate *certificate = member->membership->certificate =
        token->site_key.len
            ? accept_invitation(member, token, connection->keys, welcome, request, error)
            : found_site(member, folder, welcome, request->name, error);

    if (!certificate)
        return false;
    if (!certificate_read(&member->arena, certificate, &member->identity, error))
        return text_is_name(request->name)
                   ? false
                   : FAIL(error, "'%s' cannot be a name; give --name and " NAME_RULE,
                          request->name);
    if (!role_matches(member, request, error) ||
        !keeps_former_identity(member, folder, welcome, request, error))
        return false;

    const Message *reply = send_join(member, folder, connection, welcome, request, error);

    if (!reply)
        return false;
    if (reply->body_case == MESSAGE__BODY_REFUSAL) {
        request->keys_have_changed = reply->refusal->keys_have_changed;
        request->name_taken = reply->refusal->name_taken;
        request->needs_new_key = reply->refusal->needs_new_key;
        return FAIL(error, "%s", reply->refusal->text);
    }
    return (token->site_key.len || adopt_next_key(folder, "site-key", error)) &&
           (!request->with_new_key || adopt_next_key(folder, "key", error)) &&
           member_write_file(member, folder, error);
}

/* A member that joins again goes on from what it knows of its site's moves, if the token is older.
 */
static void inherit_moves(struct member *member, const struct member *former, const Token *token)
{
    const Membership *before = codec_clone(&member->arena, former->membership);

    member->membership->former = before->former;
    member->membership->n_former = before->n_former;
    if (blob_equal(token->site_key, former->identity.site->key))
        *member->membership->grid = *before->grid;
}

/* A token that was made before its site moved leads to the former broker. */
static bool follows_site(struct member *member, const struct connection *connection,
                         const Token *token, struct error *error)
{
    return connection->move_notice &&
           joiner_take_move(member, token->site_key, connection->move_notice, error);
}

bool join_with_token(struct member *member, const char *folder, struct join_request *request,
                     struct error *error)
{
    struct keys invitation;
    struct connection connection;

    *member = (struct member){0};
    request->name_taken = request->needs_new_key = false;

    Token *token = token_parse(&member->arena, request->token, error);

    if (!token || !folder_make_private(folder, error) ||
        !keys_load_or_create(
            &member->keys,
            (request->with_new_key ? next_key_path(folder, "key") : path_format("%s/key", folder))
                .text,
            error))
        return false;
    if (request->address)
        token->grid->address = arena_strdup(&member->arena, request->address);

    ARENA_NEW(&member->arena, Membership, membership, MEMBERSHIP__INIT);

    membership->format = MEMBERSHIP_FORMAT;
    membership->grid = token->grid;
    member->membership = membership;
    if (request->former)
        inherit_moves(member, request->former, token);
    keys_from_seed(&invitation, token->invitation_seed.data);
    connection_init(&connection, &invitation, token->grid);

    bool joined;
    int tries = 0;

    do {
        request->keys_have_changed = false;
        joined = register_with_broker(member, folder, &connection, token, request, error);
        connection_close(&connection);
    } while (follows_site(member, &connection, token, error) ||
             (request->keys_have_changed && ++tries < KEY_CHANGE_MOST_TRIES));
    connection_free(&connection);
    return joined;
}

bool join_is_needed_again(struct member *member, const char *token_text)
{
    const Certificate *own = member->membership->certificate;
    struct keys invitation;
    struct error error;
    struct connection connection;
    const Token *token = token_parse(&member->arena, token_text, &error);

    if (!token || !member_knows_grid(member, token->grid->broker_key))
        return false;
    keys_from_seed(&invitation, token->invitation_seed.data);
    if (signed_verify(own->claims[own->n_claims - 1], invitation.public, PURPOSE_CLAIM))
        return false;
    connection_init(&connection, &member->keys, member->membership->grid);

    bool forgotten = !connection_connect(&connection, &member->arena) && connection.rejected &&
                     !connection.move_notice;

    connection_free(&connection);
    return forgotten;
}

bool join_again(struct member *member, const char *folder, const char *token, bool is_forgotten,
                struct error *error)
{
    struct member before = *member;
    const Claim *own = before.identity.holder;
    struct join_request request = {token,
                                   before.membership->grid->address,
                                   own->name,
                                   own->role == ROLE__ROLE_WORKER,
                                   .former = &before,
                                   .is_forgotten = is_forgotten};
    bool joined = join_with_token(member, folder, &request, error);

    if (!joined && request.needs_new_key) {
        member_free(member);
        request.with_new_key = true;
        joined = join_with_token(member, folder, &request, error);
    }
    member_free(&before);
    return joined;
}
