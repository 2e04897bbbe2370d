/* Symbols with "unique" binding, which g++ gives to inline variables, static members of templates
 * and statics of inline functions. The loader lets a process have one of each name, for ever, so a
 * new version of a module would get the data of the first. */
#ifndef GPU_BACKEND_UNIQUE_H
#define GPU_BACKEND_UNIQUE_H

#include "gpu/backend/image.h"

/* The images are shared objects, and those that are changed must be writable. */
bool unique_any(struct bytes image);
/* Makes it an object that has no code or symbols, and only loads the libraries that it needs. */
void unique_keep_only_needs(struct bytes image);
/* Gives it its own of each such symbol, but for those that `needs`, a handle or NULL, defines. */
void unique_make_own(struct bytes image, void *needs);
/* Whether the loaded object and all that it needs see the constants that their files hold. If not,
 * `detail` names one. */
bool unique_constants_hold(void *handle, char *detail, size_t detail_size);

#endif
