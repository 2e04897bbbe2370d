#include "tests/ptx/rig.h"

#include <stdio.h>

#define LANE UINT64_C(0x7e0000000000)
#define VERDICT UINT64_C(0x7d0000000000)

char *read_built(const char *name, size_t *size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", BUILT, name);
    FILE *file = fopen(path, "rb");
    cr_assert(file, "%s", path);
    fseek(file, 0, SEEK_END);
    *size = (size_t)ftell(file);
    fseek(file, 0, SEEK_SET);
    char *bytes = calloc(1, *size + 1);
    cr_assert_eq(fread(bytes, 1, *size, file), *size);
    fclose(file);
    return bytes;
}

struct ptx_image *rewrite(const char *text) {
    char reason[PTX_REASON_SIZE];
    size_t size;
    struct ptx_image *image = ptx_rewrite(text, strlen(text), &size, reason);
    cr_assert(image, "%s", reason);
    cr_assert_eq(ptx_image_open(image, size), image);
    return image;
}

const char *refusal_of(const struct ptx_image *image, const char *name) {
    const struct ptx_kernel *kernel = ptx_image_find(image, name);
    cr_assert(kernel, "there is no kernel %s", name);
    return kernel->refusal ? ptx_image_string(image, kernel->refusal) : NULL;
}

struct rig *rig_open(const char *text) {
    struct rig *rig = calloc(1, sizeof *rig);
    rig->image = rewrite(text);
    rig->plain = machine_load(text);
    rig->guarded = machine_load(ptx_image_text(rig->image));
    for (int i = 0; i < WORDS; i++)
        rig->in[i] = i * 7919 % 1000003;
    rig->buffers[rig->buffer_count++] = (struct ptx_buffer){IN, sizeof rig->in, 0, false};
    rig->buffers[rig->buffer_count++] = (struct ptx_buffer){OUT, sizeof rig->in, 1, true};
    rig->request = (struct ptx_request){LANE, VERDICT, .buffers = rig->buffers};
    rig_shape(rig, 1, 1, 0);
    return rig;
}

struct rig *rig_open_built(const char *name) {
    size_t size;
    char *text = read_built(name, &size);
    struct rig *rig = rig_open(text);
    free(text);
    return rig;
}

void rig_close(struct rig *rig) {
    machine_free(rig->plain);
    machine_free(rig->guarded);
    free(rig->image);
    free(rig);
}

void rig_shape(struct rig *rig, uint32_t grid, uint32_t block, uint32_t dynamic_shared) {
    rig->request.blocks = rig->plain->grid = rig->guarded->grid = grid;
    rig->plain->block = rig->guarded->block = block;
    rig->plain->dynamic_shared = rig->guarded->dynamic_shared = dynamic_shared;
}

static void launch(struct rig *rig, struct machine *machine, const char *name, void **args) {
    memset(rig->out, 0, sizeof rig->out);
    for (size_t i = 0; i < rig->buffer_count; i++)
        machine_map(machine, rig->buffers[i].base, i ? rig->out + (i > 1 ? WORDS : 0) : rig->in,
                    rig->buffers[i].size, rig->buffers[i].writable);
    machine_launch(machine, name, args);
}

bool crashes_unguarded(struct rig *rig, const char *name, int n, int a, int b) {
    launch(rig, rig->plain, name,
           (void *[]){&rig->buffers[0].base, &rig->buffers[1].base, &n, &a, &b});
    return rig->plain->crashed;
}

static size_t parameter_count(const struct machine *machine, const char *name) {
    const struct function *kernel = machine->module->functions;
    while (!token_is(kernel->symbol->name, name))
        kernel = kernel->next;
    size_t count = 0;
    for (const struct symbol *symbol = kernel->symbols; symbol; symbol = symbol->next)
        count += symbol->space == PTX_PARAM;
    return count;
}

bool gets_verdict(struct rig *rig, const char *name, int n, int a, int b) {
    cr_assert_null(refusal_of(rig->image, name));
    const struct ptx_kernel *kernel = ptx_image_find(rig->image, name);
    struct ptx_launch parameter = {0};
    void *args[6] = {&rig->buffers[0].base, &rig->buffers[1].base, &n, &a, &b};
    args[parameter_count(rig->plain, name)] = &parameter;
    rig->request.ticket += !rig->request.follows;
    rig->request.args = args;
    rig->request.buffer_count = rig->buffer_count;
    ptx_launch_fill(&parameter, kernel, &rig->request);
    rig->request.args = NULL;
    machine_map(rig->guarded, LANE, &rig->lane, sizeof rig->lane, true);
    machine_map(rig->guarded, VERDICT, &rig->verdict, sizeof rig->verdict, true);
    launch(rig, rig->guarded, name, args);
    cr_assert_not(rig->guarded->crashed, "%s(%d, %d, %d) got past its guards", name, n, a, b);
    if (rig->verdict.ticket != rig->request.ticket)
        return false;
    rig->fault = ptx_explain(rig->image, kernel, &rig->verdict, rig->buffers, rig->buffer_count);
    return true;
}
