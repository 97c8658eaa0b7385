/* Lists the grid's nodes and GPUs, and their totals, with what is free to the user who asks. */
#include <string.h>
#include <unistd.h>

#include "broker/api/availability.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/disk_space.h"
#include "store/discovery.h"

static struct viewer viewer_of(const struct request *request)
{
    const Principal *user = request->session->principal;
    bool takes_jobs = disk_has_room(request->broker, 0, 0);

    return (struct viewer){user->id, user->site,
                           takes_jobs ? NULL : "the broker's disk is full, so it takes no new job"};
}

void handle_list_nodes(const struct request *request)
{
    struct broker *broker = request->broker;
    NodeList list;

    if (!availability_prepare(request))
        return;
    core_list_nodes(broker->core, viewer_of(request), broker->now_us, request->arena, &list);
    for (size_t i = 0; i < list.n_nodes; i++)
        session_charge_rows(request->session, 1 + list.nodes[i]->inventory->n_gpus);
    reply(request, MESSAGE_OF(NODES, nodes, &list));
}

typedef VEC(struct node_gpu) node_gpus;

static void collect_gpu(void *context, uint32_t node_id, Gpu *gpu)
{
    node_gpus *found = context;

    VEC_PUSH(*found, (struct node_gpu){node_id, gpu});
}

static void name_users(struct broker *broker, GpuList *list)
{
    const Principal *user = NULL; /* kept, since the next GPU often has the same one */

    for (size_t i = 0; i < list->n_gpus; i++) {
        GpuInfo *info = list->gpus[i];

        if (!info->job_id)
            continue;

        uint32_t user_id = core_job(broker->core, info->job_id)->submission->user->id;

        if (!user || user->id != user_id)
            user = member_by_id(broker->store, &broker->arena, user_id);
        info->user = member_name(user);
        info->user_site = user->site;
    }
}

void handle_list_gpus(const struct request *request)
{
    struct broker *broker = request->broker;
    const GpuQuery *query = request->message->list_gpus;
    node_gpus found = {0};
    GpuList list;

    if (strlen(query->model) > GPU_MODEL_MAX_BYTES) {
        refuse(request, "a GPU model can have at most %d bytes", GPU_MODEL_MAX_BYTES);
        return;
    }
    discovery_find_gpus(broker->store, request->arena, query->model, query->min_mem_mib,
                        collect_gpu, &found);
    session_charge_rows(request->session, found.len);
    if (availability_prepare_gpus(request, found.items, found.len)) {
        core_list_gpus(broker->core, viewer_of(request), query, found.items, found.len,
                       broker->now_us, request->arena, &list);
        name_users(broker, &list);
        reply(request, MESSAGE_OF(GPUS, gpus, &list));
    }
    VEC_FREE(found);
}

void handle_summarize(const struct request *request)
{
    struct broker *broker = request->broker;
    Summary summary;

    if (!availability_prepare(request))
        return;
    core_summarize(broker->core, viewer_of(request), broker->now_us, request->arena, &summary);
    summary.pid = (uint32_t)getpid();
    session_charge_rows(request->session, summary.nodes / REQUEST_ROWS);
    reply(request, MESSAGE_OF(SUMMARY, summary, &summary));
}
