/* A task client's load balancing and window, and the ring against a peer that breaks its rules. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/tasks/ring.h"
#include "tests/unit/random.h"
#include "tools/tasks/balancer.h"
#include "tools/tasks/histogram.h"
#include "tools/tasks/window.h"

#define MILLISECOND_NS INT64_C(1000000)

TestSuite(tasks, .timeout = 60);

struct sharing {
    struct replica_load replica_loads[2];
    int64_t now_ns, done_ns[2];
    uint32_t served[2];
};

/* Simulates `count` tasks on two replicas with these service times. Returns how long they took. */
static int64_t share_out(struct sharing *all, uint32_t count, const int64_t service_ns[2])
{
    struct replica_load *replica_loads[] = {&all->replica_loads[0], &all->replica_loads[1]};
    int64_t began_ns = all->now_ns;

    all->served[0] = all->served[1] = 0;
    replica_loads[0]->is_reachable = replica_loads[1]->is_reachable = true;
    for (uint32_t waiting = count; all->served[0] + all->served[1] < count;) {
        for (int i; waiting && (i = balancer_choose(replica_loads, 2, waiting, all->now_ns)) >= 0;
             waiting--) {
            all->done_ns[i] =
                replica_loads[i]->backlog ? all->done_ns[i] : all->now_ns + service_ns[i];
            balancer_note_task(replica_loads[i], all->now_ns);
        }

        int next = !replica_loads[0]->backlog ||
                   (replica_loads[1]->backlog && all->done_ns[1] < all->done_ns[0]);

        all->now_ns = all->done_ns[next];
        all->done_ns[next] += service_ns[next];
        all->served[next]++;
        balancer_note_results(replica_loads[next], 1, service_ns[next], all->now_ns);
    }
    return all->now_ns - began_ns;
}

Test(tasks, replicas_get_work_by_their_speed_at_any_scale)
{
    for (int64_t fast_ns = 1000; fast_ns <= 10000 * MILLISECOND_NS; fast_ns *= 10) {
        for (int64_t ratio = 1; ratio <= 27; ratio *= 3) {
            struct sharing all = {0};
            int64_t took_ns = share_out(&all, 2800, (int64_t[]){ratio * fast_ns, fast_ns});

            cr_assert(llabs(all.served[0] - 2800 / (ratio + 1)) <= 2, "%u", all.served[0]);
            cr_assert(took_ns <= (2800 * ratio / (ratio + 1) + ratio) * fast_ns);
        }
    }
}

Test(tasks, the_shares_follow_a_change_of_speed)
{
    struct sharing all = {0};

    share_out(&all, 4000, (int64_t[]){MILLISECOND_NS, 3 * MILLISECOND_NS});
    share_out(&all, 4000, (int64_t[]){3 * MILLISECOND_NS, MILLISECOND_NS});
    cr_assert(abs((int)all.served[1] - 3000) < 50, "%u", all.served[1]);

    /* Tasks sent one at a time all go to the faster replica, except for a rare try of the other. */
    uint32_t late_share = 0;

    for (int i = 0; i < 2000; i++) {
        share_out(&all, 1, (int64_t[]){MILLISECOND_NS / 2, MILLISECOND_NS});
        late_share += i >= 1500 && all.served[0];
    }
    cr_assert(late_share > 490, "%u", late_share);
}

static void answer_first(struct window *window, struct sent_tasks *line, uint64_t poison)
{
    uint64_t negated = ~line->first;

    cr_assert(memcmp(window->tasks[line->first & window->mask].bytes.data, &line->first, 8) == 0);
    if (line->first != poison) {
        window_answer(window, line, &negated, sizeof(negated), false);
        return;
    }
    line->first_has_begun = window->tasks[poison & window->mask].is_watched;
    window_requeue(window, line, true);
}

