#include "python/native/results.h"

#include <sched.h>
#include <sys/eventfd.h>

#include "base/compiler.h"
#include "base/fd.h"
#include "base/futex.h"
#include "base/machine.h"

#define POLL_TIME UST_US(100)
#define SIGNAL_TICK UST_MS(50) /* a signal may have gone to another thread */

/* A completion that outlasts its message. */
struct kept_failure {
    ust_completion completion;
    ust_fault fault;
    char strings[];
};

struct results *results_create(ust_duration spin) {
    struct results *all = calloc(1, sizeof *all);
    fd_fill_standard();
    if (!all || (all->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        free(all);
        return NULL;
    }
    all->poll_time = spin ? spin : POLL_TIME;
    all->is_crowded = machine_is_crowded();
    pthread_mutex_init(&all->lock, NULL);
    return all;
}

void results_destroy(struct results *all) {
    for (size_t i = 0; i < SLOTS; i++)
        free(all->at[i].failure);
    close(all->news);
    free(all);
}

void result_expect(struct results *all, uint32_t slot) {
    struct result *result = &all->at[slot];
    free(result->failure);
    result->failure = NULL;
    result->state = RESULT_PENDING;
}

void result_retract(struct results *all, uint32_t slot) {
    all->at[slot].state = RESULT_ENDED;
}

static const char *append(char **cursor, const char *text) {
    char *start = *cursor;
    *cursor = stpcpy(start, text) + 1;
    return start;
}

static struct kept_failure *copy_failure(const ust_completion *from) {
    ust_fault fault = from->fault ? *from->fault : (ust_fault){.file = "", .text = ""};
    struct kept_failure *copy =
        malloc(sizeof *copy + strlen(from->driver_name) + strlen(from->detail) +
               strlen(fault.file) + strlen(fault.text) + 4);
    if (!copy)
        return NULL;
    char *cursor = copy->strings;
    copy->completion = *from;
    copy->completion.driver_name = append(&cursor, from->driver_name);
    copy->completion.detail = append(&cursor, from->detail);
    copy->completion.fault = from->fault ? &copy->fault : NULL;
    copy->fault = fault;
    copy->fault.file = append(&cursor, fault.file);
    copy->fault.text = append(&cursor, fault.text);
    return copy;
}

static void list(struct results *all, uint32_t slot) {
    pthread_mutex_lock(&all->lock);
    bool is_first = !all->listed_count;
    all->listed[all->listed_count++] = (uint16_t)slot;
    pthread_mutex_unlock(&all->lock);
    if (is_first)
        eventfd_write(all->news, 1);
}

void result_end(struct results *all, uint32_t slot, ust_status status,
                const ust_completion *completion) {
    struct result *result = &all->at[slot];
    result->status = status;
    result->failure = status && completion ? copy_failure(completion) : NULL;
    uint32_t before = atomic_exchange(&result->state, RESULT_ENDED);
    if (before == RESULT_SLEPT_ON)
        futex_wake(&result->state, FUTEX_LOCAL);
    else if (before == RESULT_WATCHED)
        list(all, slot);
    else if (all->is_crowded) /* the waiter may be polling on this CPU, which would now spin idle */
        sched_yield();
}

bool results_are_pending(const struct results *all) {
    for (uint32_t slot = 0; slot < SLOTS; slot++)
        if (all->at[slot].state != RESULT_ENDED)
            return true;
    return false;
}

void results_end_all(struct results *all, ust_status status) {
    for (uint32_t slot = 0; slot < SLOTS; slot++)
        if (all->at[slot].state != RESULT_ENDED)
            result_end(all, slot, status, NULL);
}

static PyObject *describe_fault(const ust_fault *fault) {
    if (!fault)
        Py_RETURN_NONE;
    const uint32_t *block = fault->block, *thread = fault->thread;
    return Py_BuildValue("iNIN(III)(III)LLKK", fault->kind, python_text(fault->file), fault->line,
                         python_text(fault->text), block[0], block[1], block[2], thread[0],
                         thread[1], thread[2], (long long)fault->argument, (long long)fault->offset,
                         (unsigned long long)fault->size, (unsigned long long)fault->limit);
}

static PyObject *describe(const struct result *result) {
    if (!result->status)
        Py_RETURN_NONE;
    ust_completion plain = {
        .outcome = UST_UNKNOWN, .driver_name = "", .detail = ust_explain(result->status)};
    const ust_completion *completion = result->failure ? &result->failure->completion : &plain;
    return Py_BuildValue("sNNiiN", ust_status_name(result->status), python_text(completion->detail),
                         python_text(completion->driver_name), completion->outcome,
                         completion->blame, describe_fault(completion->fault));
}

/* It yields as it polls, since the worker or the scheduler may need this CPU. */
static void rest(_Atomic uint32_t *state, ust_duration poll_time) {
    for (ust_duration until = clock_deadline(poll_time);
         *state != RESULT_ENDED && clock_now() < until;)
        sched_yield();
    uint32_t seen = RESULT_PENDING;
    if (atomic_compare_exchange_strong(state, &seen, RESULT_SLEPT_ON) || seen == RESULT_SLEPT_ON)
        futex_wait(state, RESULT_SLEPT_ON, clock_deadline(SIGNAL_TICK), FUTEX_LOCAL);
}

/* Only the first of several threads polls: the others have at least its request to wait for. */
PyObject *result_await(struct results *all, uint32_t slot) {
    struct result *result = &all->at[slot];
    ust_duration poll_time = all->waiters++ ? 0 : MIN(all->poll_time, SIGNAL_TICK);
    bool is_interrupted = false;
    for (; result->state != RESULT_ENDED && !is_interrupted; poll_time = 0) {
        PyThreadState *thread = PyEval_SaveThread();
        rest(&result->state, poll_time);
        PyEval_RestoreThread(thread);
        is_interrupted = result->state != RESULT_ENDED && PyErr_CheckSignals();
    }
    all->waiters--;
    return is_interrupted ? NULL : describe(result);
}

void result_watch(struct results *all, uint32_t slot) {
    _Atomic uint32_t *state = &all->at[slot].state;
    for (uint32_t seen = *state; seen != RESULT_ENDED;)
        if (atomic_compare_exchange_weak(state, &seen, RESULT_WATCHED))
            return;
    list(all, slot);
}

/* The descriptor is cleared first, so that no later listing is missed. */
PyObject *results_take_listed(struct results *all) {
    eventfd_read(all->news, &(eventfd_t){0});
    pthread_mutex_lock(&all->lock);
    PyObject *slots = PyBytes_FromStringAndSize(
        (const char *)all->listed, (Py_ssize_t)(all->listed_count * sizeof *all->listed));
    if (slots)
        all->listed_count = 0;
    pthread_mutex_unlock(&all->lock);
    return slots;
}
