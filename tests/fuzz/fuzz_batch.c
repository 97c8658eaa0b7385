/* Parses batch files, which also exercises shell words, flags and every job option. */
#include "tests/fuzz/samples.h"
#include "tools/jobspec/draft.h"

void fuzz_seeds(struct arena *arena)
{
    (void)arena;
    seed_text("-- true\n");
    seed_text(
        "# sweep\n-G a100:2 -t 1-12:00:00 --mem=1.5G -c4 -- python 'a b' \"c\\\"$\" \\\n d\n");
    seed_text("--gres gpu:l40:1 --gpu-mem 40G -p l40 -N 1 -H -- a\r\n--gres=gpu -- b\r\n");
    seed_text("--estimate a100=10m,l40=25m --estimate 1h --site home,away -- a\n");
    seed_text("-J n\xc3\xa9\xc2\xa0-D /data -o %x-%5j.out -e '%u/%A_%a\\%' -- a\n");
    seed_text("--gres none --array 0-9 --json -- a | b\n");
    seed_text("--dependency 3 -- a\n");
    seed_text("--gpsu 1 --hold=1 --help -t");
}

void fuzz_one(struct arena *arena, blob input)
{
    const char *defaults[JOB_OPTION_COUNT] = {[OPTION_GPUS] = "1", [OPTION_TIME] = "5"};
    struct draft draft = {.context = JOB_CONTEXT__INIT};
    struct error error = {0};

    if (accepted(draft_read_batch(&draft, fuzz_file("batch", input), defaults, &error), &error))
        REQUIRE(draft.specs.len);
    VEC_EACH (packed, draft.specs) {
        /* The broker must accept every spec that the client accepts. */
        const JobSpec *spec = spec_unpack(arena, *packed, &error);

        REQUIRE(spec && !spec->n_array);
        check_spec(arena, spec);
    }
    draft_free(&draft);
}
