/* Reading a plan, and giving its steps a submission's parameters. */
#include "gpu/worker/plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void index_steps(struct plan *plan) {
    const struct wire_step *step = (const struct wire_step *)(plan->wire + 1);
    const struct wire_patch *patch =
        (const struct wire_patch *)((const char *)step + plan->wire->steps_size);
    const struct wire_patch *end = patch + plan->wire->patch_count;
    for (uint32_t i = 0; i < plan->wire->step_count; i++, step = wire_next_step(step)) {
        plan->steps[i] = (struct plan_step){.wire = step, .patches = patch};
        while (patch < end && patch->step == i)
            patch++;
    }
    plan->steps[plan->wire->step_count] = (struct plan_step){.wire = step, .patches = end};
}

struct plan *plan_open(int fd, size_t size) {
    const struct wire_plan *wire = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (wire == MAP_FAILED)
        return NULL;
    size_t steps_size = (wire->step_count + 1) * sizeof(struct plan_step);
    struct plan *plan = calloc(1, sizeof *plan + steps_size + wire->largest_step +
                                      wire->parameter_bytes + wire->form_count);
    if (!plan) {
        munmap((void *)wire, size);
        return NULL;
    }
    plan->wire = wire;
    plan->size = size;
    plan->room = (struct wire_step *)((char *)plan->steps + steps_size);
    plan->values = (char *)plan->room + wire->largest_step;
    plan->forms = (uint8_t *)plan->values + wire->parameter_bytes;
    index_steps(plan);
    return plan;
}

void plan_close(struct plan *plan) {
    munmap((void *)plan->wire, plan->size);
    free(plan);
}

struct plan *plan_of(const struct server *server, const struct wire_job *job) {
    const struct wire_step *step = wire_first_step(job);
    return job->step_count && step->kind == STEP_PLAN ? server->objects[step->kernel].handle : NULL;
}

/* Only the active worker has device buffers. And a slot may have a new owner by now, in which case
 * the plan is never submitted again. */
static bool is_known(const struct server *server, const struct wire_arg *arg) {
    enum { MEMORY = 1 << RESOURCE_HOST | 1 << RESOURCE_DEVICE | 1 << RESOURCE_SLAB };
    return arg->slot < server->object_count && MEMORY >> server->objects[arg->slot].kind & 1;
}

const struct wire_step *plan_bind(const struct server *server, struct plan *plan, uint32_t index,
                                  const struct wire_job *submission) {
    const struct plan_step *own = &plan->steps[index];
    const struct wire_step *given = submission ? wire_first_step(submission) : NULL;
    struct wire_step *step =
        memcpy(plan->room, own->wire, (uintptr_t)own[1].wire - (uintptr_t)own->wire);
    for (const struct wire_patch *patch = own->patches; patch < own[1].patches; patch++) {
        if (patch->parameter == PATCH_FORM) {
            step->in_guarded_form = (given ? wire_forms(given) : plan->forms)[patch->at];
        } else if (given) {
            const struct wire_arg *value = wire_arg_at(given, patch->parameter);
            memcpy((char *)step + patch->at, (const char *)(value + 1) + patch->from, patch->size);
        }
    }
    struct wire_arg *arg = (struct wire_arg *)wire_first_arg(step);
    for (uint32_t i = 0; i < step->arg_count; i++, arg = (struct wire_arg *)wire_next_arg(arg)) {
        if (given) {
            wire_bind(arg, (uint64_t *)(arg + 1), given);
        } else if (arg->access &&
                   !(arg->slot == SLOT_SCRATCH ? plan->scratch : is_known(server, arg))) {
            arg->slot = SLOT_SCRATCH;
            arg->offset = 0;
        }
    }
    return step;
}
