/* Threads as coroutines. They share the real thread's thread-local storage, so a switch exchanges
 * its contents. */
#include "cores.h"

#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/random.h"
#include "caches.h"
#include "memory.h"

enum { STACK_SIZE = 256 << 10, SAVED_REGISTERS = 6 };
#define LOOKAHEAD NS(100) /* the most that a core may be ahead of another, while it only hits */
#define EPOCH NS(UST_SECONDS(1))

struct machine machine;

static struct core cores[SIM_MAX_THREADS];
static picoseconds due[SIM_MAX_THREADS]; /* when each goes on; stale for the current one */
static unsigned core_count;
static struct {
    char *live;
    const char *image;
    size_t size, image_size;
} thread_locals;

void switch_stacks(void **save, void *resume);
__asm__(".pushsection .text\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");

void sim_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "at %.3f us: ", (double)(machine.current->now - EPOCH) / 1e6);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

static void set_next_due(picoseconds time) {
    machine.next_due = time;
    machine.horizon = time == NEVER ? NEVER : time + LOOKAHEAD;
}

static void run_earliest(void) {
    unsigned first = 0;
    picoseconds earliest = NEVER, second = NEVER;
    for (unsigned i = 0; i < core_count; i++) {
        second = MIN(second, MAX(earliest, due[i]));
        first = due[i] < earliest ? i : first;
        earliest = MIN(earliest, due[i]);
    }
    if (earliest == NEVER)
        sim_fail("every thread sleeps for ever");
    set_next_due(second);
    struct core *from = machine.current, *to = &cores[first];
    to->now = earliest;
    if (to == from)
        return;
    int error = errno;
    store_buffer_hide(&from->stores);
    store_buffer_show(&to->stores);
    memcpy(from->thread_locals, thread_locals.live, thread_locals.size);
    memcpy(thread_locals.live, to->thread_locals, thread_locals.size);
    machine.current = to;
    switch_stacks(&from->saved_stack_pointer, to->saved_stack_pointer);
    errno = error;
}

void core_switch(void) {
    struct core *core = machine.current;
    due[core->index] = core->now;
    store_buffer_age(&core->stores, core->now);
    run_earliest();
}

bool core_sleep(const void *awaited, picoseconds deadline) {
    struct core *core = machine.current;
    sim_publish();
    machine.counts.sleeps++;
    machine.counts.awake_ns += (double)(core->now - core->awake_since) / 1e3;
    core->asleep = true;
    core->awaited = awaited;
    due[core->index] = deadline == NEVER ? NEVER : MAX(deadline, core->now) + TIMER_LATENCY;
    run_earliest();
    core->asleep = false;
    core->awake_since = core->now;
    return core->awaited != awaited;
}

/* The latency varies, so that the seed decides how threads fall against each other. */
static void schedule_wake(struct core *core) {
    picoseconds jitter = (picoseconds)(random_next(&machine.random) % (WAKE_LATENCY / 2));
    picoseconds time = machine.current->now + (picoseconds)WAKE_LATENCY / 4 * 3 + jitter;
    core->awaited = NULL;
    due[core->index] = MIN(due[core->index], time);
    set_next_due(MIN(machine.next_due, time));
}

int core_wake(const void *awaited, int most) {
    int woken = 0;
    for (struct core *core = cores; core < cores + core_count && woken < most; core++)
        if (core->asleep && core->awaited == awaited) {
            schedule_wake(core);
            woken++;
        }
    return woken;
}

void core_interrupt_all(void) {
    picoseconds cost = 0;
    machine.counts.membarriers++;
    for (struct core *core = cores; core < cores + core_count; core++)
        if (core != machine.current && core->taken && !core->asleep) {
            store_buffer_drain_hidden(&core->stores);
            due[core->index] += COST_INTERRUPT;
            cost = COST_MEMBARRIER;
        }
    core_spend(cost);
}

bool core_owns_stack(const struct core *core, const void *address) {
    return core->stack && (uintptr_t)address - (uintptr_t)core->stack < STACK_SIZE;
}

static _Noreturn void run_thread(void) {
    struct core *core = machine.current;
    core->asleep = false;
    core->awake_since = core->now;
    core->result = core->run(core->argument);
    core_catch_up();
    core->finished = true;
    core->taken = !core->detached;
    core_wake(core, 1);
    core_sleep(NULL, NEVER);
    abort();
}

