#include "tools/client/known_sites.h"

#include <string.h>

#include "base/log.h"
#include "proto/auth/sealing_key.h"
#include "proto/auth/site_policy.h"

enum {
    KNOWN_MOST_BYTES = 1024 * 1024
};

/* A site's line in the file, as offsets into its text. All are the text's end if it has none. */
struct pin {
    size_t start, fingerprint, end;
};

static struct pin find_pin(const char *text, const char *site)
{
    const char *line = text;

    while (*line) {
        const char *name = line + strspn(line, " \t"), *next = line + strcspn(line, "\n");
        size_t len = strcspn(name, " \t\n");

        next += *next != '\0';
        if (len == strlen(site) && strncasecmp(name, site, len) == 0)
            return (struct pin){line - text, name + len + strspn(name + len, " \t") - text,
                                next - text};
        line = next;
    }
    return (struct pin){line - text, line - text, line - text};
}

/* Returns the fingerprint for which the user's site has signed a loan to that site, or "". */
static struct fingerprint vouched_fingerprint(const struct client *client, const char *site,
                                              const SignedSitePolicy *offered)
{
    struct path folder = member_user_folder();
    struct fingerprint fingerprint = {""};
    struct kept_site_policy kept = {0};
    struct error ignored;
    bool changed;

    if (kept_site_policy_load(&kept, &client->member, folder.text, &ignored)) {
        kept_site_policy_offer(&kept, &client->member, folder.text, offered, &changed, &ignored);
        for (size_t i = 0; i < kept.terms->n_loans; i++)
            if (strcasecmp(kept.terms->loans[i]->site, site) == 0)
                fingerprint = site_fingerprint(kept.terms->loans[i]->site_key.data);
    }
    kept_site_policy_free(&kept);
    return fingerprint;
}

static bool save_pin(const char *path, const char *text, struct pin pin, const Claim *site,
                     struct error *error)
{
    struct buffer lines = {0};

    buffer_printf(&lines, "%.*s%s%s %s\n%s", (int)pin.start, text,
                  pin.start && text[pin.start - 1] != '\n' ? "\n" : "", site->name,
                  site_fingerprint(site->key.data).text, text + pin.end);

    bool saved = file_write(path, lines.data, lines.len, error);

    buffer_free(&lines);
    return saved;
}

static bool check_and_pin(const struct client *client, const char *path, const char *text,
                          const Claim *site, const SignedSitePolicy *offered, struct error *error)
{
    struct fingerprint seen = site_fingerprint(site->key.data);
    struct pin pin = find_pin(text, site->name);
    struct fingerprint vouched = vouched_fingerprint(client, site->name, offered);
    bool is_vouched = strcmp(vouched.text, seen.text) == 0;
    struct error unsaved;

    /* The operator's word comes first, since the file may hold what a broker made up earlier. */
    if (!is_vouched && *vouched.text)
        return FAIL(error,
                    "the fingerprint of site %s has changed to %s, and your site trusts %s; if "
                    "its operator confirms the new one, yours must run 'gpool admin trust %s'",
                    site->name, seen.text, vouched.text, site->name);
    if (strncasecmp(text + pin.fingerprint, seen.text, strlen(seen.text)) == 0)
        return true;
    if (!is_vouched && pin.end > pin.start)
        return FAIL(error,
                    "the fingerprint of site %s has changed to %s; if its operator confirms "
                    "that, remove the site's line from %s",
                    site->name, seen.text, path);

    bool is_saved = save_pin(path, text, pin, site, &unsaved);

    if (!is_vouched)
        log_line("this is your first use of site %s, which can read the jobs that you allow to run "
                 "there; its fingerprint is %s, which its operator can confirm",
                 site->name, seen.text);
    if (!is_vouched && !is_saved)
        log_line("warning: a change of that fingerprint will go unnoticed: %s", unsaved.text);
    return true;
}

bool site_is_known_with_policy(const struct client *client, const Claim *site,
                               const SignedSitePolicy *offered, struct error *error)
{
    const Claim *own = client_site(client);
    struct path folder = member_user_folder();
    struct path path = path_format("%s/known-sites", folder.text);
    struct buffer known = {0};

    if (blob_equal(site->key, own->key) || strcasecmp(site->name, own->name) == 0)
        return blob_equal(site->key, own->key) ||
               FAIL(error, "the node that answered claims to be at your site, but its key is not "
                           "your site's; tell an operator");

    int lock = kept_keys_lock(folder.text);
    bool is_known =
        (!path_exists(path.text) || file_read_text(path.text, KNOWN_MOST_BYTES, &known, error)) &&
        check_and_pin(client, path.text, buffer_text(&known), site, offered, error);

    close_once(&lock);
    buffer_free(&known);
    return is_known;
}

bool site_is_known(const struct client *client, const Claim *site, struct error *error)
{
    return site_is_known_with_policy(client, site, NULL, error);
}
