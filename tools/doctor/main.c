/* `gpool doctor`'s command line. It runs the checks, and prints their findings. */
#include <string.h>

#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "tools/doctor/doctor.h"
#include "tools/print/json_out.h"
#include "tools/print/menu.h"
#include "tools/print/table.h"

enum {
    STATE,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [STATE] = {"state", 0, "DIR",
               "check this daemon's folder instead of the services'; may be repeated",
               .repeats = true},
    [JSON] = {"json", 0, NULL, "print JSON"},
};

static const struct usage usage = {
    "gpool doctor",
    "[--state DIR] [--json]",
    "Check this machine's keys, daemons, connection to the broker, sealing key, clock, disk, GPU\n"
    "driver, cgroups and sandbox, and name a remedy for each fault. A problem makes it fail; a\n"
    "warning does not.",
    "sudo gpool doctor",
    flags,
    FLAG_COUNT,
};

/* The order matters: the broker check needs the keys, and the next two need the broker. */
static const struct {
    const char *name;
    check *run;
} checks[] = {
    {"keys", check_keys},       {"daemons", check_daemons}, {"broker", check_broker},
    {"sealing", check_sealing}, {"clock", check_clock},     {"disk", check_disk},
    {"driver", check_driver},   {"cgroups", check_cgroups}, {"sandbox", check_sandbox},
};

static const char *const status_names[] = {"ok", "skipped", "warning", "problem"};

static size_t count_of(const struct doctor *doctor, enum finding_status status)
{
    size_t count = 0;

    VEC_EACH (finding, doctor->findings)
        count += finding->status == status;
    return count;
}

static void print_json(const struct doctor *doctor)
{
    size_t count = 0;

    VEC_EACH (finding, doctor->findings)
        json_print_item(count++, json_pack("{sssssoso}", "check", finding->check, "status",
                                           status_names[finding->status], "finding",
                                           json_text_or_null(finding->text), "remedy",
                                           json_text_or_null(finding->remedy)));
    json_end_list(count);
}

static void print_text(const struct doctor *doctor)
{
    size_t problems = count_of(doctor, FINDING_PROBLEM),
           warnings = count_of(doctor, FINDING_WARNING);
    struct table table;

    table_start_plain(&table, 3);
    VEC_EACH (finding, doctor->findings) {
        table_cell(&table, "%s",
                   finding->status == FINDING_PROBLEM ? "PROBLEM" : status_names[finding->status]);
        table_cell(&table, "%s", finding->check);
        table_cell(&table, "%s", finding->text);
        if (!*finding->remedy)
            continue;
        table_cell(&table, "%s", "");
        table_cell(&table, "%s", "");
        table_cell(&table, "remedy: %s", finding->remedy);
    }
    table_print(&table);
    printf("\n%zu problem%s, %zu warning%s\n", problems, plural(problems), warnings,
           plural(warnings));
}

int main(int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct doctor doctor = {0};
    struct error error;

    flags_parse(&usage, argc, argv, values, 0, 0);
    crypto_start();
    if (!doctor_find_folders(&doctor, values[STATE], &error))
        usage_bad_value(&usage, STATE, &error);
    for (size_t i = 0; i < ARRAY_LEN(checks); i++) {
        doctor.check = checks[i].name;
        checks[i].run(&doctor);
    }
    (values[JSON] ? print_json : print_text)(&doctor);

    int status = count_of(&doctor, FINDING_PROBLEM) ? EXIT_FAILURE : EXIT_SUCCESS;

    VEC_EACH (folder, doctor.folders)
        member_free(&folder->member);
    VEC_FREE(doctor.folders);
    VEC_FREE(doctor.findings);
    arena_free(&doctor.arena);
    return menu_finish(status);
}
