#include "tools/console/action.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "proto/model/names.h"
#include "tools/console/screen.h"

enum {
    MOST_WORDS = 16,
    KEPT_BYTES = 1 << 16,
    /*
     * For this long after the chosen row has disappeared, an action needs confirmation, because its
     * key may have been meant for that row.
     */
    ROW_GONE_US = 3 * SECOND_US
};

enum target {
    ON_JOB,
    ON_NODE,
    ON_ACCOUNT,
    ON_GRID
};

static const struct action {
    char key;
    enum target target;
    const char *command;     /* of `gpool`; the operand and the value follow it */
    const char *verb, *done; /* shown before the subject, as in "Held job 3" */
    const char *value;       /* the prompt for a value, or NULL if none is needed */
    /* If the value is passed with an option, the option's name. The value is then optional. */
    const char *value_option;
    bool needs_confirmation;
} actions[] = {
    {'c', ON_JOB, "cancel", "Cancel", "Cancelled", .needs_confirmation = true},
    {'h', ON_JOB, "hold", "Hold", "Held"},
    {'r', ON_NODE, "admin resume", "Resume", "Resumed"},
    {'r', ON_JOB, "release", "Release", "Released"},
    {'p', ON_JOB, "admin priority", "Reprioritize", "Reprioritized",
     "priority (higher goes first)"},
    {'d', ON_NODE, "admin drain", "Drain", "Drained", "reason", "--reason", true},
    {'$', ON_ACCOUNT, "admin credit", "Credit", "Credited", "amount", NULL, true},
    {'i', ON_GRID, "admin invite", "Invite", "Invitation",
     "type 'user NAME', 'worker' or 'site NAME'"},
};

/* An array's or a batch's ids are consecutive, so only the job's neighbours need checking. */
static bool has_siblings(const struct view *view, const struct view_job *job)
{
    return job->group_id &&
           ((job > view->jobs.items && job[-1].group_id == job->group_id) ||
            (job + 1 < view->jobs.items + view->jobs.len && job[1].group_id == job->group_id));
}

/*
 * Returns whether the job is another site's, and runs on one of the operator's nodes. The operator
 * may end such a job but not the rest of its array, so it must be named by its own id.
 */
static bool runs_as_guest_here(const struct console *console, const struct view_job *job)
{
    if (job->place.section != SECTION_RUNNING ||
        strcmp(name_split(job->user).site, name_split(job->node).site) == 0)
        return false;
    VEC_EACH (node, console->view->nodes)
        if (strcmp(node->info->name, job->node) == 0)
            return strcmp(node->info->site, console->view->site) == 0;
    return false;
}

static void set_job_operand(struct console *console, const struct view_job *job)
{
    struct dialog *dialog = &console->dialog;

    snprintf(dialog->subject, sizeof(dialog->subject), "job %" PRIu64 " of %s (%.64s)",
             job->place.id, job->user, job->name);
    if (runs_as_guest_here(console, job)) {
        snprintf(dialog->operand, sizeof(dialog->operand), "%" PRIu64, job->place.id);
        return;
    }
    snprintf(dialog->operand, sizeof(dialog->operand), "%s",
             console_job_ref(console->view, job->place.id).text);
    dialog->group_id = has_siblings(console->view, job) ? job->group_id : 0;
}

/* Fills in the dialog's operand and subject. Returns false if the action does not suit the row. */
static bool set_operand(struct console *console, struct subject subject)
{
    struct dialog *dialog = &console->dialog;
    enum target target = dialog->action->target;
    const struct view_job *job = view_job(console->view, subject.job_id);
    const char *name = target == ON_NODE ? subject.node : subject.account;

    if (target == ON_GRID)
        return true;
    if (target == ON_JOB ? !job : !name)
        return false;
    if (target == ON_JOB) {
        set_job_operand(console, job);
        return true;
    }

    snprintf(dialog->operand, sizeof(dialog->operand), "%s", name);
    snprintf(dialog->subject, sizeof(dialog->subject), "%s %s",
             target == ON_NODE ? "node" : "account", name);
    return true;
}

static size_t add_words(const char **words, size_t count, char *text)
{
    char *rest;

    for (char *word = strtok_r(text, " ", &rest); word && count < MOST_WORDS;
         word = strtok_r(NULL, " ", &rest))
        words[count++] = word;
    return count;
}

