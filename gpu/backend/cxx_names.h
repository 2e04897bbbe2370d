/* Finding a kernel's symbol by the name that its C++ source gives it. */
#ifndef GPU_BACKEND_CXX_NAMES_H
#define GPU_BACKEND_CXX_NAMES_H

#include "gpu/backend/image.h"

struct cxx_names;

/* Copies the symbols, and `expressions`, which are as in APPENDIX_NAMES. NULL without memory. */
struct cxx_names *cxx_names_create(const char *const *symbols, size_t count,
                                   struct bytes expressions);
/* The one symbol that fits. Otherwise NULL, and `*why` says so and lists the candidates, one a
 * line, until the next call; or is NULL without memory. */
const char *cxx_names_find(struct cxx_names *names, const char *name, const char **why);
/* Does nothing with NULL. */
void cxx_names_free(struct cxx_names *names);

#endif
