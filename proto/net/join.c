#include "proto/net/join.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/auth/token.h"
#include "proto/net/connection.h"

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

/* A token that is used in the wrong folder must not overwrite the membership that is there. */
static bool keeps_former_identity(struct member *member, const char *folder, const Welcome *welcome,
                                  const struct join_request *request, struct error *error)
{
    const struct identity *former = request->former, *next = &member->identity;
    const Certificate *offer = welcome->invitation;
    const Claim *offered =
        codec_unpack(&member->arena, &claim__descriptor, offer->claims[offer->n_claims - 1]->body);

    if (!former || request->is_forgotten ||
        (offered->replaces && strcmp(former->site->name, next->site->name) == 0 &&
         strcmp(former->holder->name, next->holder->name) == 0))
        return true;
    unlink(next_key_path(folder, "site-key").text);
    return FAIL(error,
                "%s already belongs to %s in the grid at %s; set GPOOL_HOME to another folder",
                folder, former->holder->name, member->membership->grid->address);
}

static bool register_with_broker(struct member *member, const char *folder,
                                 struct connection *connection, const Token *token,
                                 struct join_request *request, struct error *error)
{
    const Welcome *welcome = connection_connect(connection, &member->arena);
    const Message *reply = NULL;

    if (welcome) {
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
        connection_send(connection, MESSAGE_OF(JOIN, join, certificate));
        reply = connection_await(connection, &member->arena, -1);
    }
    if (!reply) {
        return FAIL(error, "%s%s", connection->failure.text,
                    connection->rejected ? "" : "; check that it runs, or give --broker HOST:PORT");
    }
    if (reply->body_case == MESSAGE__BODY_REFUSAL) {
        request->name_taken = reply->refusal->name_taken;
        request->needs_new_key = reply->refusal->needs_new_key;
        return FAIL(error, "%s", reply->refusal->text);
    }
    return (token->site_key.len || adopt_next_key(folder, "site-key", error)) &&
           (!request->with_new_key || adopt_next_key(folder, "key", error)) &&
           member_write_file(member, folder, error);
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
    keys_from_seed(&invitation, token->invitation_seed.data);
    connection_init(&connection, &invitation, token->grid);

    bool joined = register_with_broker(member, folder, &connection, token, request, error);

    connection_close(&connection);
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

    if (!token || !blob_equal(token->grid->broker_key, member->membership->grid->broker_key))
        return false;
    keys_from_seed(&invitation, token->invitation_seed.data);
    if (signed_verify(own->claims[own->n_claims - 1], invitation.public, PURPOSE_CLAIM))
        return false;
    connection_init(&connection, &member->keys, member->membership->grid);

    bool forgotten = !connection_connect(&connection, &member->arena) && connection.rejected;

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
                                   .former = &before.identity,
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
