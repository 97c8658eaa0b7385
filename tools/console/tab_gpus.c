/* The tab of GPUs: a map with a row for each node, and in it a cell for each GPU. */
#include <inttypes.h>
#include <string.h>

#include "base/parse/units.h"
#include "base/text.h"
#include "tools/console/tab.h"
#include "tools/print/access.h"
#include "tools/print/json.h"

enum {
    SITE,
    NODE,
    STATE,
    MODEL,
    FREE,
    MAP,
    COLUMN_COUNT
};
enum {
    /* The widths of a cell, including the gap after it. A wider cell shows more. */
    LETTER_CELL = 2,
    WORD_CELL = 6,
    USER_CELL = 11,
    WIDEST_CELL = 18,
    /* Cells are sized for at least this many GPUs, so that most nodes' cells line up. */
    LEAST_MAP_CELLS = 8
};

static const struct column columns[COLUMN_COUNT] = {
    {"SITE", 4},  {"NODE", 7},       {"STATE", 7},
    {"MODEL", 7}, {">FREE", 0, 100}, {"GPUS", LEAST_MAP_CELLS *WORD_CELL}};

const enum style tab_gpu_styles[GPU_STATE_COUNT] = {STYLE_GOOD,    STYLE_BUSY,  STYLE_IDLE,
                                                    STYLE_FOREIGN, STYLE_ALARM, STYLE_FAINT,
                                                    STYLE_FAINT,   STYLE_FAINT};

static size_t count(const struct view *view)
{
    return view->nodes.len;
}

const char *tab_short_model(const char *model)
{
    static const char *const makers[] = {"NVIDIA ", "GeForce ", "Tesla "};

    for (size_t i = 0; i < ARRAY_LEN(makers); i++)
        if (text_starts_with(model, makers[i]))
            model += strlen(makers[i]);
    return model;
}

static struct value value(const struct view *view, size_t item, int column, struct arena *scratch)
{
    const struct view_node *node = &view->nodes.items[item];
    const NodeInfo *info = node->info;
    const char *words = "";
    int64_t free_gpus = 0;

    if (column == SITE || column == NODE)
        return text_value(column == SITE ? info->site : info->name);
    if (column == STATE)
        return (struct value){VALUE_TEXT, node_state_name(info), 0,
                              !info->reachable ? STYLE_ALARM
                              : info->closed   ? STYLE_IDLE
                                               : STYLE_PLAIN};
    for (size_t i = 0; i < node->gpu_count; i++) {
        const GpuInfo *gpu = node->gpus[i];
        enum gpu_state state = view_gpu_state(gpu);

        free_gpus += state == GPU_FREE;
        /* The map's text is never shown. It is what filters and searches match. */
        if (column == MAP)
            words =
                arena_printf(scratch, "%s %s %s", words, view_gpu_state_names[state], gpu->user);
        if (column == MODEL && (!i || strcmp(gpu->gpu->model, node->gpus[i - 1]->gpu->model) != 0))
            words = arena_printf(scratch, "%s%s%s", words, i ? "," : "",
                                 tab_short_model(gpu->gpu->model));
    }
    return column == FREE ? (struct value){VALUE_NUMBER, .number = free_gpus} : text_value(words);
}

static uint64_t identity(const struct view *view, size_t item)
{
    return text_hash(view->nodes.items[item].info->name);
}

static size_t map_cell_count(const struct view *view, size_t item)
{
    return view->nodes.items[item].gpu_count;
}

static struct subject subject(const struct view *view, size_t item, size_t map_cell)
{
    const struct view_node *node = &view->nodes.items[item];

    return (struct subject){map_cell < node->gpu_count ? node->gpus[map_cell]->job_id : 0,
                            node->info->name};
}

static void describe_gpu(const struct view *view, const GpuInfo *gpu, const char *note,
                         struct pen *pen)
{
    const GpuCondition *condition = gpu->condition;
    const struct view_job *job = view_job(view, gpu->job_id);

    pen_print(pen, STYLE_STRONG, "GPU %u %s", gpu->gpu->index,
              view_gpu_state_names[view_gpu_state(gpu)]);
    if (*note)
        pen_print(pen, STYLE_PLAIN, " (%s)", note);
    if (condition && *condition->fault)
        pen_print(pen, STYLE_PLAIN, ", %s", condition->fault);
    if (condition && condition->percent >= 0)
        pen_print(pen, STYLE_PLAIN, ", %" PRId64 "%%", condition->percent);
    if (gpu->gpu->mem_mib && condition && condition->used_mib >= 0)
        pen_print(pen, STYLE_PLAIN, ", %s of %s", format_size((uint64_t)condition->used_mib).text,
                  format_size(gpu->gpu->mem_mib).text);
    for (size_t i = 0; condition && i < condition->n_foreign; i++)
        if (condition->foreign[i]->pid)
            pen_print(pen, STYLE_PLAIN, ", pid %u (%s) of %s", condition->foreign[i]->pid,
                      condition->foreign[i]->program, condition->foreign[i]->account);
    if (gpu->job_id)
        pen_print(pen, STYLE_PLAIN, ", job %" PRIu64 " of %s (%s)", gpu->job_id, gpu->user,
                  job ? job->name : "");
    pen_print(pen, STYLE_FAINT, "  %s", tab_short_model(gpu->gpu->model));
}

