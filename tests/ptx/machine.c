/* The machine's memory and its launches. */
#include "tests/ptx/machine.h"

#include <criterion/criterion.h>

#include "ptx/rewrite.h"

enum {
    DYNAMIC_SHARED = 0x8000,
    FIRST_ADDRESS = 0x400,
    SHARED_BYTES = 0x20000,
    LOCAL_BYTES = 0x10000
};
#define VARIABLES UINT64_C(0x600000000000)

static unsigned char shared[SHARED_BYTES], local[LOCAL_BYTES];

uint64_t machine_window(enum ptx_space space) {
    return space > PTX_GLOBAL ? UINT64_C(0x700000000000) + ((uint64_t)space << 36) : 0;
}

void machine_map(struct machine *machine, uint64_t base, void *bytes, uint64_t size,
                 bool writable) {
    cr_assert_lt(machine->region_count, MAX_REGIONS);
    machine->regions[machine->region_count++] = (struct region){base, size, bytes, writable};
}

unsigned char *machine_reach(struct machine *machine, enum ptx_space space, uint64_t address,
                             uint64_t size, bool write) {
    static unsigned char nowhere[64];
    address = space > PTX_GLOBAL ? machine_window(space) + (uint32_t)address : address;
    uint64_t window = machine_window(PTX_SHARED), offset = address - window;
    if (offset >= machine->shared_low &&
        offset <= DYNAMIC_SHARED + machine->dynamic_shared - size && address % size == 0)
        return shared + offset;
    for (size_t i = machine->region_count; i-- && address % size == 0;) {
        const struct region *region = &machine->regions[i];
        offset = address - region->base;
        if (offset < region->size && size <= region->size - offset && (region->writable || !write))
            return region->bytes + offset;
    }
    machine->crashed = machine->ended = true;
    return nowhere;
}

uint64_t machine_address(struct machine *machine, const uint64_t *values, struct symbol *symbol) {
    if (symbol->space & (PTX_LOCAL | PTX_PARAM))
        return values ? values[symbol->id] : 0; /* an initialiser has none, and names no such */
    if (symbol->space != PTX_SHARED)
        return symbol->position + (symbol->space == PTX_GLOBAL ? VARIABLES : 0);
    if (symbol->external)
        return DYNAMIC_SHARED;
    if (!symbol->position)
        symbol->position = machine->shared_low =
            (machine->shared_low - symbol->size) & -symbol->alignment;
    return symbol->position;
}

uint64_t *machine_enter(struct machine *machine, const struct function *function) {
    uint64_t *values = calloc(function->symbol_count + 1, sizeof *values);
    for (const struct symbol *symbol = function->symbols; symbol; symbol = symbol->next) {
        if (symbol->kind != SYMBOL_VARIABLE || !(symbol->space & (PTX_LOCAL | PTX_PARAM)))
            continue;
        uint32_t at = values[symbol->id] = machine->local_top =
            (machine->local_top - symbol->size - 16) & -16;
        cr_assert_lt(at, LOCAL_BYTES);
        machine_map(machine, machine_window(symbol->space) + at, local + at, symbol->size,
                    symbol->space == PTX_LOCAL);
    }
    return values;
}

static struct symbol *find(const struct module *module, const char *name, size_t length) {
    for (struct symbol *symbol = module->variables; symbol; symbol = symbol->next)
        if (symbol->name->length == length && !memcmp(symbol->name->text, name, length))
            return symbol;
    for (struct function *function = module->functions; function; function = function->next)
        if (function->symbol->name->length == length &&
            !memcmp(function->symbol->name->text, name, length))
            return function->symbol;
    return NULL;
}

/* Each element is a sum of numbers, names, and generic(name). */
static void initialise(struct machine *machine, const struct symbol *variable,
                       unsigned char *bytes) {
    uint64_t sum = 0;
    for (struct token *token = variable->rest.end; !token_is(token - 1, ";"); token++) {
        struct symbol *named =
            token->kind == TOKEN_NAME ? find(machine->module, token->text, token->length) : NULL;
        int64_t number;
        if (named)
            sum += machine_address(machine, NULL, named) +
                   (token_is(token - 1, "(") ? machine_window(named->space) : 0);
        else if (span_integer((struct span){token, token + 1}, &number))
            sum += number;
        if (token_among(token, ", ; ")) {
            memcpy(bytes, &sum, variable->bits / 8);
            bytes += variable->bits / 8;
            sum = 0;
        }
    }
}

struct machine *machine_load(const char *text) {
    struct machine *machine = calloc(1, sizeof *machine);
    static char reason[PTX_REASON_SIZE];
    static jmp_buf failed;
    machine->arena = (struct arena){.failed = &failed, .reason = reason};
    if (setjmp(failed))
        cr_assert_fail("%s", reason);
    char *copy = strcpy(arena_take(&machine->arena, strlen(text) + 1), text); /* NOLINT */
    for (char *own = copy; (own = strstr(own, "ust$"));) /* names that the parser would refuse */
        *own = 'U';
    machine->module = parse_module(&machine->arena, copy, strlen(copy));
    uint32_t position = FIRST_ADDRESS;
    for (struct function *function = machine->module->functions; function;
         function = function->next)
        function->symbol->position = position += 8;
    for (struct symbol *variable = machine->module->variables; variable; variable = variable->next)
        if (variable->space != PTX_SHARED)
            position = (variable->position = round_up(position + 1, 256)) + variable->size;
    for (struct symbol *variable = machine->module->variables; variable;
         variable = variable->next) {
        if (variable->space == PTX_SHARED)
            continue;
        unsigned char *bytes = arena_take(&machine->arena, variable->size);
        initialise(machine, variable, bytes);
        machine_map(machine,
                    machine_window(variable->space) + machine_address(machine, NULL, variable),
                    bytes, variable->size, variable->space == PTX_GLOBAL);
    }
    machine->own_regions = machine->region_count;
    return machine;
}

void machine_free(struct machine *machine) {
    arena_free(&machine->arena);
    free(machine);
}

static void run_thread(struct machine *machine, const struct function *kernel, void *const *args) {
    size_t regions = machine->region_count;
    machine->local_top = LOCAL_BYTES;
    machine->ended = false;
    uint64_t *values = machine_enter(machine, kernel);
    for (const struct symbol *symbol = kernel->symbols; symbol; symbol = symbol->next)
        if (symbol->space == PTX_PARAM)
            memcpy(local + values[symbol->id], args[symbol->position], symbol->size);
    machine_execute(machine, kernel, values);
    free(values);
    machine->region_count = regions;
}

void machine_launch(struct machine *machine, const char *name, void *const *args) {
    const struct symbol *symbol = find(machine->module, name, strlen(name));
    cr_assert(symbol, "there is no kernel %s", name);
    machine->crashed = false;
    machine->steps = 0;
    machine->shared_low = DYNAMIC_SHARED;
    for (struct symbol *own = symbol->function->symbols; own; own = own->next)
        if (own->space == PTX_SHARED) {
            own->position = 0;
            machine_address(machine, NULL, own);
        }
    for (uint32_t i = 0; i < machine->grid * machine->block && !machine->crashed; i++) {
        machine->block_index = i / machine->block;
        machine->thread_index = i % machine->block;
        if (!machine->thread_index)
            memset(shared, 0, sizeof shared);
        run_thread(machine, symbol->function, args);
    }
    machine->region_count = machine->own_regions;
}
