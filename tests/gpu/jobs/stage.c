#include "gpu/jobs/stage.h"

ust_module kinds;
ust_kernel mix_kernel;

void load_kinds(ust_guard guard) {
    if (backend == UST_BACKEND_CUDA && info().major < 9) {
        close_rig();
        cr_skip_test("the card is older than Hopper");
    }
    kinds = load_image(
        image_beside(backend == UST_BACKEND_CUDA ? "jobs/kinds.fatbin" : "jobs/kinds.so"), guard);
    mix_kernel = kernel_of(kinds, "mix");
}

ust_buffer make_words(uint32_t **words) {
    ust_buffer buffer = make_buffer(UST_MEMORY_HOST, WORDS * sizeof **words);
    *words = memset(data_of(buffer), 0, WORDS * sizeof **words);
    return buffer;
}