static struct core *take_core(void) {
    unsigned index = 0;
    while (index < core_count && cores[index].taken)
        index++;
    if (index == SIM_MAX_THREADS)
        sim_fail("more than %d threads", SIM_MAX_THREADS);
    core_count = MAX(core_count, index + 1);
    struct core *core = &cores[index];
    char *stack = core->stack, *locals = core->thread_locals;
    *core = (struct core){.index = index, .taken = true, .stack = stack};
    core->thread_locals = locals ? locals : memory_reserve(thread_locals.size);
    memset(core->thread_locals, 0, thread_locals.size);
    memcpy(core->thread_locals, thread_locals.image, thread_locals.image_size);
    due[index] = NEVER;
    return core;
}

int sim_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                       void *argument) {
    (void)attributes;
    sim_publish();
    core_catch_up();
    struct core *core = take_core();
    core->stack = core->stack ? core->stack : memory_reserve(STACK_SIZE);
    core->run = run;
    core->argument = argument;
    core->asleep = true;
    void (**top)(void) = (void (**)(void))(core->stack + STACK_SIZE) - 2;
    *top = run_thread; /* where switch_stacks returns to */
    core->saved_stack_pointer = top - SAVED_REGISTERS;
    *thread = core->index + 1;
    schedule_wake(core);
    core_spend(COST_WAKE);
    return 0;
}

int sim_pthread_join(pthread_t thread, void **result) {
    struct core *core = &cores[thread - 1];
    if (!core->finished)
        core_sleep(core, NEVER);
    if (result)
        *result = core->result;
    core->taken = false;
    return 0;
}

int sim_pthread_detach(pthread_t thread) {
    cores[thread - 1].detached = true;
    cores[thread - 1].taken = !cores[thread - 1].finished;
    return 0;
}

pthread_t sim_pthread_self(void) {
    return machine.current->index + 1;
}

int sim_pthread_setname_np(pthread_t thread, const char *name) {
    (void)thread, (void)name;
    return 0;
}

/* The program comes first, and is not relocated. */
static int find_thread_locals(struct dl_phdr_info *program, size_t size, void *context) {
    (void)size, (void)context;
    for (const Elf64_Phdr *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++)
        if (part->p_type == PT_TLS) {
            thread_locals.live = program->dlpi_tls_data;
            thread_locals.image = (char *)part->p_vaddr; /* NOLINT(performance-no-int-to-ptr) */
            thread_locals.size = part->p_memsz;
            thread_locals.image_size = part->p_filesz;
        }
    return 1;
}

/* The caller only waits, since its stack is at another address in each run. */
void sim_run(const struct sim_options *options, void *(*run)(void *), void *argument) {
    picoseconds slowdown = MAX(options->slowdown, 1);
    machine = (struct machine){
        .current = &cores[0],
        .access = COST_ACCESS * slowdown,
        .call = COST_CALL * slowdown,
        .transfer = options->transfer_ns ? NS(options->transfer_ns) : COST_TRANSFER,
        .random = random_mix(options->seed),
        .options = *options,
    };
    memory_start();
    caches_start();
    dl_iterate_phdr(find_thread_locals, NULL);
    take_core();
    cores[0].now = cores[0].awake_since = EPOCH;
    set_next_due(NEVER);
    pthread_t first = 0;
    sim_pthread_create(&first, NULL, run, argument);
    sim_pthread_join(first, NULL);
}

struct sim_counts sim_counts(void) {
    struct sim_counts counts = machine.counts;
    for (const struct core *core = cores; core < cores + core_count; core++)
        if (core->taken && !core->asleep)
            counts.awake_ns += (double)(machine.current->now - core->awake_since) / 1e3;
    return counts;
}

ust_duration sim_now(void) {
    return machine.current->now / NS(1);
}

void sim_compute(ust_duration span) {
    core_spend(NS(span));
}

void sim_sleep(ust_duration span) {
    core_sleep(NULL, machine.current->now + NS(span));
}

void sim_publish(void) {
    store_buffer_drain(&machine.current->stores);
}
