/* The pool's copy of a caller's job. It checks only what it needs to copy and place the job, and
 * leaves the rest to the member. */
#include <string.h>

#include "gpu/job.h"
#include "services/device_pool/pool.h"

struct tally {
    size_t args, value_bytes;
};

static ust_status measure_args(const ust_step *step, struct tally *tally) {
    ust_status status = args_check(step);
    if (status)
        return status;
    for (size_t i = 0; i < step->arg_count; i++) {
        ust_arg copy;
        const ust_arg *arg = arg_at(step, i, &copy);
        if (!arg)
            return UST_E_INVALID;
        if (!arg->access && arg->size > UST_MAX_ARG_BYTES)
            return refuse(UST_E_LIMIT, "the arguments are larger than UST_MAX_ARG_BYTES");
        tally->value_bytes += arg->access ? 0 : arg->size;
    }
    tally->args += step->arg_count;
    return UST_OK;
}

static ust_status measure(const ust_job *job, struct tally *tally) {
    ust_status status = steps_check(job);
    for (size_t i = 0; !status && i < job->step_count; i++) {
        ust_step copy;
        const ust_step *step = step_at(job, i, &copy);
        if (!step)
            return UST_E_INVALID;
        if (step->kind == UST_STEP_LAUNCH)
            status = measure_args(step, tally);
    }
    return status;
}

static ust_status tie(struct task *task, member_set owner) {
    if (!(task->allowed & owner))
        return refuse(UST_E_FOREIGN, "the job names handles of two members: copy between them");
    task->allowed = owner;
    return UST_OK;
}

/* A transfer holds the buffers that its children name, freed or not, and their place in line. */
static ust_status claim_pooled(ust_device_pool *pool, struct task *task, struct mention mention,
                               unsigned kinds, bool writes) {
    struct asset *asset = NULL;
    ust_status status = UST_OK;
    if (task->parent)
        asset = asset_lookup(pool, *mention.device, *mention.id);
    else if ((status = asset_find(pool, *mention.device, *mention.id, kinds, &asset)))
        return status;
    task_claim(task, asset, writes,
               asset->kind == ASSET_HOST || (asset->kind == ASSET_SEALED && !task->parent));
    mention.asset = asset;
    task->mentions[task->mention_count++] = mention;
    return UST_OK;
}

static ust_status name_buffer(ust_device_pool *pool, struct task *task, ust_buffer *buffer,
                              bool writes) {
    if (buffer->device == UST_SCRATCH_ID)
        return UST_OK;
    member_set owner = members_owning(pool, buffer->device);
    if (!owner)
        return claim_pooled(pool, task, (struct mention){&buffer->device, &buffer->id, NULL},
                            ASSET_BUFFERS, writes);
    ust_status status = tie(task, owner);
    return status ? status : task_claim_buffer(pool, task, *buffer, writes);
}

static ust_status name_kernel(ust_device_pool *pool, struct task *task, ust_kernel *kernel) {
    member_set owner = members_owning(pool, kernel->device);
    return owner ? tie(task, owner)
                 : claim_pooled(pool, task, (struct mention){&kernel->device, &kernel->id, NULL},
                                1 << ASSET_KERNEL, false);
}

/* Where the next arguments and values go. */
struct cursor {
    ust_arg *args;
    char *values;
};

static ust_status copy_launch(ust_device_pool *pool, struct task *task, ust_step *step,
                              struct cursor *cursor) {
    ust_status status = name_kernel(pool, task, &step->kernel);
    const ust_arg *first = cursor->args;
    for (size_t i = 0; !status && i < step->arg_count; i++) {
        ust_arg *arg = cursor->args++;
        *arg = *arg_at(step, i, arg);
        arg->struct_size = sizeof *arg;
        if (arg->access) {
            status = name_buffer(pool, task, &arg->buffer, arg->access & UST_WRITE);
        } else if (arg->value) {
            arg->value = memcpy(cursor->values, arg->value, arg->size);
            cursor->values += arg->size;
        }
    }
    step->args = first;
    return status;
}

static ust_status copy_steps(ust_device_pool *pool, struct task *task, ust_step *steps,
                             struct cursor cursor) {
    ust_status status = UST_OK;
    for (size_t i = 0; !status && i < task->job.step_count; i++) {
        ust_step *step = &steps[i];
        *step = *step_at(&task->job, i, step);
        step->struct_size = sizeof *step;
        status = step->kind == UST_STEP_LAUNCH ? copy_launch(pool, task, step, &cursor)
                                               : name_buffer(pool, task, &step->to, true);
        if (!status && step->kind == UST_STEP_COPY)
            status = name_buffer(pool, task, &step->from, false);
    }
    task->job.steps = steps;
    return status;
}

static ust_status classify(const ust_device_pool *pool, struct task *task) {
    unsigned written = 0;
    for (uint32_t i = 0; i < task->claim_count; i++)
        written |= task->claims[i].writes ? 1U << task->claims[i].asset->kind : 0;
    if (task->job.warm_up)
        task->kind = TASK_WARM_UP;
    else if (written & 1 << ASSET_SEALED)
        task->kind = TASK_FILL;
    if (task->kind == TASK_FILL &&
        (written != 1 << ASSET_SEALED || task->allowed != pool->everyone))
        return refuse(UST_E_INVALID,
                      "a job that fills a pool's sealed buffer runs on every member, "
                      "so it may not be tied to one, nor write to other buffers");
    return UST_OK;
}

ust_status task_for_job(ust_device_pool *pool, const ust_job *job, struct task *parent,
                        ust_address address, struct task **task) {
    struct tally tally = {0};
    ust_status status = measure(job, &tally);
    size_t names = 2 * job->step_count + tally.args;
    if (status ||
        (status = task_create(pool, TASK_JOB, names,
                              names * sizeof(struct mention) + job->step_count * sizeof(ust_step) +
                                  tally.args * sizeof(ust_arg) + tally.value_bytes,
                              address, task)))
        return status;
    struct task *made = *task;
    made->parent = parent;
    made->job = *job;
    made->job.struct_size = sizeof made->job;
    made->mentions = (struct mention *)(made->claims + names);
    ust_step *steps = (ust_step *)(made->mentions + names);
    ust_arg *args = (ust_arg *)(steps + job->step_count);
    status = copy_steps(pool, made, steps, (struct cursor){args, (char *)(args + tally.args)});
    if (status || (status = classify(pool, made)))
        task_free(pool, made);
    return status;
}

ust_status task_accept(ust_device_pool *pool, struct task *task) {
    ust_status status = UST_OK;
    if (!(task->allowed & pool->live))
        status = members_refusal(pool, task->allowed);
    else if (pool->pending >= pool->max_pending)
        status = refuse(UST_E_FULL, "the pool has max_pending jobs for each member");
    if (!status) {
        task->counted = true;
        pool->pending++;
        claims_enter(task, false);
        status = task->blocked ? UST_OK : placement_try(pool, task);
    }
    if (status)
        task_free(pool, task);
    return status;
}

ust_status ust_device_pool_submit(ust_device_pool *pool, const ust_job *job, ust_address address) {
    ust_job given;
    ust_status status =
        job ? options_read(&given, sizeof given, job) : refuse(UST_E_INVALID, "the job is NULL");
    if (status || (status = device_pool_enter(pool, address)))
        return status;
    struct task *task = NULL;
    status = task_for_job(pool, &given, NULL, address, &task);
    return device_pool_leave(pool, status ? status : task_accept(pool, task));
}
