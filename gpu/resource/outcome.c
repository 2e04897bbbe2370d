#include "gpu/resource/outcome.h"

enum { FAILURES_KEPT = 4096 };

ust_status outcome_create(struct resources *all, struct resource **outcome) {
    ust_status status = resource_create(all, RESOURCE_OUTCOME, NULL, UST_NOWHERE, outcome);
    if (!status) {
        (*outcome)->serial = ++all->last_outcome;
        (*outcome)->replica.position = 0; /* no worker needs it */
    }
    return status;
}

ust_job_id outcome_publish(struct resources *all, struct resource *outcome) {
    *outcome->word += SLOT_HAS_HANDLE + 1;
    return (ust_job_id){all->core->id, outcome->id, outcome->serial};
}

ust_status outcome_find(struct resources *all, ust_job_id id, struct resource **outcome) {
    *outcome = NULL;
    ust_status status = resource_find(all, id.device, id.id, KINDS_OUTCOME, outcome);
    if (status != UST_E_FREED)
        return status;
    return id.serial > all->forgotten_outcome
               ? UST_OK
               : refuse(UST_E_FREED, "so many jobs have failed since that this id is forgotten");
}

void outcome_end(struct resources *all, struct resource *outcome, bool is_done) {
    if (is_done) {
        resource_free_handle(all, outcome);
        return;
    }
    outcome->refused_with = UST_E_DEPENDENCY;
    outcome->state = RESOURCE_REFUSED;
    pthread_mutex_lock(&all->lock);
    list_append(&all->failed, &outcome->sibling);
    all->failed_count++;
    pthread_mutex_unlock(&all->lock);
    outcomes_forget(all, FAILURES_KEPT);
}

void outcomes_forget(struct resources *all, uint32_t kept) {
    for (;;) {
        struct resource *oldest = NULL;
        pthread_mutex_lock(&all->lock);
        if (all->failed_count > kept) {
            oldest = OWNER(list_shift(&all->failed), struct resource, sibling);
            all->failed_count--;
        }
        pthread_mutex_unlock(&all->lock);
        if (!oldest)
            return;
        epoch_raise(&all->forgotten_outcome, oldest->serial);
        resource_free_handle(all, oldest);
    }
}