static void describe(const struct view *view, size_t item, size_t map_cell, struct pen *pen)
{
    const struct view_node *node = &view->nodes.items[item];
    const Access *access =
        map_cell < node->gpu_count ? node->gpus[map_cell]->access : node->info->access;
    struct arena arena = {0};
    /* A closed node needs no note, because its reason is printed first anyway. */
    const char *note = access_state_of(access) == ACCESS_CLOSED ? "" : access_note(&arena, access);

    pen_print(pen, STYLE_STRONG, "%s: ", node->info->name);
    if (*node->info->reason)
        pen_print(pen, STYLE_PLAIN, "%s; ", node->info->reason);
    if (map_cell < node->gpu_count)
        describe_gpu(view, node->gpus[map_cell], note, pen);
    else
        pen_print(pen, STYLE_PLAIN, "%u of %u cores free%s%s", node->info->free_cpus,
                  node->info->inventory->cpus, *note ? "; " : "", note);
    arena_free(&arena);
}

static const char *memory_gauge(const GpuInfo *gpu)
{
    static const char *const eighths[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

    if (!gpu->condition || gpu->condition->used_mib <= 0 || !gpu->gpu->mem_mib)
        return " ";
    return eighths[MIN((uint64_t)gpu->condition->used_mib * ARRAY_LEN(eighths) / gpu->gpu->mem_mib,
                       ARRAY_LEN(eighths) - 1)];
}

/* Each state has a word and a letter of its own, so the map can be read without colour. */
static void draw_gpu(const GpuInfo *gpu, enum gpu_state state, enum style style, struct pen pen)
{
    static const char *const words[GPU_STATE_COUNT] = {"free", "busy", "idle", "FRGN",
                                                       "FAIL", "off",  "resv", "n/a"};
    static const char *const letters[GPU_STATE_COUNT] = {".", "#", "i", "F", "X", "-", "r", "n"};
    const GpuCondition *condition = gpu->condition;
    bool needs_options = gpu->access && *gpu->access->needs;
    int width = pen_room(&pen) + 1;

    pen_paint(pen, style);
    if (width < WORD_CELL) {
        pen_put(&pen, style, needs_options ? "+" : letters[state]);
        return;
    }
    if (state == GPU_BUSY && condition && condition->percent >= 0)
        pen_print(&pen, style, "%3" PRId64 "%%", MIN(condition->percent, 100));
    else
        pen_print(&pen, style, "%-4s", words[state]);
    pen_put(&pen, style, state != GPU_FREE ? memory_gauge(gpu) : needs_options ? "+" : " ");
    if (width >= USER_CELL && (gpu->job_id || state == GPU_FOREIGN))
        pen_print(&pen, style, " %s", gpu->job_id ? gpu->user : condition->foreign[0]->account);
}

static void draw_map(const struct view *view, size_t item, size_t map_cell, struct pen *pen)
{
    const struct view_node *node = &view->nodes.items[item];
    int width = pen_room(pen) / (int)MAX(node->gpu_count, LEAST_MAP_CELLS);

    width = width >= USER_CELL   ? MIN(width, WIDEST_CELL)
            : width >= WORD_CELL ? WORD_CELL
                                 : LETTER_CELL;

    size_t fitting = (size_t)(pen_room(pen) / width);
    /* If the cells do not all fit, the last place is kept for an ellipsis. */
    size_t shown = fitting >= node->gpu_count ? node->gpu_count : MAX(fitting, 2) - 1;
    size_t first = map_cell < node->gpu_count ? map_cell - map_cell % shown : 0;

    for (size_t i = first; i < MIN(first + shown, node->gpu_count); i++) {
        enum gpu_state state = view_gpu_state(node->gpus[i]);

        draw_gpu(node->gpus[i], state, i == map_cell ? STYLE_CHOSEN : tab_gpu_styles[state],
                 pen_split(pen, width - 1));
        pen_split(pen, 1);
    }
    pen_put(pen, STYLE_STRONG, shown < node->gpu_count ? "…" : "");
}

const struct tab tab_gpus = {
    .title = "GPUs",
    .hints = "←→ GPU  Enter job",
    .operator_hints = "d drain  r resume  i invite",
    .when_empty =
        "No node has joined. An operator gets a token for one with: gpool admin invite worker",
    .columns = columns,
    .column_count = COLUMN_COUNT,
    .count = count,
    .value = value,
    .identity = identity,
    .subject = subject,
    .describe = describe,
    .map_cell_count = map_cell_count,
    .draw_map = draw_map,
};
