#include "tools/map/stats.h"

#include <jansson.h>

#include "base/clock.h"

static json_t *json_of_datagrams(const struct replica_set *set)
{
    struct datagram_counts sum = {0};

    for (int link = TASK_LINK_XDP; link <= TASK_LINK_UDP; link++) {
        const struct datagram_counts *counts =
            set->ports[link] ? &set->ports[link]->counts : &(struct datagram_counts){0};

        sum.xdp_received += counts->xdp_received;
        sum.xdp_sent += counts->xdp_sent;
        sum.kernel_received += counts->kernel_received;
        sum.kernel_sent += counts->kernel_sent;
        sum.retransmitted += counts->retransmitted;
        sum.refused += counts->refused;
    }
    return json_pack("{sIsIsIsIsIsI}", "xdp_received", (json_int_t)sum.xdp_received, "xdp_sent",
                     (json_int_t)sum.xdp_sent, "kernel_received", (json_int_t)sum.kernel_received,
                     "kernel_sent", (json_int_t)sum.kernel_sent, "retransmitted",
                     (json_int_t)sum.retransmitted, "refused", (json_int_t)sum.refused);
}

bool map_stats_write(FILE *file, const struct task_client *client, uint64_t failures)
{
    json_t *links = json_object(), *replicas = json_array();

    for (int link = 0; link < TASK_LINK_COUNT; link++)
        if (client->served[link])
            json_object_set_new(links, task_link_names[link],
                                json_integer((json_int_t)client->served[link]));
    VEC_EACH (replica, client->set.replicas)
        json_array_append_new(replicas, json_pack("{sIsI}", "id", (json_int_t)(*replica)->job_id,
                                                  "tasks", (json_int_t)(*replica)->served));

    json_t *stats = json_pack(
        "{sssIsfsfsfsIsososo}", "link", task_client_link(client), "tasks",
        (json_int_t)client->window.taken, "seconds",
        client->first_sent_ns ? (double)(clock_steady_ns() - client->first_sent_ns) / 1e9 : 0,
        "p50_us", histogram_quantile_ns(&client->histogram, 0.5) / 1000, "p99_us",
        histogram_quantile_ns(&client->histogram, 0.99) / 1000, "failed", (json_int_t)failures,
        "links", links, "replicas", replicas, "datagrams", json_of_datagrams(&client->set));
    bool is_written = json_dumpf(stats, file, JSON_REAL_PRECISION(6)) == 0 && fputc('\n', file) > 0;

    json_decref(stats);
    return fclose(file) == 0 && is_written;
}
