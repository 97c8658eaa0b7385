/* The entry point of gpool-slurm, which runs the front end by whose name it was called. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os/standard_streams.h"
#include "tools/slurm/front_ends.h"

int main(int argc, char **argv)
{
    static const struct menu_item front_ends[] = {
        {"sacct", sacct_main},     {"sacctmgr", sacctmgr_main}, {"sbatch", sbatch_main},
        {"scancel", scancel_main}, {"scontrol", scontrol_main}, {"sinfo", sinfo_main},
        {"squeue", squeue_main},   {"srun", srun_main}};
    struct context context = {0};

    /* Other tools read the second word, the version, to choose which flags they pass. */
    if (argc == 2 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0))
        return puts("slurm 22.05.0 (a front end of gpool " GPOOL_VERSION ")") < 0;
    standard_streams_reserve();
    crypto_start();
    for (size_t i = 0; argc && i < ARRAY_LEN(front_ends); i++)
        if (strcmp(path_base(argv[0]), front_ends[i].name) == 0)
            return context_finish(&context, front_ends[i].run(&context, argc, argv));
    log_line(
        "call it as sbatch, squeue or another name in the folder that 'gpool slurm-path' prints");
    return EXIT_USAGE;
}
