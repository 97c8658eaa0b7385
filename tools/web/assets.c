#include "tools/web/assets.h"

#include <sodium.h>
#include <string.h>

#include "tools/web/embedded.h"

static void add_hash(struct buffer *policy, const char *directive, const char *text)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    char encoded[2 * sizeof(hash)];

    crypto_hash_sha256(hash, (const uint8_t *)text, strlen(text));
    sodium_bin2base64(encoded, sizeof(encoded), hash, sizeof(hash), sodium_base64_VARIANT_ORIGINAL);
    buffer_printf(policy, "; %s 'sha256-%s'", directive, encoded);
}

void assets_assemble(struct buffer *page, struct buffer *policy)
{
    struct buffer script = {0};

    buffer_printf(&script, "%s%s%s%s", elements_js, grid_js, plots_js, page_js);
    buffer_printf(page, "%s<style>%s</style>\n<script>%s</script>\n", page_html, page_css,
                  script.data);
    buffer_add_text(policy, "default-src 'none'; connect-src 'self'; img-src data:; "
                            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    add_hash(policy, "style-src", page_css);
    add_hash(policy, "script-src", script.data);
    buffer_free(&script);
}
