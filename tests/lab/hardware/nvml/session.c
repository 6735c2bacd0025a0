/* Initialisation, the list of devices, and handles. */
#include "standin.h"
#include <fcntl.h>
#include <stdint.h>
#include <strings.h>
#include <unistd.h>

#define MAX_GPUS 64

/* The GPUs are listed once, at initialisation: one that vanishes later keeps its index until the next. */
static unsigned references, session, gpu_count;
static int slots[MAX_GPUS], device_files[MAX_GPUS], control_file;

/* A handle is a number that names its session, so that one kept past nvmlShutdown is refused. */
void *handle_of(Target target) {
    return (void *)((uintptr_t)session << 16 | target.gpu << 8 | (target.mig + 1));
}

nvmlReturn_t enter(const char *call, Target target) {
    if (!references) return NVML_ERROR_UNINITIALIZED;
    return planted_fault(call, target);
}

nvmlReturn_t enter_device(const char *call, const void *handle, Target *target) {
    uintptr_t bits = (uintptr_t)handle;
    if (!references) return NVML_ERROR_UNINITIALIZED;
    REQUIRE(bits >> 16 == session);
    *target = (Target){bits >> 8 & 0xff, (int)(bits & 0xff) - 1};
    return enter(call, *target);
}

static int hold(const char *device_file) { return open(sysroot_path(device_file), O_RDONLY | O_CLOEXEC); }

static nvmlReturn_t initialise(unsigned flags) {
    TRY(planted_fault("nvmlInit", NODE));
    /* A GPU that hangs as it is attached holds up the caller, unless the caller attaches none. */
    for (Target target = {0, NONE}; target.gpu < MAX_GPUS && !(flags & NVML_INIT_FLAG_NO_ATTACH); target.gpu++)
        if (lookup(target, "hang.nvmlInit")) planted_fault("nvmlInit", target);
    const char *cursor = lookup(NODE, "gpus");
    if (!cursor) return NVML_ERROR_DRIVER_NOT_LOADED;
    if (references++) return NVML_SUCCESS;
    session++;
    gpu_count = 0;
    control_file = hold("dev/nvidiactl");
    for (unsigned long long slot, minor; next_number(&cursor, &slot) && next_number(&cursor, &minor);) {
        slots[gpu_count] = slot;
        device_files[gpu_count++] = hold(format("dev/nvidia%llu", minor));
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) { return initialise(0); }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return initialise(flags); }

nvmlReturn_t nvmlShutdown(void) {
    TRY(enter(__func__, NODE));
    if (--references) return NVML_SUCCESS;
    close(control_file);
    for (unsigned index = 0; index < gpu_count; index++) close(device_files[index]);
    return NVML_SUCCESS;
}

/* pynvml has the words for the common errors, and asks only for the rest. */
const char *nvmlErrorString(nvmlReturn_t result) { return format("NVML error %d", result); }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    TRY(enter(__func__, NODE));
    return copy_text(NODE, "driver", version, length);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    TRY(enter(__func__, NODE));
    return scan(NODE, "cuda", "%d", version);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) {
    TRY(enter(__func__, NODE));
    return scan(NODE, "cuda", "%d", version);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    TRY(enter(__func__, NODE));
    *count = gpu_count;
    return NVML_SUCCESS;
}

static nvmlReturn_t open_device(const char *call, unsigned index, nvmlDevice_t *device) {
    if (!references) return NVML_ERROR_UNINITIALIZED;
    REQUIRE(index < gpu_count && device);
    Target target = {slots[index], NONE};
    TRY(enter(call, target));
    *device = handle_of(target);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    return open_device(__func__, index, device);
}

static nvmlReturn_t find_device(const char *call, const char *key, const char *wanted, nvmlDevice_t *device) {
    for (unsigned index = 0; index < gpu_count; index++) {
        const char *value = lookup((Target){slots[index], NONE}, key);
        if (value && strcasecmp(value, wanted) == 0) return open_device(call, index, device);
    }
    return references ? NVML_ERROR_NOT_FOUND : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    return find_device(__func__, "uuid", uuid, device);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device) {
    unsigned domain, bus, number;
    REQUIRE(sscanf(address, "%x:%x:%x", &domain, &bus, &number) == 3);
    return find_device(__func__, "pci", format("%04x:%02x:%02x.0", domain, bus, number), device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
    ENTER(device);
    for (*index = 0; slots[*index] != target.gpu;) ++*index;
    return NVML_SUCCESS;
}
