/* Finding symbols by C++ names. The symbols are nvcc's. */
#include <stdio.h>

#include "base/compiler.h"
#include "gpu/backend/cxx_names.h"
#include "support/check.h"

static const char *const symbols[] = {"f",
                                      "_ZN2ns5scaleEPfi",
                                      "_Z4gemmIfLi128EEvPT_",
                                      "_Z4gemmIfLi64EEvPT_",
                                      "_Z4gemmI6__halfLi64EEvPT_",
                                      "_Z4tileILj32ELb1EEvv",
                                      "_Z3addPf",
                                      "_Z3addPKij",
                                      "_ZN36_GLOBAL__N__0c1a44b9_4_a_cu_6a4f2c1d6hiddenEv",
                                      "_Z4onlyIjEN2ns2ifIXgtstT_Li2EEvE4typeEPS2_"};
static char expressions[] = "gemm<half, 2 * 32>\0_Z4gemmI6__halfLi64EEvPT_\0"
                            "gemm<float,128>\0_Z4gemmIfLi128EEvPT_";

Test(names, each_spelling_finds_its_symbol_and_the_rest_list_the_candidates) {
    static const struct {
        const char *name;
        size_t symbol;
    } known[] = {{" f ", 0},
                 {"ns::scale", 1},
                 {"::ns :: scale(float *, int)", 1},
                 {"gemm<float, 128>", 2},
                 {"gemm<float,64>", 3},
                 {"gemm<half,2*32>", 4},
                 {"tile<32, true>", 5},
                 {"tile<32U, true>()", 5},
                 {"add(float*)", 6},
                 {"add(int const *, unsigned int)", 7},
                 {"hidden", 8},
                 {"only<unsigned int>", 9}};
    static const char *const unknown[][2] = {
        {"add", "parameters:\n  add(float*)\n  add(int const*, unsigned int)"},
        {"add(double*)", "it has:\n  add(float*)\n  add(int"},
        {"scale", "it has:\n  ns::scale(float*, int)"},
        {"gemm<float, 12>",
         "`kernels` list); it has:\n  gemm<__half, 64>(__half*)\n  gemm<float, 128>"},
        {"double", "\n  f\n"},
        {")", "\n  tile<32u, true>()"}};
    struct cxx_names *names = cxx_names_create(symbols, COUNT_OF(symbols),
                                               (struct bytes){expressions, sizeof expressions});
    const char *why = NULL;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *found = cxx_names_find(names, known[i].name, &why);
        cr_expect(found && strcmp(found, symbols[known[i].symbol]) == 0, "%s: %s", known[i].name,
                  found ? found : why);
    }
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        cr_assert_null(cxx_names_find(names, unknown[i][0], &why), "%s", unknown[i][0]);
        cr_expect(strstr(why, unknown[i][1]), "%s: %s", unknown[i][0], why);
    }
    cxx_names_free(names);
}

Test(names, a_long_list_of_candidates_is_cut_and_counted) {
    enum { COUNT = 2000 };
    static char texts[COUNT][24];
    static const char *many[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(texts[i], sizeof texts[i], "_Z1kILi%dEEvv", i);
        many[i] = texts[i];
    }
    struct cxx_names *names = cxx_names_create(many, COUNT, (struct bytes){0});
    const char *why = NULL;
    cr_expect_str_eq(cxx_names_find(names, "k<1999>", &why), texts[1999]);
    cr_assert_null(cxx_names_find(names, "k<2000>", &why));
    size_t lines = 0;
    for (const char *at = why; (at = strstr(at, "\n  k<")); at++)
        lines++;
    char rest[32];
    snprintf(rest, sizeof rest, "\n  and %zu more", COUNT - lines);
    cr_expect(lines > 100 && strstr(why, rest), "%s", why);
    cxx_names_free(names);
}
