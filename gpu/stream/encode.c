#include "gpu/stream/encode.h"

#include "gpu/resource/outcome.h"
#include "gpu/stream/describe.h"
#include "gpu/stream/doubt.h"
#include "gpu/stream/prepared.h"

static ust_coalesce coalescing_of(const ust_job *given) {
    const ust_step *step = given->steps;
    bool can = given->step_count == 1 && step->kind == UST_STEP_LAUNCH && !step->cluster.x &&
               !step->cooperative && !given->scratch_size && !given->warm_up && !given->alone &&
               !given->timed && (given->idempotent || given->coalesce == UST_COALESCE_ALWAYS);
    return can ? given->coalesce : UST_COALESCE_NEVER;
}

static ust_status encode_dependencies(const struct encoder *encoder) {
    const ust_job *given = encoder->given;
    struct job *job = encoder->job;
    if (core_is_restoring_here(encoder->all->core))
        return refuse(UST_E_INVALID, "the restore hook's jobs have no id, and depend on no job");
    for (size_t i = 0; i < given->after_count; i++) {
        struct resource *outcome = NULL;
        ust_status status = outcome_find(encoder->all, given->after[i], &outcome);
        if (status)
            return status;
        if (outcome)
            job_add_use(encoder->all, job, outcome);
    }
    ust_status status = given->id ? outcome_create(encoder->all, &job->outcome) : UST_OK;
    if (job->outcome)
        job_add_use(encoder->all, job, job->outcome)->access.writes = true;
    return status;
}

static ust_status encode(struct encoder *encoder, ust_address address) {
    const ust_job *given = encoder->given;
    const struct core *core = encoder->all->core;
    struct job *job = encoder->job;
    job->idempotent = given->idempotent || given->warm_up;
    job->coalesce = coalescing_of(given);
    ust_status status = job->prepared ? encode_submission(encoder) : encode_steps(encoder);
    if (status || ((given->id || given->after_count) && (status = encode_dependencies(encoder))))
        return status;
    *job->wire = (struct wire_job){.size = (uint32_t)encoder->size,
                                   .step_count = job->prepared ? 1 : (uint8_t)given->step_count,
                                   .fills_sealed = encoder->fills_sealed,
                                   .scratch_size = given->scratch_size};
    job->starts_afresh = given->idempotent && encoder->revisits && room_watch_is_for_batch();
    if (job_reads_doubt(encoder->all, job))
        return refuse(UST_E_SUSPECT, DOUBT_WORDS ": set it again, or call ust_buffer_restore");
    job->warm_up = given->warm_up;
    job->alone = given->alone || encoder->fills_sealed;
    job->timed = given->timed;
    job->max_attempts = given->max_attempts ? given->max_attempts : core->options.max_attempts;
    job->deadline = option_or(given->deadline, core->options.deadline);
    job->drops_before = given->scratch_size > LARGE_SCRATCH ? encoder->all->drops_begun : 0;
    job->address = address;
    return completion_create(core->system, address, describe_room(job), &job->completion);
}

/* Takes over the reference to `prepared`, which may be NULL. */
static ust_status encode_plain(struct resources *all, const struct checked_job *checked,
                               const ust_job *plain, struct resource *prepared, ust_address address,
                               struct job **job) {
    uint32_t uses = steps_use_count(checked) + (uint32_t)plain->after_count + (plain->id != NULL);
    size_t size = steps_wire_size(checked);
    if (prepared)
        submission_add_room(prepared, &uses, &size);
    if (!(*job = job_allocate(all, uses, size))) {
        resource_release(all, prepared);
        return UST_E_NO_MEMORY;
    }
    if (((*job)->prepared = prepared))
        job_add_use(all, *job, prepared);
    struct encoder encoder = {
        .all = all, .given = plain, .job = *job, .size = sizeof(struct wire_job)};
    ust_status status = encode(&encoder, address);
    if (status)
        job_discard(all, *job);
    return status;
}

/* A program of another release has other structs, so its job is copied first. */
ust_status job_encode(struct resources *all, const ust_job *given, ust_address address,
                      struct job **job, ust_job_id **id) {
    struct checked_job checked;
    struct resource *prepared = NULL;
    ust_status status = job_check(given, &checked);
    if (status)
        return status;
    *id = checked.job.id;
    if (checked.job.scratch_size > all->core->memory)
        return UST_E_DEVICE_MEMORY;
    uint64_t small[256];
    size_t size = checked.is_plain ? 0 : job_copy_size(&checked);
    void *copy = size <= sizeof small ? small : heap_alloc(core_heap(all->core), size);
    if (!copy)
        return UST_E_NO_MEMORY;
    ust_job *plain = checked.is_plain ? &checked.job : job_copy_structs(&checked, copy);
    if (!plain->prepared.device || !(status = submission_open(all, plain, &prepared)))
        status = encode_plain(all, &checked, plain, prepared, address, job);
    if (copy != small)
        heap_free(core_heap(all->core), copy);
    return status;
}
