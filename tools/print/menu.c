#include "tools/print/menu.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

static void print_help(const struct menu *menu, FILE *out)
{
    fprintf(out, "Usage: %s COMMAND [OPTIONS]\n\n%s\n", menu->command, menu->summary);
    for (const struct menu_item *item = menu->items; item < menu->items + menu->count; item++) {
        if (item->heading)
            fprintf(out, "\n%s:\n", item->heading);
        fprintf(out, "  %-13s %s\n", item->name, item->summary);
    }
    fprintf(out, "\nEvery command has --help.\n\nExample:\n  %s\n", menu->example);
}

int menu_run(const struct menu *menu, struct context *context, int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    bool help = strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;

    if (argc < 2 || (help && argc == 2)) {
        print_help(menu, help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (help) {
        name = argv[1] = argv[2];
        argv[2] = "--help";
    }
    for (size_t i = 0; i < menu->count; i++)
        if (strcmp(name, menu->items[i].name) == 0)
            return menu->items[i].run(context, argc - 1, argv + 1);
    for (size_t i = 0; i < menu->count; i++) {
        if (text_resembles(name, menu->items[i].name)) {
            log_line("unknown command '%s' (did you mean '%s'?); see '%s --help'", name,
                     menu->items[i].name, menu->command);
            return EXIT_USAGE;
        }
    }
    log_line("unknown %s '%s'; see '%s --help'", *name == '-' ? "option" : "command", name,
             menu->command);
    return EXIT_USAGE;
}

int menu_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write the output: %s", strerror(errno));
    return EXIT_FAILURE;
}
