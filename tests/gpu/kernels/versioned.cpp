/* A module in several versions, and with LIBRARY what it links to. g++ makes the data "unique". */
#include <understudy/host_kernel.h>

inline unsigned shared_counter;
unsigned library_count();
unsigned library_value(unsigned index);

#ifdef LIBRARY
inline constexpr unsigned library_scale[] = {0, VERSION};

unsigned library_count() {
    return ++shared_counter;
}

unsigned library_value(unsigned index) {
    return library_scale[index];
}
#else
struct Model {
    static constexpr unsigned scales[] = {0, VERSION};
};

inline unsigned own_counter;

#define ANSWER(name, value)                     \
    UST_HOST_KERNEL(name, 8) {                  \
        *UST_HOST_ARG(unsigned *, 0) = (value); \
    }

ANSWER(constant, Model::scales[launch->grid.x])
ANSWER(own_count, ++own_counter)
ANSWER(shared_count, (library_count(), ++shared_counter))
ANSWER(library_constant, library_value(launch->grid.x))
#endif
