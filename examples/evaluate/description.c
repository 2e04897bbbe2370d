/* A description has one setting or argument on each line: a keyword, and then words. */
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "evaluate.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xC2\xA0"
#define MARK "// evaluate:"
#define MOST_BYTES ((uint64_t)1 << 36) /* in an argument */

enum { LONGEST_DESCRIPTION = 1 << 20, MOST_RUNS = 1000, MOST_SECONDS = 3600 };

struct reader {
    char *at, *rest; /* in this line, and the lines after it */
    size_t line;
    unsigned seen; /* a bit for each keyword */
    const char *path;
    struct launch *launch;
    struct description *description; /* NULL in a source */
    char problem[PROBLEM_SIZE];
};

/* Only the first problem is kept, so a caller may read on. */
__attribute__((format(printf, 2, 3))) static void refuse(struct reader *reader, const char *format,
                                                         ...) {
    if (*reader->problem)
        return;
    int used = sprintf(reader->problem, "line %zu: ", reader->line);
    va_list values;
    va_start(values, format);
    vsnprintf(reader->problem + used, PROBLEM_SIZE - (size_t)used, format, values);
    va_end(values);
}

/* ---- Words ---- */

static bool next_line(struct reader *reader) {
    if (!*reader->rest || *reader->problem)
        return false;
    char *end = reader->rest + strcspn(reader->rest, "\r\n");
    for (char *at = reader->rest; at < end; at++)
        if (strncmp(at, NO_BREAK_SPACE, 2) == 0) /* as in text from a web page */
            at[0] = at[1] = ' ';
    reader->at = reader->rest + strspn(reader->rest, BLANKS);
    reader->rest = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    reader->line++;
    for (char *at = reader->at; at < end; at++)
        if (*at == '#' && (at == reader->at || strchr(BLANKS, at[-1])))
            end = at;
    while (end > reader->at && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
    return true;
}

static char *take_until(struct reader *reader, const char *ends, const char *what) {
    char *word = reader->at, *end = word + strcspn(word, ends);
    if (!*word)
        refuse(reader, "%s is missing", what);
    reader->at = end + strspn(end, BLANKS);
    *end = '\0';
    return word;
}

static char *take_word(struct reader *reader, const char *what) {
    return take_until(reader, BLANKS, what);
}

/* Returns the word's place in a list that ends with NULL, or else that of the NULL. */
static size_t take_choice(struct reader *reader, const char *const *names, const char *what) {
    const char *word = take_word(reader, what);
    char list[PROBLEM_SIZE / 2] = "";
    size_t i = 0;
    for (; names[i] && strcasecmp(word, names[i]) != 0; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", names[i]);
    if (!names[i])
        refuse(reader, "'%.60s' is not %s: use one of %s", word, what, list);
    return i;
}

static long double take_number(struct reader *reader, const char *what) {
    char *word = take_word(reader, what), *end = word;
    errno = 0;
    long double number = strtold(word, &end);
    if (*end || errno)
        refuse(reader, "%s is '%.60s', which is not a number", what, word);
    return number;
}

static uint32_t take_whole(struct reader *reader, const char *what, uint32_t least, uint32_t most) {
    const char *word = reader->at;
    long double number = take_number(reader, what);
    if (number >= least && number <= most && number == floorl(number))
        return (uint32_t)number;
    refuse(reader, "%s is '%.60s', and must be a whole number from %u to %u", what, word, least,
           most);
    return least;
}

static long double take_element(struct reader *reader, const struct type *type, const char *what) {
    const char *word = reader->at;
    long double number = take_number(reader, what);
    if (!type_holds(type, number))
        refuse(reader, "%s is '%.60s', which %s cannot hold", what, word, type->name);
    return number;
}

/* ---- Settings ---- */

static ust_dim3 take_shape(struct reader *reader) {
    ust_dim3 shape = {take_whole(reader, "the size in x", 1, INT32_MAX), 1, 1};
    if (*reader->at)
        shape.y = take_whole(reader, "the size in y", 1, INT32_MAX);
    if (*reader->at)
        shape.z = take_whole(reader, "the size in z", 1, INT32_MAX);
    return shape;
}

static void take_options(struct reader *reader) {
    struct launch *launch = reader->launch;
    while (*reader->at && launch->option_count < MOST_OPTIONS)
        launch->options[launch->option_count++] = take_word(reader, "an option");
    if (*reader->at)
        refuse(reader, "there are more than %d options", MOST_OPTIONS);
}

static double take_tolerance(struct reader *reader, const char *what) {
    double number = (double)take_number(reader, what);
    if (!isfinite(number) || number < 0)
        refuse(reader, "%s must be finite, and 0 or more", what);
    return number;
}

static ust_duration take_deadline(struct reader *reader) {
    static const char *const units[] = {"ms", "s", NULL};
    char *unit = reader->at;
    double seconds = strtod(reader->at, &unit);
    if (unit == reader->at)
        refuse(reader, "the deadline needs a number and a unit, such as 100 ms");
    reader->at = unit + strspn(unit, BLANKS);
    seconds /= take_choice(reader, units, "a unit of time") ? 1 : 1000;
    if (seconds >= 1e-3 && seconds <= MOST_SECONDS)
        return (ust_duration)(seconds * 1e9);
    refuse(reader, "the deadline must be from 1 ms to %d s", MOST_SECONDS);
    return 0;
}

/* ---- Arguments ---- */

static const struct type *take_type(struct reader *reader) {
    const char *word = take_word(reader, "the type");
    for (const struct type *type = types; type->name; type++)
        if (!strcasecmp(word, type->name) || (type->alias && !strcasecmp(word, type->alias)))
            return type;
    refuse(
        reader,
        "'%.60s' is not a type: use one of float, double, half, bfloat16, int8 to int64, uint8 to "
        "uint64; the name comes first",
        word);
    return types;
}

/* Such as 4096, or 64x64. */
static size_t take_count(struct reader *reader, const struct type *type) {
    char *word = take_word(reader, "the count"), *at = word;
    uint64_t count = 1;
    do {
        size_t digits = strspn(at, "0123456789");
        uint64_t factor = digits ? strtoull(at, NULL, 10) : 0;
        at += digits;
        if (!factor || !strchr("x*", *at)) {
            refuse(reader, "the count is '%.60s', and must be above 0, like 4096 or 64x64", word);
            return 1;
        }
        if (factor > MOST_BYTES / type->size / count) {
            refuse(reader, "'%.60s' elements take more than 64 GiB", word);
            return 1;
        }
        count *= factor;
    } while (*at++);
    return count;
}

static void take_file(struct reader *reader, struct argument *argument) {
    const char *name = take_until(reader, "", "the file's name"),
               *slash = strrchr(reader->path, '/');
    int folder = *name == '/' || !slash ? 0 : (int)(slash + 1 - reader->path);
    struct stat file;
    argument->path = text_of("%.*s%s", folder, reader->path, name);
    if (stat(argument->path, &file))
        refuse(reader, "cannot read '%s': %s", argument->path, strerror(errno));
    else if ((size_t)file.st_size != size_of(argument))
        refuse(reader, "'%s' has %zu bytes, and %zu elements of %s take %zu", argument->path,
               (size_t)file.st_size, argument->count, argument->type->name, size_of(argument));
}

static void take_fill(struct reader *reader, struct argument *argument) {
    static const char *const fills[] = {"random", "constant", "index", "file", NULL};
    const struct type *type = argument->type;
    argument->low = type->kind == REAL ? -1 : 0;
    argument->high = type->kind == REAL ? 1 : 100;
    if (*reader->at)
        argument->fill = (enum fill)take_choice(reader, fills, "a way to fill it");
    if (argument->fill == CONSTANT) {
        argument->low = take_element(reader, type, "the constant");
    } else if (argument->fill == FROM_FILE) {
        take_file(reader, argument);
    } else if (argument->fill == INDEX && !type_holds(type, (long double)(argument->count - 1))) {
        refuse(reader, "%s cannot hold the index %zu", type->name, argument->count - 1);
    } else if (argument->fill == RANDOM && *reader->at) {
        argument->low = take_element(reader, type, "the least value");
        argument->high = take_element(reader, type, "the greatest value");
        if (!isfinite(argument->high - argument->low) || argument->low > argument->high)
            refuse(reader, "the range must be finite, with its least value first");
    }
}

static void take_argument(struct reader *reader, enum role role) {
    struct description *description = reader->description;
    if (description->argument_count == UST_MAX_ARGS) {
        refuse(reader, "there are more than %d arguments", UST_MAX_ARGS);
        return;
    }
    struct argument *argument = &description->arguments[description->argument_count++];
    argument->role = role;
    argument->name = take_word(reader, "the argument's name");
    argument->type = take_type(reader);
    argument->count = role == VALUE ? 1 : take_count(reader, argument->type);
    if (role == VALUE) {
        argument->fill = CONSTANT;
        argument->low = take_element(reader, argument->type, "the value");
    } else if (role != OUT) {
        take_fill(reader, argument);
    } else if (*reader->at) {
        refuse(reader, "an `out` is not filled: make it `inout`");
    }
}

/* ---- Lines ---- */

enum keyword {
    KERNEL = VALUE + 1,
    GRID,
    BLOCK,
    SHARED,
    OPTIONS,
    TOLERANCE,
    DEADLINE,
    RUNS,
    UNKNOWN
};
static const char *const keywords[] = {"in",       "out",   "inout",  "value",   "kernel",
                                       "grid",     "block", "shared", "options", "tolerance",
                                       "deadline", "runs",  NULL};

static void take_line(struct reader *reader) {
    struct description *description = reader->description;
    size_t keyword = take_choice(reader, keywords, "a keyword");
    if (keyword == UNKNOWN)
        return;
    if (!description && (keyword < KERNEL || keyword > OPTIONS)) {
        refuse(reader, "a source cannot set `%s`", keywords[keyword]);
        return;
    }
    if (keyword >= KERNEL && keyword != OPTIONS && reader->seen >> keyword & 1)
        refuse(reader, "`%s` is given twice", keywords[keyword]);
    reader->seen |= 1U << keyword;
    switch (keyword) {
    case KERNEL:
        reader->launch->kernel = take_until(reader, "", "the kernel's name");
        if (strlen(reader->launch->kernel) > UST_MAX_KERNEL_NAME)
            refuse(reader, "the kernel's name has more than %d bytes", UST_MAX_KERNEL_NAME);
        break;
    case GRID:
        reader->launch->grid = take_shape(reader);
        break;
    case BLOCK:
        reader->launch->block = take_shape(reader);
        break;
    case SHARED:
        reader->launch->shared_bytes = take_whole(reader, "the number of bytes", 0, INT32_MAX);
        break;
    case OPTIONS:
        take_options(reader);
        break;
    case TOLERANCE:
        description->relative = take_tolerance(reader, "the relative tolerance");
        description->absolute =
            *reader->at ? take_tolerance(reader, "the absolute tolerance") : description->relative;
        break;
    case DEADLINE:
        description->deadline = take_deadline(reader);
        break;
    case RUNS:
        description->runs = take_whole(reader, "the number of runs", 1, MOST_RUNS);
        break;
    default:
        take_argument(reader, (enum role)keyword);
    }
    if (*reader->at)
        refuse(reader, "'%.60s' is left over", reader->at);
}

void description_read(const char *path, struct description *description) {
    struct reader reader = {
        .path = path, .launch = &description->launch, .description = description};
    *description = (struct description){
        .relative = -1, .absolute = -1, .deadline = UST_SECONDS(2), .runs = 10};
    if (!(reader.rest = description->text = text_read(path, LONGEST_DESCRIPTION, reader.problem)))
        quit(EXIT_BAD_INPUT, "%s: %s", path, reader.problem);
    while (next_line(&reader))
        if (*reader.at)
            take_line(&reader);
    if (*reader.problem)
        quit(EXIT_BAD_INPUT, "%s, %s", path, reader.problem);
    for (size_t keyword = KERNEL; keyword <= BLOCK; keyword++)
        if (!(reader.seen >> keyword & 1))
            quit(EXIT_BAD_INPUT, "%s has no `%s` line", path, keywords[keyword]);
    if (!(reader.seen & (1 << OUT | 1 << INOUT)))
        quit(EXIT_BAD_INPUT, "%s has no `out` or `inout` line, so nothing could be checked", path);
}

void description_free(struct description *description) {
    for (size_t i = 0; i < description->argument_count; i++)
        free(description->arguments[i].path);
    free(description->text);
}

bool launch_amend(struct launch *launch, char *text, char problem[PROBLEM_SIZE]) {
    struct reader reader = {.launch = launch};
    for (reader.rest = text; next_line(&reader);) {
        if (strncmp(reader.at, MARK, strlen(MARK)) != 0)
            continue;
        reader.at += strlen(MARK);
        reader.at += strspn(reader.at, BLANKS);
        take_line(&reader);
    }
    memcpy(problem, reader.problem, PROBLEM_SIZE);
    return !*problem;
}
