/* gpool setup: makes this machine's broker or worker a systemd service. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/daemon.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/auth/move_notice.h"
#include "proto/auth/token.h"
#include "tools/client/system_tools.h"
#include "tools/daemons/services.h"
#include "tools/gpool/commands.h"

#define ACCOUNT "gpool"
#define RULES SERVICES_FOLDER "/rules.ini"
#define FIRST_RULES                                                                                \
    "; The grid's rules: see reference/rules.md in gpool's manual.\n"                              \
    "; Without rules there are no limits or prices.\n"                                             \
    "; After a change, run: gpool admin reload\n\n[grid]\npolicy = ordinal\n"

struct words {
    const char **items; /* ending in NULL */
    size_t count;
};

static struct words words_with(struct arena *arena, struct words start, const char *const *more)
{
    size_t count = 0;

    while (more[count])
        count++;

    struct words all = {ARENA_ARRAY(arena, const char *, start.count + count + 1), start.count};

    for (size_t i = 0; i < start.count; i++)
        all.items[i] = start.items[i];
    while (*more)
        all.items[all.count++] = *more++;
    return all;
}

/*
 * Runs a program, as `account` unless that is NULL, and returns its exit status. The program prints
 * its own errors.
 */
static int run(const char *const *argv, int input_fd, const struct passwd *account)
{
    pid_t pid = fork();
    int status;

    if (pid == 0) {
        if (input_fd >= 0)
            dup2(input_fd, STDIN_FILENO);
        if (account && (setgroups(0, NULL) != 0 || setgid(account->pw_gid) != 0 ||
                        setuid(account->pw_uid) != 0))
            die("cannot become %s: %s", account->pw_name, strerror(errno));
        execvp(argv[0], (char *const *)argv);
        die("cannot run %s%s: %s", argv[0], account ? " as the account " ACCOUNT : "",
            strerror(errno));
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        die("cannot run %s: %s", argv[0], strerror(errno));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static bool systemctl(const char *verb, const char *unit)
{
    return run(WORDS("systemctl", "--quiet", verb, unit), -1, NULL) == 0;
}

static bool prepare(const struct service *service, struct path *program, struct error *error)
{
    if (geteuid() != 0)
        return FAIL(error, "a service needs root; use sudo, or 'gpool up' for a grid of your own");
    if (!path_exists("/run/systemd/system"))
        return FAIL(error,
                    "systemd does not run here; use 'gpool up', or have your service "
                    "manager start %s",
                    service->name);
    /*
     * The service will run in /, so a relative path in its options should fail now and not later.
     */
    if (chdir("/") != 0)
        return FAIL(error, "cannot leave the current directory: %s", strerror(errno));
    umask(S_IWGRP | S_IWOTH);
    return spawn_find_program(service->name, program, error) &&
           (folders_make_above(service->options, 0755) ||
            FAIL(error, "cannot create " SERVICES_FOLDER ": %s", strerror(errno)));
}

/*
 * The path of a file in lib/ of the installation that `program` belongs to; empty if it is missing.
 */
static struct path installed_file(const struct path *program, const char *folder, const char *name)
{
    int prefix_len = (int)(strlen(program->text) - strlen(path_base(program->text)));
    struct path path = path_format("%.*s../lib/%s/%s", prefix_len, program->text, folder, name),
                real;

    return realpath(path.text, real.text) ? real : (struct path){""};
}

static bool write_public(const char *path, const char *text, struct error *error)
{
    return file_write(path, text, strlen(text), error) &&
           (chmod(path, 0644) == 0 || FAIL(error, "cannot share %s: %s", path, strerror(errno)));
}

static bool write_options(struct context *context, const struct service *service,
                          const char *const *options)
{
    const char *line = "";

    for (; *options; options++)
        line = arena_printf(&context->arena,
                            **options && !strpbrk(*options, " \t") ? "%s%s%s" : "%s%s\"%s\"", line,
                            *line ? " " : "", *options);
    return write_public(service->options,
                        arena_printf(&context->arena,
                                     "# See '%s --help'. After a change: systemctl restart %s\n"
                                     "OPTIONS='%s'\n",
                                     service->name, service->name, line),
                        &context->error);
}

static int start(struct context *context, const struct service *service, const struct path *program)
{
    const char *name = service->name, *unit = arena_printf(&context->arena, "%s.service", name);
    /*
     * Enable the unit by its path if possible, because systemd searches only /usr and /usr/local.
     */
    struct path file = installed_file(program, "systemd/system", unit);

    if (!systemctl("enable", *file.text ? file.text : unit) || !systemctl("restart", unit)) {
        error_set(&context->error, "%s did not start; see 'journalctl -u %s' and %s", name, name,
                  service->options);
        return context_fail(context);
    }
    log_line("%s is running, and will start at boot; its options are in %s", name,
             service->options);
    return EXIT_SUCCESS;
}

static const struct passwd *prepare_account(const struct path *program, struct error *error)
{
    const char *state = broker_service.state;

    if (!getpwnam(ACCOUNT))
        run(WORDS("systemd-sysusers", installed_file(program, "sysusers.d", "gpool.conf").text), -1,
            NULL);

    const struct passwd *account = getpwnam(ACCOUNT);

    if (!account)
        error_set(error, "cannot create the account " ACCOUNT "; install gpool, or add it by hand");
    else if (!folder_make_private(state, error))
        return NULL;
    else if (chown(state, account->pw_uid, account->pw_gid) != 0)
        error_set(error, "cannot give %s to " ACCOUNT ": %s", state, strerror(errno));
    else
        return account;
    return NULL;
}

/* Moves the state that `gpool admin leave` made to the service's folder, which must be empty. */
static int adopt_broker(struct context *context, const char *from, const struct path *program,
                        const struct passwd *account)
{
    const struct service *service = &broker_service;
    struct error *error = &context->error;
    const char *owner = arena_printf(&context->arena, "%u:%u", account->pw_uid, account->pw_gid);
    const char *rules = arena_printf(&context->arena, "%s/rules.ini", service->state);
    bool is_in_place = strcmp(from, service->state) == 0;

    if (!path_exists(path_format("%s/store.mdb", from).text) || member_exists(from))
        error_set(error, "%s holds no broker; give the folder that 'gpool admin leave' made", from);
    else if (!is_in_place && daemon_lock_holder(from))
        error_set(error, "process %d runs the broker in %s; stop it first",
                  (int)daemon_lock_holder(from), from);
    else if (!is_in_place && rmdir(service->state) != 0)
        error_set(error,
                  "%s holds another broker; once no member needs that one, stop it and move the "
                  "folder away",
                  service->state);
    else if ((!is_in_place && run(WORDS("mv", "-T", "--", from, service->state), -1, NULL) != 0) ||
             run(WORDS("chown", "-hR", owner, service->state), -1, NULL) != 0)
        return EXIT_FAILURE;
    else if (write_options(context, service,
                           path_exists(rules) ? WORDS("--config", rules)
                                              : (const char *const[]){NULL}))
        return start(context, service, program);
    return context_fail(context);
}

static int setup_broker(struct context *context, int argc, char **argv)
{
    enum {
        LISTEN,
        ADVERTISE,
        SITE,
        FROM,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [LISTEN] = {"listen", 0, "HOST:PORT",
                    "like 0.0.0.0:7717 (default: 127.0.0.1:7717, this machine only)"},
        [ADVERTISE] = {"advertise", 0, "HOST:PORT",
                       "the broker's address for other machines, which goes into tokens"},
        [SITE] = {"site", 0, "NAME", "the first site's name (default: home)"},
        [FROM] = {"from", 0, "DIR",
                  "start no new grid, but take over what 'gpool admin leave' made"},
    };
    static const struct usage usage = {
        "gpool setup broker",
        "[OPTIONS]",
        "Start a grid: run the broker as a service under the account " ACCOUNT ", and print the\n"
        "token with which its first operator joins. The rules go in " RULES ".",
        "sudo gpool setup broker --listen 0.0.0.0:7717",
        flags,
        ARRAY_LEN(flags)};
    const char *values[ARRAY_LEN(flags)] = {0};
    const struct service *service = &broker_service;
    struct arena *arena = &context->arena;
    const struct passwd *account;
    struct path program;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (values[FROM] && (values[LISTEN] || values[ADVERTISE] || values[SITE]))
        usage_error(&usage, "--from takes the addresses and the site's name from that folder");

    struct path from;

    if (values[FROM] && !realpath(values[FROM], from.text))
        usage_error(&usage, "--from: %s: %s", values[FROM], strerror(errno));
    if (!prepare(service, &program, &context->error) ||
        !(account = prepare_account(&program, &context->error)))
        return context_fail(context);
    if (values[FROM])
        return adopt_broker(context, from.text, &program, account);
    if (!path_exists(RULES) && !write_public(RULES, FIRST_RULES, &context->error))
        return context_fail(context);

    struct words init = words_with(arena, (struct words){0},
                                   WORDS(program.text, "--state", service->state, "--init"));

    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        if (values[i])
            init = words_with(arena, init,
                              WORDS(arena_printf(arena, "--%s", flags[i].name), values[i]));

    /* The broker stores these addresses in its state, so they need not be in the options file. */
    int status = run(init.items, -1, account);

    if (status != 0)
        return status;
    if (!path_exists(service->options) &&
        !write_options(context, service, WORDS("--config", RULES)))
        return context_fail(context);
    return start(context, service, &program);
}

static int join_worker(struct context *context, const struct path *program, const char *token,
                       const char *const *options)
{
    const struct service *service = &worker_service;
    struct words join =
        words_with(&context->arena, (struct words){0},
                   WORDS(program->text, "--state", service->state, "--join", "-", "--join-only"));
    int token_fd = memory_file(token, strlen(token), &context->error);

    if (token_fd < 0)
        return context_fail(context);

    bool was_running = systemctl("is-active", service->name) && systemctl("stop", service->name);
    int status = run(words_with(&context->arena, join, options).items, token_fd, NULL);

    close(token_fd);
    if (status != 0 && was_running && systemctl("start", service->name))
        log_line("%s runs as before", service->name);
    return status;
}

static int setup_worker(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool setup worker", "TOKEN [WORKER'S OPTIONS]",
        "Join this machine to a grid, and run its worker as a service. The token is from 'gpool\n"
        "admin invite worker', and - reads it from standard input. 'gpool-worker --help' lists\n"
        "the options. Run this again to change the options; running jobs are not disturbed.\n"
        "After the site has moved, the text from 'gpool admin notice' can stand for the token.",
        "sudo gpool setup worker \"$TOKEN\" --guests 200000-200999", .stop_at_operand = true};
    char **words = flags_parse(&usage, argc, argv, NULL, 1, argc).words;
    const char *const *options = (const char *const *)words + 1;
    struct path program;

    for (const char *const *each = options; *each; each++) {
        if (strpbrk(*each, "'\"\\\n"))
            usage_error(&usage, "'%s' has a quote, a backslash or a line break", *each);
        if (text_starts_with(*each, "--st"))
            usage_error(&usage, "the service's state is always in %s", worker_service.state);
    }

    const char *token = token_argument(&context->arena, words[0], &context->error);

    if (!token ||
        !(text_is_move_notice(token) || token_parse(&context->arena, token, &context->error)) ||
        !prepare(&worker_service, &program, &context->error))
        return context_fail(context);

    int status = join_worker(context, &program, token, options);

    if (status != 0)
        return status;
    return write_options(context, &worker_service, options)
               ? start(context, &worker_service, &program)
               : context_fail(context);
}

int command_setup(struct context *context, int argc, char **argv)
{
    static const struct menu_item items[] = {
        {"broker", setup_broker, "start a new grid here, and print its first operator's token",
         "Commands"},
        {"worker", setup_worker, "join this machine to a grid"},
    };
    static const struct menu menu = {"gpool setup", "Run a daemon as a systemd service.",
                                     "sudo gpool setup broker --listen 0.0.0.0:7717", items,
                                     ARRAY_LEN(items)};

    return menu_run(&menu, context, argc, argv);
}
