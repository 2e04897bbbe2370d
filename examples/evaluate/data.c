/* Elements of each type: making them, and comparing them. Both sides are little-endian. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "common/file.h"
#include "evaluate.h"

const struct type types[] = {{"float", "float32", 4, REAL, 23, 1e-4},
                             {"double", "float64", 8, REAL, 52, 1e-9},
                             {"half", "float16", 2, REAL, 10, 1e-2},
                             {"bfloat16", NULL, 2, REAL, 7, 2e-2},
                             {"int8", NULL, 1, SIGNED, 0, 0},
                             {"int16", NULL, 2, SIGNED, 0, 0},
                             {"int32", "int", 4, SIGNED, 0, 0},
                             {"int64", NULL, 8, SIGNED, 0, 0},
                             {"uint8", NULL, 1, UNSIGNED, 0, 0},
                             {"uint16", NULL, 2, UNSIGNED, 0, 0},
                             {"uint32", "unsigned", 4, UNSIGNED, 0, 0},
                             {"uint64", "size_t", 8, UNSIGNED, 0, 0},
                             {0}};

/* ---- Reals of 16 bits ---- */

static int bias_of(int fraction_bits) {
    return (1 << (14 - fraction_bits)) - 1;
}

static uint16_t narrow(double number, int fraction_bits) {
    int bias = bias_of(fraction_bits), infinity = (2 * bias + 1) << fraction_bits;
    int bits = infinity + (isnan(number) ? 1 << (fraction_bits - 1) : 0);
    if (fabs(number) < ldexp(1, bias + 1)) {
        int exponent = fabs(number) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(number);
        bits = ((exponent + bias - 1) << fraction_bits) +
               (int)nearbyint(ldexp(fabs(number), fraction_bits - exponent));
    }
    return (uint16_t)(bits | (signbit(number) ? 0x8000 : 0));
}

static double widen(uint64_t bits, int fraction_bits) {
    int bias = bias_of(fraction_bits), one = 1 << fraction_bits;
    int exponent = (int)(bits & 0x7fff) >> fraction_bits, fraction = (int)bits & (one - 1);
    double size = fraction ? NAN : INFINITY;
    if (exponent <= 2 * bias)
        size = ldexp(exponent ? one + fraction : 2 * fraction, exponent - bias - fraction_bits);
    return bits >> 15 ? -size : size;
}

/* ---- Any element ---- */

union element {
    uint64_t bits;
    float single;
    double twice;
};

static union element encode(const struct type *type, long double number) {
    union element element = {0};
    if (type->kind != REAL)
        element.bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    else if (type->size == sizeof(float))
        element.single = (float)number;
    else if (type->size == sizeof(double))
        element.twice = (double)number;
    else
        element.bits = narrow((double)number, type->fraction_bits);
    return element;
}

static long double decode(const struct type *type, const void *from) {
    union element element = {0};
    unsigned unused = 64 - 8 * (unsigned)type->size;
    memcpy(&element, from, type->size);
    if (type->kind == UNSIGNED)
        return (long double)element.bits;
    if (type->kind == SIGNED)
        return (long double)((int64_t)(element.bits << unused) >> unused);
    if (type->size == sizeof(float))
        return element.single;
    return type->size == sizeof(double) ? element.twice : widen(element.bits, type->fraction_bits);
}

bool type_holds(const struct type *type, long double number) {
    if (type->kind == REAL) {
        union element element = encode(type, number);
        return !isfinite(number) || isfinite(decode(type, &element));
    }
    long double end = ldexpl(1, 8 * (int)type->size - (type->kind == SIGNED));
    return number == floorl(number) && number < end && number >= (type->kind == SIGNED ? -end : 0);
}

static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static long double draw(const struct argument *argument, uint64_t *state) {
    long double width = argument->high - argument->low;
    long double share = (long double)next_random(state) * 0x1p-64L;
    return argument->low +
           (argument->type->kind == REAL ? share * width : floorl(share * (width + 1)));
}

void data_fill(const struct argument *argument, uint64_t seed, void *into) {
    if (argument->fill == FROM_FILE) {
        struct bytes file = file_map(argument->path);
        if (file.size != size_of(argument))
            quit(EXIT_BAD_INPUT, "'%s' has changed its size", argument->path);
        memcpy(into, file.data, file.size);
        file_unmap(file);
        return;
    }
    for (size_t i = 0; i < argument->count; i++) {
        long double number = argument->fill == INDEX ? (long double)i : argument->low;
        union element element =
            encode(argument->type, argument->fill == RANDOM ? draw(argument, &seed) : number);
        memcpy((char *)into + i * argument->type->size, &element, argument->type->size);
    }
}

/* Integers and infinities must be equal, and a NaN agrees only with a NaN. */
static bool is_close(const struct description *description, const struct type *type,
                     long double got, long double wanted) {
    if (type->kind != REAL || !isfinite(got) || !isfinite(wanted))
        return got == wanted || (isnan(got) && isnan(wanted));
    double relative = description->relative < 0 ? type->tolerance : description->relative;
    double absolute = description->absolute < 0 ? type->tolerance : description->absolute;
    return fabsl(got - wanted) <= absolute + relative * fabsl(wanted);
}

bool data_agree(const struct description *description, const struct argument *argument,
                const void *got, const void *wanted, char problem[PROBLEM_SIZE]) {
    const struct type *type = argument->type;
    if (memcmp(got, wanted, size_of(argument)) == 0)
        return true;
    int digits = type->kind == REAL ? 3 + type->fraction_bits * 3 / 10 : DECIMAL_DIG;
    size_t differences = 0;
    int used = 0;
    for (size_t i = 0; i < argument->count; i++) {
        long double one = decode(type, (const char *)got + i * type->size);
        long double other = decode(type, (const char *)wanted + i * type->size);
        if (!is_close(description, type, one, other) && !differences++)
            used =
                snprintf(problem, PROBLEM_SIZE, "%.100s[%zu] is %.*Lg, not %.*Lg", argument->name,
                         i, digits, isnan(one) ? NAN : one, digits, isnan(other) ? NAN : other);
    }
    if (differences)
        snprintf(problem + used, PROBLEM_SIZE - (size_t)used, " (%zu of %zu elements differ)",
                 differences, argument->count);
    return !differences;
}
