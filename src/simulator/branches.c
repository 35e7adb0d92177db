/* Branches, calls and the functions that the driver provides. */
#include "machine.h"

#include <stdio.h>

/* Marks a return address as live: a function has one frame, and so cannot be entered twice. */
static const uint64_t IN_CALL = UINT64_C(0xca11) << 32;

static void run_bra(Warp *warp, const Instr *in, Lanes lanes)
{
    warp_jump(warp, lanes, in->operands[0].slots[0]);
}

static void run_brx(Warp *warp, const Instr *in, Lanes lanes)
{
    const Operand *targets = &in->operands[1];
    FOR_LANES (lane, lanes) {
        uint32_t index = (uint32_t)source(warp, in, 0)[lane];
        if (index < (uint32_t)targets->count)
            warp_jump(warp, 1U << lane, targets->slots[index]);
        else
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "branch to target %u of %d", index, targets->count);
    }
}

static uint8_t *frame_bytes(Warp *warp, unsigned lane, Variable variable)
{
    return locate(warp, lane, SPACE_LOCAL, variable.address, variable.size, 1).bytes;
}

static void pass(Warp *warp, Lanes lanes, Variables to, Variables from)
{
    if (to.count != from.count)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the call does not match its function's parameters");
    for (int i = 0; i < MIN(to.count, from.count); i++)
        FOR_LANES (lane, lanes)
            memmove(frame_bytes(warp, lane, to.items[i]), frame_bytes(warp, lane, from.items[i]),
                    MIN(to.items[i].size, from.items[i].size));
}

static uint64_t read_value(Warp *warp, unsigned lane, uint64_t address, unsigned size)
{
    uint64_t value = 0;
    const uint8_t *bytes = locate(warp, lane, SPACE_GENERIC, address, size, size).bytes;
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static const char *read_string(Warp *warp, unsigned lane, uint64_t address)
{
    size_t length = 0;
    while (read_value(warp, lane, address + length, 1))
        length++;
    const uint8_t *bytes = locate(warp, lane, SPACE_GENERIC, address, length + 1, 1).bytes;
    return bytes ? (const char *)bytes : "";
}

/* Prints the conversion that `format` starts with, and returns what follows it. */
static const char *print_conversion(Warp *warp, unsigned lane, const char *format, uint64_t *arguments)
{
    int flags = 1 + (int)strspn(format + 1, "-+ #0123456789."), sizes = (int)strspn(format + flags, "hlzjt");
    char letter = format[flags + sizes], spec[32];
    if (!letter || flags > 16 || !strchr("diouxXcspfFeEgGaA%", letter)) {
        fault(warp, 1U << lane, ERROR_NOT_SUPPORTED, "vprintf does not know the conversion in '%s'", format);
        return "";
    }
    if (letter == '%') {
        putchar('%');
        return format + flags + sizes + 1;
    }
    bool integer = strchr("diouxXp", letter), is_float = strchr("fFeEgGaA", letter);
    unsigned size = is_float || letter == 's' || letter == 'p' || (sizes && format[flags] != 'h') ? 8 : 4;
    *arguments = round_up(*arguments, size) + size;
    uint64_t value = read_value(warp, lane, *arguments - size, size);
    int bits = sizes && format[flags] == 'h' ? 32 >> MIN(sizes, 2) : 8 * (int)size;
    snprintf(spec, sizeof spec, "%.*s%s%c", flags, format, integer ? "ll" : "", letter == 'p' ? 'x' : letter);
    if (is_float)
        printf(spec, float_decode(F64, value));
    else if (letter == 's')
        printf(spec, read_string(warp, lane, value));
    else if (letter == 'c')
        printf(spec, (int)value);
    else
        printf(spec, (long long)(strchr("di", letter) ? (uint64_t)sign_extend(value, bits) : zero_extend(value, bits)));
    return format + flags + sizes + 1;
}

static void call_driver(Warp *warp, unsigned lane, const Call *call)
{
    const Variable *arguments = call->arguments.items;
    const char *text = read_string(warp, lane, read_value(warp, lane, arguments[0].address, 8));
    uint64_t second = read_value(warp, lane, arguments[1].address, 8);
    if (strcmp(call->callee->name, "__assertfail") == 0) {
        fault(warp, 1U << lane, ERROR_ASSERT, "%s:%u: assertion failed: %s", read_string(warp, lane, second),
              (unsigned)read_value(warp, lane, arguments[2].address, 4), text);
        return;
    }
    while (*text) {
        if (*text == '%')
            text = print_conversion(warp, lane, text, &second);
        else
            putchar(*text++);
    }
    FOR_EACH (result, call->results)
        memset(frame_bytes(warp, lane, *result), 0, result->size);
}

static void run_call(Warp *warp, const Instr *in, Lanes lanes)
{
    const Function *callee = in->call->callee;
    if (!callee->defined) {
        FOR_LANES (lane, lanes)
            call_driver(warp, lane, in->call);
        return;
    }
    pass(warp, lanes, callee->parameters, in->call->arguments);
    uint64_t *return_to = warp->registers[callee->return_slot];
    FOR_LANES (lane, lanes) {
        if (return_to[lane] >> 32 == IN_CALL >> 32)
            fault(warp, 1U << lane, ERROR_NOT_SUPPORTED, "recursion is not simulated");
        return_to[lane] = IN_CALL | (uint32_t)(pc_of(warp, in) + 1);
    }
    warp_jump(warp, lanes, callee->start);
}

static void take_results(Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->call->callee->defined)
        pass(warp, lanes, in->call->results, in->call->callee->results);
}