Test(tasks, each_result_is_handed_back_once_and_in_order_and_only_the_poison_fails)
{
    for (uint64_t seed = 1; seed <= 50; seed++) {
        uint64_t state = seed, poison = random_below(&state, 300);
        struct sent_tasks lines[3] = {0};
        struct window window;

        window_init(&window, 1 + random_below(&state, 40));
        for (uint64_t given = 0, back = 0; back < 300;) {
            struct sent_tasks *line = &lines[random_below(&state, 3)];
            uint32_t action = random_below(&state, 100);
            const struct task *task;

            if (action < 25 && window_has_room(&window)) {
                window_add(&window, &given, sizeof(given));
                given++;
            } else if (action < 55 && window_waiting(&window)) {
                window_send(&window, line);
            } else if (action < 80 && line->count) {
                answer_first(&window, line, poison);
            } else if (action >= 97) {
                window_requeue(&window, line, action % 2);
            } else if ((task = window_take_result(&window))) {
                cr_assert(task->has_failed == (back == poison));
                cr_assert(task->has_failed || memcmp(task->bytes.data, &(uint64_t){~back}, 8) == 0);
                back++;
            }
        }
        window_free(&window);
    }
}

Test(tasks, few_tasks_are_under_way_when_results_are_large)
{
    size_t size = (size_t)4 << 20;
    char *result = xcalloc(1, size);
    struct sent_tasks line = {0};
    struct window window;

    window_init(&window, 4096);
    while (window_has_room(&window))
        window_add(&window, "a", 1);
    window_send(&window, &line);
    window_answer(&window, &line, result, size, false);
    while (window_waiting(&window))
        window_send(&window, &line);
    cr_assert(line.count == 8);
    window_free(&window);
    free(result);
}

Test(tasks, quantiles_are_within_a_hundredth)
{
    for (int64_t unit = 1; unit < INT64_C(1) << 50; unit *= 37) {
        struct histogram *histogram = xcalloc(1, sizeof(*histogram));

        for (int64_t i = 1; i <= 1000; i++)
            histogram_add(histogram, i * unit);
        cr_assert(fabs(histogram_quantile_ns(histogram, 0.5) / 500 / (double)unit - 1) < 0.01);
        cr_assert(fabs(histogram_quantile_ns(histogram, 0.99) / 990 / (double)unit - 1) < 0.01);
        free(histogram);
    }
}

Test(tasks, a_ring_never_moves_more_than_its_buffer_whatever_its_peer_writes)
{
    static uint8_t bytes[2 * RING_BUFFER_BYTES];
    int fd = ring_memory_make(&(struct error){""}), broken = 0, moved = 0;
    struct ring_memory *memory = ring_memory_map(fd);
    uint64_t seed = 1;

    cr_assert(memory && ftruncate(fd, 0) != 0);
    for (int round = 0; round < 300; round++) {
        struct task_stream *ring =
            ring_open(memory, false, RING_EXECUTOR, socket(AF_UNIX, SOCK_STREAM, 0));
        struct ring_half *peer = &memory->halves[RING_CLIENT];
        uint64_t sent = 0;

        for (peer->written = peer->read = 0; ring->state == TASK_STREAM_OPEN;) {
            /* The counts are usually valid, so that they get far before an invalid one comes. */
            peer->written += random_below(&seed, RING_BUFFER_BYTES * 9 / 8) - UINT64_C(20000);
            peer->read = sent + random_below(&seed, RING_BUFFER_BYTES * 9 / 8) - RING_BUFFER_BYTES -
                         UINT64_C(20000);
            peer->wanted = random_below(&seed, 8);
            memory->halves[RING_EXECUTOR].written = memory->halves[RING_EXECUTOR].read = seed;

            size_t put = task_stream_write(ring, bytes, sizeof(bytes));
            size_t got = task_stream_read(ring, bytes, sizeof(bytes));

            cr_assert(put <= RING_BUFFER_BYTES && got <= RING_BUFFER_BYTES);
            moved += put && got;
            sent += put;
        }
        broken += ring->state == TASK_STREAM_BROKEN;
        task_stream_close(ring);
    }
    cr_assert(broken == 300 && moved > 100, "%d %d", broken, moved);

    int loose = memfd_create("loose", 0);

    cr_assert(ftruncate(loose, sizeof(*memory)) == 0 && !ring_memory_map(loose));
}
