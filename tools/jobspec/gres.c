#include "tools/jobspec/gres.h"

#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "base/parse/units.h"
#include "proto/model/inventory.h"

bool gpu_request_parse(struct arena *arena, const char *text, struct gpu_request *gpus,
                       struct error *error)
{
    const char *colon = strrchr(text, ':'), *count = colon ? colon + 1 : text;

    if (strchr(count, '.'))
        return FAIL(error, "gpool gives out whole GPUs, not shares of one; ask for 1 or more");
    if (!parse_count(count, 0, NODE_MOST_GPUS, &gpus->count, error))
        return FAIL(error, "%s; write N or MODEL:N", error->text);
    gpus->is_given = true;
    gpus->model = colon && gpus->count ? arena_copy(arena, text, (size_t)(colon - text)) : "";
    return !strchr(gpus->model, ':') ||
           FAIL(error, "'%s' is not understood; write N or MODEL:N, for GPUs of one type", text);
}

/* Reads the next item of a value of --gres. `name` is the part before its first colon. */
static bool next_gres(const char **rest, struct list_item *item, struct list_item *name)
{
    const char *at = *rest + strspn(*rest, ", ");

    *item = (struct list_item){at, strcspn(at, ",")};
    *rest = at + item->len;
    if (strncasecmp(at, "gres:", strlen("gres:")) == 0 ||
        strncasecmp(at, "gres/", strlen("gres/")) == 0)
        *item = (struct list_item){at + strlen("gres:"), item->len - strlen("gres:")};
    *name = (struct list_item){item->text, strcspn(item->text, ":,")};
    return *at != '\0';
}

static bool is_one_of(struct list_item name, const char *list)
{
    char word[32];

    snprintf(word, sizeof(word), "%.*s", (int)MIN(name.len, sizeof(word)), name.text);
    return list_has(list, word);
}

static bool is_disk(struct list_item name)
{
    return is_one_of(name, "nvme ssd disk scratch lscratch localscratch tmp localtmp tmpspace");
}

const char *gres_without_gpus(struct arena *arena, const char *text)
{
    const char *kept = "", *whole = text;
    bool has_gpus = false;

    for (struct list_item item, name; next_gres(&text, &item, &name);) {
        if (list_item_is(name, "gpu"))
            has_gpus = true;
        else
            kept =
                arena_printf(arena, "%s%s%.*s", kept, *kept ? "," : "", (int)item.len, item.text);
    }
    return has_gpus ? kept : whole;
}

bool gres_names_disk(const char *text)
{
    for (struct list_item item, name; next_gres(&text, &item, &name);)
        if (is_disk(name))
            return true;
    return false;
}

static bool read_gres_gpus(struct arena *arena, const char *text, struct gpu_request *gpus,
                           struct error *error)
{
    struct gpu_request earlier = *gpus;

    if (!strchr(text, ':') && (!*text || text[strspn(text, "0123456789.")]))
        text = arena_printf(arena, "%s:1", text);
    return gpu_request_parse(arena, text, gpus, error) &&
           (!earlier.count || !*earlier.model || !*gpus->model ||
            strcasecmp(earlier.model, gpus->model) == 0 ||
            FAIL(error, "a job's GPUs are all of one type; to accept either, write -C '%s|%s'",
                 earlier.model, gpus->model));
}

bool gres_parse(struct arena *arena, const char *text, struct gpu_request *gpus,
                uint64_t *gpu_mem_mib, struct error *error)
{
    for (struct list_item item, name; next_gres(&text, &item, &name);) {
        size_t skipped = MIN(name.len + 1, item.len);
        const char *rest = arena_copy(arena, item.text + skipped, item.len - skipped);
        bool is_understood =
            list_item_is(name, "gpu")                ? read_gres_gpus(arena, rest, gpus, error)
            : is_one_of(name, "gpumem gpu_mem vram") ? parse_size_mib(rest, gpu_mem_mib, error)
            : is_one_of(name, "mps shard")
                ? FAIL(error, "gpool gives out whole GPUs, not shares of one; write gpu:1")
                : is_disk(name) || list_item_is(item, "none") ||
                      FAIL(error, "'%.*s' is not understood; write gpu, gpu:N or gpu:MODEL:N",
                           (int)item.len, item.text);

        if (!is_understood)
            return false;
        gpus->is_given |= list_item_is(item, "none");
    }
    return true;
}
