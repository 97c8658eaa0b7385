/* A job's script, from the user's file to the interpreter that the worker takes from it. */
#include "tests/fuzz/samples.h"
#include "tools/client/draft.h"

void fuzz_seeds(struct arena *arena)
{
    seed_text("echo hello\n");
    seed_text("#!/bin/sh\n#SBATCH -G 1\ntrue\n");
    seed_text("\xef\xbb\xbf\r\n #! /usr/bin/env \t python3 -u \r\nprint(1)\r\n");
    seed_text("#! \rtrue\r");
    seed_text(arena_printf(arena, "#!/%04090d -x\n", 0));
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
    }
    /* Another client may send it as it is. */
    draft.context.script = input;
    if (accepted(context_validate(&draft.context, &error), &error))
        check_launch(arena, &spec, &draft.context);
    draft_free(&draft);
}
