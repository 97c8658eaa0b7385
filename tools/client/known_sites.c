#include "tools/client/known_sites.h"

#include <string.h>

#include "base/log.h"

enum {
    KNOWN_MOST_BYTES = 1024 * 1024
};

bool site_is_known(const struct client *client, const Claim *site, struct error *error)
{
    const Claim *own = client_site(client);
    struct path path = path_format("%s/known-sites", member_user_folder().text);
    struct fingerprint fingerprint = site_fingerprint(site->key.data);
    struct buffer known = {0};

    if (blob_equal(site->key, own->key) || strcasecmp(site->name, own->name) == 0)
        return blob_equal(site->key, own->key) ||
               FAIL(error, "the node that answered claims to be at your site, but its key is not "
                           "your site's; tell an operator");
    if (path_exists(path.text) && !file_read_text(path.text, KNOWN_MOST_BYTES, &known, error))
        return false;

    const char *pinned = NULL;

    for (const char *line = buffer_text(&known); *line && !pinned;
         line += strcspn(line, "\n"), line += *line != '\0') {
        const char *name = line + strspn(line, " \t");
        size_t len = strcspn(name, " \t\n");

        if (len == strlen(site->name) && strncasecmp(name, site->name, len) == 0)
            pinned = name + len + strspn(name + len, " \t");
    }

    bool is_known =
        pinned && (strncasecmp(pinned, fingerprint.text, strlen(fingerprint.text)) == 0 ||
                   FAIL(error,
                        "the fingerprint of site %s has changed to %s; if its operator confirms "
                        "that, remove the site's line from %s",
                        site->name, fingerprint.text, path.text));

    if (!pinned) {
        log_line("this is your first connection to a job at site %s, whose fingerprint is %s",
                 site->name, fingerprint.text);
        buffer_printf(&known, "%s%s %s\n",
                      known.len && known.data[known.len - 1] != '\n' ? "\n" : "", site->name,
                      fingerprint.text);
        is_known = file_write(path.text, known.data, known.len, error);
    }
    buffer_free(&known);
    return is_known;
}
