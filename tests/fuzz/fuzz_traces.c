/* Parses the traces, matrices and clusters that `gpool sim` reads, and replays those it accepts. */
#include "broker/core/core.h"
#include "tests/fuzz/fuzz.h"
#include "tools/sim/matrix.h"
#include "tools/sim/report.h"

#define THROUGHPUTS "job_type\tgpus\tk80\tv100\nnet\t1\t0\t2.5\nnet\t2\t1\tNA\n"
enum {
    MOST_REPLAYED_JOBS = 20
};

void fuzz_seeds(struct arena *arena)
{
    (void)arena;
    seed_text("; MaxProcs: 8\n1 0 0 10 4 -1 -1 4 20 -1 1 1 1 -1 -1 -1 -1 -1\n2 5 0 9 8 -1 -1 8 5 "
              "-1 1 2 1 3 -1 -1 -1 -1\n");
    seed_text("Title\ntimestamp;duration;num_gpus;cluster\n09.10.2017 07:01;66,5;1;a\n13/10/2017 "
              "7:01 PM;1.234,5;16;\"b;\"\n");
    seed_text("arrival_s,run_s,estimate_s,gpus,batch,user,needs_model,send_mib\n0,9,5,1,x,u,,1\n0,"
              "20,30,1,x,u,v100,1\n");
    seed_text("net\trun\t-n\t1\t100\t0.0\t1\nnet\trun\t-n\t1\t100\t6.0\t2\n");
    seed_text("2 2 0\n1.5\n2\ninf\n4\n");
    seed_text("task,m1,m2\nt1,1,2\nt2,-,4\n");
    seed_text("[site far]\nround_trip = 5ms\nbandwidth = 1Gbit\nlends = no\n[node a]\ngpus = "
              "l40:2\ncount = 2\nsite = far\n");
}

static void replay_and_report(const struct trace *trace, const struct layout *layout)
{
    struct scenario scenario = {"as it is", ""};
    struct rules rules = rules_default();
    struct buffer page = {0};

    replay_run(&scenario.replay, trace, layout, &rules, "");
    scenario.summary = summary_of(&scenario.replay);
    REQUIRE(scenario.summary.all.jobs + scenario.summary.skipped == trace->jobs.len);
    REQUIRE(scenario.summary.utilization <= 1 + 1e-6);
    report_write(&page, &scenario, 1);
    buffer_free(&page);
    summary_free(&scenario.summary);
    replay_free(&scenario.replay);
}

void fuzz_one(struct arena *arena, blob input)
{
    static const char cluster[] = "[node a]\ngpus = v100:2\n[node b]\ngpus = k80:2\n";
    struct trace_options options = {
        arena_strdup(arena, fuzz_file("throughputs", blob_of_text(THROUGHPUTS)))};
    const char *path = arena_strdup(arena, fuzz_file("input", input));
    struct layout layout = layout_for(&(struct trace){0});
    struct error error = {0};
    struct trace trace;
    struct time_matrix matrix;

    if (accepted(matrix_read(path, 0, &matrix, &error), &error))
        time_matrix_free(&matrix);
    accepted(layout_read(&layout, path, &error), &error);
    layout_free(&layout);
    if (accepted(trace_read(&trace, path, &options, &error), &error) &&
        trace.jobs.len <= MOST_REPLAYED_JOBS) {
        layout = layout_for(&trace);
        REQUIRE(layout_read(&layout, fuzz_file("cluster", blob_of_text(cluster)), &error));
        replay_and_report(&trace, &layout);
        layout_free(&layout);
    }
    trace_free(&trace);
}
