/* Each stream has its own buffer of notes, so that they order no job after another stream's. */
#include "gpu/rig/offence.h"

#include <limits.h>
#include <stdio.h>

ust_kernel offender;

static ust_buffer boards[STREAMS];
static volatile struct note *notes[STREAMS];
static uint8_t stream_of[TAGS];

struct image offences_image(void) {
    return image_beside(backend == UST_BACKEND_CUDA ? "offences.fatbin" : "offences.so");
}

ust_module load_image(struct image image, ust_guard guard) {
    ust_module loaded = {0};
    assert_ok(ust_module_load_image(
        device, UST_IMAGE(.data = image.bytes, .size = image.size, .guard = guard), fresh_address(),
        &loaded));
    assert_done(latest_tag());
    return loaded;
}

ust_module compile_beside(const char *file, ust_guard guard) {
    char text[64], folder[PATH_MAX];
    ust_module compiled = {0};
    snprintf(text, sizeof text, "#include \"%s\"\n", file);
    snprintf(folder, sizeof folder, "-I%s", path_beside(""));
    assert_ok(ust_module_compile(
        device, UST_SOURCE(.text = text, .options = (const char *[]){folder, NULL}, .guard = guard),
        fresh_address(), &compiled));
    assert_done(latest_tag());
    return compiled;
}

ust_kernel kernel_of(ust_module owner, const char *name) {
    ust_kernel kernel = {0};
    assert_ok(ust_kernel_find(device, owner, name, fresh_address(), &kernel));
    assert_done(latest_tag());
    return kernel;
}

ust_kernel_info info_on(ust_kernel kernel) {
    ust_kernel_info found = UST_INIT(ust_kernel_info);
    assert_ok(ust_kernel_query(device, kernel, &found));
    return found;
}

void hire_offender(ust_guard guard) {
    for (size_t i = 0; i < STREAMS; i++) {
        boards[i] = make_buffer(UST_MEMORY_HOST, TAGS * sizeof(struct note));
        notes[i] = memset(data_of(boards[i]), 0, TAGS * sizeof(struct note));
    }
    offender = kernel_of(load_image(offences_image(), guard), "offend");
}

static ust_arg or_null(ust_arg arg) {
    return arg.struct_size ? arg : pointer_to((ust_buffer){0}, 0, UST_READ);
}

ust_step offence_step(const struct offence *offence, uint64_t tag, struct step_room *room) {
    *room = (struct step_room){
        {offence->verb, offence->value, offence->offset, ACTING_BLOCK, ACTING_THREAD},
        {UST_OUT(tag ? boards[offence->stream] : UST_SCRATCH, .offset = tag * sizeof(struct note),
                 .size = sizeof(struct note)),
         UST_VALUE(room->act), or_null(offence->target), or_null(offence->other)},
        offence->further};
    if (tag)
        stream_of[tag] = (uint8_t)offence->stream;
    return (ust_step)UST_LAUNCH(.kernel = offence->kernel.device ? offence->kernel : offender,
                                .grid = {4}, .block = {64}, .shared_bytes = SHARED_BYTES,
                                .args = room->args, .arg_count = LENGTH(room->args),
                                .further = &room->further,
                                .further_count = room->further.struct_size != 0);
}

ust_status submit_offence(const struct offence *offence, ust_address address) {
    uint64_t tag = offence->warm_up ? 0 : address.tag;
    struct step_room room;
    return ust_submit(device, streams[offence->stream],
                      UST_JOB(UST_STEPS(offence_step(offence, tag, &room)),
                              .scratch_size = tag ? 0 : sizeof(struct note),
                              .idempotent = offence->idempotent, .warm_up = offence->warm_up,
                              .coalesce = offence->coalesce, .deadline = offence->deadline),
                      address);
}

uint64_t offend(const struct offence *offence) {
    assert_ok(submit_offence(offence, fresh_address()));
    return latest_tag();
}

volatile struct note *note_of(uint64_t tag) {
    return &notes[stream_of[tag]][tag];
}

uint64_t offend_held(struct offence offence) {
    offence.verb = DO_WAIT;
    uint64_t tag = offend(&offence);
    wait_until(note_of(tag)->begun);
    return tag;
}

const struct result *check_contained(struct site site, uint64_t tag, ust_status status,
                                     ust_fault_kind kind) {
    const struct result *result = check_result(site, tag, UST_FAILED, status);
    if (!result->fault.struct_size || result->fault.kind != kind)
        cr_assert_fail("%s:%d: %s has no fault of kind %d: %s", site.file, site.line, site.text,
                       kind, result->detail);
    check_number(site, result->blame,
                 status == UST_E_CANCELLED ? UST_BLAME_NONE : UST_BLAME_GUILTY);
    check_number(site, result->attempts, 1);
    return result;
}

void expect_only_contained(uint64_t count) {
    expect_number(info().contained, count);
    expect_number(info().generation, 1);
    expect_number(info().faults, 0);
}