static void run_exit(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    warp_exit(warp, lanes);
}

static void run_ret(Warp *warp, const Instr *in, Lanes lanes)
{
    const Function *function = in->call->callee;
    if (function->is_kernel) {
        warp_exit(warp, lanes);
        return;
    }
    uint64_t *return_to = warp->registers[function->return_slot];
    FOR_LANES (lane, lanes) {
        warp_jump(warp, 1U << lane, (int)(uint32_t)return_to[lane]);
        return_to[lane] = 0;
    }
}

static void run_trap(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    fault(warp, lanes, ERROR_LAUNCH_FAILED, "the kernel trapped");
}

/* There is no profiler to count it. */
static void run_pmevent(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)warp, (void)in, (void)lanes;
}

static void run_nanosleep(Warp *warp, const Instr *in, Lanes lanes)
{
    warp->launch->time += MIN((uint32_t)source(warp, in, 0)[first_lane(lanes)], 1000000);
}

/* Launches run one after another, so there is never anything to wait for. */
static void run_griddepcontrol(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)lanes;
    warp->block->follows_earlier_grid |= in->op->form->variant;
}

/* Warps give registers to their block's pool, and wait until they can take more from it. */
static void run_setmaxnreg(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return;
    int wanted = (int)source(warp, in, 0)[0], more = wanted - warp->register_limit;
    if (wanted < 24 || wanted > 256 || wanted % 8)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "%d registers is not a multiple of 8 from 24 to 256", wanted);
    else if (warp->index / WARPGROUP_WARPS >= warp->launch->warps_per_block / WARPGROUP_WARPS)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the warp is not part of a whole warpgroup");
    else if (more > 0 && in->op->combine == COMBINE_DEC)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "cannot decrease %d registers to %d", warp->register_limit,
              wanted);
    else if (more > warp->block->free_registers)
        warp_stall(warp, lanes);
    else {
        warp->block->free_registers -= more;
        warp->register_limit = wanted;
    }
}

void setmaxnreg_describe(const Warp *warp, const Instr *in)
{
    if (in->run == run_setmaxnreg)
        fprintf(stderr, "\n      has %d registers a thread and wants %d, but the pool has %d for one warp",
                warp->register_limit, (int)source(warp, in, 0)[0], warp->block->free_registers);
}

const Form control_forms[] = {
    {"bra", "uni?", "", "l", .run = run_bra},
    {"brx", "idx uni?", "", "sl", .run = run_brx},
    {"call", "uni?", "", "", .run = run_call, .then = take_results},
    {"ret", "uni?", "", "", .run = run_ret},
    {"exit", "", "", "", .run = run_exit},
    {"trap|brkpt", "", "", "", .run = run_trap},
    {"pmevent", "mask", "", "s", .run = run_pmevent},
    {"nanosleep", "", "u32", "s", .run = run_nanosleep},
    {"griddepcontrol", "launch_dependents", "", "", .run = run_griddepcontrol},
    {"griddepcontrol", "wait", "", "", .run = run_griddepcontrol, .variant = true},
    {"setmaxnreg", "inc|dec sync aligned", "u32", "s", .run = run_setmaxnreg},
    {0},
};
