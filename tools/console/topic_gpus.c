/* The map: a row for each node, and in it a cell for each GPU. */
#include <inttypes.h>
#include <string.h>

#include "base/parse/units.h"
#include "base/text.h"
#include "tools/console/topic.h"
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
    /* Widths of a cell, with the gap after it. */
    LETTER_CELL = 2,
    WORD_CELL = 6,
    USER_CELL = 11,
    WIDEST_CELL = 18,
    USUAL_GPUS = 8
};

static const struct column columns[COLUMN_COUNT] = {
    {"SITE", 4},  {"NODE", 7},       {"STATE", 7},
    {"MODEL", 7}, {">FREE", 0, 100}, {"GPUS", USUAL_GPUS *WORD_CELL}};

const enum style gpu_mood_styles[GPU_MOOD_COUNT] = {STYLE_GOOD,    STYLE_BUSY,  STYLE_IDLE,
                                                    STYLE_FOREIGN, STYLE_ALARM, STYLE_FAINT,
                                                    STYLE_FAINT,   STYLE_FAINT};

static size_t count(const struct view *view)
{
    return view->nodes.len;
}

const char *short_model(const char *model)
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
        enum gpu_mood mood = gpu_mood_of(gpu);

        free_gpus += mood == GPU_FREE;
        /* The map's words are never shown, and serve to find it. */
        if (column == MAP)
            words = arena_printf(scratch, "%s %s %s", words, gpu_mood_names[mood], gpu->user);
        if (column == MODEL && (!i || strcmp(gpu->gpu->model, node->gpus[i - 1]->gpu->model) != 0))
            words =
                arena_printf(scratch, "%s%s%s", words, i ? "," : "", short_model(gpu->gpu->model));
    }
    return column == FREE ? (struct value){VALUE_NUMBER, .number = free_gpus} : text_value(words);
}

static uint64_t identity(const struct view *view, size_t item)
{
    return identity_of_name(view->nodes.items[item].info->name);
}

static size_t spots(const struct view *view, size_t item)
{
    return view->nodes.items[item].gpu_count;
}

static struct subject subject(const struct view *view, size_t item, size_t spot)
{
    const struct view_node *node = &view->nodes.items[item];

    return (struct subject){spot < node->gpu_count ? node->gpus[spot]->job_id : 0, node->info->name,
                            node->info->site};
}

static void describe_gpu(const struct view *view, const GpuInfo *gpu, const char *note,
                         struct pen *pen)
{
    const GpuCondition *condition = gpu->condition;
    const struct view_job *job = view_job(view, gpu->job_id);

    pen_print(pen, STYLE_STRONG, "GPU %u %s", gpu->gpu->index, gpu_mood_names[gpu_mood_of(gpu)]);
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
    pen_print(pen, STYLE_FAINT, "  %s", short_model(gpu->gpu->model));
}

static void describe(const struct view *view, size_t item, size_t spot, struct pen *pen)
{
    const struct view_node *node = &view->nodes.items[item];
    const Access *access = spot < node->gpu_count ? node->gpus[spot]->access : node->info->access;
    struct arena arena = {0};
    /* A closed node's reason comes first in any case. */
    const char *note = access_state_of(access) == ACCESS_CLOSED ? "" : access_note(&arena, access);

    pen_print(pen, STYLE_STRONG, "%s: ", node->info->name);
    if (*node->info->reason)
        pen_print(pen, STYLE_PLAIN, "%s; ", node->info->reason);
    if (spot < node->gpu_count)
        describe_gpu(view, node->gpus[spot], note, pen);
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

/* Each mood has a word and a letter of its own, so that none depends on colour. */
static void draw_gpu(const GpuInfo *gpu, enum gpu_mood mood, enum style style, struct pen pen)
{
    static const char *const words[GPU_MOOD_COUNT] = {"free", "busy", "idle", "FRGN",
                                                      "FAIL", "off",  "resv", "n/a"};
    static const char *const letters[GPU_MOOD_COUNT] = {".", "#", "i", "F", "X", "-", "r", "n"};
    const GpuCondition *condition = gpu->condition;
    bool needs_options = gpu->access && *gpu->access->needs;
    int width = pen_room(&pen) + 1;

    pen_paint(pen, style);
    if (width < WORD_CELL) {
        pen_put(&pen, style, needs_options ? "+" : letters[mood]);
        return;
    }
    if (mood == GPU_BUSY && condition && condition->percent >= 0)
        pen_print(&pen, style, "%3" PRId64 "%%", MIN(condition->percent, 100));
    else
        pen_print(&pen, style, "%-4s", words[mood]);
    pen_put(&pen, style, mood != GPU_FREE ? memory_gauge(gpu) : needs_options ? "+" : " ");
    if (width >= USER_CELL && (gpu->job_id || mood == GPU_FOREIGN))
        pen_print(&pen, style, " %s", gpu->job_id ? gpu->user : condition->foreign[0]->account);
}

static void picture(const struct view *view, size_t item, size_t spot, struct pen *pen)
{
    const struct view_node *node = &view->nodes.items[item];
    int width = pen_room(pen) / (int)MAX(node->gpu_count, USUAL_GPUS);

    width = width >= USER_CELL   ? MIN(width, WIDEST_CELL)
            : width >= WORD_CELL ? WORD_CELL
                                 : LETTER_CELL;

    size_t fitting = (size_t)(pen_room(pen) / width);
    /* Where they do not all fit, the last place says that there are more. */
    size_t shown = fitting >= node->gpu_count ? node->gpu_count : MAX(fitting, 2) - 1;
    size_t first = spot < node->gpu_count ? spot - spot % shown : 0;

    for (size_t i = first; i < MIN(first + shown, node->gpu_count); i++) {
        enum gpu_mood mood = gpu_mood_of(node->gpus[i]);

        draw_gpu(node->gpus[i], mood, i == spot ? STYLE_CHOSEN : gpu_mood_styles[mood],
                 pen_take(pen, width - 1));
        pen_take(pen, 1);
    }
    pen_put(pen, STYLE_STRONG, shown < node->gpu_count ? "…" : "");
}

const struct topic topic_gpus = {
    "GPUs",
    "←→ GPU  Enter job",
    "d drain  r resume  i invite",
    "No node has joined. An operator gets a token for one with: gpool admin invite worker",
    columns,
    COLUMN_COUNT,
    count,
    value,
    identity,
    subject,
    describe,
    spots,
    picture};
