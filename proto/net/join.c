#include "proto/net/join.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/auth/token.h"
#include "proto/net/connection.h"

/* A key that is to replace another has this name until the broker has taken it. */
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

/* The site's key is made here, on its first operator's machine, and stays here. */
static Certificate *found_site(struct member *member, const char *folder, const Welcome *welcome,
                               const char *operator_name, struct error *error)
{
    const Certificate *offer = welcome->invitation;
    const Claim *offered = NULL;
    struct keys site_keys;

    if (offer && offer->n_claims == 1)
        offered = codec_unpack(&member->arena, &claim__descriptor, offer->claims[0]->body);
    if (!offered) {
        error_set(error, "the broker has no site to found with this token; ask for a new one");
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
                                      const struct join_request *joining, struct error *error)
{
    struct identity offer;

    if (!certificate_verify(&member->arena, welcome->invitation, &offer, error))
        return NULL;
    if (!blob_equal(offer.site->key, token->site_key) ||
        !blob_equal(offer.holder->key, key_blob(invitation->public))) {
        error_set(error, "the broker's invitation is not the one in the token; tell its operator");
        return NULL;
    }

    const char *name = *offer.holder->name ? offer.holder->name : joining->name;
    Claim claim = claim_make(offer.holder->role, name, &member->keys);

    return certificate_extend(&member->arena, welcome->invitation, invitation, &claim);
}

static bool suits_joiner(const struct member *member, const struct join_request *joining,
                         struct error *error)
{
    if ((member->identity.holder->role == ROLE__ROLE_WORKER) == joining->as_worker)
        return true;
    if (joining->as_worker)
        return FAIL(error, "this token is for a person; make one with 'gpool admin invite worker'");
    return FAIL(error, "this token is for a worker; use 'gpool-worker --state DIR --join TOKEN'");
}

/* A token that is pasted in the wrong folder must not cost its owner their place. */
static bool keeps_place(struct member *member, const char *folder, const Welcome *welcome,
                        const struct join_request *joining, struct error *error)
{
    const struct identity *former = joining->former, *next = &member->identity;
    const Certificate *offer = welcome->invitation;
    const Claim *offered =
        codec_unpack(&member->arena, &claim__descriptor, offer->claims[offer->n_claims - 1]->body);

    if (!former || joining->is_forgotten ||
        (offered->replaces && strcmp(former->site->name, next->site->name) == 0 &&
         strcmp(former->holder->name, next->holder->name) == 0))
        return true;
    unlink(next_key_path(folder, "site-key").text);
    return FAIL(error,
                "%s already belongs to %s in the grid at %s; set GPOOL_HOME to another folder",
                folder, former->holder->name, member->membership->grid->address);
}

static bool enrol(struct member *member, const char *folder, struct connection *link,
                  const Token *token, struct join_request *joining, struct error *error)
{
    const Welcome *welcome = connection_connect(link, &member->arena);
    const Message *reply = NULL;

    if (welcome) {
        Certificate *certificate = member->membership->certificate =
            token->site_key.len
                ? accept_invitation(member, token, link->keys, welcome, joining, error)
                : found_site(member, folder, welcome, joining->name, error);

        if (!certificate)
            return false;
        if (!certificate_read(&member->arena, certificate, &member->identity, error))
            return text_is_name(joining->name)
                       ? false
                       : FAIL(error, "'%s' cannot be a name; give --name and " NAME_RULE,
                              joining->name);
        if (!suits_joiner(member, joining, error) ||
            !keeps_place(member, folder, welcome, joining, error))
            return false;
        connection_send(link, MESSAGE_OF(JOIN, join, certificate));
        reply = connection_await(link, &member->arena, -1);
    }
    if (!reply) {
        return FAIL(error, "%s%s", link->failure.text,
                    link->rejected ? "" : "; check that it runs, or give --broker HOST:PORT");
    }
    if (reply->body_case == MESSAGE__BODY_REFUSAL) {
        joining->name_taken = reply->refusal->name_taken;
        joining->needs_new_key = reply->refusal->needs_new_key;
        return FAIL(error, "%s", reply->refusal->text);
    }
    return (token->site_key.len || adopt_next_key(folder, "site-key", error)) &&
           (!joining->with_new_key || adopt_next_key(folder, "key", error)) &&
           member_write_file(member, folder, error);
}

bool join_with_token(struct member *member, const char *folder, struct join_request *joining,
                     struct error *error)
{
    struct keys invitation;
    struct connection link;

    *member = (struct member){0};
    joining->name_taken = joining->needs_new_key = false;

    Token *token = token_parse(&member->arena, joining->token, error);

    if (!token || !folder_make_private(folder, error) ||
        !keys_load_or_create(
            &member->keys,
            (joining->with_new_key ? next_key_path(folder, "key") : path_format("%s/key", folder))
                .text,
            error))
        return false;
    if (joining->address)
        token->grid->address = arena_strdup(&member->arena, joining->address);

    ARENA_NEW(&member->arena, Membership, membership, MEMBERSHIP__INIT);

    membership->format = MEMBERSHIP_FORMAT;
    membership->grid = token->grid;
    member->membership = membership;
    keys_from_seed(&invitation, token->invitation_seed.data);
    connection_init(&link, &invitation, token->grid);

    bool joined = enrol(member, folder, &link, token, joining, error);

    connection_close(&link);
    connection_free(&link);
    return joined;
}

bool join_is_needed_again(struct member *member, const char *token_text)
{
    const Certificate *own = member->membership->certificate;
    struct keys invitation;
    struct error error;
    struct connection link;
    const Token *token = token_parse(&member->arena, token_text, &error);

    if (!token || !blob_equal(token->grid->broker_key, member->membership->grid->broker_key))
        return false;
    keys_from_seed(&invitation, token->invitation_seed.data);
    if (signed_verify(own->claims[own->n_claims - 1], invitation.public, PURPOSE_CLAIM))
        return false;
    connection_init(&link, &member->keys, member->membership->grid);

    bool forgotten = !connection_connect(&link, &member->arena) && link.rejected;

    connection_free(&link);
    return forgotten;
}

bool join_again(struct member *member, const char *folder, const char *token, bool is_forgotten,
                struct error *error)
{
    struct member before = *member;
    const Claim *own = before.identity.holder;
    struct join_request joining = {token,
                                   before.membership->grid->address,
                                   own->name,
                                   own->role == ROLE__ROLE_WORKER,
                                   .former = &before.identity,
                                   .is_forgotten = is_forgotten};
    bool joined = join_with_token(member, folder, &joining, error);

    if (!joined && joining.needs_new_key) {
        member_free(member);
        joining.with_new_key = true;
        joined = join_with_token(member, folder, &joining, error);
    }
    member_free(&before);
    return joined;
}
