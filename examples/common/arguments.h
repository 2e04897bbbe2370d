/* The values of command-line options. A bad one ends the program, with a line that names it. */
#ifndef COMMON_ARGUMENTS_H
#define COMMON_ARGUMENTS_H

#include <understudy/device.h>

extern const char *const backend_names[];

/* The place of `value` in `names`, which end with NULL. `rule` says what is allowed. */
unsigned parse_choice(const char *value, const char *const *names, const char *rule);
ust_backend parse_backend(const char *value);
ust_guard parse_guard(const char *value);
uint64_t parse_number(const char *option, const char *value, uint64_t least, uint64_t most);

/* For what getopt_long returns, after a leading ':', that is not an option. */
_Noreturn void refuse_option(int flag, char **argv);

#endif
