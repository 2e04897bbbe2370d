/* Telling from an image whether it has variables, for each format. */
#include "gpu/backend/variables.h"

#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/descriptor.h"
#include "gpu/rig/files.h"
#include "support/check.h"

static enum variables of_bytes(const char *bytes, size_t size) {
    int fd = memfd_of_bytes("image", bytes, size);
    enum variables found = variables_of(fd, size);
    close(fd);
    return found;
}

static enum variables of_text(const char *text) {
    return of_bytes(text, strlen(text));
}

static enum variables of_file(const char *name) {
    struct image image = image_beside(name);
    cr_assert_not_null(image.bytes, "%s", name);
    return of_bytes(image.bytes, image.size);
}

Test(variables, ptx_has_them_if_it_declares_them) {
    cr_expect_eq(of_text(".visible .global .align 4 .u32 table;"), VARIABLES_SOME);
    cr_expect_eq(of_text(".global .b8 $str[2] = {1, 2};\r\n.const\t.b8 c[16];"), VARIABLES_SOME);
    cr_expect_eq(of_text(".global .attribute(.managed) .align 4 .u32 m;"), VARIABLES_SOME);
    cr_expect_eq(of_text(".global .u32 _ZN4mine4cuda5countE;"), VARIABLES_SOME);
    cr_expect_eq(of_text(".global .b8 _ZN3cub1xE; .global .b8 _ZN12_INTERNAL_ab4cuda1xE;"),
                 VARIABLES_NONE);
    cr_expect_eq(of_text("// .global .u32 a;\n/* .const .u32 b; */ .file 1 \".global c\"\n"
                         ".entry k(.param .u64 .ptr .global .align 8 p) { ld.global.u32 r, [p]; }"),
                 VARIABLES_NONE);
}

Test(variables, compiled_images_have_them_if_their_source_does) {
    static const char *const with[] = {"global.ptx", "global.cubin", "global.fatbin"};
    static const char *const without[] = {"kernels.ptx", "kernels.cubin", "kernels.fatbin"};
    for (size_t i = 0; i < COUNT_OF(with); i++) {
        cr_expect_eq(of_file(with[i]), VARIABLES_SOME, "%s", with[i]);
        cr_expect_eq(of_file(without[i]), VARIABLES_NONE, "%s", without[i]);
    }
}

Test(variables, a_compressed_or_cut_off_image_is_not_said_to_have_none) {
    cr_expect_eq(of_file("global.compressed"), VARIABLES_UNKNOWN);
    struct image image = image_beside("global.fatbin");
    for (size_t size = 16; size < image.size; size += 61)
        cr_expect_neq(of_bytes(image.bytes, size), VARIABLES_NONE, "at %zu bytes", size);
}
