/*
 * The rules that are in force at each site. A site's rules are a text in the store, and a site
 * without one has no limits or prices.
 *
 * The first site's rules also hold the grid's policy and the broker's settings. They come from the
 * --config file unless an operator has loaded another text, which lasts until the --config file is
 * reloaded or has changed by the next start. The hook is always that of the --config file, since it
 * runs on the broker's machine.
 */
#pragma once

#include "broker/service/broker.h"

/*
 * Gives the core every site's rules. `broker->config` must be what the --config file says. It stays
 * the caller's, and site_rules_close puts it back.
 */
void site_rules_open(struct broker *broker);
/* Call it after the core is destroyed. */
void site_rules_close(struct broker *broker);
/* Call it once a site has been saved, since it may be the first. */
void site_rules_note_site(struct broker *broker);

/* Returns the site's rules, which are the defaults if it has none. */
const struct config *site_rules_of(struct broker *broker, const char *site);
struct naming site_rules_naming(const struct broker *broker, const char *site);
/* Says in words where the site's stored rules came from, or returns "" if it has none. */
const char *site_rules_origin(struct broker *broker, const char *site);

struct rules_text {
    const char *name; /* stands for the text in an error */
    blob text;
    const char *origin;
};

/*
 * These replace a site's rules, or fail and change nothing. They set the changes in `out`, in the
 * broker's arena, unless it is NULL.
 */
bool site_rules_load(struct broker *broker, const char *site, struct rules_text file, Reloaded *out,
                     struct error *error);
/* Puts the --config file into force again at the first site, as it is now. */
bool site_rules_reload_config(struct broker *broker, Reloaded *out, struct error *error);

/*
 * Returns the site's rules as a text with which it can move to another broker: its own names are
 * plain, the currency is this grid's, and there is no hook. See site_file_rename.
 */
char *site_rules_export(struct broker *broker, struct arena *arena, const char *site);
