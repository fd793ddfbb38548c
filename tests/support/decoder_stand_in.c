/* A stand-in for AMD's rocprof-trace-decoder, written to its documented interface.
 *
 * It decodes nothing. After the header, its "trace" is the text "<order> <argument> <origin>
 * <pid file>". It reports one wave, which walks the disassembly from `entry`, and one record of every
 * other type. Built with HANDLES=0 it has the 0.1 interface, and with HANDLES=1 that of 0.2.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { uint64_t address, code_object_id; } pc_t;
typedef struct { int32_t state, duration; } state_t;
typedef struct { uint32_t category : 8, stall : 24; int32_t duration; int64_t time; pc_t pc; } inst_t;
typedef struct {
    uint8_t cu, simd, slot, contexts, reserved[12];
    int64_t begin, end;
    uint64_t state_count, instruction_count;
    state_t *states;
    inst_t *instructions;
} wave_t;
typedef struct { pc_t pc; uint64_t time; uint8_t reserved, cu, simd, slot; uint32_t start : 1, rest : 31; } occupancy_t;
typedef struct { int64_t time; uint16_t events[4]; uint8_t cu, bank; } counter_t;
typedef struct { int64_t time; uint64_t value; uint8_t cu, simd, slot, flags; } shader_data_t;
typedef struct { int64_t shader_clock; uint64_t realtime, reserved; } realtime_t;
/* Longer than today's, as a later version may make it. */
typedef struct { uint64_t size; int64_t time; uint16_t cycles; uint8_t wgp, category; uint64_t more; } other_t;

_Static_assert(sizeof(wave_t) == 64 && sizeof(inst_t) == 32 && sizeof(occupancy_t) == 32, "size");
_Static_assert(sizeof(counter_t) == 24 && sizeof(shader_data_t) == 24, "size");

typedef uint64_t (*data_callback)(uint8_t **, uint64_t *, void *);
typedef int (*trace_callback)(int, void *, uint64_t, void *);
typedef int (*isa_callback)(char *, uint64_t *, uint64_t *, pc_t, void *);

enum { GFXIP, OCCUPANCY, COUNTER, WAVE, INFO, EVENT, SHADER_DATA, REALTIME, FREQUENCY, OTHER_SIMD };
enum { SUCCESS, ERROR, OUT_OF_RESOURCES, INVALID_ARGUMENT, INVALID_SHADER_DATA };
enum { VALU = 6, MESSAGE = 11, USUAL_TOKENS = 5 };
static const pc_t UNKNOWN = {0, 0};
static pc_t entry;

static void misbehave(const char *order, uint64_t argument) {
    if (!strcmp(order, "crash")) *(volatile int *)NULL = 1;
    if (!strcmp(order, "abort")) { fputs("terminate called: bad token\n", stderr); abort(); }
    if (!strcmp(order, "exit")) exit(0);
    if (!strcmp(order, "log")) while (argument--) putchar('x');
    while (!strcmp(order, "hang")) sleep(1);
    while (!strcmp(order, "flood")) fputs("unexpected token, unexpected token\n", stderr);
    if (!strcmp(order, "allocate") && !malloc(argument << 20)) {
        fputs("std::bad_alloc\n", stderr);
        abort();
    }
}

/* The size of the instruction at `pc`, or 0. Asks twice if its text is long, as the library does. */
static uint64_t look_up(isa_callback isa, pc_t pc, uint64_t *length, void *user) {
    static char text[4096];
    uint64_t size = 0;
    *length = 64;
    memset(text, '#', sizeof text);
    int status = isa(text, &size, length, pc, user);
    if (text[64] != '#') abort();
    if (status == OUT_OF_RESOURCES) status = isa(text, &size, length, pc, user);
    if (status == SUCCESS && (text[*length - 1] == '#' || text[*length] != '#')) abort();
    return status == SUCCESS ? size : 0;
}

