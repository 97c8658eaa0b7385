/* gpool nodes and gpool gpus: list the hardware, and what of it is free to the user. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "proto/model/names.h"
#include "tools/client/node_order.h"
#include "tools/gpool/commands.h"
#include "tools/print/access.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

static int fail_malformed(void)
{
    log_line("the broker's reply is not understood; upgrade gpool");
    return EXIT_FAILURE;
}

static void models_cell(struct table *table, const Inventory *inventory)
{
    struct buffer models = {0};

    for (size_t i = 0; i < inventory->n_gpus; i++) {
        size_t first = 0;

        while (strcmp(inventory->gpus[first]->model, inventory->gpus[i]->model) != 0)
            first++;
        if (first == i)
            buffer_printf(&models, "%s%s", i ? ", " : "", inventory->gpus[i]->model);
    }
    table_cell(table, "%s", models.len ? models.data : "-");
    buffer_free(&models);
}

static void start_clause(struct buffer *note, const char *text)
{
    if (*text)
        buffer_printf(note, "%s%s", note->len ? "; " : "", text);
}

static void note_cell(struct table *table, const NodeInfo *node)
{
    const Inventory *inventory = node->inventory;
    struct buffer declared = {0}, note = {0};

    if (inventory->n_gpus && inventory->gpus[0]->declared)
        buffer_add_text(&declared, ", GPUs");
    if (inventory->cpus_declared)
        buffer_add_text(&declared, ", cores");
    if (inventory->mem_declared)
        buffer_add_text(&declared, ", memory");
    start_clause(&note, node->reason);
    start_clause(&note, access_note(&table->arena, node->access));
    if (declared.len)
        start_clause(&note, arena_printf(&table->arena, "declared%s", declared.data + 1));
    start_clause(&note, inventory->note);
    if (*inventory->sandbox_fault)
        start_clause(&note,
                     arena_printf(&table->arena, "takes no guests, because it has no sandbox (%s)",
                                  inventory->sandbox_fault));
    start_clause(&note, inventory->no_shared_files ? "shares no files" : "");
    start_clause(&note, inventory->n_unenforced ? "not enforced:" : "");
    for (size_t i = 0; i < inventory->n_unenforced; i++)
        buffer_printf(&note, "%s %s", i ? "," : "", inventory->unenforced[i]);
    if (*inventory->unenforced_cause)
        buffer_printf(&note, " (%s)", inventory->unenforced_cause);
    table_cell(table, "%s", buffer_text(&note));
    buffer_free(&declared);
    buffer_free(&note);
}

static void print_nodes(const NodeList *list)
{
    struct table table;

    table_start(&table, "NODE SITE STATE >JOBS MODEL >FREE-GPUS >FREE-CORES >FREE-MEMORY NOTE");
    for (size_t i = 0; i < list->n_nodes; i++) {
        const NodeInfo *node = list->nodes[i];

        table_cell(&table, "%s", name_split(node->name).name);
        table_cell(&table, "%s", node->site);
        table_cell(&table, "%s", node_state_name(node));
        table_cell(&table, "%u", node->jobs);
        models_cell(&table, node->inventory);
        table_cell(&table, "%u/%zu", node->free_gpus, node->inventory->n_gpus);
        table_cell(&table, "%u/%u", node->free_cpus, node->inventory->cpus);
        table_cell(&table, "%s/%s", format_size(node->free_mem_mib).text,
                   format_size(node->inventory->mem_mib).text);
        note_cell(&table, node);
    }
    table_print(&table);
}

int command_nodes(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool nodes",
        "[--json]",
        "List the grid's nodes, with the GPUs that you could use now, and the cores and memory\n"
        "that no job is using.",
        "gpool nodes",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    const Message *reply =
        context_ask(context, EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES);

    if (!reply)
        return context_fail(context);

    const NodeList *list = reply->nodes;

    for (size_t i = 0; i < list->n_nodes; i++)
        if (!list->nodes[i]->inventory)
            return fail_malformed();
    if (list->n_nodes)
        qsort(list->nodes, list->n_nodes, sizeof(NodeInfo *), nodes_by_place);
    for (size_t i = 0; as_json && i < list->n_nodes; i++)
        json_print_item(i, json_of_node(list->nodes[i]));
    if (as_json)
        json_end_list(list->n_nodes);
    else
        print_nodes(list);
    return EXIT_SUCCESS;
}

static const char *mem_text(struct table *table, int64_t mem_mib)
{
    return mem_mib < 0 ? "?" : arena_strdup(&table->arena, format_size((uint64_t)mem_mib).text);
}

static void condition_cells(struct table *table, const GpuCondition *condition)
{
    table_cell(table, "%s", condition ? mem_text(table, condition->used_mib) : "?");
    if (condition && condition->percent >= 0)
        table_cell(table, "%" PRId64 "%%", condition->percent);
    else
        table_cell(table, "?");
}

static void uuid_cell(struct table *table, const GpuInfo *info)
{
    const GpuCondition *condition = info->condition;
    struct buffer note = {0};

    start_clause(&note, access_note(&table->arena, info->access));
    start_clause(&note, info->gpu->declared ? "declared" : "");
    start_clause(&note, condition ? condition->fault : "");
    for (size_t i = 0; condition && i < condition->n_foreign; i++) {
        const ForeignUse *use = condition->foreign[i];

        start_clause(&note, !use->pid       ? "no process is listed"
                            : *use->program ? arena_printf(&table->arena, "%s's %s, pid %u",
                                                           use->account, use->program, use->pid)
                                            : arena_printf(&table->arena, "pid %u", use->pid));
        buffer_printf(&note, ", %s", mem_text(table, use->mem_mib));
    }
    table_cell(table, "%s%s%s%s", info->gpu->uuid, note.len ? " (" : "", buffer_text(&note),
               note.len ? ")" : "");
    buffer_free(&note);
}

static void print_gpus(const GpuList *list)
{
    struct table table;

    table_start(&table, "NODE SITE >GPU MODEL >MEMORY >USED >BUSY STATE >JOB USER UUID");
    for (size_t i = 0; i < list->n_gpus; i++) {
        const GpuInfo *info = list->gpus[i];
        const Gpu *gpu = info->gpu;

        table_cell(&table, "%s", name_split(info->node).name);
        table_cell(&table, "%s", info->site);
        table_cell(&table, "%u", gpu->index);
        table_cell(&table, "%s", gpu->model);
        table_cell(&table, "%s", gpu->mem_mib ? format_size(gpu->mem_mib).text : "?");
        condition_cells(&table, info->condition);
        table_cell(&table, "%s", info->reachable ? gpu_state_name(info) : "unreachable");
        table_cell(&table, "%s",
                   info->job_id ? arena_printf(&table.arena, "%" PRIu64, info->job_id) : "-");
        table_cell(&table, "%s", info->job_id ? info->user : "-");
        uuid_cell(&table, info);
    }
    table_print(&table);
}

int command_gpus(struct context *context, int argc, char **argv)
{
    enum {
        MODEL,
        MIN_MEM,
        SITE,
        FREE,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [MODEL] = {"model", 0, "MODEL", "only this model, by whole words: a100, rtx4090", true},
        [MIN_MEM] = {"min-mem", 0, "SIZE", "only GPUs with at least this much memory"},
        [SITE] = {"site", 0, "SITE", "only GPUs at this site"},
        [FREE] = {"free", 0, NULL, "only GPUs on which a job of yours would start now"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool gpus",
        "[OPTIONS]",
        "List the grid's GPUs. A GPU is free if a job of yours with -G 1 would start on it now.\n"
        "A note after its UUID says why it is not free, or which options your job needs to use it.",
        "gpool gpus --model a100 --min-mem 80G --free",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    GpuQuery query = GPU_QUERY__INIT;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[MIN_MEM] && !parse_size_mib(values[MIN_MEM], &query.min_mem_mib, &context->error))
        usage_bad_value(&usage, MIN_MEM, &context->error);
    query.model = (char *)values[MODEL];
    query.site = (char *)values[SITE];
    query.only_free = values[FREE] != NULL;

    const Message *reply =
        context_ask(context, MESSAGE_OF(LIST_GPUS, list_gpus, &query), MESSAGE__BODY_GPUS);

    if (!reply)
        return context_fail(context);

    const GpuList *list = reply->gpus;

    for (size_t i = 0; i < list->n_gpus; i++)
        if (!list->gpus[i]->gpu)
            return fail_malformed();
    if (list->n_gpus)
        qsort(list->gpus, list->n_gpus, sizeof(GpuInfo *), gpus_by_place);
    for (size_t i = 0; values[JSON] && i < list->n_gpus; i++)
        json_print_item(i, json_of_gpu(list->gpus[i]));
    if (values[JSON])
        json_end_list(list->n_gpus);
    else
        print_gpus(list);
    return EXIT_SUCCESS;
}
