#include "tools/move/preflight.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "proto/export.pb-c.h"
#include "tools/client/sites.h"

enum {
    MOST_NAMED_RANGES = 20
};

struct id_ranges {
    uint64_t first[MOST_NAMED_RANGES], last[MOST_NAMED_RANGES];
    size_t len;
    uint64_t count, unnamed;
};

static void add_id(struct id_ranges *ranges, uint64_t id)
{
    ranges->count++;
    if (ranges->len && ranges->last[ranges->len - 1] + 1 == id) {
        ranges->last[ranges->len - 1] = id;
    } else if (ranges->len < MOST_NAMED_RANGES) {
        ranges->first[ranges->len] = ranges->last[ranges->len] = id;
        ranges->len++;
    } else {
        ranges->unnamed++;
    }
}

static bool refuse_for(const struct id_ranges *ranges, struct error *error)
{
    struct buffer list = {0};

    for (size_t i = 0; i < ranges->len; i++) {
        buffer_printf(&list, "%s%" PRIu64, i ? ", " : "", ranges->first[i]);
        if (ranges->last[i] != ranges->first[i])
            buffer_printf(&list, "-%" PRIu64, ranges->last[i]);
    }
    if (ranges->unnamed)
        buffer_printf(&list, " and %" PRIu64 " more", ranges->unnamed);
    error_set(error,
              "nobody has fetched the outputs of job%s %s, and they would be lost; have their "
              "users, whom 'gpool show' names, run 'gpool fetch', or add --discard-outputs",
              plural(ranges->count), buffer_text(&list));
    buffer_free(&list);
    return false;
}

bool preflight_check_outputs(struct client *client, struct error *error)
{
    UnfetchedJobs query = UNFETCHED_JOBS__INIT;
    struct id_ranges ranges = {0};
    const Message *reply;

    do {
        struct arena arena = {0};

        reply = client_ask(client, &arena, MESSAGE_OF(UNFETCHED_JOBS, unfetched_jobs, &query),
                           MESSAGE__BODY_UNFETCHED_JOBS, error);
        for (size_t i = 0; reply && i < reply->unfetched_jobs->n_ids; i++)
            add_id(&ranges, reply->unfetched_jobs->ids[i]);
        query.next_id = reply ? reply->unfetched_jobs->next_id : 0;
        arena_free(&arena);
    } while (query.next_id);
    return reply && (!ranges.count || refuse_for(&ranges, error));
}

Signed *preflight_site_claim(struct client *client, struct arena *arena, const char *name,
                             struct error *error)
{
    const Claim *site = client->member.identity.site;
    struct path path = path_format("%s/site-key", member_user_folder().text);
    struct keys keys;

    if (strcmp(site->name, name) == 0)
        return codec_clone(arena, client->member.membership->certificate->claims[0]);
    if (!keys_load(&keys, path.text, error) || !blob_equal(key_blob(keys.public), site->key)) {
        error_set(error,
                  "the token renames site %s to %s, which takes the site's key, and %s is not "
                  "that; let the operator who founded the site run this, or ask for a token for "
                  "the name %s",
                  site->name, name, path.text, site->name);
        return NULL;
    }

    Claim renamed = claim_make(ROLE__ROLE_SITE, name, &keys);

    return signed_make(arena, &keys, PURPOSE_CLAIM, &renamed);
}

blob preflight_sign_header(struct client *client, struct arena *arena, blob packed,
                           Signed *site_claim, blob broker_key, struct error *error)
{
    SiteHeader *header = codec_unpack(arena, &site_header__descriptor, packed);

    if (!header) {
        error_set(error, "the broker's reply is not understood; upgrade gpool");
        return (blob){0};
    }

    const SiteList *sites = client_list_sites(client, arena, error);
    SitePolicy *draft = sites ? site_policy_draft(client, arena, sites, error) : NULL;

    if (!draft)
        return (blob){0};
    /* A loan must not come back to life unseen if the site meets its borrower in another grid. */
    draft->n_loans = 0;
    header->site_claim = site_claim;
    header->site_policy = site_policy_sign(client, arena, draft, broker_key);
    return codec_pack(arena, header);
}