/* Each instruction stalls for as many cycles as its text has characters. */
static void report_wave(uint64_t count, int64_t origin, trace_callback trace, isa_callback isa, void *user) {
    inst_t *instructions = calloc(count, sizeof *instructions);
    state_t states[] = {{2, 12}, {4, 88}};
    int64_t time = origin + 8;
    pc_t pc = entry;
    uint64_t length;
    for (uint64_t n = 0; n < count; n++) {
        uint64_t size = pc.address ? look_up(isa, pc, &length, user) : 0;
        if (!size) pc = UNKNOWN, length = 0;
        instructions[n] = (inst_t){n + 1 == count ? MESSAGE : VALU, length, length + 4, time, pc};
        time += length + 4;
        pc.address += size;
    }
    look_up(isa, pc, &length, user);
    wave_t waves[] = {
        {1, 2, 3, 0, {0xff, 0xff}, origin, time, 2, count, states, instructions},
        {1, 2, 4, 0, {0}, origin, origin + 4, 0, 0, NULL, NULL},
    };
    trace(WAVE, waves, 2, user);
    memset(instructions, 0xee, count * sizeof *instructions);
    memset(states, 0xee, sizeof states);
    free(instructions);
}

static int decode(const char *data, uint64_t size, trace_callback trace, isa_callback isa, void *user) {
    char order[16] = "", pid_file[4096] = "";
    unsigned long argument = 0, origin = 0;
    if (size <= 8 || data[size - 1]) return INVALID_SHADER_DATA;
    sscanf(data + 8, "%15s %lu %lu %4095[^\n]", order, &argument, &origin, pid_file);
    entry = (pc_t){0x100, 3};
    if (!strcmp(order, "enter")) entry.address = argument;
    if (!strcmp(order, "absolute")) entry = (pc_t){argument, 0};
    trace(GFXIP, (void *)9, 0, user);
    occupancy_t occupancy[] = {{entry, origin, 0, 1, 2, 3, 1, 0x7fff}, {entry, origin + 500, 0, 1, 2, 3, 0, 0x7fff}};
    trace(OCCUPANCY, occupancy, 1, user);
    FILE *file = *pid_file ? fopen(pid_file, "a") : NULL;
    if (file) fprintf(file, "%d\n", getpid()), fclose(file);
    misbehave(order, argument);
    if (!strcmp(order, "status")) return argument;
    trace(OCCUPANCY, occupancy + 1, 1, user);
    report_wave(strcmp(order, "tokens") ? USUAL_TOKENS : argument, origin, trace, isa, user);
    trace(COUNTER, &(counter_t){64, {1, 2, 3, 65535}, 5, 1}, 1, user);
    trace(SHADER_DATA, &(shader_data_t){72, UINT64_MAX, 1, 2, 3, 1}, 1, user);
    trace(REALTIME, (realtime_t[]){{0, 700, 0}, {2100, 800, 0}}, 2, user);
    trace(FREQUENCY, &(uint64_t){100000000}, 1, user);
    trace(OTHER_SIMD, (other_t[]){{sizeof(other_t), 80, 16, 1, 3, 0}, {sizeof(other_t), 96, 8, 1, 5, 0}}, 2, user);
    trace(EVENT, (void *)1, 1, user);
    trace(99, (void *)1, 1, user);
    if (!strcmp(order, "info")) trace(INFO, &(int32_t){argument}, 1, user);
    return SUCCESS;
}

#if HANDLES
typedef struct { uint64_t handle; } handle_t;
static const uint64_t THE_HANDLE = 0x123456789abcdef0;
static isa_callback the_isa;
static int is_open;

int rocprof_trace_decoder_create_handle(handle_t *out) {
    out->handle = THE_HANDLE;
    return is_open++ ? ERROR : SUCCESS;
}

int rocprof_trace_decoder_destroy_handle(handle_t handle) {
    is_open -= handle.handle == THE_HANDLE;
    return SUCCESS;
}

int rocprof_trace_decoder_set_isa_callback(handle_t handle, isa_callback isa, void *user) {
    the_isa = isa;
    return handle.handle == THE_HANDLE ? SUCCESS : INVALID_ARGUMENT;
}

int rocprof_trace_decoder_parse(handle_t handle, void *data, uint64_t size, trace_callback trace, void *user) {
    return handle.handle == THE_HANDLE ? decode(data, size, trace, the_isa, user) : INVALID_ARGUMENT;
}

/* 0.2 keeps this call, but lets exceptions escape from it, so it must not be chosen. */
int rocprof_trace_decoder_parse_data(void) { abort(); }
#else
int rocprof_trace_decoder_parse_data(data_callback next, trace_callback trace, isa_callback isa, void *user) {
    uint8_t *buffer;
    uint64_t size;
    int status = SUCCESS;
    while (!status && next(&buffer, &size, user)) status = decode((char *)buffer, size, trace, isa, user);
    return status;
}
#endif
