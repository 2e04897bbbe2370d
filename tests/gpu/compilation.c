/* Which sources' results may be kept. */
#include "gpu/ipc/compilation.h"

#include "support/check.h"

static bool lasts(const char *source, const char *option) {
    const char *options[] = {option, NULL};
    struct heap heap = {0};
    struct compiler_run *run = NULL;
    assert_ok(compilation_create(&heap, UST_SOURCE(.text = source, .options = options), &run));
    bool is_self_contained = compilation_is_self_contained(run);
    compilation_destroy(run);
    return is_self_contained;
}

Test(compilation, no_way_of_reading_a_file_is_taken_for_a_lasting_source) {
    static const char *const options[] = {"-lmine",  "-Tscript",      "-specs=mine", "@more",
                                          "-Wl,a.a", "--sysroot=old", "-fplugin=a",  "-optf=more"};
    static const char *const texts[] = {"# /**/ include \"a\"", "%:include \"a\"", "#import \"a\"",
                                        "#  embed \"a\"", "asm(\".include \\\"a\\\"\");"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        cr_expect_not(lasts("", options[i]), "%s", options[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_expect_not(lasts(texts[i], NULL), "%s", texts[i]);
    cr_expect(lasts("#include <math.h>\nint embedding; // important", "--use_fast_math"));
    cr_expect(lasts("void f(float *embed) { x = a ? b : embedding; }", "-DHALF=(1/2.)"));
}