static void run(struct console *console)
{
    struct dialog *dialog = &console->dialog;
    const struct action *action = dialog->action;
    struct running_action *running = console->running;
    const char *words[MOST_WORDS + 1] = {0};
    char command[TYPED_BYTES];

    dialog->kind = DIALOG_NONE;
    while (running->action)
        if (++running == console->running + MOST_RUNNING_ACTIONS) {
            console_set_message(console, true, "Not done: too many earlier actions are unfinished");
            return;
        }
    snprintf(command, sizeof(command), "%s %s", action->command, dialog->operand);

    size_t count = add_words(words, 0, command);

    if (!action->value_option) {
        add_words(words, count, dialog->typed);
    } else if (*dialog->typed) {
        words[count] = action->value_option;
        words[count + 1] = dialog->typed;
    }
    running->action = action;
    memcpy(running->subject, dialog->subject, sizeof(running->subject));
    console_set_message(console, false, "%s %s…", action->verb, running->subject);
    subcommand_start(&running->child, words, true);
    if (!running->child.pid)
        action_read(console, running);
}

static void confirm_or_run(struct console *console)
{
    struct dialog *dialog = &console->dialog;

    int64_t row_gone_us = console->listings[console->open_tab].row_gone_us;
    bool row_has_just_gone =
        row_gone_us && !dialog->action->value && clock_steady_us() - row_gone_us < ROW_GONE_US;

    dialog->was_shown = false;
    if (dialog->action->needs_confirmation || dialog->group_id || row_has_just_gone)
        dialog->kind = DIALOG_CONFIRM;
    else
        run(console);
}

bool action_begin(struct console *console, int key, struct subject subject)
{
    static const char *const wanted[] = {"a running or waiting job", "a node, in the GPUs tab",
                                         "one of your site's users, in the Users tab"};
    const struct action *missed = NULL;

    for (const struct action *action = actions; action < actions + ARRAY_LEN(actions); action++) {
        if (action->key != key)
            continue;
        console->dialog = (struct dialog){.action = missed = action};
        if (!console->is_operator || !set_operand(console, subject))
            continue;
        if (action->value)
            console->dialog.kind = DIALOG_VALUE;
        else
            confirm_or_run(console);
        return true;
    }
    if (missed && !console->is_operator)
        console_set_message(console, true,
                            "You are not an operator, so this is read-only. See: gpool %s --help",
                            missed->command);
    else if (missed)
        console_set_message(console, true, "Choose %s", wanted[missed->target]);
    return missed != NULL;
}

void action_draw_question(struct dialog *dialog, struct pen above, struct pen below)
{
    const struct action *action = dialog->action;

    dialog->was_shown = true;
    pen_print(&above, STYLE_KEY, "%s %s", action->verb, dialog->subject);
    if (dialog->kind == DIALOG_VALUE) {
        pen_print(&below, STYLE_PLAIN, "%s: ", action->value);
        pen_put_typed(&below, dialog->typed);
        return;
    }
    pen_print(&above, STYLE_KEY, "%s%s?", *dialog->typed ? ": " : "", dialog->typed);
    pen_put(&below, STYLE_STRONG,
            dialog->group_id ? "y this task, a all of its array, n no" : "y yes, n no");
}

void action_accept_value(struct console *console)
{
    if (*console->dialog.typed || console->dialog.action->value_option)
        confirm_or_run(console);
    else
        console->dialog.kind = DIALOG_NONE;
}

void action_answer(struct console *console, int key)
{
    struct dialog *dialog = &console->dialog;
    bool is_all = key == 'a' && dialog->group_id;

    /*
     * A key that comes before the question is drawn is part of a paste that the terminal did not
     * mark, and so are the keys after it.
     */
    if (!dialog->was_shown) {
        screen_discard_keys();
        key = PRESS_NONE;
        is_all = false;
    }

    if (is_all) {
        snprintf(dialog->operand, sizeof(dialog->operand), "%" PRIu64, dialog->group_id);
        snprintf(dialog->subject, sizeof(dialog->subject), "all of %" PRIu64, dialog->group_id);
    }
    if (is_all || key == 'y' || key == 'Y') {
        run(console);
        return;
    }
    dialog->kind = DIALOG_NONE;
    console_set_message(console, false, "Nothing was changed");
}

void action_read(struct console *console, struct running_action *running)
{
    struct subcommand *child = &running->child;

    if (child->pid)
        subcommand_read(child, KEPT_BYTES);
    if (child->pid)
        return;

    const char *text = buffer_text(&child->output),
               *name = "gpool: ", *message = strstr(text, name);
    const char *line = message ? message + strlen(name) : text;

    /* A command that succeeds may still warn, for example that the job will stop only later. */
    if (child->has_failed || (message && running->action->target != ON_GRID)) {
        console_set_message(console, true, "%.*s", (int)strcspn(line, "\n"), line);
    } else if (running->action->target == ON_GRID) {
        console_set_message(console, false, "Copy the whole token; line breaks in it are ignored");
        page_show_text(&console->page, running->action->done, text);
    } else {
        console_set_message(console, false, "%s %s", running->action->done, running->subject);
    }
    subcommand_free(child);
    running->action = NULL;
}
