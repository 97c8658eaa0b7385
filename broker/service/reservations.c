#include "broker/service/reservations.h"

#include <string.h>

bool reservations_delete(struct broker *broker, const char *name)
{
    store_delete(broker->store, TABLE_RESERVATIONS, key_of_text(name));
    return core_drop_reservation(broker->core, name);
}

void reservations_delete_past(struct broker *broker)
{
    for (size_t i = core_reservation_count(broker->core); i-- > 0;)
        if (core_reservation(broker->core, i)->end_us <= broker->now_us)
            reservations_delete(
                broker, arena_strdup(&broker->arena, core_reservation(broker->core, i)->name));
}

void reservations_delete_of_site(struct broker *broker, const char *site)
{
    for (size_t i = core_reservation_count(broker->core); i-- > 0;) {
        const Reservation *terms = core_reservation(broker->core, i);

        if (strcmp(name_split(terms->made_by).site, site) == 0)
            reservations_delete(broker, arena_strdup(&broker->arena, terms->name));
    }
}
