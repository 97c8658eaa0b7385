#include "broker/core/fit/admission.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/parse/units.h"
#include "broker/core/fit/fit.h"
#include "broker/core/fit/limits.h"
#include "broker/core/fit/never_fits.h"
#include "broker/core/fit/site_causes.h"
#include "proto/model/job_spec.h"

static bool is_partition_anywhere(const struct core *core, const struct resource_request *request,
                                  const char *word)
{
    VEC_EACH (site, core->cluster.sites.all)
        if (request_allows_site(request, *site) &&
            (rules_partition((*site)->rules, word) ||
             rules_alias((*site)->rules, ALIAS_PARTITION, word)))
            return true;
    VEC_EACH (gpu_type, core->cluster.gpu_types)
        if (gpu_model_matches(word, (*gpu_type)->model.words))
            return true;
    return strcasecmp(word, ANY_PARTITION) == 0;
}

/*
 * Checks each name in a list of partitions, where a mistyped one would otherwise go unnoticed. The
 * list may name the partitions of several sites, so it is enough that one of them knows a name.
 */
static bool partitions_are_known(const struct core *core, const struct site *site,
                                 const struct resource_request *request, struct error *error)
{
    char copy[GPU_MODEL_MAX_BYTES + 1], *rest = copy;

    if (!site->rules->partitions.len || !strchr(request->wanted->partition, ','))
        return true;
    snprintf(copy, sizeof(copy), "%s", request->wanted->partition);
    for (const char *word; (word = strsep(&rest, ","));) {
        word += strspn(word, " ");
        if (!is_partition_anywhere(core, request, word))
            return FAIL(error, "there is no partition '%s'; see 'gpool rules'", word);
    }
    return true;
}

static bool has_nodes_for(const struct core *core, const struct resource_request *request)
{
    VEC_EACH (gpu_type, core->cluster.gpu_types)
        if (gpu_type_has_hardware(*gpu_type) && request_allows_site(request, (*gpu_type)->site))
            return true;
    return false;
}

static bool site_could_hold(struct core *core, const struct site *site,
                            struct resource_request *request)
{
    request_resolve(&core->requests, request);
    return fit_ever(&(struct fit_query){request, .only_site = site}, false);
}

bool admission_site_allows(struct core *core, const struct site *site, const struct user *user,
                           struct resource_request *request, struct error *error)
{
    if (!limits_allow_job(site, user, request, error))
        return false;
    if (site_could_hold(core, site, request))
        return true;
    never_fits_explain_at(&core->requests, request, site, error);
    return false;
}

/* A job that has no suitable node anywhere counts at all its sites, since one may yet join. */
uint64_t admission_count(struct core *core, const struct user *user, const outline_counts *counts,
                         struct site_qos where)
{
    uint64_t jobs = 0;
    struct error refusal;

    VEC_EACH (count, *counts) {
        struct resource_request *outline = count->outline;

        if (!request_allows_site(outline, where.site) ||
            request_qos(outline, where.site) != where.qos ||
            !limits_allow_job(where.site, user, outline, &refusal))
            continue;
        request_resolve(&core->requests, outline);
        if (!outline->candidates.len || request_candidate_at(outline, where.site))
            jobs += count->jobs;
    }
    return jobs;
}

static bool has_room_for(struct core *core, const struct user *user, struct site_qos where,
                         const outline_counts *adding, struct error *error)
{
    uint32_t most = where.qos->max_submitted_per_user;

    if (!most || !adding)
        return true;

    uint32_t running = limits_usage(user, where).running;
    uint64_t waiting = admission_count(core, user, &user->pending, where),
             added = admission_count(core, user, adding, where);
    struct short_text most_running;

    snprintf(most_running.text, sizeof(most_running.text), " (%u running)",
             where.qos->max_running_per_user);
    return running + waiting + added <= most ||
           FAIL(error,
                "QoS %s allows each user %u job%s running plus waiting%s; you have %u running "
                "and %" PRIu64 " waiting, and this adds %" PRIu64,
                where.qos->name, most, plural(most),
                where.qos->max_running_per_user ? most_running.text : "", running, waiting, added);
}

enum verdict {
    VERDICT_TAKEN,
    VERDICT_NO_NODE,
    VERDICT_AGAINST_RULES /* only this one comes with its cause, which is quick to word */
};

static enum verdict verdict_of(struct core *core, const struct site *site, const struct user *user,
                               struct resource_request *request, const outline_counts *adding,
                               struct error *cause)
{
    if (!partitions_are_known(core, site, request, cause) ||
        !limits_allow_job(site, user, request, cause))
        return VERDICT_AGAINST_RULES;
    if (!site_could_hold(core, site, request) && has_nodes_for(core, request))
        return VERDICT_NO_NODE;
    return has_room_for(core, user, (struct site_qos){site, request_qos(request, site)}, adding,
                        cause)
               ? VERDICT_TAKEN
               : VERDICT_AGAINST_RULES;
}

bool admission_allows(struct core *core, const struct user *user, struct resource_request *request,
                      const outline_counts *adding, struct error *error)
{
    const struct sites *sites = &core->cluster.sites;
    struct site_causes causes = {0};
    bool is_against_rules = false;

    VEC_EACH (site, sites->all) {
        enum verdict verdict = request_allows_site(request, *site)
                                   ? verdict_of(core, *site, user, request, adding, error)
                                   : VERDICT_NO_NODE;

        if (verdict == VERDICT_TAKEN)
            return true;
        is_against_rules |= verdict == VERDICT_AGAINST_RULES;
    }
    if (!is_against_rules) {
        never_fits_explain(&core->requests, request, error);
        return !sites->all.len;
    }
    VEC_EACH (site, sites->all) {
        if (!request_allows_site(request, *site))
            continue;
        if (verdict_of(core, *site, user, request, adding, error) == VERDICT_NO_NODE)
            never_fits_explain_at(&core->requests, request, *site, error);
        site_causes_add(&causes, *site, error->text);
    }
    site_causes_finish(&causes, sites, error);
    return false;
}
