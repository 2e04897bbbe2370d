/* A `cuda` module's kernels by their C++ names. Its index is made at the first such lookup. */
#include <stdlib.h>

#include "gpu/backend/appendix.h"
#include "gpu/backend/cuda_context.h"
#include "gpu/backend/cxx_names.h"

struct cuda_names {
    struct cxx_names *index;
    size_t size;
    char expressions[];
};

bool cuda_names_keep(struct cuda_module *module, struct bytes image) {
    struct bytes expressions = appendix_find(image, APPENDIX_NAMES);
    if (!(module->names = calloc(1, sizeof *module->names + expressions.size)))
        return false;
    if ((module->names->size = expressions.size))
        memcpy(module->names->expressions, expressions.data, expressions.size);
    return true;
}

void cuda_names_free(struct cuda_names *names) {
    if (names)
        cxx_names_free(names->index);
    free(names);
}

static CUresult make_index(const struct driver *cu, CUmodule module, struct cuda_names *names) {
    unsigned count = 0;
    CUresult result = cu->ModuleGetFunctionCount(&count, module);
    CUfunction *functions = (CUfunction *)calloc(count + 1, sizeof(CUfunction));
    const char **symbols = (const char **)calloc(count + 1, sizeof(char *));
    if (!functions || !symbols)
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (!result && count)
        result = cu->ModuleEnumerateFunctions(functions, count, module);
    for (unsigned i = 0; i < count && !result; i++)
        result = cu->FuncGetName(&symbols[i], functions[i]);
    struct bytes expressions = {names->expressions, names->size};
    if (!result && !(names->index = cxx_names_create(symbols, count, expressions)))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    free((void *)functions);
    free((void *)symbols);
    return result;
}

CUresult cuda_names_find(const struct driver *cu, const struct cuda_module *module,
                         const char **name, CUfunction *function, const char **why) {
    struct cuda_names *names = module->names;
    CUresult result = cu->ModuleGetFunction(function, module->loaded, *name);
    if (result != CUDA_ERROR_NOT_FOUND ||
        (!names->index && (result = make_index(cu, module->loaded, names))))
        return result;
    const char *explanation = NULL;
    if ((*name = cxx_names_find(names->index, *name, &explanation)))
        return cu->ModuleGetFunction(function, module->loaded, *name);
    *why = explanation;
    return explanation ? CUDA_ERROR_NOT_FOUND : CUDA_ERROR_OUT_OF_MEMORY;
}
