/* Parses a job's script: its directives in the client, and its interpreter line in the worker. */
#include "tests/fuzz/samples.h"
#include "tools/jobspec/directives.h"
#include "tools/jobspec/draft.h"
#include "tools/jobspec/script_warnings.h"

void fuzz_seeds(struct arena *arena)
{
    seed_text("echo hello\n");
    seed_text("#!/bin/sh\n#SBATCH -G 1\ntrue\n");
    seed_text("\xef\xbb\xbf\r\n #! /usr/bin/env \t python3 -u \r\nprint(1)\r\n");
    seed_text(
        "#SBATCH -J 'a b' --gres=gpu:a100:2,nvme:9 -n2 -c 3 # why\n#SBATCH --mem\n#SBATCH 1.5G\n"
        "#GPOOL \u2013time = 5 -C (a|b)&c -x n[1-2] --export=ALL,A='1,2' --gpu-bind=map_gpu:1,0\n"
        " #SBATCH -H\n#SBTACH -H\ncat <<E\nE\nCUDA_VISIBLE_DEVICES=0\n");
    seed_text(
        "#SBATCH --mail-type=END,FAIL --ntasks-per-gpu=2 -G 2 --mem-per-gpu=1T -a 1-9:2 --nice\n");
    seed_text("#! \rtrue\r");
    seed_text(arena_printf(arena, "#!/%04090d -x\n", 0));
}

static void try_directives(struct arena *arena, const char *script)
{
    const char *values[JOB_OPTION_COUNT] = {0};
    struct error error = {0};
    JobSpec *spec = NULL;

    script_warn(script, "script", false);
    if (accepted(!directives_read(arena, script, "script", values, &error), &error) &&
        accepted((spec = job_spec_from_options(arena, values, (char *[]){"script"}, 1, &error)),
                 &error))
        check_spec(arena, spec);
}

void fuzz_one(struct arena *arena, blob input)
{
    struct draft draft = {.context = JOB_CONTEXT__INIT};
    JobSpec spec = JOB_SPEC__INIT;
    Resources resources = RESOURCES__INIT;
    blob name = blob_of_text("script");
    struct error error = {0};

    spec.resources = &resources;
    spec.argv = &name;
    spec.n_argv = 1;
    if (accepted(draft_read_script(&draft, fuzz_file("script", input), &error), &error)) {
        REQUIRE(draft.context.script.len && draft.context.script.len <= input.len);
        REQUIRE(context_validate(&draft.context, &error));
        check_launch(arena, &spec, &draft.context);
        try_directives(arena, draft.script);
    }
    /* A client other than gpool could send the script without these checks. */
    draft.context.script = input;
    if (accepted(context_validate(&draft.context, &error), &error))
        check_launch(arena, &spec, &draft.context);
    draft_free(&draft);
}
